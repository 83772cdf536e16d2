"""One replicate, from its truth to the record of each fit."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from recoup.estimators.method import Result
from recoup.execution.summary import empty_record, summarise
from recoup.posterior.posterior import Posterior
from recoup.store.records import Record
from recoup.study.cells import Cell
from recoup.study.fit import AppliedFit, apply_fit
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


def estimate_replicate(
    cell: Cell, fit_name: str, simulated: Simulated
) -> tuple[AppliedFit, Posterior, Result]:
    """The estimator gets the design and the data, and nothing else of the simulation."""
    applied = apply_fit(cell.fits[fit_name], simulated.truth.structure.table)
    posterior = Posterior(applied.prior, simulated.data)
    rng = stream(simulated.seed, cell.identity, simulated.replicate, "fit", fit_name)
    return applied, posterior, applied.fit.estimate(posterior, rng)


def fit_replicate(cell: Cell, fit_name: str, simulated: Simulated) -> Record:
    applied, posterior, result = estimate_replicate(cell, fit_name, simulated)
    return summarise(applied, posterior, result, match_truth(cell.generator, simulated.truth, applied))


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
