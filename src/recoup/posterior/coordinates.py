"""The coordinates in which samplers move, and how each becomes a value between its bounds."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from recoup.posterior.table import Floats
from recoup.posterior.tape import Node, Tape, exp, log, sigmoid, softplus, wall

_NORMAL_IQR = 1.349
_SHARPNESS = 16  # of the bend by which a ratio stays below its ceiling


def is_bound(limit: Any) -> bool:
    if isinstance(limit, float):  # NumPy would take twenty times as long
        return math.isfinite(limit)
    return isinstance(limit, Node) or bool(np.isfinite(limit).any())


def unconstrain(value: Any, lower: Any, upper: Any) -> Any:
    """The inverse of the logit or log map that keeps a value between its bounds."""
    if is_bound(lower):
        return log((value - lower) / (upper - value)) if is_bound(upper) else log(value - lower)
    return log(upper - value) if is_bound(upper) else value


@dataclass(frozen=True)
class Placed:
    """How one group-level value follows from its coordinate."""

    name: str
    lower: Any
    upper: Any
    centre: float
    scale: float
    unit: Node | None = None

    def coordinate(self, value: Any, lower: Any, upper: Any, unit: Any) -> Any:
        """The inverse, given the present bounds and unit."""
        if unit is None:
            free = unconstrain(value, lower, upper)
        else:
            free = log(value / unit) - log(1 - (value / upper) ** _SHARPNESS) / _SHARPNESS
        return (free - self.centre) / self.scale


class Coordinates:
    """Unbounded coordinates, scaled so that the prior is roughly standard normal in each."""

    def __init__(self) -> None:
        self.tape = Tape()
        self.placed: list[Placed] = []
        self.nodes: list[Node] = []
        self.log_jacobian: list[Any] = []
        self.log_prior: list[Any] = []
        self.subject_log_prior: list[Any] = []
        """Terms with one value per subject."""
        self.inputs: dict[str, Node] = {}
        """Constants that are filled in after recording."""

    def new(self, shape: tuple[int, ...] = ()) -> Node:
        self.nodes.append(self.tape.node(np.zeros(shape)))
        return self.nodes[-1]

    def spread(self, name: str, lower: Any, upper: Any, quartiles: Floats) -> Node:
        """An SD or a partial correlation."""
        centre, scale = (0.0, 1.5) if is_bound(lower) and is_bound(upper) else (-1.0, 1.0)
        if not isinstance(lower, Node) and not isinstance(upper, Node):
            low, middle, high = unconstrain(quartiles, lower, upper)
            if math.isfinite(low + high):
                centre, scale = float(middle), float(abs(high - low)) / _NORMAL_IQR
        self.placed.append(Placed(name, lower, upper, centre, scale))
        free: Node = self.new() * scale + centre
        if is_bound(lower) and is_bound(upper):
            self.log_jacobian.append(log(upper - lower) + free - softplus(free) * 2)
            return sigmoid(free) * (upper - lower) + lower  # type: ignore[no-any-return]
        if is_bound(lower) or is_bound(upper):
            self.log_jacobian.append(free)
            return exp(free) + lower if is_bound(lower) else upper - exp(free)  # type: ignore[no-any-return]
        return free

    def begin_terms(self, precision: Node) -> None:
        """Hear the prior precision of the subjects' deviations, by (subject, term, term)."""

    def population(self, name: str, lower: Any, upper: Any, quartiles: Floats) -> Node:
        return self.spread(name, lower, upper, quartiles)

    def ratio(self, name: str, upper: float, quartiles: Floats, unit: Node) -> Node:
        """A positive value that moves in proportion to its unit, except close to its ceiling."""
        centre, scale = math.log(quartiles[1]), 2 * math.log(quartiles[2] / quartiles[0]) / _NORMAL_IQR
        self.placed.append(Placed(name, 0.0, upper, centre, scale, unit))
        free = self.new() * scale + centre + log(unit)
        overshoot = softplus((free - math.log(upper)) * _SHARPNESS) if is_bound(upper) else 0.0
        logarithm = free - overshoot / _SHARPNESS
        self.log_jacobian.append(logarithm - overshoot)
        return exp(logarithm)  # type: ignore[no-any-return]

    def deviations(self, count: int, lower: Any, upper: Any, mean: Any) -> Node:
        """Each subject's distance from the group's `mean`, on the next subject term."""
        raise NotImplementedError


class NaturalCoordinates(Coordinates):
    """The values themselves, with walls at their bounds. A subject's coordinate is its own value."""

    def spread(self, name: str, lower: Any, upper: Any, quartiles: Floats) -> Node:
        self.placed.append(
            Placed(name, lower, upper, float(quartiles[1]), float(quartiles[2] - quartiles[0]))
        )
        value = self.new()
        self.log_prior += walls(value, lower, upper)
        return value

    def ratio(self, name: str, upper: float, quartiles: Floats, unit: Node) -> Node:
        return self.spread(name, 0.0, upper, quartiles)

    def deviations(self, count: int, lower: Any, upper: Any, mean: Any) -> Node:
        deviations: Node = self.new((count,)) - mean
        self.subject_log_prior += walls(deviations, lower, upper)
        return deviations


def walls(value: Node, lower: Any, upper: Any) -> list[Node]:
    below = [wall(value - lower)] if is_bound(lower) else []
    return [*below, wall(upper - value)] if is_bound(upper) else below
