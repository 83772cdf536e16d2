"""Replicating each cell until its Monte Carlo errors are small enough.

It goes in stages, and a stage's size follows from all results of the one before. So the outcome depends
neither on the order in which workers finish, nor on what was stored already.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from recoup.errors import RecoupError
from recoup.execution.resources import Shard
from recoup.execution.runner import Runner
from recoup.study import Study
from recoup.study.goals import PrecisionTable

if TYPE_CHECKING:
    import xarray as xr

_LEAST_GROWTH, _MOST_GROWTH = 1.1, 4.0  # early errors are too rough to leap on


def compute_study(
    runner: Runner, study: Study, shard: Shard | None, *, retry_failed: bool
) -> tuple[Study, int]:
    """The study with the replicates that its cells came to need, and the number of fits that this took."""
    table = study.file.precision
    if table is None:
        return study, runner.compute(study, shard=shard, retry_failed=retry_failed)
    if shard:
        raise RecoupError(
            "precision: a shard cannot tell when to stop, as it sees only its own results. "
            "Use --cluster, or a fixed number of replicates"
        )
    stage, computed = study.with_counts([min(table.min_replicates, study.replicates)] * len(study.cells)), 0
    while True:
        computed += runner.compute(stage, retry_failed=retry_failed)
        counts, excess = np.array(stage.counts), _excess(runner.cube(stage), table, len(study.cells))
        growth = np.where(excess > 1, np.clip(excess**2, _LEAST_GROWTH, _MOST_GROWTH), 1)
        wanted = np.minimum(np.ceil(counts * growth), study.replicates).astype(int)
        if (wanted == counts).all():
            return stage.with_counts(counts.tolist(), _notes(table, excess, study.replicates)), computed
        stage = study.with_counts(wanted.tolist())


def _excess(cube: "xr.Dataset", table: PrecisionTable, cells: int) -> Any:
    """In each cell, the largest error over its bound, among all fits. Blank where no measure exists."""
    from recoup.analysis import monte_carlo as mc
    from recoup.analysis.goals import samples_of
    from recoup.analysis.measures import MEASURES

    excess = np.full(cells, np.nan)
    for quantity, bound in table.bounds.items():
        for sample in samples_of(cube, quantity):
            found = MEASURES[quantity.measure](sample)
            # A rate of 0 or 1 has no error by the usual formula, but its Wilson interval has a width.
            lower, upper = found.interval
            excess = np.fmax(excess, np.fmax(found.mcse, (upper - lower) / (2 * mc.Z_95)) / bound)
    return excess


def _notes(table: PrecisionTable, excess: Any, cap: int) -> list[str]:
    goals = " and ".join(f"{bound:g} for {quantity}" for quantity, bound in table.bounds.items())
    notes = [
        f"Cells were replicated to a Monte Carlo error of {goals}; "
        f"{(excess <= 1).sum()} of {len(excess)} met it."
    ]
    if capped := (excess > 1).sum():
        needed = cap * np.nanmax(excess) ** 2
        notes.append(
            f"{capped} cell(s) stopped at the cap of {cap:,} replicates; about {needed:,.0f} would do."
        )
    if blank := np.isnan(excess).sum():
        notes.append(f"{blank} cell(s) stopped at once, as the measure has no value there.")
    return notes
