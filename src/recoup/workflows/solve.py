"""The smallest or the cheapest design that meets a target."""

import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console

from recoup.analysis.crossing import Reading, readings
from recoup.analysis.search import Answer, Probe, find_design, together
from recoup.errors import RecoupError, located
from recoup.execution.early_stop import all_failed
from recoup.execution.resources import Resources
from recoup.execution.runner import Runner
from recoup.store.cube import UNPLANNED_STATUS
from recoup.store.folder import SOLVE_FOLDER
from recoup.store.records import FAILED
from recoup.study import Study, as_study
from recoup.study.goals import SolveTable, Target
from recoup.study.seeds import fresh_seed
from recoup.workflows.paths import PathLike
from recoup.workflows.run import progress_console
from recoup.workflows.solution import Solution, Wording

if TYPE_CHECKING:
    from distributed import Client

DEFAULT_REPLICATES = 1000


def solve(
    study: Study | Mapping[str, Any] | PathLike,
    out: PathLike | None = None,
    replicates: int | None = None,
    workers: int | None = None,
    client: "Client | str | None" = None,
    *,
    cluster: PathLike | None = None,
    timeout: float | None = None,
    progress: bool | Console | None = None,
) -> Solution:
    """Answer a study's [solve] table, for each cell and fit.

    `replicates` takes the place of the table's. The other arguments are those of `run`.
    """
    study = as_study(study)
    if study.file.solve is None:
        raise RecoupError(
            'the study has no [solve] table. Add one, with vary = { trials = [10, 1000] } and target = "..."'
        )
    if replicates is not None:
        study = study.replace(solve={**study.document["solve"], "replicates": replicates})
    folder = None if out is None else Path(os.fspath(out), SOLVE_FOLDER)
    with Runner(folder, Resources(workers, client, cluster, timeout), progress_console(progress)) as runner:
        solution = _Solver(study, runner).solve()
    if out is not None:
        solution.write(out)
    return solution


class _Solver:
    def __init__(self, study: Study, runner: Runner) -> None:
        assert study.file.solve is not None
        self._study, self._runner, self._computed = study, runner, 0
        self._failures, self._anything_works = Counter[str](), False
        self._table: SolveTable = study.file.solve
        stated = study.replicates if "replicates" in study.file.model_fields_set else DEFAULT_REPLICATES
        self._replicates = self._table.replicates or max(stated, 20)
        earlier = runner.results.plan
        self._seed = study.seed if study.seed is not None else earlier.seed if earlier else fresh_seed()
        # Cells that differ only in a varied setting are one question.
        self._cells = {
            tuple((n, v) for n, v in cell.values.items() if n not in self._table.vary): cell
            for cell in study.cells
        }
        for values in self._cells:
            for end in (0, 1):
                with located(f"solve.vary, at its {('least', 'most')[end]}"):
                    study.cell_at(
                        {**dict(values), **{name: ends[end] for name, ends in self._table.vary.items()}}
                    )

    def _cost(self, design: Mapping[str, Any]) -> float:
        cell = self._cells[tuple((n, v) for n, v in design.items() if n not in self._table.vary)]
        return self._table.cost_of({**cell.generator.constants, **design})

    def solve(self) -> Solution:
        by_fit = {fit: self._answers(fit) for fit in self._study.fit_names}
        wording = Wording(self._table, self._cost)
        return wording.solution(list(self._cells), by_fit, self._seed, self._computed)

    def _answers(self, fit: str) -> list[Answer]:
        table = self._table
        targets = [Target.read(table.target, cell.generator.constants) for cell in self._cells.values()]
        search = together(
            [
                find_design(target, dict(values), table.vary, self._cost, self._replicates, table.tolerance)
                for target, values in zip(targets, self._cells)
            ]
        )
        found: Any = None
        while True:
            try:
                probes = list(dict.fromkeys(search.send(found)))
            except StopIteration as finished:
                return list(finished.value)
            found = self._read(fit, probes, targets[0])

    def _read(self, fit: str, probes: list[Probe], target: Target) -> dict[Probe, Reading]:
        points = [(dict(probe.values), probe.stage) for probe in probes]
        study = self._study.probing(fit, points, self._seed).with_counts(
            [probe.replicates for probe in probes]
        )
        # Every fit may fail at a size that is too small, so that is no reason to stop.
        self._computed += self._runner.compute(study, patient=True)
        cube = self._runner.cube(study)
        self._failures.update(cube["message"].to_numpy()[cube["status"].to_numpy() == FAILED])
        self._anything_works |= not cube["status"].isin([FAILED, UNPLANNED_STATUS]).all()
        if not self._anything_works and any(self._is_largest(probe) for probe in probes):
            raise all_failed(self._failures)
        return dict(zip(probes, readings(cube, target.quantity)))

    def _is_largest(self, probe: Probe) -> bool:
        return all(dict(probe.values)[name] == most for name, (_, most) in self._table.vary.items())
