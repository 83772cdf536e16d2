"""One stored fit again, this time with its draws."""

import dataclasses
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from recoup.data.wording import listed
from recoup.errors import RecoupError, RecoupWarning, require_known
from recoup.estimators.method import Draws
from recoup.execution.replicate import as_fitted, estimate_replicate, fit_replicate, simulate_replicate
from recoup.execution.summary import summarise
from recoup.store.cube import PENDING_STATUS, load_cube
from recoup.store.folder import Folder, replacing
from recoup.store.plan import Plan
from recoup.store.records import VARIABLES, Record
from recoup.study import Cell, Study, as_study
from recoup.study.experiment import SUBJECT
from recoup.study.grid import Value, show
from recoup.study.matching import match_truth
from recoup.workflows.fit_result import FitResult
from recoup.workflows.group_fit import GroupFit
from recoup.workflows.inference_data import chosen_draws, data_groups, posterior_dataset
from recoup.workflows.observed import Group, Observed
from recoup.workflows.paths import PathLike, report_folder
from recoup.workflows.simulate import trial_columns

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DRAWS_FILE = "draws.nc"


class Replay(FitResult):
    def __init__(self, observed: Observed, fitted: GroupFit, name: str, differences: list[str]) -> None:
        super().__init__(observed, [fitted])
        self.name, self.differences = name, differences
        """A name for its folder, and how its numbers and its study differ from the stored ones."""

    def figures(self) -> "dict[str, Figure]":
        """The traces, and the data under the predictions."""
        from recoup.report.traces import trace_figures

        (fitted,) = self.fits
        if not isinstance(fitted.result, Draws):
            return super().figures()
        title = "Traces" if fitted.result.weights is None else "Independent draws, resampled by their weights"
        names, truths = fitted.record.labels["parameter"], fitted.record.values["truth"]
        return trace_figures(names, chosen_draws(fitted), truths, title) | super().figures()

    def write_report(self, folder: PathLike) -> None:
        """A fit's report, and all draws with the data in `draws.nc`, which `arviz.from_netcdf` opens."""
        path, (fitted,) = Path(folder).expanduser() / DRAWS_FILE, self.fits
        if path.exists() and not path.with_name("summary.txt").exists():
            raise RecoupError(f"the report would write over {path}. Choose another folder")
        super().write_report(folder)
        datasets = data_groups(fitted.group)
        if isinstance(draws := fitted.result, Draws):
            datasets["posterior"] = posterior_dataset(fitted, chosen_draws(fitted))
            if draws.weights is not None:
                weighted = posterior_dataset(fitted, draws.values[:, None])
                datasets["importance_sample"] = weighted.assign_coords(weight=("draw", draws.weights))
        with replacing(path) as draft, draft.open("w+b") as file:
            xr.DataTree.from_dict(datasets).to_netcdf(file, engine="h5netcdf")


def replay(
    folder: PathLike,
    cell: Mapping[str, Value] | None = None,
    *,
    replicate: int = 1,
    fit: str | None = None,
    study: Study | Mapping[str, Any] | PathLike | None = None,
    out: PathLike | None = None,
) -> Replay:
    """Simulate and fit one replicate again, and warn unless its numbers equal the stored ones.

    Args:
        folder: A results folder.
        cell: Grid values, enough of them to leave one cell.
        replicate: Counts from 1.
        fit: Needed if the study has several.
        study: In place of the folder's copy, which cannot hold a model of your own.
        out: A folder for the draws, the traces and the fit's report.
    """
    stored = Folder(folder)
    plan = stored.plan()
    study = _stored_study(plan) if study is None else as_study(study)
    chosen, fit = _choose_cell(study, cell or {}), _choose_fit(study, fit)
    if out is not None:
        report_folder(out, [])
    now = Plan.of(study, plan.seed)
    cell_name = now.cell_names[study.cells.index(chosen)]
    if cell_name not in plan.cell_names or fit not in plan.fits:
        raise RecoupError(f"{folder} has no fit '{fit}'" + (f" in the cell {cell_name}" if cell_name else ""))

    number = plan.cell_names.index(cell_name)
    if not 1 <= replicate <= (last := plan.planned(number)):
        raise RecoupError(f"the replicates run from 1 to {last:,}, so there is no {replicate}")
    fitted = _fit_again(chosen, fit, plan.seed, replicate)
    index = np.unravel_index(number, [len(axis.points) for axis in plan.axes])
    place = {axis.dimension: int(position) for axis, position in zip(plan.axes, index)}
    before = load_cube(stored).isel(place).sel(replicate=replicate, fit=fit)
    differences = list(_differences(fitted.record, before))
    verdict = [] if differences else ["the numbers equal the stored ones"]
    if changes := "; ".join(_narrowed(now, cell_name, fit).changes_since(_narrowed(plan, cell_name, fit))):
        what = "model's source" if "model_source" in changes else "study"
        differences.append(f"the {what} has changed since the run: {changes}")
    for difference in differences:
        warnings.warn(difference, RecoupWarning, 2)

    where = ", ".join(filter(None, [cell_name, f"replicate {replicate}", f"fit {fit}"]))
    notes = [f"simulated as in {folder}: {where}", *verdict, *differences]
    if rules := fitted.group.fit.table.exclude:
        notes.append(f"trials are excluded where {' or '.join(rules)}")
    name = f"cell{number + 1}-fit{list(plan.fits).index(fit) + 1}-replicate{replicate}"
    result = Replay(Observed(fitted.group.fit, (), [fitted.group], notes, []), fitted, name, differences)
    if out is not None:
        result.write_report(out)
    return result


def _stored_study(plan: Plan) -> Study:
    try:
        return Study(
            **{key: plan.study[key] for key in ("generate", "grid", "fit", "solve") if key in plan.study}
        )
    except RecoupError as error:
        raise RecoupError(
            f"cannot rebuild the stored study, so name its file with --study. {error}"
        ) from None


def _narrowed(plan: Plan, cell: str, fit: str) -> Plan:
    key = next(key for *place, key in plan.entries() if place == [cell, fit])
    return dataclasses.replace(plan, axes=(), fits={fit: plan.fits[fit]}, keys=[[key]])


def _choose_cell(study: Study, wanted: Mapping[str, Value]) -> Cell:
    cells = study.cells
    for name, value in wanted.items():
        require_known("grid name", name, [name for axis in study.axes for name in axis.names])
        require_known(f"value of {name}", show(value), dict.fromkeys(show(c.values[name]) for c in cells))
        cells = [cell for cell in cells if show(cell.values[name]) == show(value)]
    for name in cells[0].values:
        if len(values := dict.fromkeys(show(cell.values[name]) for cell in cells)) > 1:
            raise RecoupError(f"choose a cell with --cell {name}=VALUE, from {listed(values)}")
    return cells[0]


def _choose_fit(study: Study, name: str | None) -> str:
    if name is None and len(study.fit_names) > 1:
        raise RecoupError(f"choose a fit with --fit NAME, from {listed(study.fit_names)}")
    require_known("fit", name := name or study.fit_names[0], study.fit_names)
    return name


def _fit_again(cell: Cell, fit: str, seed: int, replicate: int) -> GroupFit:
    simulated = simulate_replicate(cell, seed, replicate)
    seen, result = as_fitted(cell.fits[fit], simulated), None
    if cell.fits[fit].table.two_stage:
        record = fit_replicate(cell, fit, simulated)
    else:
        applied, posterior, result = estimate_replicate(cell, fit, simulated)
        record = summarise(applied, posterior, result, match_truth(cell.generator, seen.truth, applied))
    subject = SUBJECT if cell.generator.experiment.subjects > 1 else None
    table, columns = seen.truth.structure.table, trial_columns(seen)
    group = Group(
        {},
        dataclasses.replace(cell.fits[fit], exclusions=None),
        table,
        columns,
        lambda row: f"trial {row + 1}",
        subject,
    )
    return GroupFit(group, seed, result, record)


def _differences(record: Record, stored: xr.Dataset) -> Iterator[str]:
    status = str(stored["status"].item())
    if status == PENDING_STATUS:
        yield "this fit has not run yet, so there are no stored numbers to compare with"
        return
    if status != record.status:
        yield f"the status is {record.status}, but the stored one is {status}: {stored['message'].item()}"
    unequal = []
    for name in record.values.keys() & stored.variables.keys():
        labels = {dimension: list(record.labels[dimension]) for dimension in VARIABLES[name]}
        before = stored[name].reindex(labels).to_numpy()
        if not np.allclose(record.values[name], before, rtol=1e-9, atol=1e-12, equal_nan=True):
            unequal.append(name)
    if unequal:
        yield (
            f"these differ from the stored numbers: {', '.join(sorted(unequal))}. Besides a changed model, "
            "another processor or other versions of the libraries can cause that"
        )
