"""The smallest or the cheapest design that meets a target."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from rich.console import Console

from recoup.analysis.crossing import Reading, gap, readings
from recoup.analysis.search import UNCONFIRMED, Answer, Probe, Sizing, find_design, together
from recoup.errors import RecoupError, located
from recoup.execution.early_stop import all_failed
from recoup.execution.resources import Resources
from recoup.execution.runner import Runner
from recoup.report.formats import to_csv
from recoup.store.cube import UNPLANNED_STATUS
from recoup.store.folder import SOLVE_FOLDER, write_whole
from recoup.store.records import FAILED
from recoup.study import Study, as_study
from recoup.study.goals import SolveTable, Target
from recoup.study.grid import show
from recoup.study.seeds import fresh_seed
from recoup.workflows.paths import PathLike
from recoup.workflows.run import progress_console

if TYPE_CHECKING:
    from distributed import Client

    from recoup.report.figures.sheet import Picture

DEFAULT_REPLICATES = 1000

Row = dict[str, Any]


@dataclass(frozen=True)
class Solution:
    table: pd.DataFrame
    """One row per cell and fit."""
    curve: pd.DataFrame
    """With two settings, the designs that just meet the target."""
    probes: pd.DataFrame
    """Every design that was tried."""
    settings: tuple[str, ...]
    seed: int
    computed: int
    """The fits that were not stored already."""
    sentences: list[str]

    def __repr__(self) -> str:
        return "\n".join(self.sentences)

    def figure(self) -> "Picture":
        """The trade-off between two settings."""
        from recoup.report.figures.tradeoff_curve import tradeoff_curve

        return tradeoff_curve(self.curve, self.settings)

    def write(self, folder: PathLike) -> None:
        files: dict[str, bytes | None] = {
            "tables/solution.csv": to_csv(self.table).encode(),
            "tables/solution.probes.csv": to_csv(self.probes).encode(),
            "tables/solution.curve.csv": to_csv(self.curve).encode() if len(self.curve) else None,
        }
        picture = self.figure() if len(self.curve) and self.curve["cost"].notna().any() else None
        files |= {
            f"figures/solution.curve.{kind}": picture.render(kind) if picture else None
            for kind in ("png", "pdf")
        }
        for name, content in files.items():
            if content:
                write_whole(Path(folder).expanduser() / name, content)
            else:  # it would show an earlier answer
                (Path(folder).expanduser() / name).unlink(missing_ok=True)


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
        rows, curve, probes, sentences = [], [], [], []
        for index, values in enumerate(self._cells):
            for fit, answers in by_fit.items():
                best, points = answers[index]
                grid = {f"grid_{n}" if n in _COLUMNS else n: value for n, value in values} | {"fit": fit}
                rows.append(grid | self._design(best) | self._outcome(best, points or [best]))
                curve += [
                    grid | self._design(point) | {"cheapest": point is best and bool(best.answer)}
                    for point in points
                ]
                probes += [grid | row for point in points or [best] for row in self._probes(point)]
                where = [f"{name} = {show(value)}" for name, value in values] + [f"fit {fit}"] * (
                    len(by_fit) > 1
                )
                sentences.append(": ".join(filter(None, [", ".join(where), self._sentence(best, rows[-1])])))
        sizes = [f"{name}{suffix}" for name in self._table.vary for suffix in ("", "_lower", "_upper")]
        table, curve_table, probe_table = (
            frame.astype({name: "Int64" for name in sizes if name in frame})
            for frame in map(pd.DataFrame, (rows, curve, probes))
        )
        settings = tuple(self._table.vary)
        return Solution(table, curve_table, probe_table, settings, self._seed, self._computed, sentences)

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

    def _design(self, point: Sizing) -> Row:
        row: Row = {name: point.design[name] for name in self._table.vary}
        for name in self._table.vary:
            row[f"{name}_lower"], row[f"{name}_upper"] = (
                point.interval if name == point.setting else (None, None)
            )
        if self._table.cost:
            row["cost"] = self._cost(point.design) if point.answer else float("nan")
        return row

    def _outcome(self, best: Sizing, points: list[Sizing]) -> Row:
        size, reading = (
            best.confirmations[-1] if best.answer else max(best.found.items(), key=lambda item: item[0])
        )
        notes = []
        if best.obstacle:
            notes.append(best.obstacle)
        elif best.answer is None:
            largest = " and ".join(
                f"{name} = {(best.design | {best.setting: size})[name]}" for name in self._table.vary
            )
            distance, error = gap(best.target, reading)
            notes.append(
                f"no value even at {largest}"
                if distance != distance
                else f"not met at {largest}"
                + ", but within Monte Carlo error of it" * (distance > -2 * error)
            )
        elif best.answer == best.low:
            notes.append(f"met at the least {best.setting} tried, so fewer may do")
        if best.status == UNCONFIRMED:
            notes.append("fresh seeds missed the target twice; raise `replicates`")
        elif len(best.confirmations) > 1:
            notes.append(f"a first answer of {best.confirmations[0][0]} missed it on fresh seeds")
        if reading.failed:
            notes.append(
                f"{reading.failed} of {reading.planned} fits failed, and the value is that of the others"
            )
        # Where nothing meets the target, no setting has an answer.
        return dict.fromkeys(() if best.answer else self._table.vary) | {
            "target": str(best.target),
            **_counts(reading),
            "searched": sum(point.spent for point in points),
            "status": best.status,
            "note": "; ".join(notes),
        }

    def _probes(self, point: Sizing) -> Iterator[Row]:
        for stage, found in (("search", sorted(point.found.items())), ("confirmation", point.confirmations)):
            for size, reading in found:
                design = point.design | {point.setting: size}
                yield {
                    **{name: design[name] for name in self._table.vary},
                    "stage": stage,
                    **_counts(reading),
                }

    def _sentence(self, best: Sizing, row: Row) -> str:
        value = f"{best.target.quantity} = {row['value']:.3g} ± {row['mcse']:.2g}"
        if best.answer is None:
            measured = f" ({value})" if row["value"] == row["value"] else ""
            return f"{best.target} is {best.status}: {row['note']}{measured}."
        lower, upper = best.interval
        interval = f" (95% interval {lower} to {upper or f'beyond {best.high}'})"
        design = " and ".join(
            f"{name} = {row[name]}{interval * (name == best.setting)}" for name in self._table.vary
        )
        cost = f", at a cost of {row['cost']:,.6g}" if "cost" in row else ""
        note = f"; {row['note']}" if row["note"] else ""
        return f"{best.target} needs {design}{cost}. On fresh seeds, {value}: {best.status}{note}."


_COLUMNS = (*Reading.__annotations__, "target", "cost", "searched", "note", "stage", "cheapest")


def _counts(reading: Reading) -> Row:
    return {name: value for name, value in vars(reading).items() if name != "obstacle"}
