"""Estimates that carry their Monte Carlo error through arithmetic, by the delta method.

Arrays have the axes (cell, replicate, unit). The units of a replicate, such as its subjects, may depend on
each other. Whatever is not finite is left out.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from recoup.analysis.cube import Array

Z_95 = 1.959963984540054
# A measure that does not exist in a cell comes out as 0 / 0, and so is blank.
blank_if_undefined = np.errstate(divide="ignore", invalid="ignore", over="ignore")


@dataclass(frozen=True)
class Estimate:
    value: Array
    """One per cell."""
    influence: Array
    """What each replicate adds to the value's error."""
    used: Array
    """How many replicates took part."""
    is_rate: bool = False

    @property
    @blank_if_undefined
    def mcse(self) -> Array:
        correction = 1 if self.is_rate else self.used / (self.used - 1)
        error = np.sqrt((self.influence**2).sum(axis=1) * correction)
        return np.where(np.isfinite(self.value) & (self.used > 1), error, np.nan)

    @property
    @blank_if_undefined
    def interval(self) -> tuple[Array, Array]:
        """The 95% Monte Carlo interval; Wilson's for a rate."""
        if not self.is_rate:
            return self.value - Z_95 * self.mcse, self.value + Z_95 * self.mcse
        variance = self.value * (1 - self.value)
        trials = np.where(self.mcse > 1e-12, variance / self.mcse**2, self.used)
        pull = Z_95**2 / trials
        centre = (self.value + pull / 2) / (1 + pull)
        half = np.sqrt(pull * variance + pull**2 / 4) / (1 + pull)
        return np.clip(centre - half, 0, self.value), np.clip(centre + half, self.value, 1)

    def columns(self, name: str) -> dict[str, Array]:
        columns = {name: self.value, f"{name}_mcse": self.mcse}
        if self.is_rate:
            columns[f"{name}_lower"], columns[f"{name}_upper"] = self.interval
        return columns

    def only(self, cells: Array) -> Estimate:
        return replace(self, value=np.where(cells, self.value, np.nan))

    @blank_if_undefined
    def __pow__(self, power: float) -> Estimate:
        value = self.value**power
        slope = np.where(self.value == 0, 0, power * value / self.value)
        return Estimate(
            np.where(np.isfinite(value), value, np.nan), slope[:, None] * self.influence, self.used
        )

    @blank_if_undefined
    def __mul__(self, other: Estimate) -> Estimate:
        influence = self.influence * other.value[:, None] + other.influence * self.value[:, None]
        return Estimate(self.value * other.value, influence, np.minimum(self.used, other.used))

    def __truediv__(self, other: Estimate) -> Estimate:
        return self * other**-1

    def __sub__(self, other: Estimate) -> Estimate:
        used = np.minimum(self.used, other.used)
        return Estimate(self.value - other.value, self.influence - other.influence, used)


@blank_if_undefined
def mean(values: Array) -> Estimate:
    known = np.isfinite(values)
    count = known.sum(axis=(1, 2))
    value = values.sum(axis=(1, 2), where=known) / count
    influence = (values - value[:, None, None]).sum(axis=2, where=known) / count[:, None]
    return Estimate(value, influence, known.any(axis=2).sum(axis=1))


def rate(events: Array, known: Array) -> Estimate:
    return replace(mean(np.where(known, events, np.nan)), is_rate=True)


def jointly(*arrays: Array) -> list[Array]:
    """The arrays, each blank wherever any is."""
    known = np.logical_and.reduce([np.isfinite(values) for values in arrays])
    return [np.where(known, values, np.nan) for values in arrays]


def varies(values: Array) -> Array:
    """Whether a cell's values differ by more than rounding."""
    lowest, highest = np.fmin.reduce(values, axis=(1, 2)), np.fmax.reduce(values, axis=(1, 2))
    with np.errstate(invalid="ignore"):
        return np.asarray(highest - lowest > 1e-12 * np.maximum(abs(lowest), abs(highest)))


@blank_if_undefined
def covariance(first: Array, second: Array) -> Estimate:
    first, second = (values - mean(values).value[:, None, None] for values in jointly(first, second))
    count = np.isfinite(first).sum(axis=(1, 2), keepdims=True)
    return mean(first * second * (count / (count - 1)))


def variance(values: Array) -> Estimate:
    return covariance(values, values)


def pearson(first: Array, second: Array) -> Estimate:
    first, second = jointly(first, second)
    found = covariance(first, second) / (variance(first) * variance(second)) ** 0.5
    return found.only(varies(first) & varies(second) & (found.used > 2))


@blank_if_undefined
def spearman(first: Array, second: Array) -> Estimate:
    """For one unit per replicate. A replicate also moves the others' ranks, which its influence includes."""
    from scipy.stats import rankdata

    first, second = jointly(first, second)
    count = np.isfinite(first).sum(axis=1, keepdims=True)
    u, v = (rankdata(values, axis=1, nan_policy="omit") / count for values in (first, second))
    moved = 12 * mean(u * v + (_sum_above(u, v) + _sum_above(v, u)) / count).influence
    return replace(pearson(u, v), influence=moved)


def _sum_above(key: Array, values: Array) -> Array:
    order = np.argsort(-key, axis=1)
    ordered = np.take_along_axis(values, order, axis=1)
    sums = np.empty_like(values)
    np.put_along_axis(sums, order, np.cumsum(ordered, axis=1) - ordered / 2, axis=1)
    return sums


def quantiles(values: Array, levels: Array) -> Array:
    """For each cell, the quantiles at its row of `levels`."""
    ordered = np.sort(np.where(np.isfinite(values), values, np.nan).reshape(len(values), -1), axis=1)
    position = levels * np.maximum(np.isfinite(ordered).sum(axis=1, keepdims=True) - 1, 0)
    below, above = (np.take_along_axis(ordered, f(position).astype(int), axis=1) for f in (np.floor, np.ceil))
    return np.asarray(below + (above - below) * (position % 1))


def median(values: Array) -> Estimate:
    """Its error needs the density at the median, which comes from the quantiles on both sides."""
    step = 0.5 * np.maximum(np.isfinite(values).sum(axis=(1, 2)), 1)[:, None] ** -0.2
    below, value, above = quantiles(values, 0.5 + step * np.array([-1, 0, 1])).T
    side = mean(np.sign(values - value[:, None, None]))
    return Estimate(value, side.influence * (above - below)[:, None] / (4 * step), side.used)
