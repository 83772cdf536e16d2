"""Mixtures of multivariate t distributions: the proposals of importance sampling."""

import functools
from typing import NamedTuple

import numpy as np
from scipy import special

from recoup.estimators.triangles import cholesky
from recoup.numerics.compile import compiled, inlined, leaf
from recoup.posterior.table import Floats

_TABLE_POINTS = 2**14
_MAX_COMPONENTS = 8
_POINTS_PER_COMPONENT = 12
_MIN_FIT_SIZE = 30
_EM_STEPS = 8


class Mixture(NamedTuple):
    shares: Floats
    centres: Floats  # by (component, coordinate)
    factors: Floats  # lower Cholesky factors of the scale matrices


@inlined
def _degrees(size: int) -> int:
    """Degrees of freedom that make the density's exponent a whole number, so that it needs no logarithm."""
    return 6 - size % 2


@functools.cache
def _standard_points(size: int) -> Floats:
    """Scrambled Sobol points of the standard t, by (coordinate, point). Each use turns them at random."""
    from scipy.stats import qmc

    uniform = qmc.Sobol(size + 1, rng=size).random(_TABLE_POINTS).T + 2.0**-31
    degrees = _degrees.py_func(size)  # type: ignore[attr-defined]
    return np.ascontiguousarray(
        special.ndtri(uniform[1:]) / np.sqrt(special.chdtri(degrees, uniform[0]) / degrees)
    )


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
def _place(
    mixture: Mixture, count: float, standard: Floats, noise: Floats, places: Floats
) -> tuple[Floats, Floats]:
    """Each component's number of points, and the points. Each turn has a place in the table, from 0 to 1, and
    noise that is shaped like the factors.
    """
    size, turns, components = len(standard), len(places), len(mixture.shares)
    counts, total, each_turn = np.empty(components), 0.0, 0
    for component in range(components):
        total += mixture.shares[component]
    for component in range(components):  # runs of 16 Sobol points are evenly spread
        own = 16 * int(mixture.shares[component] * count / turns / 16 / total + 0.7)
        counts[component], each_turn = own * turns, each_turn + own
    points, first = np.empty((size, each_turn * turns)), 0
    for turn in range(turns):
        offset = 512 * int(places[turn] * ((_TABLE_POINTS - each_turn) // 512))
        for component in range(components):
            rotation, own = noise[turn, component], int(counts[component]) // turns
            _random_rotation(rotation)
            for i in range(size):
                row = points[i, first : first + own]
                for n in range(own):
                    row[n] = mixture.centres[component, i]
                for j in range(size):
                    weight, source = 0.0, standard[j, offset:]
                    for k in range(i + 1):
                        weight += mixture.factors[component, i, k] * rotation[k, j]
                    for n in range(own):
                        row[n] += weight * source[n]
            first, offset = first + own, offset + own
    return counts, points


@leaf
def _component_density(
    mixture: Mixture, component: int, points: Floats, whitened: Floats, damping: Floats, out: Floats
) -> None:
    """share * density, up to a constant. `whitened` and `damping` are scratch."""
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
def _refine(mixture: Mixture, points: Floats, weights: Floats, floor: Floats) -> None:
    """Weighted EM, in place. The weights sum to the effective sample size.

    Scales match the components' second moments, so the t's tails come on top. `floor` is added to each sum of
    squares, which keeps a component with few points from collapsing.
    """
    size, count = points.shape
    components = len(mixture.shares)
    densities, pull = np.empty((components, count)), np.empty(count)
    centred, total = np.empty(points.shape), np.empty(count)
    for _ in range(_EM_STEPS):
        for n in range(count):
            total[n] = 1e-300
        for component in range(components):
            _component_density(mixture, component, points, centred, pull, densities[component])
            for n in range(count):
                total[n] += densities[component, n]
        for component in range(components):
            own, mass = densities[component], 0.0
            for n in range(count):
                pull[n] = weights[n] * own[n] / total[n]
                mass += pull[n]
            mixture.shares[component] = mass + 1
            scale = mixture.factors[component]
            for i in range(size):
                row, source, centre = centred[i], points[i], 0.0
                for n in range(count):
                    centre += pull[n] * source[n]
                centre = (centre + 1e-6 * mixture.centres[component, i]) / (mass + 1e-6)
                mixture.centres[component, i] = centre
                for n in range(count):
                    row[n] = source[n] - centre
                for j in range(i + 1):
                    moment, other = 0.0, centred[j]
                    for n in range(count):
                        moment += pull[n] * row[n] * other[n]
                    scale[i, j] = (moment + floor[i, j]) / (mass + 1)
            cholesky(scale, 1e-300)


def sample(mixture: Mixture, count: int, rng: np.random.Generator) -> tuple[Mixture, Floats]:
    """About so many points by (coordinate, point), and the mixture with its numbers of points as shares."""
    standard, turns = _standard_points(mixture.centres.shape[1]), 1 + count // (_TABLE_POINTS // 2)
    noise = rng.standard_normal((turns, *mixture.factors.shape))
    counts, points = _place(mixture, float(count), standard, noise, rng.random(turns))
    return Mixture(counts, mixture.centres, mixture.factors), points


def fit(points: Floats, log_weights: Floats, rng: np.random.Generator) -> Mixture:
    """A mixture that resembles the weighted points. The weights are flattened until enough points count."""
    for power in 0.7 ** np.arange(15):
        weights = np.exp(power * (log_weights - log_weights.max()))
        size = weights.sum() ** 2 / (weights * weights).sum()
        if size >= _MIN_FIT_SIZE:
            break
    weights *= size / weights.sum()
    relevant = weights > 1e-3
    points, weights = points.compress(relevant, axis=1), weights[relevant]
    centred = points - points @ weights[:, None] / weights.sum()
    spread = (centred * weights) @ centred.T / size + 1e-12 * np.eye(len(points))
    components = int(min(_MAX_COMPONENTS, 1 + size // _POINTS_PER_COMPONENT))
    seeds = np.searchsorted(weights.cumsum(), rng.random(components) * weights.sum() * (1 - 1e-9))
    seeds[0] = weights.argmax()
    factors = np.array([0.7 * np.linalg.cholesky(spread)] * components)
    mixture = Mixture(np.ones(components), np.ascontiguousarray(points[:, seeds].T), factors)
    _refine(mixture, points, weights, 0.3 * spread)
    return mixture
