"""Operators for the stand-ins for a float on which LLVM has instructions of its own: lanes and singles."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import intrinsic

from recoup.numerics.dual import REAL, implement


def involves(kind: Any) -> Callable[..., bool]:
    """A test of argument types: one is of this kind, and the others can become it."""
    return lambda *kinds: kind in kinds and all(other == kind or isinstance(other, REAL) for other in kinds)


def define_instruction(kind: Any, result: Any, instruction: Any, *functions: Any) -> None:
    def typed(_: Any, x: Any, y: Any) -> Any:
        return result(kind, kind), lambda _, builder, __, values: instruction(builder, *values)

    apply = intrinsic(typed)

    def body(x: Any, y: Any) -> Any:
        return apply(x, y)

    body.__qualname__ = f"{kind}_{functions[0].__name__}"
    implement(*functions, when=involves(kind))(body)


def define_arithmetic(kind: Any, flags: tuple[str, ...]) -> None:
    def binary(instruction: Any, *functions: Any) -> None:
        define_instruction(kind, kind, instruction, *functions)

    binary(lambda b, x, y: b.fadd(x, y, flags=flags), operator.add, operator.iadd)
    binary(lambda b, x, y: b.fsub(x, y, flags=flags), operator.sub, operator.isub)
    binary(lambda b, x, y: b.fmul(x, y, flags=flags), operator.mul, operator.imul)
    binary(lambda b, x, y: b.fdiv(x, y, flags=flags), operator.truediv, operator.itruediv)
    binary(lambda b, x, y: b.select(b.fcmp_ordered(">", y, x), y, x), max, np.maximum)
    binary(lambda b, x, y: b.select(b.fcmp_ordered("<", y, x), y, x), min, np.minimum)

    @implement(operator.neg, when=involves(kind))
    def negate(x: Any) -> Any:
        return -1.0 * x

    @implement(operator.pos, float, when=involves(kind))
    def keep(x: Any) -> Any:
        return x

    @implement(abs, np.abs, when=involves(kind))
    def absolute(x: Any) -> Any:
        return max(x, -x)
