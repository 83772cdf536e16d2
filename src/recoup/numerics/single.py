"""Singles: numbers in single precision, as a Numba type.

A vector holds twice as many, and their series are half as long. Numba's own float32 would not do, as it turns
into a double at the first constant that it meets. Here the constant turns into a single.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.imputils import lower_cast
from numba.extending import intrinsic, models, register_model

from recoup.numerics.arithmetic import define_arithmetic, define_instruction, involves
from recoup.numerics.compile import inlined
from recoup.numerics.dual import REAL, NumberLike, implement


class Single(NumberLike):
    pass


SINGLE = Single("Single")
any_single = involves(SINGLE)


class _SingleModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, single: Single) -> None:
        super().__init__(manager, single, ir.FloatType())


register_model(Single)(_SingleModel)


def _round(context: Any, builder: Any, source: Any, _: Any, value: Any) -> Any:
    return context.cast(builder, value, source, types.float32)


for _real in REAL:
    lower_cast(_real, Single)(_round)


def _make_single(_: Any, number: Any) -> Any:
    return SINGLE(SINGLE), lambda _, builder, __, values: values[0]


def _float32_of(_: Any, number: Any) -> Any:
    return types.float32(SINGLE), lambda _, builder, __, values: values[0]


# Both take a single or a plain number.
make_single = intrinsic(_make_single)
float32_of = intrinsic(_float32_of)

define_arithmetic(SINGLE, ("reassoc", "nsz", "contract", "arcp"))

_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq}
for _sign, _comparison in _COMPARISONS.items():
    define_instruction(SINGLE, types.boolean, lambda b, x, y, s=_sign: b.fcmp_ordered(s, x, y), _comparison)
define_instruction(SINGLE, types.boolean, lambda b, x, y: b.fcmp_unordered("!=", x, y), operator.ne)


@implement(operator.pow, operator.ipow, when=any_single)
def _power(x: Any, y: Any) -> Any:
    return make_single(x * x if y == 2 else make_single(float32_of(x) ** float32_of(y)))


def on_singles(value_at: Any, *functions: Any) -> None:
    """Let functions of one number take a single. `value_at` gets it as a float32."""

    def body(x: Any) -> Any:
        return make_single(value_at(float32_of(x)))

    body.__qualname__ = f"{functions[0].__name__}_single"
    implement(*functions, when=any_single)(body)


def through_doubles(value_at: Any) -> Any:
    """For a function that has no form of its own in single precision."""

    def widened(x: Any) -> Any:
        return value_at(np.float64(x))

    widened.__qualname__ = f"{value_at.__name__}_widened"
    return inlined(widened, no_cpython_wrapper=True)
