"""Cholesky factors of small matrices. LAPACK would cost more than the sums, and far more to compile."""

import numpy as np

from recoup.numerics.compile import internal, leaf
from recoup.posterior.table import Floats


@leaf
def cholesky(matrix: Floats, least: float) -> bool:
    """In place, from the lower triangle. False if a squared pivot had to be raised to `least`."""
    sound = True
    for i in range(len(matrix)):
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= matrix[i, k] * matrix[j, k]
            if i == j:
                floor = max(least, 1e-14 * matrix[i, i])
                sound &= rest >= floor
                matrix[i, i] = np.sqrt(max(rest, floor))
            else:
                matrix[i, j], matrix[j, i] = rest / matrix[j, j], 0.0
    return sound


@internal
def squared_distance(factor: Floats, centre: Floats, point: Floats) -> float:
    """Mahalanobis's, given the lower Cholesky factor of the covariance."""
    whitened, total = np.empty(len(point)), 0.0
    for i in range(len(point)):
        rest = point[i] - centre[i]
        for j in range(i):
            rest -= factor[i, j] * whitened[j]
        whitened[i] = rest / factor[i, i]
        total += whitened[i] ** 2
    return total
