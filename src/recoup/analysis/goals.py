"""The measure that a [solve] or [precision] table names."""

import xarray as xr

from recoup.analysis.cube import labels
from recoup.analysis.measures import levels_of
from recoup.analysis.samples import LEVELS, Sample, samples
from recoup.study.goals import Quantity


def samples_of(cube: xr.Dataset, quantity: Quantity) -> list[Sample]:
    """One for each fit that has results of this name."""
    levels = ("subject",) if quantity.by_subject else levels_of(quantity.measure)
    offered = any(quantity.of in labels(cube, LEVELS[level][1][-1]) for level in levels)
    return samples(cube, quantity.of, levels) if offered else []
