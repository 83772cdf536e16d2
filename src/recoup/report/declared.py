"""The tables that a study file declares, with captions that say how they compare with published ones."""

import pandas as pd
import xarray as xr

from recoup import analysis
from recoup.analysis.cube import grid_axes
from recoup.analysis.published import AGREEMENT
from recoup.errors import RecoupError
from recoup.report.items import Items, Table
from recoup.report.labels import cell_label, greek, heading
from recoup.report.layouts import agreement, as_in_a_paper
from recoup.study.outputs import Outputs, TableSpec


def declared_tables(cube: xr.Dataset, declared: Outputs) -> Items:
    for name, spec in declared.tables.items():
        try:
            table = analysis.declared_table(cube, spec)
            if table.empty:
                raise RecoupError("no fit has a result to show")
        except RecoupError as error:
            yield f"Table {name} is not made: {error}"
            continue
        text = as_in_a_paper(table, spec.kind, spec.published.decimals if spec.published else None)
        caption = _caption(cube, spec, table)
        if spec.kind == "correlations":
            caption += _noise_remark(cube, spec, declared.verdicts.max_sampler_noise)
        yield Table(name, spec.title or name, caption, table, text)


def _noise_remark(cube: xr.Dataset, spec: TableSpec, limit: float) -> str:
    noise = analysis.measure(analysis.select(cube, spec.fit, spec.where), "sampler_noise")
    largest = noise[noise["level"] == "parameter"].groupby(["fit", "parameter"], sort=False)["value"].max()
    noisy = largest[largest > limit]
    listed = ", ".join(f"{share:.0%} for {greek(name)} in {fit}" for (fit, name), share in noisy.items())
    remark = f" Sampler noise makes up much of the variance (up to {listed}); there the correlations describe"
    return f"{remark} the sampler and not the model." if listed else ""


def _caption(cube: xr.Dataset, spec: TableSpec, table: pd.DataFrame) -> str:
    what = {
        "correlations": "Correlations between the estimates",
        "estimates": f"The {heading(spec.measure or 'mean')}",
        "confusion": f"How often {heading(spec.criterion or 'bic')} chooses each fit",
    }[spec.kind]
    axes = grid_axes(analysis.select(cube, where=spec.where))
    shared = cell_label(
        {n: v for axis in axes if len(axis.points) == 1 for n, v in zip(axis.names, axis.points[0])}
    )
    caption = f"{what}{f' at {shared}' if shared else ''}, ± one Monte Carlo standard error."
    if source := spec.published:
        origin = f"{source.source or 'values'}, from {source.replicates:,} replicate(s) per cell"
        caption += (
            f" Published: {origin}. The error of a difference counts both studies, and * marks one beyond "
            f"{AGREEMENT} such errors. {' '.join(agreement(table))}"
        )
    return caption
