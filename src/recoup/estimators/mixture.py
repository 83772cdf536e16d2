"""Mixtures of multivariate t distributions: the proposals of importance sampling."""

import functools
from typing import NamedTuple

import numpy as np
from scipy import special

from recoup.numerics.compile import compiled, inlined, leaf
from recoup.posterior.table import Floats, Integers

_TABLE_POINTS = 2**14


class Mixture(NamedTuple):
    shares: Floats
    centres: Floats  # by (component, coordinate)
    factors: Floats  # lower Cholesky factors of the scale matrices


@inlined
def _degrees(size: int) -> int:
    """Degrees of freedom that make the density's exponent a whole number, so that it needs no logarithm."""
    return 6 - size % 2


@functools.cache
def standard_points(size: int) -> Floats:
    """Scrambled Sobol points of the standard t, by (coordinate, point). Each use turns them at random."""
    from scipy.stats import qmc

    uniform = qmc.Sobol(size + 1, rng=size).random(_TABLE_POINTS).T + 2.0**-31
    degrees = _degrees.py_func(size)  # type: ignore[attr-defined]
    return np.ascontiguousarray(
        special.ndtri(uniform[1:]) / np.sqrt(special.chdtri(degrees, uniform[0]) / degrees)
    )


@leaf
def _cholesky(matrix: Floats) -> None:
    """In place, from the lower triangle. A direction without spread gets a little."""
    for i in range(len(matrix)):
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= matrix[i, k] * matrix[j, k]
            matrix[i, j] = (
                np.sqrt(max(rest, 1e-12 * matrix[i, i] + 1e-300)) if i == j else rest / matrix[j, j]
            )
            matrix[j, i] = matrix[i, j] if i == j else 0.0


@leaf
def _random_rotation(matrix: Floats) -> None:
    """Make rows of normal draws orthonormal, in place."""
    for i in range(len(matrix)):
        for j in range(i + 1):
            overlap = 0.0
            for k in range(len(matrix)):
                overlap += matrix[i, k] * matrix[j, k]
            for k in range(len(matrix)):
                matrix[i, k] = (
                    matrix[i, k] / np.sqrt(overlap) if i == j else matrix[i, k] - overlap * matrix[j, k]
                )


@compiled
def draw(mixture: Mixture, counts: Integers, standard: Floats, offset: int, noise: Floats) -> Floats:
    """Points by (coordinate, point), so many of each component. `noise` is shaped like the factors."""
    size = len(standard)
    points, first = np.empty((size, counts.sum())), 0
    for component in range(len(counts)):
        _random_rotation(noise[component])
        count = counts[component]
        for i in range(size):
            row = points[i, first : first + count]
            for n in range(count):
                row[n] = mixture.centres[component, i]
            for j in range(size):
                weight = 0.0
                for k in range(i + 1):
                    weight += mixture.factors[component, i, k] * noise[component, k, j]
                source = standard[j, offset + first :]
                for n in range(count):
                    row[n] += weight * source[n]
        first += count
    return points


@leaf
def _component_density(
    mixture: Mixture, component: int, points: Floats, whitened: Floats, damping: Floats, out: Floats
) -> None:
    """share * density, up to a constant; and 1 / (1 + squared distance / degrees) in `damping`."""
    size, count = points.shape
    factor, degrees, height = mixture.factors[component], _degrees(size), mixture.shares[component]
    for n in range(count):
        damping[n] = 0.0
    for i in range(size):
        row, source, centre, inverse = whitened[i], points[i], mixture.centres[component, i], 1 / factor[i, i]
        height *= inverse
        for n in range(count):
            row[n] = (source[n] - centre) * inverse
        for j in range(i):
            weight, earlier = factor[i, j] * inverse, whitened[j]
            for n in range(count):
                row[n] -= weight * earlier[n]
        for n in range(count):
            damping[n] += row[n] * row[n]
    for n in range(count):
        damping[n] = degrees / (degrees + damping[n])
        out[n] = height
    for _ in range((degrees + size) // 2):
        for n in range(count):
            out[n] *= damping[n]


@compiled
def density(mixture: Mixture, points: Floats) -> Floats:
    """Up to a constant. Shares need not sum to 1."""
    count = points.shape[1]
    total, scratch, whitened = np.zeros(count), np.empty((2, count)), np.empty(points.shape)
    for component in range(len(mixture.shares)):
        _component_density(mixture, component, points, whitened, scratch[0], scratch[1])
        for n in range(count):
            total[n] += scratch[1, n]
    return total


@compiled
def refine(mixture: Mixture, points: Floats, weights: Floats, floor: Floats, iterations: int) -> None:
    """Weighted EM, in place. The weights sum to the effective sample size.

    Each component is pulled towards the scale matrix `floor`, as if by a few more points.
    """
    size, count = points.shape
    components = len(mixture.shares)
    densities, damping = np.empty((components, count)), np.empty((components, count))
    centred, total = np.empty(points.shape), np.empty(count)
    for _ in range(iterations):
        for n in range(count):
            total[n] = 1e-300
        for component in range(components):
            _component_density(mixture, component, points, centred, damping[component], densities[component])
            for n in range(count):
                total[n] += densities[component, n]
        for component in range(components):
            pull, own, mass, pulled = damping[component], densities[component], 0.0, 1e-300
            for n in range(count):
                share = weights[n] * own[n] / total[n]
                # Less robust than the t's own EM, so that components reach into the tails.
                pull[n] = share
                mass += share
                pulled += pull[n]
            mixture.shares[component] = mass + 1
            scale = mixture.factors[component]
            for i in range(size):
                row, source, centre = centred[i], points[i], 0.0
                for n in range(count):
                    centre += pull[n] * source[n]
                centre = (centre + 1e-6 * mixture.centres[component, i]) / (pulled + 1e-6)
                mixture.centres[component, i] = centre
                for n in range(count):
                    row[n] = source[n] - centre
                for j in range(i + 1):
                    moment, other = 0.0, centred[j]
                    for n in range(count):
                        moment += pull[n] * row[n] * other[n]
                    scale[i, j] = (moment + floor[i, j]) / (mass + 1)
            _cholesky(scale)
