"""The one table of distributions, which serves priors and true values alike."""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special

from recoup.errors import RecoupError, require_known
from recoup.expressions import MATHS, Expression, Functions
from recoup.posterior.tape import log, sigmoid


@dataclass(frozen=True)
class Family:
    arguments: tuple[str, ...]
    support: Callable[..., tuple[float, float]]
    log_density: Callable[..., Any]
    """Up to a constant, on a tape or on arrays."""
    cdf: Callable[..., Any]
    quantile: Callable[..., Any]
    positive: tuple[str, ...] = ()
    reciprocals: Mapping[str, str] = field(default_factory=dict)
    """Other names for 1 / argument. Conventions differ on these, so they must be named."""


def _square(x: Any) -> Any:
    return x * x


def _logit(x: Any) -> Any:
    return log(x / (1 - x))


def _real_line(*_: float) -> tuple[float, float]:
    return -math.inf, math.inf


def _half_line(*_: float) -> tuple[float, float]:
    return 0, math.inf


def _normal(x: Any, mean: float, sd: float) -> Any:
    return _square(x - mean) * (-0.5 / sd**2)


def _student_t(x: Any, df: float, location: float, scale: float) -> Any:
    return log(1 + _square(x - location) * (1 / (df * scale**2))) * (-(df + 1) / 2)


def _lognormal(x: Any, mu: float, sigma: float) -> Any:
    return _normal(log(x), mu - sigma**2, sigma)  # completing the square absorbs the 1 / x


FAMILIES = {
    "uniform": Family(
        ("lower", "upper"),
        lambda a, b: (a, b),
        lambda x, a, b: 0.0,
        lambda x, a, b: (x - a) / (b - a),
        lambda p, a, b: a + p * (b - a),
    ),
    "loguniform": Family(
        ("lower", "upper"),
        lambda a, b: (a, b),
        lambda x, a, b: -log(x),
        lambda x, a, b: log(x / a) / log(b / a),
        lambda p, a, b: a * (b / a) ** p,
        positive=("lower",),
    ),
    "normal": Family(
        ("mean", "sd"),
        _real_line,
        _normal,
        lambda x, mean, sd: special.ndtr((x - mean) / sd),
        lambda p, mean, sd: mean + sd * special.ndtri(p),
        positive=("sd",),
    ),
    "halfnormal": Family(
        ("sd",),
        _half_line,
        lambda x, sd: _normal(x, 0, sd),
        lambda x, sd: 2 * special.ndtr(x / sd) - 1,
        lambda p, sd: sd * special.ndtri((1 + p) / 2),
        positive=("sd",),
    ),
    "lognormal": Family(
        ("mu", "sigma"),
        _half_line,
        _lognormal,
        lambda x, mu, sigma: special.ndtr((log(x) - mu) / sigma),
        lambda p, mu, sigma: np.exp(mu + sigma * special.ndtri(p)),
        positive=("sigma",),
    ),
    "logitnormal": Family(
        ("mu", "sigma"),
        lambda mu, sigma: (0, 1),
        lambda x, mu, sigma: _normal(_logit(x), mu, sigma) - log(x * (1 - x)),
        lambda x, mu, sigma: special.ndtr((special.logit(x) - mu) / sigma),
        lambda p, mu, sigma: sigmoid(mu + sigma * special.ndtri(p)),
        positive=("sigma",),
    ),
    "student_t": Family(
        ("df", "location", "scale"),
        _real_line,
        _student_t,
        lambda x, df, location, scale: special.stdtr(df, (x - location) / scale),
        lambda p, df, location, scale: location + scale * special.stdtrit(df, p),
        positive=("df", "scale"),
    ),
    "cauchy": Family(
        ("location", "scale"),
        _real_line,
        lambda x, location, scale: _student_t(x, 1, location, scale),
        lambda x, location, scale: 0.5 + np.arctan((x - location) / scale) / np.pi,
        lambda p, location, scale: location + scale * np.tan(np.pi * (p - 0.5)),
        positive=("scale",),
    ),
    "exponential": Family(
        ("rate",),
        _half_line,
        lambda x, rate: x * -rate,
        lambda x, rate: -np.expm1(-rate * x),
        lambda p, rate: -np.log1p(-p) / rate,
        positive=("rate",),
        reciprocals={"mean": "rate"},
    ),
    "gamma": Family(
        ("shape", "rate"),
        _half_line,
        lambda x, shape, rate: log(x) * (shape - 1) - x * rate,
        lambda x, shape, rate: special.gammainc(shape, rate * x),
        lambda p, shape, rate: special.gammaincinv(shape, p) / rate,
        positive=("shape", "rate"),
        reciprocals={"scale": "rate"},
    ),
    "beta": Family(
        ("a", "b"),
        lambda a, b: (0, 1),
        lambda x, a, b: log(x) * (a - 1) + log(1 - x) * (b - 1),
        lambda x, a, b: special.betainc(a, b, x),
        lambda p, a, b: special.betaincinv(a, b, p),
        positive=("a", "b"),
    ),
}


@dataclass(frozen=True)
class Distribution:
    """A family with its arguments, restricted to the range from `lower` to `upper`."""

    name: str
    arguments: tuple[Any, ...]
    lower: Any
    upper: Any

    @property
    def family(self) -> Family:
        return FAMILIES[self.name]

    def __str__(self) -> str:
        named = self.family.reciprocals.values()
        parts = [
            f"{name} = {value:.12g}" if name in named else f"{value:.12g}"
            for name, value in zip(self.family.arguments, self.arguments)
        ]
        limits = zip(("lower", "upper"), (self.lower, self.upper), self.family.support(*self.arguments))
        parts += [f"{name} = {value:.12g}" for name, value, natural in limits if value != natural]
        return f"{self.name}({', '.join(parts)})"

    def log_density(self, x: Any) -> Any:
        """Up to a constant, and only valid inside the range."""
        return self.family.log_density(x, *self.arguments)

    @functools.cached_property
    def _probabilities(self) -> tuple[Any, Any]:
        lower, upper = (np.asarray(limit, dtype=float) for limit in (self.lower, self.upper))
        return self.family.cdf(lower, *self.arguments), self.family.cdf(upper, *self.arguments)

    def quantile(self, probability: Any) -> Any:
        below, up_to = self._probabilities
        return self.family.quantile(below + probability * (up_to - below), *self.arguments)

    def draw(self, rng: np.random.Generator, size: int | None = None) -> Any:
        return self.quantile(rng.random(size))

    def within(self, lower: Any, upper: Any) -> "Distribution":
        cut = Distribution(
            self.name, self.arguments, np.maximum(self.lower, lower), np.minimum(self.upper, upper)
        )
        if not np.all(cut.lower < cut.upper) or not np.all(
            cut._probabilities[0] < cut._probabilities[1] * (1 - 1e-9)
        ):
            raise RecoupError(
                f"{self.name}(...) has no probability to speak of "
                f"between {np.max(lower):g} and {np.min(upper):g}"
            )
        return cut


def distribution(name: str, /, *positional: Any, **named: Any) -> Distribution:
    """A distribution from a call as users write it. `lower` and `upper` truncate any family."""
    family = FAMILIES[name]
    usage = f"{name}({', '.join(family.arguments)})"
    given = dict(zip(family.arguments, positional))
    for other, argument in family.reciprocals.items():
        if argument in given:
            raise RecoupError(f"{name}(...) is ambiguous: write '{other} = ...' or '{argument} = ...'")
        if other in named and argument not in named:
            named[argument] = np.divide(1, named.pop(other))
    for key in named:
        require_known(
            f"argument of {name}",
            key,
            dict.fromkeys([*family.arguments, *family.reciprocals, "lower", "upper"]),
        )
    complete = set(family.arguments) <= given.keys() | named.keys()
    repeated = given.keys() & named.keys() or named.keys() & family.reciprocals.keys()
    if len(positional) > len(family.arguments) or repeated or not complete:
        raise RecoupError(f"write {usage}, with each argument once")
    given |= named
    for key in family.arguments:
        if not np.all(np.isfinite(given[key])) or (key in family.positive and not np.all(given[key] > 0)):
            raise RecoupError(
                f"in {usage}, {key} must be {'positive' if key in family.positive else 'finite'}"
            )
    arguments = tuple(given[key] for key in family.arguments)
    whole = Distribution(name, arguments, *family.support(*arguments))
    if "lower" not in given and "upper" not in given:
        return whole
    return whole.within(given.get("lower", -math.inf), given.get("upper", math.inf))


_CONSTRUCTORS: Functions = {**MATHS, **{name: functools.partial(distribution, name) for name in FAMILIES}}


def read_distribution(expression: Expression, constants: Mapping[str, Any]) -> Distribution:
    """A prior: a single distribution, whose arguments may be expressions."""
    result = expression(constants, _CONSTRUCTORS)
    if not isinstance(result, Distribution):
        raise RecoupError(f"'{expression.text}' is not a distribution such as normal(0, 1)")
    return result


def is_random(expression: Expression) -> bool:
    return any(getattr(call.func, "id", None) in FAMILIES for call in expression.calls)


def draw_expression(
    expression: Expression, values: Mapping[str, Any], rng: np.random.Generator, size: int | None = None
) -> Any:
    """The value of an expression in which each distribution stands for a draw from it."""

    def sampler(name: str) -> Callable[..., Any]:
        return lambda *positional, **named: distribution(name, *positional, **named).draw(rng, size)

    return expression(values, {**MATHS, **{name: sampler(name) for name in FAMILIES}})
