"""How pairs of parameters move together: between replicates, and within each posterior."""

import itertools
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from recoup.analysis import monte_carlo as mc
from recoup.analysis.cube import Names, array, labels, tabulate
from recoup.analysis.samples import ESTIMATED, Sample, samples


def within_posteriors(first: Sample, second: Sample) -> mc.Estimate:
    """The mean correlation within a posterior. This, and not that of the estimates, shows a trade-off."""
    cube = first.cube
    if first.level != "parameter" or second.level != "parameter" or "correlation" not in cube:
        return mc.mean(np.full_like(first["estimate"], np.nan))
    row, column = (
        labels(cube, "parameter").index(first.name),
        labels(cube, "other_parameter").index(second.name),
    )
    return mc.mean(array(cube, "correlation")[labels(cube, "fit").index(first.fit), :, :, row, column, None])


def pairs(cube: xr.Dataset, parameters: Names = None) -> list[tuple[Sample, Sample]]:
    found = samples(cube, parameters, ("parameter",) if parameters is None else ESTIMATED)
    return [
        (first, second)
        for first, second in itertools.combinations(found, 2)
        if first.fit == second.fit and (first.level == "subject") == (second.level == "subject")
    ]


def pair_heading(first: Sample, second: Sample) -> dict[str, Any]:
    used = (first.answered & second.answered).any(axis=2).sum(axis=1)
    names = {"fit": first.fit, "first": first.name, "second": second.name}
    return {"present": first.present & second.present, **names, **first.counts, "used": used}


def correlations(cube: xr.Dataset, parameters: Names = None) -> pd.DataFrame:
    """For each pair of parameters, the correlation of their `estimates`, `errors` and `posterior`."""
    return tabulate(
        cube,
        (
            pair_heading(first, second)
            | mc.pearson(first["estimate"], second["estimate"]).columns("estimates")
            | mc.pearson(first.error, second.error).columns("errors")
            | within_posteriors(first, second).columns("posterior")
            for first, second in pairs(cube, parameters)
        ),
    )
