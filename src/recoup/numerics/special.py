"""The rest of `math` on duals and lanes, so that likelihoods written with it keep exact gradients."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from recoup.numerics.compile import inlined
from recoup.numerics.dual import any_dual, chain, implement
from recoup.numerics.elementary import exp, log, logaddexp, polynomial
from recoup.numerics.lanes import any_lanes, lane_by_lane
from recoup.numerics.single import on_singles

_DIGAMMA_SERIES = (-1 / 132, 1 / 240, -1 / 252, 1 / 120, -1 / 12)


@inlined
def _digamma(x: float) -> float:
    total = 0.0
    if x < 0:
        total, x = -math.pi / math.tan(math.pi * x), 1 - x
    while x < 10:
        total, x = total - 1 / x, x + 1
    return total + math.log(x) - 0.5 / x + polynomial(1 / (x * x), _DIGAMMA_SERIES) / (x * x)


def _with_slope(slope: Callable[[float], float], function: Any, *twins: Any) -> None:
    slope.__qualname__ = f"{function.__name__}_slope"
    slope_at = inlined(slope, no_cpython_wrapper=True)

    def body(x: Any) -> Any:
        return chain(function(x.value), x, slope_at(x.value), 0.0, 0.0)

    body.__qualname__ = f"{function.__name__}_dual"
    implement(function, *twins, when=any_dual)(body)
    lane_by_lane(function, function, *twins)
    on_singles(function, function, *twins)


_with_slope(lambda x: 1 - math.tanh(x) ** 2, math.tanh, np.tanh)
_with_slope(lambda x: math.cosh(x), math.sinh, np.sinh)
_with_slope(lambda x: math.sinh(x), math.cosh, np.cosh)
_with_slope(lambda x: math.cos(x), math.sin, np.sin)
_with_slope(lambda x: -math.sin(x), math.cos, np.cos)
_with_slope(lambda x: 1 / (1 + x * x), math.atan, np.arctan)
_with_slope(lambda x: 1 / (x * math.log(2.0)), math.log2, np.log2)
_with_slope(lambda x: 1 / (x * math.log(10.0)), math.log10, np.log10)
_with_slope(lambda x: 2 / math.sqrt(math.pi) * exp(-x * x), math.erf)
_with_slope(lambda x: -2 / math.sqrt(math.pi) * exp(-x * x), math.erfc)
_with_slope(lambda x: _digamma(x), math.lgamma)
_with_slope(lambda x: math.gamma(x) * _digamma(x), math.gamma)
_with_slope(lambda x: -1.0 if x < 0 else 1.0, math.fabs)
_with_slope(lambda x: 2 * x, np.square)


def _of_value(function: Any) -> None:
    def body(x: Any) -> Any:
        return function(x.value)

    body.__qualname__ = f"{function.__module__}_{function.__name__}_dual"
    implement(function, when=any_dual)(body)


for _test in (math.isnan, math.isinf, math.isfinite):
    _of_value(_test)


@implement(float, when=any_dual)
def _as_float(x: Any) -> Any:
    return x


@implement(math.pow, np.power, when=lambda *kinds: any_dual(*kinds) or any_lanes(*kinds))
def _power(x: Any, y: Any) -> Any:
    return operator.pow(x, y)


@implement(np.logaddexp, when=any_dual)
def _logaddexp(x: Any, y: Any) -> Any:
    return logaddexp(x, y)


@functools.partial(inlined, boundscheck=True)
def log_softmax(values: Any, choice: int, beta: float) -> float:
    """The log probability of the choice, when each option's is proportional to exp(beta * its value)."""
    highest = beta * values[0]
    for option in range(1, len(values)):
        highest = max(highest, beta * values[option])
    total = 0.0
    for option in range(len(values)):
        total += exp(beta * values[option] - highest)
    return beta * values[choice] - highest - log(total)  # type: ignore[no-any-return]
