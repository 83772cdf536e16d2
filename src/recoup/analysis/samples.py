"""One quantity of one fit over all cells and replicates: what a measure is computed from."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from recoup.analysis.cube import Array, Names, array, choose, count_fits, labels
from recoup.analysis.monte_carlo import blank_if_undefined

# Each level's prefix in the cube, and its dimensions, the last of which names its quantities.
LEVELS = {
    "parameter": ("", ("parameter",)),
    "derived": ("derived_", ("derived",)),
    "subject": ("subject_", ("subject", "subject_parameter")),
    "hypothesis": ("hypothesis_", ("hypothesis",)),
}
ESTIMATED = ("parameter", "derived", "subject")


@dataclass(frozen=True)
class Sample:
    cube: xr.Dataset
    fit: str
    level: str
    name: str
    counts: dict[str, Array]
    present: Array
    """In which cells the fit has this quantity."""
    kept: Array | None = None
    """Which replicates take part, if not all."""

    def __getitem__(self, statistic: str) -> Array:
        """A statistic, such as "estimate" or "lower", by cell, replicate and unit (subject)."""
        prefix, own = LEVELS[self.level]
        fit, name = labels(self.cube, "fit").index(self.fit), labels(self.cube, own[-1]).index(self.name)
        values = np.atleast_3d(array(self.cube, prefix + statistic, own)[fit, ..., name]).astype(float)
        return values if self.kept is None else np.where(self.kept, values, np.nan)

    @property
    @blank_if_undefined
    def error(self) -> Array:
        return np.asarray(self["estimate"] - self["truth"])

    @property
    def has_truth(self) -> Array:
        return np.asarray(np.isfinite(self["truth"]).any(axis=(1, 2)))

    @property
    def never_holds(self) -> Array:
        """The cells in which a hypothesis is false, so that accepting it is an error."""
        holds = self["holds"]
        return np.asarray((holds == 0).any(axis=(1, 2)) & ~(holds == 1).any(axis=(1, 2)))

    @property
    def deviation(self) -> Array:
        """What spreads between replicates: the errors, or the estimates in a cell with no truth."""
        return np.where(self.has_truth[:, None, None], self.error, self["estimate"])

    @property
    def answered(self) -> Array:
        return np.asarray(np.isfinite(self["accepted" if self.level == "hypothesis" else "estimate"]))

    def keep(self, replicates: Array) -> Sample:
        return replace(self, kept=replicates)

    def heading(self) -> dict[str, Any]:
        """The columns that open this sample's rows in a table."""
        named = {"parameter": self.name, "level": self.level}
        return {
            "present": self.present,
            "fit": self.fit,
            **({"hypothesis": self.name} if self.level == "hypothesis" else named),
            **self.counts,
            "used": self.answered.any(axis=2).sum(axis=1),
        }


def samples(cube: xr.Dataset, names: Names = None, levels: tuple[str, ...] = ESTIMATED) -> list[Sample]:
    """Every fit's quantities, or the named ones. A name means the first of `levels` that has it."""
    offered = [(level, name) for level in levels for name in labels(cube, LEVELS[level][1][-1])]
    if names is not None:
        first_level = {name: level for level, name in reversed(offered)}
        kind = "hypothesis" if levels == ("hypothesis",) else "parameter"
        valid = list(dict.fromkeys(name for _, name in offered))
        offered = [(first_level[name], name) for name in choose(kind, names, valid)]
    found = []
    for index, (fit, counts) in enumerate(zip(labels(cube, "fit"), count_fits(cube))):
        for level, name in offered:
            sample = Sample(cube, fit, level, name, counts, np.empty(0))
            present = np.asarray(sample.answered.any(axis=(1, 2)))
            if level == "parameter" and "fitted" in cube:
                present |= (
                    array(cube, "fitted", ("parameter",))[index, :, 0, labels(cube, level).index(name)] == 1
                )
            if present.any():  # a cell with no result yet still has its counts to show
                unknown = counts["pending"] + (0 if level == "parameter" else counts["failed"])
                present |= unknown == counts["planned"]
                found.append(replace(sample, present=present))
    return found
