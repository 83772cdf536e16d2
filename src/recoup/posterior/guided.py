"""Coordinates for hierarchies that are centred where the data are strong and non-centred where they are weak.

Given the SDs and correlations, a Gaussian approximation of the likelihood (the guide) yields a Gaussian
for all terms and deviations. A coordinate is a value's standardised distance from its mean in that Gaussian,
given the values before it. This is only a change of variables: a poor guide costs time, never accuracy.
With a good one the coordinates are nearly independent, and there is no funnel even at an SD of zero.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from recoup.posterior.coordinates import Coordinates, is_bound
from recoup.posterior.table import Floats
from recoup.posterior.tape import Node, exp, log, softplus, sqrt

_PRECISION, _LINEAR = "guide precision", "guide linear"  # no parameter can have these names


@dataclass(frozen=True)
class Guide:
    """-x'Ax/2 + b'x for each subject, where x is the population terms and then the subject's deviations.

    Both are in the order of placing. The prior of the population terms is shared out among the subjects.
    """

    precision: Floats  # A, by (subject, term, term)
    linear: Floats  # b, by (subject, term)

    @property
    def inputs(self) -> dict[str, Floats]:
        return {_PRECISION: self.precision, _LINEAR: self.linear}


@dataclass(frozen=True)
class _Conditional:
    """One value given the earlier ones: normal around mean - slopes . earlier."""

    mean: Node
    slopes: Node
    variance: Node


def _eliminate(precision: Node, linear: Node, keep: int) -> tuple[list[_Conditional], Node, Node]:
    """Integrate out all but the first `keep` variables of a Gaussian, from the last one back."""
    conditionals: list[_Conditional] = []
    for last in reversed(range(keep, linear.slots.shape[-1])):
        variance = 1 / precision[..., last, last]
        slopes = precision[..., last, :last] * variance[..., None]
        conditionals.insert(0, _Conditional(linear[..., last] * variance, slopes, variance))
        rows, columns = np.tril_indices(last)
        triangle = precision[..., rows, columns] - slopes[..., rows] * precision[..., last, columns]
        mirror = np.zeros((last, last), np.int64)
        mirror[rows, columns] = mirror[columns, rows] = np.arange(len(rows))
        precision, linear = triangle[..., mirror], linear[..., :last] - slopes * linear[..., last, None]
    return conditionals, precision, linear


class GuidedCoordinates(Coordinates):
    """One recording serves all guides of a shape: their numbers go into the constants that it names."""

    def __init__(self, subjects: int, terms: int) -> None:
        super().__init__()
        self.inputs = {
            _PRECISION: self.tape.node(np.zeros((subjects, terms, terms))),
            _LINEAR: self.tape.node(np.zeros((subjects, terms))),
        }
        self._conditionals: list[_Conditional] = []
        self._earlier: list[Node] = []

    def begin_terms(self, precision: Node) -> None:
        joint, linear = Node(self.tape, self.inputs[_PRECISION].slots.copy()), self.inputs[_LINEAR]
        shared = linear.slots.shape[1] - precision.slots.shape[1]
        joint.slots[:, shared:, shared:] = (joint[:, shared:, shared:] + precision).slots
        own, remaining, linear = _eliminate(joint, linear, shared)
        self._conditionals = _eliminate(remaining.sum(axis=0), linear.sum(axis=0), 0)[0] + own

    def population(self, name: str, lower: Any, upper: Any, quartiles: Floats) -> Node:
        return self._next((), lower, upper)

    def deviations(self, count: int, lower: Any, upper: Any, mean: Any) -> Node:
        return self._next((count,), lower, upper)

    def _next(self, shape: tuple[int, ...], lower: Any, upper: Any) -> Node:
        conditional = self._conditionals[len(self._earlier)]
        scale = sqrt(conditional.variance)
        value = conditional.mean + scale * self.new(shape)
        if self._earlier:
            value = value - (conditional.slopes * self.tape.stack(self._earlier)).sum(axis=-1)
        self.log_jacobian.append(log(scale))
        # Far from its bounds the value stays as it is. Near them it bends away, smoothly.
        bend: Any = 0.0
        for sign, limit in ((1, lower), (-1, upper)):
            if is_bound(limit):
                overshoot = softplus((limit - value) / scale * sign)
                self.log_jacobian.append(-overshoot)
                bend = overshoot * sign + bend
        if is_bound(lower) and is_bound(upper):
            self.log_jacobian.append(log(1 - exp((lower - upper) / scale)))
        self._earlier.append(value + scale * bend if isinstance(bend, Node) else value)
        return self._earlier[-1]
