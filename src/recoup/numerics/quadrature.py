"""A few weighted rows in place of many, for sums of a smooth function of one column.

They are the Gauss rule of the column's own distribution (Golub and Welsch 1969): n rows give the exact sum of
every polynomial below degree 2n.
"""

import numpy as np
from numpy.typing import NDArray

from recoup.numerics.compile import compiled, internal, leaf
from recoup.numerics.elementary import log

Floats = NDArray[np.float64]

_VECTOR = 8


@compiled
def fewer_rows(values: Floats, counts: Floats, floor: float, nodes: int) -> tuple[Floats, Floats]:
    """The rows up to `floor` as they are, and then at least so many nodes for all above it.

    The rule is one in log(value - floor), so the function may have a pole anywhere below the floor, and
    change at any scale above it. The rows fill whole vectors.
    """
    rows = len(values)
    new_values, new_counts = np.empty(rows + _VECTOR), np.zeros(rows + _VECTOR)
    points, weights = np.empty(rows), np.empty(rows)
    kept = 0
    for row in range(rows):
        new_values[kept], new_counts[kept] = values[row], counts[row]
        kept += values[row] <= floor
    nodes += -(kept + nodes) % _VECTOR
    if rows <= kept + nodes:
        return values, counts
    total = 0.0
    for row in range(rows):
        above = values[row] > floor
        points[row], weights[row] = log(values[row] - floor if above else 1.0), counts[row] * above
        total += weights[row]
    diagonal, beside = _recurrence(points, weights, total, nodes)
    shares = np.zeros(len(diagonal))
    _diagonalise(diagonal, beside, shares)
    for node in range(nodes):
        used = node < len(diagonal)
        new_values[kept + node] = floor + np.exp(diagonal[node * used])
        new_counts[kept + node] = total * shares[node] ** 2 if used else 0.0
    return new_values[: kept + nodes], new_counts[: kept + nodes]


@internal
def _recurrence(points: Floats, weights: Floats, total: float, nodes: int) -> tuple[Floats, Floats]:
    """The tridiagonal matrix of the orthonormal polynomials, by Lanczos. Few distinct points end it early."""
    diagonal, beside = np.zeros(nodes), np.zeros(nodes)
    earlier, latest = np.zeros(len(points)), np.empty(len(points))
    for row in range(len(points)):
        latest[row] = np.sqrt(weights[row] / max(total, 1e-300))
    length = 0.0
    for degree in range(nodes):
        centre = square = 0.0
        for row in range(len(points)):
            earlier[row] = points[row] * latest[row] - length * earlier[row]
            centre += earlier[row] * latest[row]
        for row in range(len(points)):
            earlier[row] -= centre * latest[row]
            square += earlier[row] * earlier[row]
        diagonal[degree], length = centre, np.sqrt(square)
        if length < 1e-9 or degree == nodes - 1:
            break
        for row in range(len(points)):
            earlier[row] /= length
        beside[degree], earlier, latest = length, latest, earlier
    return diagonal[: degree + 1], beside[: degree + 1]


@leaf
def _diagonalise(diagonal: Floats, beside: Floats, first_row: Floats) -> None:
    """In place, by QR steps with Wilkinson's shift. Only the eigenvectors' first entries are needed."""
    first_row[0] = 1.0
    for last in range(len(diagonal) - 1, 0, -1):
        for _ in range(30):
            tie, half_gap = beside[last - 1], (diagonal[last - 1] - diagonal[last]) / 2
            if abs(tie) < 1e-9:
                break
            shift = diagonal[last] - tie * tie / (
                half_gap + np.copysign(np.sqrt(half_gap * half_gap + tie * tie), half_gap)
            )
            x, bulge = diagonal[0] - shift, beside[0]
            for i in range(last):  # each rotation chases the bulge one place down
                radius = np.sqrt(x * x + bulge * bulge)
                cos, sin = (x / radius, bulge / radius) if radius else (1.0, 0.0)
                if i:
                    beside[i - 1] = radius
                turn = sin * (diagonal[i + 1] - diagonal[i]) + 2 * cos * beside[i]
                diagonal[i] += sin * turn
                diagonal[i + 1] -= sin * turn
                x = beside[i] = cos * turn - beside[i]
                if i + 1 < last:
                    bulge, beside[i + 1] = sin * beside[i + 1], cos * beside[i + 1]
                here, there = first_row[i], first_row[i + 1]
                first_row[i], first_row[i + 1] = cos * here + sin * there, cos * there - sin * here
