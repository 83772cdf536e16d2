"""One set of workers and one store, on which any studies can be run."""

import contextlib
import os
import uuid
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray
from rich.console import Console

from recoup.errors import RecoupWarning
from recoup.execution.backlog import Backlog, Portion
from recoup.execution.batch import Batch, Limits
from recoup.execution.dispatch import dispatch
from recoup.execution.early_stop import EarlyStop
from recoup.execution.pools import Pool
from recoup.execution.progress import ProgressDisplay
from recoup.execution.resources import Resources, Shard
from recoup.execution.shipping import CODE_DIGEST, freezer
from recoup.store.inventory import FAILURE, PENDING
from recoup.store.plan import Plan
from recoup.store.results import Results
from recoup.study.seeds import digest, fresh_seed

if TYPE_CHECKING:
    import xarray as xr

    from recoup.study import Study

_MOST_CHANGES_SHOWN = 8


class Runner:
    """Workers start when there is first something to compute, and stop when the `with` block ends.

    with Runner("runs/power", Resources(workers=4)) as runner:
        runner.compute(study)
        cube = runner.cube(study)
    """

    def __init__(
        self,
        out: str | os.PathLike[str] | None = None,
        resources: Resources | None = None,
        console: Console | None = None,
    ) -> None:
        self.results = Results(out)
        self._resources = resources or Resources()
        self._console = console or Console(quiet=True)
        self._id = uuid.uuid4().hex
        self._stack = contextlib.ExitStack()
        self._pool: Pool | None = None
        self._planned: tuple[Study, Plan] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def plan(self, study: "Study", *, sharded: bool = False) -> Plan:
        """Resolve the study's seed, say what has changed since the last study here, and record this one."""
        if self._planned and self._planned[0] is study:
            return self._planned[1]
        earlier = self.results.plan
        if study.seed is not None:
            seed = study.seed
        elif earlier:
            seed = earlier.seed
        else:  # shards cannot ask each other, and must agree
            seed = int(digest(study.document)[:13], 16) if sharded else fresh_seed()
        plan = Plan.of(study, seed)
        self.results.record(plan)
        if earlier and (changes := plan.changes_since(earlier)):
            more = len(changes) - _MOST_CHANGES_SHOWN
            listed = [*changes[:_MOST_CHANGES_SHOWN], *([f"and {more:,} more"] if more > 0 else [])]
            warnings.warn(
                f"the study has changed since it last ran here: {'; '.join(listed)}. The earlier results of "
                "these fits are kept apart, and count again if you change it back",
                RecoupWarning,
                2,
            )
        self._planned = study, plan
        return plan

    def cube(self, study: "Study") -> "xr.Dataset":
        """Replicates 1 to `study.replicates`, with the status `pending` where there is no result."""
        from recoup.store.cube import build_cube

        return build_cube(self.plan(study), self.results.blocks())

    def is_complete(self, study: "Study") -> bool:
        """Counts what other runs have added to the folder, too."""
        plan = self.plan(study)
        self.results.refresh()
        return all(self.results.inventory.states(key, plan.replicates).all() for key in plan.descriptions)

    def compute(
        self,
        study: "Study",
        *,
        shard: Shard | None = None,
        retry_failed: bool = False,
        patient: bool = False,
    ) -> int:
        """Run what is not yet stored, and return the number of fits that this took.

        A `patient` run goes on even if every fit fails.
        """
        plan = self.plan(study, sharded=shard is not None)
        # Where nothing has ever worked, the cause may have been outside the study, and be gone.
        hopeful = self.results.inventory.has_result(plan.descriptions)
        redo = FAILURE if retry_failed or not hopeful else PENDING
        needed, total = self._needed(plan, shard, redo)
        backlog = Backlog(needed)
        if not backlog.fits:
            return 0
        if self._pool is None:
            folder = self.results.folder.path if self.results.folder else None
            opening = self._resources.open(self._id, folder, None if plan.counts else backlog.replicates)
            self._pool = self._stack.enter_context(opening)
        try:
            self._work(
                study,
                plan,
                backlog,
                self._pool,
                total,
                None if hopeful or patient else EarlyStop(backlog.cells),
            )
        finally:
            self.results.save()
        return backlog.fits

    def _needed(self, plan: Plan, shard: Shard | None, redo: int) -> tuple[dict[int, NDArray[np.bool_]], int]:
        """For each cell a table of replicates by fits, and the number of fits asked for, done or not."""
        needed, total, seen = {}, 0, dict[str, int]()
        for cell in range(len(plan.keys)):
            rows = np.arange(plan.planned(cell))
            if shard:
                rows = rows[(rows + cell * plan.replicates) % shard.of == shard.number - 1]
            needed[cell] = np.zeros((plan.replicates, len(plan.fits)), bool)
            for fit, key in enumerate(plan.keys[cell]):
                own = rows[rows >= seen.get(key, 0)]  # equal cells share their results
                seen[key] = max(seen.get(key, 0), plan.planned(cell))
                needed[cell][own, fit] = self.results.inventory.states(key, plan.replicates)[own] <= redo
                total += len(own)
        return needed, total

    def _work(
        self, study: "Study", plan: Plan, backlog: Backlog, pool: Pool, total: int, stop: EarlyStop | None
    ) -> None:
        done, failed = total - backlog.fits, 0
        results = dispatch(backlog, pool, self._batcher(study, plan, backlog))
        with ProgressDisplay(self._console, total, done) as display, contextlib.closing(results):
            for arrival in results:
                if arrival:
                    portion, (blocks, *_) = arrival
                    self.results.add(blocks)
                    done += portion.fits
                    failed += sum(int(block.failed.sum()) for block in blocks)
                    if stop:
                        stop.check(portion.cell, blocks)
                self.results.save_if_due()
                if display.is_due():
                    left = backlog.seconds_left() if backlog.is_estimate_sound() else None
                    display.show(done, failed, left and left / max(pool.workers, 1), pool.note)

    def _batcher(self, study: "Study", plan: Plan, backlog: Backlog) -> Callable[[Portion], Batch]:
        timeout, frozen, names = self._resources.timeout, freezer(study.cells), list(plan.fits)

        def batch_of(portion: Portion) -> Batch:
            keys = plan.keys[portion.cell]
            has_results = all(self.results.inventory.has_result([keys[step]]) for step in portion.steps)
            limits = Limits(timeout, timeout) if timeout else backlog.limits(portion, has_results=has_results)
            fits = tuple((names[step], keys[step]) for step in portion.steps)
            return Batch(
                self._id, CODE_DIGEST, frozen(portion.cell), plan.seed, fits, portion.replicates, limits
            )

        return batch_of
