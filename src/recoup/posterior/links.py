"""Links between a parameter's natural scale and the scale on which a formula's terms add up."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from recoup.errors import RecoupError, require_known
from recoup.models.model import Parameter
from recoup.posterior.tape import exp, log, sigmoid, softplus


@dataclass(frozen=True)
class Link:
    """Maps the real line onto the range from `floor` to `ceiling`, on a tape or on arrays."""

    name: str
    floor: float = -math.inf
    ceiling: Any = math.inf

    def under(self, other: Any) -> "Link":
        """The link, given the value of the parameter that ours must stay below."""
        return Link(self.name, self.floor, other) if self.name == "fraction" else self

    def _call(self, role: int, x: Any) -> Any:
        return _FUNCTIONS[self.name][role](x, self.floor, self.ceiling)

    def to_natural(self, eta: Any) -> Any:
        return self._call(0, eta)

    def from_natural(self, value: Any) -> Any:
        return self._call(1, value)

    def log_slope(self, eta: Any) -> Any:
        """The log derivative of `to_natural`."""
        return self._call(2, eta)

    def limit(self, value: float) -> float:
        """A bound on the natural scale as one on the link scale, infinite where the link itself keeps it."""
        if value <= self.floor:
            return -math.inf
        return math.inf if value >= self.ceiling else float(self.from_natural(value))


_LOGIT = (
    lambda eta, floor, ceiling: floor + (ceiling - floor) * sigmoid(eta),
    lambda x, floor, ceiling: log((x - floor) / (ceiling - x)),
    lambda eta, floor, ceiling: log(ceiling - floor) + eta - 2 * softplus(eta),
)

_FUNCTIONS: dict[str, tuple[Callable[..., Any], ...]] = {
    "identity": (lambda eta, *_: eta, lambda x, *_: x, lambda *_: 0.0),
    "log": (lambda eta, *_: exp(eta), lambda x, *_: log(x), lambda eta, *_: eta),
    "softplus": (
        lambda eta, *_: softplus(eta),
        lambda x, *_: x + log(1 - exp(-x)),
        lambda eta, *_: -softplus(-eta),
    ),
    "logit": _LOGIT,
    # The logit of the parameter's share of the one that it must stay below.
    "fraction": _LOGIT,
}

IDENTITY = Link("identity")


def link_for(parameter: Parameter, name: str | None = None) -> Link:
    """The named link, or the parameter's own: one that keeps its constraints for every subject."""
    has_floor, has_ceiling = math.isfinite(parameter.lower), math.isfinite(parameter.upper)
    if parameter.below and has_floor:
        default = "fraction"
    elif has_floor and has_ceiling:
        default = "logit"
    else:
        default = "log" if parameter.lower >= 0 else "identity"
    name = name or parameter.link or default
    require_known("link", name, _FUNCTIONS)
    if name == "fraction" and not (parameter.below and has_floor):
        raise RecoupError(
            f"the fraction link needs a parameter that lies below another, unlike {parameter.name}"
        )
    if name == "fraction":
        return Link(name, parameter.lower)
    if name == "logit":
        return (
            Link(name, parameter.lower, parameter.upper)
            if has_floor and has_ceiling
            else Link(name, 0.0, 1.0)
        )
    return IDENTITY if name == "identity" else Link(name, 0.0)
