"""Dual numbers: a value with its partial derivatives, as a Numba type.

Calling a compiled function with duals for floats yields its gradient. LLVM takes the struct apart into
scalars, so loops over duals still vectorise.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_cast
from numba.core.typeconv import Conversion
from numba.extending import intrinsic, make_attribute_wrapper, models, overload, register_model
from numba.np.arrayobj import _empty_nd_impl

from recoup.numerics.compile import OPTIONS

REAL = (types.Float, types.Integer, types.Boolean)

# With nnan, LLVM drops products with partials that are known to be zero.
_PARTIAL_FLAGS = ("nnan", "nsz", "reassoc", "contract")


class NumberLike(types.Type):  # type: ignore[misc]
    """A type that stands in for a float, and that any plain number can become."""

    def unify(self, _: Any, other: Any) -> "NumberLike | None":
        return self if isinstance(other, REAL) else None

    def can_convert_from(self, _: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, REAL) else None


class Dual(NumberLike):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(name=f"Dual{width}")


class _DualModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, dual: Dual) -> None:
        partials = types.UniTuple(types.float64, dual.width)
        super().__init__(manager, dual, [("value", types.float64), ("partials", partials)])


register_model(Dual)(_DualModel)
make_attribute_wrapper(Dual, "value", "value")
make_attribute_wrapper(Dual, "partials", "partials")


def _build(context: Any, builder: Any, dual: Dual, value: Any, partials: list[Any]) -> Any:
    result = cgutils.create_struct_proxy(dual)(context, builder)
    result.value, result.partials = value, cgutils.pack_array(builder, partials)
    return result._getvalue()


def _cast_to_dual(context: Any, builder: Any, source: Any, dual: Dual, value: Any) -> Any:
    as_float = context.cast(builder, value, source, types.float64)
    return _build(context, builder, dual, as_float, [ir.Constant(ir.DoubleType(), 0.0)] * dual.width)


for _real in REAL:
    lower_cast(_real, Dual)(_cast_to_dual)


def _make_dual(_: Any, value: Any, partials: Any) -> Any:
    dual = Dual(len(partials))

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return _build(context, builder, dual, values[0], cgutils.unpack_tuple(builder, values[1]))

    return dual(types.float64, types.UniTuple(types.float64, dual.width)), generate


def _chain(_: Any, value: Any, x: Any, slope_x: Any, y: Any, slope_y: Any) -> Any:
    dual = x if isinstance(x, Dual) else y

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        partials = [ir.Constant(ir.DoubleType(), 0.0)] * dual.width
        for kind, operand, slope in ((x, values[1], values[2]), (y, values[3], values[4])):
            if isinstance(kind, Dual):
                incoming = cgutils.unpack_tuple(builder, builder.extract_value(operand, 1))
                terms = [builder.fmul(slope, partial, flags=_PARTIAL_FLAGS) for partial in incoming]
                partials = [builder.fadd(*pair, flags=_PARTIAL_FLAGS) for pair in zip(partials, terms)]
        return _build(context, builder, dual, values[0], partials)

    return dual(types.float64, x, types.float64, y, types.float64), generate


def _empty_like_scalar(_: Any, length: Any, scalar: Any) -> Any:
    array = types.Array(scalar if isinstance(scalar, NumberLike) else types.float64, 1, "C")

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return _empty_nd_impl(context, builder, array, [values[0]])._getvalue()

    return array(types.intp, scalar), generate


# make_dual(value, partials)
make_dual = intrinsic(_make_dual)
# chain(f(x, y), x, df/dx, y, df/dy) is the chain rule. One of x and y may be a plain number.
chain = intrinsic(_chain)
_empty = intrinsic(_empty_like_scalar)


def implement(*functions: Any, when: Callable[..., bool], **options: Any) -> Callable[[Any], Any]:
    """Make the decorated body the compiled form of the functions, for argument types that pass `when`."""

    def register(body: Any) -> Any:
        def choose(*positional: Any, **named: Any) -> Any:
            kinds = (*positional, *named.values())
            return body if len(kinds) == body.__code__.co_argcount and when(*kinds) else None

        choose.__wrapped__ = body  # type: ignore[attr-defined]  # Numba reads the signature from here
        for function in functions:
            overload(function, jit_options={**OPTIONS, "forceinline": True, **options}, strict=False)(choose)
        return body

    return register


def any_dual(*kinds: Any) -> bool:
    return any(isinstance(kind, Dual) for kind in kinds) and all(isinstance(k, (Dual, *REAL)) for k in kinds)


def all_real(*kinds: Any) -> bool:
    return all(isinstance(kind, REAL) for kind in kinds)


def value_of(x: float) -> float:
    """The plain value of a number or a dual number."""
    return x


def full(length: int, value: float, like: float) -> Any:
    """An array for a model's state that can hold whatever `like` is: pass any parameter as `like`."""
    return np.full(length, float(value))


@implement(value_of, when=all_real)
def _value_of_real(x: Any) -> Any:
    return np.float64(x)


@implement(value_of, when=any_dual)
def _value_of_dual(x: Any) -> Any:
    return x.value


@implement(full, when=lambda *_: True)
def _full(length: Any, value: Any, like: Any) -> Any:
    array = _empty(length, like + value)
    for index in range(length):
        array[index] = value
    return array


@implement(operator.add, operator.iadd, when=any_dual)
def _add(x: Any, y: Any) -> Any:
    return chain(value_of(x) + value_of(y), x, 1.0, y, 1.0)


@implement(operator.sub, operator.isub, when=any_dual)
def _subtract(x: Any, y: Any) -> Any:
    return chain(value_of(x) - value_of(y), x, 1.0, y, -1.0)


@implement(operator.mul, operator.imul, when=any_dual)
def _multiply(x: Any, y: Any) -> Any:
    return chain(value_of(x) * value_of(y), x, value_of(y), y, value_of(x))


@implement(operator.truediv, operator.itruediv, when=any_dual)
def _divide(x: Any, y: Any) -> Any:
    inverse = 1.0 / value_of(y)
    quotient = value_of(x) * inverse
    return chain(quotient, x, inverse, y, -quotient * inverse)


@implement(operator.pow, operator.ipow, when=lambda x, y: any_dual(x, y) and not isinstance(y, Dual))
def _constant_power(x: Any, y: Any) -> Any:
    return chain(x.value**y, x, y * x.value ** (y - 1) if y != 0 else 0.0, 0.0, 0.0)


@implement(operator.pow, operator.ipow, when=lambda x, y: any_dual(x, y) and isinstance(y, Dual))
def _variable_power(x: Any, y: Any) -> Any:
    base = value_of(x)
    power = base**y.value
    if base == 0:
        return chain(power, x, 0.0, y, 0.0)
    return chain(power, x, y.value * power / base, y, power * np.log(base))


@implement(operator.pos, when=any_dual)
def _keep(x: Any) -> Any:
    return x


@implement(operator.neg, when=any_dual)
def _negate(x: Any) -> Any:
    return chain(-x.value, x, -1.0, 0.0, 0.0)


@implement(abs, np.abs, when=any_dual)
def _absolute(x: Any) -> Any:
    return chain(abs(x.value), x, -1.0 if x.value < 0 else 1.0, 0.0, 0.0)


@implement(max, np.maximum, when=any_dual)
def _larger(x: Any, y: Any) -> Any:
    return x if value_of(x) > value_of(y) else y


@implement(min, np.minimum, when=any_dual)
def _smaller(x: Any, y: Any) -> Any:
    return x if value_of(x) < value_of(y) else y


def _compare_values(comparison: Callable[[float, float], bool]) -> None:
    def body(x: Any, y: Any) -> Any:
        return comparison(value_of(x), value_of(y))

    body.__qualname__ = f"dual_{comparison.__name__}"
    implement(comparison, when=any_dual)(body)


for _comparison in (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne):
    _compare_values(_comparison)
