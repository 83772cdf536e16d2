"""One replicate, from its truth to the record of each fit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recoup.estimators.method import Result
from recoup.execution.summary import empty_record, summarise
from recoup.execution.two_stage import fit_in_two_stages
from recoup.posterior.posterior import Posterior
from recoup.store.records import Record
from recoup.study.cells import Cell
from recoup.study.exclusions import thinned
from recoup.study.fit import AppliedFit, Fit, apply_fit
from recoup.study.generator import Truth
from recoup.study.matching import match_truth
from recoup.study.seeds import stream


@dataclass(frozen=True)
class Simulated:
    seed: int
    replicate: int
    truth: Truth
    data: Mapping[str, Any]


def simulate_replicate(cell: Cell, seed: int, replicate: int) -> Simulated:
    rng = stream(seed, cell.identity, int(replicate), "data")
    truth = cell.generator.draw(rng)
    return Simulated(seed, int(replicate), truth, cell.generator.simulate(truth, rng))


def as_fitted(fit: Fit, simulated: Simulated) -> Simulated:
    """The replicate without the trials that a fit excludes, and without the settings that it overrides."""
    data = {name: column for name, column in simulated.data.items() if name not in fit.specification.settings}
    if not fit.exclusions:
        return replace(simulated, data=data)
    kept = fit.exclusions.kept(simulated.truth.structure.table, simulated.data)
    data = {name: column[kept] for name, column in data.items()}
    return replace(simulated, truth=thinned(simulated.truth, kept), data=data)


def _fit_stream(cell: Cell, fit_name: str, simulated: Simulated) -> np.random.Generator:
    return stream(simulated.seed, cell.identity, simulated.replicate, "fit", fit_name)


def estimate_replicate(
    cell: Cell, fit_name: str, simulated: Simulated
) -> tuple[AppliedFit, Posterior, Result]:
    """The estimator gets the design and the data, and nothing else of the simulation."""
    return _estimate(cell, fit_name, as_fitted(cell.fits[fit_name], simulated))


def _estimate(cell: Cell, fit_name: str, fitted: Simulated) -> tuple[AppliedFit, Posterior, Result]:
    applied = apply_fit(cell.fits[fit_name], fitted.truth.structure.table)
    posterior = Posterior(applied.prior, fitted.data)
    return applied, posterior, applied.fit.estimate(posterior, _fit_stream(cell, fit_name, fitted))


def fit_replicate(cell: Cell, fit_name: str, simulated: Simulated) -> Record:
    fit = cell.fits[fit_name]
    fitted = as_fitted(fit, simulated)
    applied = apply_fit(fit, fitted.truth.structure.table)
    truth = match_truth(cell.generator, fitted.truth, applied)
    if applied.two_stage:
        record = fit_in_two_stages(applied, fitted.data, _fit_stream(cell, fit_name, fitted), truth)
    else:
        record = summarise(*_estimate(cell, fit_name, fitted), truth)
    if fit.exclusions:
        record.values["rows_excluded"] = simulated.truth.structure.table.weights.sum() - record.values["rows"]
    return record


def failed_record(cell: Cell, fit_name: str, simulated: Simulated | None, message: str) -> Record:
    table = (
        simulated.truth.structure.table
        if simulated
        else cell.generator.experiment.table(np.random.default_rng(0))
    )
    applied = apply_fit(cell.fits[fit_name], table)
    return empty_record(
        applied, match_truth(cell.generator, simulated.truth, applied) if simulated else None, message
    )
