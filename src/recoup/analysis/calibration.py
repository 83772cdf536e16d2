"""Simulation-based calibration: if truths come from the prior, their ranks in the posterior are uniform.

The simultaneous bands are those of Säilynoja, Bürkner and Vehtari (2022), Statistics and Computing 32, 32.
"""

import functools
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from recoup.analysis.cube import Array, array, count_fits, labels, tabulate
from recoup.analysis.monte_carlo import varies
from recoup.analysis.samples import samples

FALSE_ALARM = 0.05
POINTS = np.arange(1, 40) / 40
LOG_LIKELIHOOD = "log-likelihood"
# A stuck chain must not pass as a short but honest one, so no fit counts as fewer draws than this.
FEWEST_DRAWS = 100


@dataclass(frozen=True)
class RankTest:
    """The ranks of one quantity in one fit. Arrays go by cell, then by point."""

    fit: str
    name: str
    used: Array
    below: Array
    """How many ranks lie below each point."""
    lower: Array
    upper: Array

    @property
    def passed(self) -> Array:
        return np.asarray(((self.lower <= self.below) & (self.below <= self.upper)).all(axis=1))


def calibration(cube: xr.Dataset, false_alarm: float = FALSE_ALARM) -> pd.DataFrame:
    """Pass or fail, for each quantity and for the fit as a whole, in the cells whose truths are all sampled.

    A correct fit fails in a cell with a probability of at most `false_alarm`.
    """
    tests = rank_tests(cube, false_alarm)
    counts = dict(zip(labels(cube, "fit"), count_fits(cube)))
    blocks = []
    for test in tests:
        whole = np.all([other.passed for other in tests if other.fit == test.fit], axis=0)
        distance = abs(test.below / np.maximum(test.used, 1)[:, None] - POINTS).max(axis=1)
        block = {"present": test.used > 0, "fit": test.fit, "quantity": test.name, **counts[test.fit]}
        block |= {"used": test.used, "largest_distance": distance}
        blocks.append(block | {"passed": test.passed, "fit_passed": whole})
    return tabulate(cube, blocks)


def rank_tests(cube: xr.Dataset, false_alarm: float = FALSE_ALARM) -> list[RankTest]:
    tests, everything = [], samples(cube, levels=("parameter",))
    for fit, loglik_rank in zip(labels(cube, "fit"), array(cube, "loglik_rank")):
        own = [sample for sample in everything if sample.fit == fit]
        if not own:
            continue
        sampled = np.array([varies(sample["truth"]) for sample in own])
        compared = np.array([sample.present & sample.has_truth for sample in own])
        applies = sampled.any(axis=0) & (sampled | ~compared).all(axis=0)
        ranks = {sample.name: (sample["rank"][..., 0], sample["ess"][..., 0]) for sample in own}
        ranks[LOG_LIKELIHOOD] = loglik_rank, np.fmin.reduce([ess for _, ess in ranks.values()])
        uniform = {
            name: np.where(applies[:, None], _randomise(*pair), np.nan) for name, pair in ranks.items()
        }
        quantities = sum(np.isfinite(values).any(axis=1) for values in uniform.values())
        levels = false_alarm / np.maximum(quantities, 1)  # Bonferroni
        for name, values in uniform.items():
            used = np.isfinite(values).sum(axis=1)
            if used.any():
                below = np.stack([(values <= point).sum(axis=1) for point in POINTS], axis=1)
                bands = np.array([band(*pair) for pair in zip(used.tolist(), levels.tolist())])
                tests.append(RankTest(fit, name, used, below, bands[:, 0], bands[:, 1]))
    return tests


def _randomise(rank: Array, ess: Array) -> Array:
    """The rank among the effective draws, as after thinning, and at random between its neighbours."""
    draws = np.fmax(ess, FEWEST_DRAWS)
    return np.asarray((rank * draws + np.random.default_rng(0).random(rank.shape[1])) / (draws + 1))


@functools.lru_cache(maxsize=4096)
def band(count: int, false_alarm: float) -> tuple[Array, Array]:
    """Limits on how many uniform values lie below each point, which all hold but for `false_alarm`."""
    from scipy.stats import binom

    def limits(tail: float) -> tuple[Array, Array]:
        lower = binom.ppf(tail / 2, count, POINTS).astype(int)
        return lower, count - lower[::-1]

    safe, unsafe = false_alarm / len(POINTS), false_alarm
    for _ in range(8 if count else 0):
        middle = (safe * unsafe) ** 0.5
        if _probability_inside(count, *limits(middle)) >= 1 - false_alarm:
            safe = middle
        else:
            unsafe = middle
    return limits(safe)


def _probability_inside(count: int, lower: Array, upper: Array) -> float:
    """Exact: uniform values are a Poisson process, with independent steps, given their number."""
    from scipy.stats import poisson

    per_step = count / (len(POINTS) + 1)
    least = max(0, int(per_step - 10 * per_step**0.5))
    step = poisson.pmf(np.arange(least, per_step + 10 * per_step**0.5 + 20), per_step)
    paths, first = np.ones(1), 0
    for low, high in zip((*lower, count), (*upper, count)):
        paths, first = np.convolve(paths, step), first + least
        paths, first = paths[max(low - first, 0) : high - first + 1], max(low, first)
    return float(paths.sum() / poisson.pmf(count, count))
