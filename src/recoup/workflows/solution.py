"""The answers of a search, as tables and sentences."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from recoup.analysis.crossing import Reading, gap
from recoup.analysis.search import UNCONFIRMED, Answer, Sizing
from recoup.report.formats import to_csv
from recoup.store.folder import write_whole
from recoup.study.goals import SolveTable
from recoup.study.grid import show
from recoup.workflows.paths import PathLike

if TYPE_CHECKING:
    from recoup.report.figures.sheet import Picture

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


class Wording:
    def __init__(self, table: SolveTable, cost: Callable[[Mapping[str, Any]], float]) -> None:
        self._table, self._cost = table, cost

    def solution(
        self, cells: Sequence[Any], by_fit: Mapping[str, list[Answer]], seed: int, computed: int
    ) -> Solution:
        """Each cell is its pairs of a grid name and a value."""
        rows, curve, probes, sentences = [], [], [], []
        for index, values in enumerate(cells):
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
        return Solution(table, curve_table, probe_table, settings, seed, computed, sentences)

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
