"""The tables that a study declares, with published values beside ours and both studies' errors counted."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from recoup.analysis import monte_carlo as mc
from recoup.analysis.correlations import pair_heading, pairs
from recoup.analysis.cube import Array, labels, select, tabulate
from recoup.analysis.measures import MEASURES, levels_of, truth
from recoup.analysis.model_choice import model_recovery
from recoup.analysis.samples import samples
from recoup.analysis.study_file import declared_outputs
from recoup.errors import RecoupError, require_known
from recoup.study.grid import split_names
from recoup.study.outputs import Published, TableSpec

AGREEMENT = 4
"""Standard errors within which two studies agree. It is wide, as a table holds dozens of comparisons."""


def declared_table(cube: xr.Dataset, table: str | TableSpec) -> pd.DataFrame:
    """A table of the study file, by its name, with one row per cell, fit and entry."""
    if isinstance(table, str):
        declared = declared_outputs(cube).tables
        require_known("table", table, declared)
        table = declared[table]
    cube = select(cube, table.fit, table.where)
    if table.kind == "confusion":
        return _confusion(cube, table)
    return tabulate(cube, (_correlations if table.kind == "correlations" else _estimates)(cube, table))


def _correlations(cube: xr.Dataset, table: TableSpec) -> Iterator[dict[str, Any]]:
    source = table.published
    rows = {split_names(row): values for row, values in source.values.items()} if source else {}
    named = table.parameters or list(dict.fromkeys(name for row in rows for name in row)) or None
    for first, second in pairs(cube, named):
        ours = mc.pearson(first["estimate"], second["estimate"])
        block = pair_heading(first, second) | {"value": ours.value, "mcse": ours.mcse}
        if source:
            listed = rows.get((first.name, second.name)) or rows.get((second.name, first.name))
            theirs = _numbers(listed, len(ours.value))
            error = (1 - theirs**2) / np.sqrt(max(source.replicates - 1, 1))
            block |= _compare(ours.value, ours.mcse, theirs, error, source)
        yield block


def _estimates(cube: xr.Dataset, table: TableSpec) -> Iterator[dict[str, Any]]:
    source, name = table.published, table.measure or "mean"
    for sample in samples(
        cube, table.parameters or (list(source.values) if source else None), levels_of(name)
    ):
        ours = MEASURES[name](sample)
        block = sample.heading() | {"truth": truth(sample), "measure": name}
        block |= {"used": ours.used, "value": ours.value, "mcse": ours.mcse}
        if source:
            theirs = _numbers(source.values.get(sample.name), len(ours.value))
            if ours.is_rate and sample.level != "subject":
                errors = _rate_errors(ours.value, ours.used, theirs, source)
            else:  # the source's replicates are taken to spread as ours do
                errors = ours.mcse, ours.mcse * np.sqrt(ours.used / source.replicates)
            block |= _compare(ours.value, errors[0], theirs, errors[1], source)
        yield block


def _confusion(cube: xr.Dataset, table: TableSpec) -> pd.DataFrame:
    found = model_recovery(cube, table.criterion or "bic")
    found = found.rename(columns={"chosen": "value", "chosen_mcse": "mcse"})
    found = found.rename(columns={"chosen_lower": "lower", "chosen_upper": "upper"})
    if not (source := table.published):
        return found
    fits = len(labels(cube, "fit"))
    theirs = np.concatenate([_numbers(source.values.get(name), fits) for name in found["generator"][::fits]])
    ours = found["value"].to_numpy()
    error, their_error = _rate_errors(ours, found["used"].to_numpy(), theirs, source)
    return found.assign(**_compare(ours, error, theirs, their_error, source))


def _numbers(listed: list[float | None] | None, count: int) -> Array:
    if listed is not None and len(listed) != count:
        raise RecoupError(f"{len(listed)} published values do not fit the {count} of these results")
    return np.array(listed or [None] * count, dtype=float)


@mc.blank_if_undefined
def _rate_errors(ours: Array, used: Array, theirs: Array, source: Published) -> tuple[Array, Array]:
    """From the pooled rate, so that a rate of 0 or 1 in one study does not pass for exact."""
    pooled = (ours * used + theirs * source.replicates) / (used + source.replicates)
    return np.sqrt(pooled * (1 - pooled) / used), np.sqrt(pooled * (1 - pooled) / source.replicates)


@mc.blank_if_undefined
def _compare(
    ours: Array, error: Array, theirs: Array, their_error: Array, source: Published
) -> dict[str, Array]:
    difference, both = ours - theirs, np.hypot(error, their_error)
    rounding = 0 if source.decimals is None else 0.5 * 10.0**-source.decimals
    unexplained = np.sign(difference) * np.maximum(abs(difference) - rounding, 0)
    z = np.where((unexplained == 0) & np.isfinite(both), 0, unexplained / both)
    return {"published": theirs, "difference": difference, "difference_mcse": both, "z": z}
