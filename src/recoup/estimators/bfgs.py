"""Local maxima of a density with few coordinates, in compiled code (Nocedal and Wright 2006, ch. 6)."""

import numpy as np

from recoup.estimators.triangles import cholesky
from recoup.numerics.compile import compiled, leaf
from recoup.posterior.density import Density, Floats, log_density, new_workspace

_MAX_ITERATIONS = 500
_MAX_STEP = 2.0  # coordinates are in prior SDs, and longer steps can land on a plateau


@leaf
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@leaf
def _update(inverse: Floats, step: Floats, change: Floats, scratch: Floats) -> bool:
    curvature = _dot(step, change)
    if not curvature > 1e-12 * np.sqrt(_dot(step, step) * _dot(change, change)):
        return False
    for i in range(len(step)):
        scratch[i] = _dot(inverse[i], change)
    stretch = 1 + _dot(change, scratch) / curvature
    for i in range(len(step)):
        for j in range(len(step)):
            inverse[i, j] += (
                stretch * step[i] * step[j] - scratch[i] * step[j] - step[i] * scratch[j]
            ) / curvature
    return True


@compiled
def climb(density: Density, starts: Floats, tolerance: float) -> tuple[Floats, Floats]:
    """From starts by (start, coordinate), the maxima and their log densities.

    A climb ends once two steps in a row gain less than the tolerance.
    """
    work, size = new_workspace(density), starts.shape[1]
    positions, heights = starts.copy(), np.empty(len(starts))
    vectors = np.zeros((6, size))
    gradient, trial, trial_gradient, step, change, scratch = (
        vectors[0],
        vectors[1],
        vectors[2],
        vectors[3],
        vectors[4],
        vectors[5],
    )
    for start in range(len(starts)):
        position = positions[start]
        height = log_density(density, work, position, gradient)
        inverse = np.zeros((size, size))
        for i in range(size):
            inverse[i, i] = 1.0
        stalled = 0
        for _ in range(_MAX_ITERATIONS if height > -np.inf else 0):
            for i in range(size):
                step[i] = _dot(inverse[i], gradient)
            slope = _dot(step, gradient)
            length, trial_height = min(1.0, _MAX_STEP / np.sqrt(_dot(step, step))), -np.inf
            for _ in range(40 if slope > 0 else 0):
                for i in range(size):
                    trial[i] = position[i] + length * step[i]
                trial_height = log_density(density, work, trial, trial_gradient)
                shortfall = height + length * slope - trial_height
                if shortfall <= (1 - 1e-4) * length * slope:
                    break
                length *= max(0.1, min(0.5, length * slope / (2 * shortfall)))  # the peak of a parabola
            if not trial_height > height:
                break
            stalled = stalled + 1 if trial_height - height < tolerance else 0
            height = trial_height
            for i in range(size):
                step[i], change[i] = trial[i] - position[i], gradient[i] - trial_gradient[i]
                position[i], gradient[i] = trial[i], trial_gradient[i]
            if stalled == 2:
                break
            if not _update(inverse, step, change, scratch):  # not concave here: take longer steps
                for i in range(size):
                    for j in range(size):
                        inverse[i, j] *= 2
        heights[start] = height
    return positions, heights


@compiled
def curvature(density: Density, position: Floats, size: int) -> tuple[Floats, Floats]:
    """The gradient, and by its central differences the negative Hessian in the first `size` coordinates."""
    work, result = new_workspace(density), np.zeros((size, size))
    probe, ahead, behind = position.copy(), np.zeros(len(position)), np.zeros(len(position))
    for i in range(size):
        probe[i] = position[i] + 1e-5
        finite = log_density(density, work, probe, ahead) > -np.inf
        probe[i] = position[i] - 1e-5
        finite &= log_density(density, work, probe, behind) > -np.inf
        probe[i] = position[i]
        for j in range(size if finite else 0):
            result[i, j] += (behind[j] - ahead[j]) / 4e-5
            result[j, i] += (behind[j] - ahead[j]) / 4e-5
    log_density(density, work, position, ahead)
    return ahead, result


@compiled
def laplace_factor(density: Density, mode: Floats, size: int) -> Floats:
    """The lower Cholesky factor of the normal approximation's covariance, at most about the prior's."""
    precision = curvature(density, mode, size)[1]
    # Factoring the precision in reverse order makes its inverse factor a lower one too.
    reverse, ridge = np.empty((size, size)), 0.1
    while True:
        for i in range(size):
            for j in range(size):
                reverse[i, j] = precision[size - 1 - i, size - 1 - j] + ridge * (i == j)
        if cholesky(reverse, 0.05) or ridge > 1e300:
            break
        ridge *= 3
    factor = np.zeros((size, size))
    for j in range(size):
        for i in range(j, size):
            rest = 1.0 * (i == j)
            for k in range(j, i):
                rest -= reverse[size - 1 - k, size - 1 - i] * factor[k, j]
            factor[i, j] = rest / reverse[size - 1 - i, size - 1 - i]
    return factor
