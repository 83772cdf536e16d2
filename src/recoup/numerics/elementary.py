"""exp, log and their relatives as branch-free polynomials, which LLVM can vectorise and libm's are not."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from recoup.numerics.compile import inlined
from recoup.numerics.dual import all_real, any_dual, chain, implement
from recoup.numerics.lanes import lane_by_lane
from recoup.numerics.single import on_singles, through_doubles

Unary = Callable[[float], float]

_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_SMALLEST_NORMAL = float(np.finfo(np.float64).tiny)
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_EXPM1_SERIES = _EXP_SERIES[:-1]
_SIN_PI_SERIES = tuple(
    (-1) ** k * math.pi ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(10, -1, -1)
)
_ATANH_SERIES = tuple(2 / power for power in range(19, 0, -2))


def differentiable(
    slope: Callable[[float, float], float], *twins: Any, single: Any = None
) -> Callable[[Unary], Unary]:
    """Define a primitive by its value and `slope(x, value)`. On stand-ins for floats, its twins are the same.

    `single` is a shorter form for a float32.
    """

    def define(function: Unary) -> Unary:
        # Range reductions depend on the order of their sums, so nothing may be reassociated.
        value_at = inlined(function, fastmath={"contract"})
        slope.__qualname__ = f"{function.__name__}_slope"
        slope_at = inlined(slope, no_cpython_wrapper=True)

        @functools.wraps(function)
        def primitive(x: float) -> float:
            return value_at(float(x))

        def on_real(x: Any) -> Any:
            return value_at(np.float64(x))

        def on_dual(x: Any) -> Any:
            value = value_at(x.value)
            return chain(value, x, slope_at(x.value, value), 0.0, 0.0)

        on_real.__qualname__, on_dual.__qualname__ = f"{function.__name__}_real", f"{function.__name__}_dual"
        implement(primitive, when=all_real)(on_real)
        implement(primitive, *twins, when=any_dual)(on_dual)
        lane_by_lane(value_at, primitive, *twins)
        on_singles(single or through_doubles(value_at), primitive, *twins)
        return primitive

    return define


@functools.partial(inlined, fastmath={"contract"})
def polynomial(x: float, coefficients: tuple[float, ...]) -> float:
    """Horner's rule in x^2, from the highest power down. That halves the wait for each result."""
    first, square = len(coefficients) % 2, x * x
    total = coefficients[0] if first else coefficients[0] * x + coefficients[1]
    for index in range(2 - first, len(coefficients), 2):
        total = total * square + (coefficients[index] * x + coefficients[index + 1])
    return total


_F: Any = np.float32
_SHORT_EXP_SERIES, _SHORT_ATANH_SERIES = tuple(map(_F, _EXP_SERIES[-7:])), tuple(map(_F, _ATANH_SERIES[-4:]))


@functools.partial(inlined, fastmath={"contract"}, no_cpython_wrapper=True)
def _exp_of_float32(x: Any) -> Any:
    shifted = x * _F(1 / math.log(2.0)) + _F(1.5 * 2.0**23)
    twos = shifted - _F(1.5 * 2.0**23)
    scale = np.int32((_F(shifted).view(np.int32) + 127) << 23).view(_F)
    value = polynomial(x - twos * _F(math.log(2.0)), _SHORT_EXP_SERIES) * scale
    value = _F(0.0) if x < _F(-86.0) else value
    return _F(math.inf) if x > _F(88.0) else value


@functools.partial(inlined, fastmath={"contract"}, no_cpython_wrapper=True)
def _log_of_float32(x: Any) -> Any:
    """NaN outside the range of normal numbers, which sends the caller to doubles."""
    bits = _F(x).view(np.int32)
    twos = np.int32(np.int32(bits - 0x3F3504F3) >> 23)  # the bits of the root of a half
    mantissa = np.int32(bits - (twos << 23)).view(_F)
    ratio = (mantissa - _F(1.0)) / (mantissa + _F(1.0))
    value = _F(twos) * _F(math.log(2.0)) + ratio * polynomial(ratio * ratio, _SHORT_ATANH_SERIES)
    return value if (x > _F(1.2e-38)) & (x < _F(math.inf)) else _F(math.nan)


@differentiable(lambda x, value: value, math.exp, np.exp, single=_exp_of_float32)
def exp(x: float) -> float:
    """e to the x. Results below 1e-307 are 0, and those above 8e307 are inf."""
    shifted = x * (1 / math.log(2.0)) + _ROUNDER
    twos = shifted - _ROUNDER
    remainder = (x - twos * _LN2_HIGH) - twos * _LN2_LOW
    scale = np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64)
    value: float = polynomial(remainder, _EXP_SERIES) * scale
    value = 0.0 if x < -707.0 else value
    return math.inf if x > 709.0 else value


@differentiable(lambda x, value: exp(x), math.expm1, np.expm1)
def expm1(x: float) -> float:
    """exp(x) - 1, accurate for small x."""
    return x * polynomial(x, _EXPM1_SERIES) if abs(x) < 0.25 else exp(x) - 1.0


@differentiable(lambda x, value: 1 / x, math.log, np.log, single=_log_of_float32)
def log(x: float) -> float:
    """The natural logarithm. Arguments below 2e-308 count as 0."""
    bits = np.float64(x).view(np.int64)
    twos = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (twos << 52)).view(np.float64)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    value: float = np.int32(twos) * math.log(2.0) + ratio * polynomial(ratio * ratio, _ATANH_SERIES)
    value = value if x < math.inf else x
    value = -math.inf if x < _SMALLEST_NORMAL else value
    return math.nan if x < 0.0 else float(value)


@differentiable(lambda x, value: 1 / (1 + x), math.log1p, np.log1p)
def log1p(x: float) -> float:
    """log(1 + x), accurate for small x."""
    rounded = 1.0 + x
    lost = x - (rounded - 1.0)
    return log(rounded) + (lost if abs(x) < 0.25 else 0.0) * (2.0 - min(rounded, 2.0))


@differentiable(lambda x, value: 0.5 / value, math.sqrt, np.sqrt)
def sqrt(x: float) -> float:
    return math.sqrt(x)


@differentiable(lambda x, value: math.pi * sin_pi(0.5 - x))
def sin_pi(x: float) -> float:
    """sin(pi x)."""
    turns = np.rint(x)
    rest = turns - x if np.rint(0.5 * turns) != 0.5 * turns else x - turns
    return float(rest * polynomial(rest * rest, _SIN_PI_SERIES))


@differentiable(lambda x, value: value * (1 - value))
def sigmoid(x: float) -> float:
    """1 / (1 + exp(-x))."""
    small = exp(-abs(x))
    return (1.0 if x > 0 else small) / (1.0 + small)


@differentiable(lambda x, value: sigmoid(x))
def softplus(x: float) -> float:
    """log(1 + exp(x)), without overflow."""
    return (0.0 if x < 0 else x) + log1p(exp(-abs(x)))


@inlined
def log_sigmoid(x: float) -> float:
    """The log probability of the option whose log odds are x."""
    return -softplus(-x)


@inlined
def logaddexp(x: float, y: float) -> float:
    """log(exp(x) + exp(y)), without overflow."""
    larger, smaller = x if x > y else y, y if x > y else x
    return larger + softplus(smaller - larger) if smaller > -math.inf else larger


SOFTPLUS_RUN = 8


@inlined
def sum_softplus(start: float, step: float, count: float) -> float:
    """The sum of softplus(start + k step) for k below count, at the cost of one term.

    count is at most SOFTPLUS_RUN, and step is not negative. The sum can overflow to inf only if step is
    above 14 and the sum above 700.
    """
    excess = max(start - 37.0, 0.0)  # from here on, softplus is linear to double precision
    odds, growth = exp(start - excess), exp(step)
    product, power = 1.0, 1.0
    for k in range(SOFTPLUS_RUN):
        product *= 1.0 + odds * (power if k < count else 0.0)
        power = min(power * growth, 1e300)
    return log(product) + count * excess
