"""Where a measure crosses its target, from noisy readings at several sizes of a design."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import xarray as xr
from scipy import special

from recoup.analysis.cube import Array, count_fits
from recoup.analysis.goals import samples_of
from recoup.analysis.measures import MEASURES
from recoup.analysis.monte_carlo import Z_95
from recoup.study.goals import CORRELATIONS, POSITIVE, RATES, Quantity, Target

FALSE_HYPOTHESIS = "the hypothesis is false here, so the value is its rate of false positives"

_BEND = 0.25  # by how much a curve's slope may differ from the line's, a factor e away
_SIZES = 20_000  # that are told apart within a range


@dataclass(frozen=True)
class Reading:
    """A measure at one design."""

    value: float
    mcse: float
    planned: int
    used: int
    failed: int
    flagged: int
    obstacle: str = ""
    """Why no design could meet a target here."""


def readings(cube: xr.Dataset, quantity: Quantity) -> list[Reading]:
    """One for each cell of a cube with one fit."""
    counts, found = count_fits(cube)[0], samples_of(cube, quantity)
    blank = np.full(len(counts["planned"]), np.nan)
    values, errors, used = blank, blank, np.zeros(len(blank), int)
    answered = counts["failed"] < counts["planned"]
    obstacles = np.where(answered, f"the fit has no {quantity}", "")
    for sample in found:
        estimate = MEASURES[quantity.measure](sample)
        values, errors, used = estimate.value, estimate.mcse, estimate.used
        obstacles = np.where(sample.present, "", obstacles).astype(object)
        if quantity.measure == "power":
            obstacles[sample.never_holds] = FALSE_HYPOTHESIS
        else:
            obstacles[sample.answered.any(axis=(1, 2)) & ~sample.has_truth & np.isnan(values)] = (
                f"{quantity.of} has no truth to compare with"
            )
    columns = values, errors, counts["planned"], used, counts["failed"], counts["flagged"], obstacles
    return [Reading(*row) for row in zip(*(column.tolist() for column in columns))]


def gap(target: Target, reading: Reading) -> tuple[float, float]:
    """How far a reading is on the good side of the target, with its error. Both are blank without a value.

    The scale is one on which the measure is close to a straight line in the size.
    """
    measure, value, error = target.quantity.measure, reading.value, reading.mcse
    both = np.array([abs(value) if target.by_size else value, target.bound])
    with np.errstate(all="ignore"):
        if measure in RATES:
            trials = value * (1 - value) / error**2 if error > 1e-12 else reading.used
            both[0] = rate = (value * trials + 0.5) / (trials + 1)
            both = special.ndtri(both)
            error = np.sqrt(rate * (1 - rate) / (trials + 1) * 2 * np.pi) * np.exp(both[0] ** 2 / 2)
        elif measure in POSITIVE:
            both, error = np.log(both), error / both[0]
        elif measure in CORRELATIONS:
            both, error = -np.log1p(-both), error / (1 - both[0])
    distance = float(both[0] - both[1]) * (1 if target.at_least else -1)
    return (distance, max(float(error), 1e-6)) if math.isfinite(distance + error) else (math.nan, math.nan)


class Line:
    """A weighted straight line through the gaps. Far from its centre, a reading counts for less."""

    def __init__(
        self, target: Target, found: Mapping[int, Reading], centre: int, low: int, high: int
    ) -> None:
        self._by_root, self._centre = target.quantity.measure == "power", centre
        known = [(size, *gap(target, reading)) for size, reading in found.items()]
        sizes, gaps, errors = np.array([row for row in known if not math.isnan(row[1])]).reshape(-1, 3).T
        self._coefficients, self._covariance = np.full(2, np.nan), np.full((2, 2), np.nan)
        if len(sizes) > 1:
            weights = 1 / np.hypot(errors, _BEND * gaps * np.log(sizes / centre))
            solver = np.linalg.pinv(self._basis(sizes) * weights[:, None])
            self._coefficients, self._covariance = solver @ (gaps * weights), solver @ solver.T
        self._sizes = np.unique(np.geomspace(low, high, _SIZES).round()).astype(int)

    def _basis(self, sizes: Array) -> Array:
        """The probit of power grows with the root of the size, and the log of an error falls with its log."""
        relative = np.asarray(sizes) / self._centre
        return np.stack(
            [np.ones_like(relative), np.sqrt(relative) - 1 if self._by_root else np.log(relative)], -1
        )

    def margin(self, sizes: Array | int) -> Array:
        """The gap in standard errors; minus infinity where nothing is known."""
        basis = self._basis(np.asarray(sizes))
        z = basis @ self._coefficients / np.sqrt(((basis @ self._covariance) * basis).sum(axis=-1))
        return np.where(np.isnan(z), -np.inf, z)

    def smallest(self) -> int | None:
        """The least size within a factor of two of the centre that meets the target."""
        near = self._sizes[(self._sizes >= self._centre // 2) & (self._sizes <= 2 * self._centre)]
        meeting = near[self.margin(near) >= 0]
        return int(meeting[0]) if len(meeting) else None

    def interval(self, answer: int) -> tuple[int, int | None]:
        """Fieller's: from above the last size that clearly fails to the first that clearly meets it."""
        margins = self.margin(self._sizes)
        failing = np.flatnonzero((margins < -Z_95) & (self._sizes < answer))
        meeting = self._sizes[(margins > Z_95) & (self._sizes >= answer)]
        return int(self._sizes[failing[-1] + 1 if len(failing) else 0]), int(meeting[0]) if len(
            meeting
        ) else None
