"""The compiled No-U-Turn transition (Hoffman and Gelman 2014), in its multinomial form (Betancourt 2017).

Trees are built by a loop over a stack, without recursion. Momenta are standard normal: the metric is a
linear map from them to steps in position.
"""

from typing import NamedTuple

import numpy as np

from recoup.numerics.compile import compiled, internal, leaf
from recoup.posterior.density import Density, Floats, Workspace, log_density, new_workspace

_DIVERGENCE = 1000.0
# The rows of a phase point, and those of a stretch of trajectory.
_POSITION, _GRADIENT, _MOMENTUM = range(3)
_FIRST, _LAST, _SUM = range(3)


class Metric(NamedTuple):
    """A square root of the posterior's covariance: dense for the first coordinates, diagonal for the rest."""

    dense: Floats
    diagonal: Floats


class Chain(NamedTuple):
    positions: Floats  # by (draw, coordinate)
    gradients: Floats
    step_size: float
    divergences: int
    leapfrogs: int


@leaf
def _kick(metric: Metric, point: Floats, size: float) -> None:
    head = len(metric.dense)
    for i in range(head):
        for j in range(head):
            point[_MOMENTUM, j] += size * metric.dense[i, j] * point[_GRADIENT, i]
    for i in range(len(metric.diagonal)):
        point[_MOMENTUM, head + i] += size * metric.diagonal[i] * point[_GRADIENT, head + i]


@leaf
def _kinetic_energy(point: Floats) -> float:
    total = 0.0
    for i in range(point.shape[1]):
        total += point[_MOMENTUM, i] * point[_MOMENTUM, i]
    return total / 2


@leaf
def _leapfrog(density: Density, work: Workspace, metric: Metric, point: Floats, size: float) -> float:
    _kick(metric, point, size / 2)
    head = len(metric.dense)
    for i in range(head):
        for j in range(head):
            point[_POSITION, i] += size * metric.dense[i, j] * point[_MOMENTUM, j]
    for i in range(len(metric.diagonal)):
        point[_POSITION, head + i] += size * metric.diagonal[i] * point[_MOMENTUM, head + i]
    height = log_density(density, work, point[_POSITION], point[_GRADIENT])
    _kick(metric, point, size / 2)
    return height


@leaf
def _assign(target: Floats, source: Floats) -> None:
    for row in range(target.shape[0]):
        for i in range(target.shape[1]):
            target[row, i] = source[row, i]


@leaf
def _join(earlier: Floats, later: Floats) -> bool:
    """Append one stretch to another. True if the whole turns back, or either with the point next to it."""
    whole_first = whole_last = early_first = early_last = late_first = late_last = 0.0
    for i in range(earlier.shape[1]):
        whole = earlier[_SUM, i] + later[_SUM, i]
        early, late = earlier[_SUM, i] + later[_FIRST, i], earlier[_LAST, i] + later[_SUM, i]
        whole_first += whole * earlier[_FIRST, i]
        whole_last += whole * later[_LAST, i]
        early_first += early * earlier[_FIRST, i]
        early_last += early * later[_FIRST, i]
        late_first += late * earlier[_LAST, i]
        late_last += late * later[_LAST, i]
        earlier[_SUM, i], earlier[_LAST, i] = whole, later[_LAST, i]
    return min(whole_first, whole_last, early_first, early_last, late_first, late_last) <= 0


@leaf
def _begin_stretch(stretch: Floats, first: Floats, last: Floats, total: Floats) -> None:
    for i in range(len(total)):
        stretch[_FIRST, i], stretch[_LAST, i], stretch[_SUM, i] = first[i], last[i], total[i]


@internal
def _transition(
    density: Density,
    work: Workspace,
    metric: Metric,
    points: Floats,
    stack: Floats,
    height: float,
    step_size: float,
    rng: np.random.Generator,
) -> tuple[float, float, int, bool]:
    """Move points[0] on. Returns its log density, the mean acceptance, the steps, and whether it diverged."""
    current, candidate, ends = points[0], points[1], points[2:]
    for i in range(current.shape[1]):
        current[_MOMENTUM, i] = rng.standard_normal()
    initial_energy = _kinetic_energy(current) - height
    _assign(ends[0], current)
    _assign(ends[1], current)
    _begin_stretch(stack[0], current[_MOMENTUM], current[_MOMENTUM], current[_MOMENTUM])
    log_weight, acceptance, steps, candidate_height = 0.0, 0.0, 0, height
    for depth in range(len(stack) - 2):
        side = int(rng.random() < 0.5)
        end = ends[side]
        _begin_stretch(stack[0], ends[1 - side][_MOMENTUM], end[_MOMENTUM], stack[0][_SUM])
        top, new_log_weight = 0, -np.inf
        for done in range(1 << depth):
            end_height = _leapfrog(density, work, metric, end, step_size if side else -step_size)
            gain = initial_energy + end_height - _kinetic_energy(end)
            steps += 1
            if not gain > -_DIVERGENCE:
                return height, acceptance / steps, steps, True
            acceptance += np.exp(min(gain, 0.0))
            new_log_weight = np.logaddexp(new_log_weight, gain)
            if rng.random() < np.exp(gain - new_log_weight):
                _assign(candidate, end)
                candidate_height = end_height
            top += 1
            _begin_stretch(stack[top], end[_MOMENTUM], end[_MOMENTUM], end[_MOMENTUM])
            pending = done
            while pending & 1:  # each trailing one completes a subtree
                top, pending = top - 1, pending >> 1
                if _join(stack[top], stack[top + 1]):
                    return height, acceptance / steps, steps, False
        if rng.random() < np.exp(new_log_weight - log_weight):
            _assign(current, candidate)
            height = candidate_height
        log_weight = np.logaddexp(log_weight, new_log_weight)
        if _join(stack[0], stack[1]):
            break
    return height, acceptance / steps, steps, False


@compiled
def run_chain(
    density: Density,
    metric: Metric,
    position: Floats,
    length: int,
    step_size: float,
    target_accept: float,
    max_depth: int,
    rng: np.random.Generator,
) -> Chain:
    """With a positive `target_accept`, the step size adapts towards it, and the draws are only warm-up."""
    work, size = new_workspace(density), len(position)
    points, stack = np.zeros((4, 3, size)), np.zeros((max_depth + 2, 3, size))
    positions, gradients = np.empty((length, size)), np.empty((length, size))
    for i in range(size):
        points[0, _POSITION, i] = position[i]
    height = log_density(density, work, points[0][_POSITION], points[0][_GRADIENT])
    divergences = leapfrogs = 0
    settled = 0.0
    for draw in range(length):
        height, acceptance, steps, diverged = _transition(
            density, work, metric, points, stack, height, step_size, rng
        )
        divergences += diverged
        leapfrogs += steps
        for i in range(size):
            positions[draw, i], gradients[draw, i] = points[0, _POSITION, i], points[0, _GRADIENT, i]
        if target_accept > 0:  # Robbins-Monro, averaged over the second half
            step_size *= np.exp(
                (acceptance - target_accept) * 2 / np.sqrt((draw + 1) * (1 - target_accept) * 5)
            )
            settled += np.log(step_size) / (length - length // 2) if draw >= length // 2 else 0.0
    return Chain(
        positions, gradients, np.exp(settled) if target_accept > 0 else step_size, divergences, leapfrogs
    )
