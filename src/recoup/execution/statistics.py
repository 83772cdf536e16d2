"""Means, SDs, intervals and ranks of any quantities, from draws or from a maximum."""

from collections.abc import Callable

import numpy as np
from scipy import special

from recoup.estimators.method import Draws, Point, Result
from recoup.numerics.compile import compiled
from recoup.posterior.table import Floats, Integers

NAMES = ("estimate", "median", "sd", "lower", "upper", "rank")
Z_95 = float(special.ndtri(0.975))

_PROBABILITIES = (0.025, 0.5, 0.975)
_STEP = 1e-4

# From the posterior's values by (name, point), quantities by (quantity, point).
Quantities = Callable[[Floats], Floats]


def weights_of(draws: Draws) -> Floats:
    count = draws.values.shape[1]
    return np.full(count, 1 / count) if draws.weights is None else draws.weights


def describe(result: Result, quantities: Quantities, truths: Floats) -> Floats:
    """By (statistic, quantity)."""
    if isinstance(result, Point):
        return _describe_point(result, quantities)
    values = np.ascontiguousarray(quantities(result.values))
    return _describe_draws(values, values.argsort(axis=1), weights_of(result), truths)


@compiled
def _describe_draws(values: Floats, order: Integers, weights: Floats, truths: Floats) -> Floats:
    out = np.empty((len(NAMES), len(values)))
    for row in range(len(values)):
        mean = variance = rank = 0.0
        for draw in range(len(weights)):
            mean += weights[draw] * values[row, draw]
            rank += weights[draw] * (
                (values[row, draw] < truths[row]) + 0.5 * (values[row, draw] == truths[row])
            )
        for draw in range(len(weights)):
            variance += weights[draw] * (values[row, draw] - mean) ** 2
        out[0, row], out[2, row] = mean, np.sqrt(variance)
        out[5, row] = np.nan if np.isnan(truths[row] + mean) else min(rank, 1.0)
        # Each draw sits at the middle of its weight, and quantiles lie between neighbours.
        place, middle, earlier_middle = 0, weights[order[row, 0]] / 2, 0.0
        for probability, statistic in zip(_PROBABILITIES, (3, 1, 4)):
            while middle < probability and place < len(weights) - 1:
                earlier_middle = middle
                middle += (weights[order[row, place]] + weights[order[row, place + 1]]) / 2
                place += 1
            before, after = values[row, order[row, max(place - 1, 0)]], values[row, order[row, place]]
            out[statistic, row] = before + (after - before) * min(
                1.0, (probability - earlier_middle) / (middle - earlier_middle)
            )
    return out


def _slopes(point: Point, quantities: Quantities) -> tuple[Floats, Floats]:
    """The quantities at the maximum, and their change per standard error in each direction."""
    steps = _STEP * np.eye(point.directions)
    values = quantities(point.values_at(np.hstack([np.zeros((point.directions, 1)), steps, -steps])))
    ahead, behind = values[:, 1 : 1 + point.directions], values[:, 1 + point.directions :]
    with np.errstate(invalid="ignore"):  # a derived quantity can be infinite at a bound
        return values[:, 0], (ahead - behind) / (2 * _STEP) if point.has_errors else ahead * np.nan


def _describe_point(point: Point, quantities: Quantities) -> Floats:
    """Errors by the delta method. Intervals are symmetric in the coordinates, so they keep the bounds."""
    estimates, slopes = _slopes(point, quantities)
    sds = np.sqrt((slopes**2).sum(axis=1))
    steepest = Z_95 * np.divide(slopes, sds[:, None], out=np.zeros_like(slopes), where=sds[:, None] > 0).T
    ends = quantities(point.values_at(np.hstack([-steepest, steepest])))
    lower, upper = ends.diagonal() + 0 * sds, ends.diagonal(len(sds)) + 0 * sds
    return np.array(
        [
            estimates,
            np.full(len(sds), np.nan),
            sds,
            np.minimum(lower, upper),
            np.maximum(lower, upper),
            np.full(len(sds), np.nan),
        ]
    )


def correlations(result: Result, count: int) -> Floats:
    """Between the first `count` values."""
    if isinstance(result, Draws):
        return _correlations(np.ascontiguousarray(result.values[:count]), weights_of(result))
    slopes = _slopes(result, lambda values: values[:count])[1]
    return _correlations(np.hstack([slopes, -slopes]), np.ones(2 * slopes.shape[1]))


@compiled
def _correlations(values: Floats, weights: Floats) -> Floats:
    means, out = np.zeros(len(values)), np.empty((len(values), len(values)))
    for i in range(len(values)):
        total = weight = 0.0
        for draw in range(len(weights)):
            total += weights[draw] * values[i, draw]
            weight += weights[draw]
        means[i] = total / weight
        for j in range(i, -1, -1):
            total = 0.0
            for draw in range(len(weights)):
                total += weights[draw] * (values[i, draw] - means[i]) * (values[j, draw] - means[j])
            out[i, j] = out[j, i] = total if i == j else total / np.sqrt(out[i, i] * out[j, j])
    for i in range(len(values)):
        out[i, i] = 1.0 if out[i, i] > 0 else np.nan
    return out


def centre(result: Result) -> Floats:
    """The mean of each value, or its value at the maximum."""
    if isinstance(result, Draws):
        return result.values @ weights_of(result)
    return result.values_at(np.zeros((result.directions, 1)))[:, 0]
