"""Trials that the model did not produce: guesses, and times from another distribution."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from recoup.errors import RecoupError, located, require_known
from recoup.expressions import Expression
from recoup.models.model import Column, Model
from recoup.posterior.distributions import draw_expression
from recoup.posterior.specification import plain
from recoup.posterior.table import Floats, Table
from recoup.study.experiment import SUBJECT
from recoup.study.schema import ContaminantTable, GenerateTable


@dataclass(frozen=True, eq=False)
class Contaminant:
    key: str
    model: Model
    rate: Expression
    """Drawn once for each subject."""
    guessed: Column | None
    timed: Column | None
    time: Expression | None
    """Without one, a time is uniform over the range of its subject's other times."""
    constants: Mapping[str, Any]

    def describe(self) -> dict[str, Any]:
        expressions = {"rate": self.rate, **({"time": self.time} if self.time else {})}
        used = {name: plain(self.constants[name]) for e in expressions.values() for name in sorted(e.names)}
        columns = [column.name for column in (self.guessed, self.timed) if column]
        return {**{name: e.text for name, e in expressions.items()}, "columns": columns, "constants": used}

    def check(self) -> None:
        rng = np.random.default_rng(0)
        with located(f"{self.key}.rate"):
            self._rates(rng, 5000)
        with located(f"{self.key}.time"):
            self._times(rng, np.ones(5000), np.ones(5000))

    def _rates(self, rng: np.random.Generator, subjects: int) -> Floats:
        rates: Floats = np.zeros(subjects) + draw_expression(self.rate, self.constants, rng, subjects)
        if not ((rates >= 0) & (rates <= 1)).all():
            raise RecoupError(f"a rate lies between 0 and 1, unlike {self.rate.text}; 5% is 0.05")
        return rates

    def _times(self, rng: np.random.Generator, shortest: Floats, longest: Floats) -> Floats:
        if not (self.time and self.timed):
            return rng.uniform(shortest, longest)
        times: Floats = np.zeros(len(shortest)) + draw_expression(
            self.time, self.constants, rng, len(shortest)
        )
        if not (np.isfinite(times) & (times > 0)).all():
            raise RecoupError(f"{self.time.text} must always be a positive time")
        if len(times) > 100 and np.median(times) > self.timed.typical_max:
            raise RecoupError(f"{self.time.text} looks like milliseconds; times are in seconds")
        return times

    def spoil(
        self, data: dict[str, Any], table: Table, settings: Mapping[str, Any], rng: np.random.Generator
    ) -> None:
        """The experiment's clock records these trials as it does the others."""
        subjects = table.factor(SUBJECT)
        subject = np.repeat(subjects.codes, table.weights.astype(int))
        hit = np.flatnonzero(rng.random(len(subject)) < self._rates(rng, len(subjects.levels))[subject])
        clocks = {
            setting.clock: np.broadcast_to(settings[name], len(subject))[hit]
            for name, setting in self.model.all_settings.items()
            if setting.clock
        }
        limit, clocked = clocks.get("limit", np.inf), self.timed or _only(self.model, "seconds")
        was_late = data[clocked.name][hit] >= limit if clocked else np.zeros(len(hit), bool)
        is_late = was_late
        if self.timed:
            times = data[self.timed.name]
            starts = np.flatnonzero(np.diff(subject, prepend=-1))
            drawn = self._times(
                rng, *(f.reduceat(times, starts)[subject[hit]] for f in (np.minimum, np.maximum))
            )
            if np.all(step := clocks.get("step", 0)):  # the clock's phase is unknown
                drawn = np.floor(drawn / step + rng.random(len(hit))) * step
            times[hit], is_late = np.minimum(drawn, limit), drawn >= limit
        # A trial that is cut off has the response 0, so one that no longer is needs a guess.
        if response := self.guessed or (_only(self.model, "binary") if "limit" in clocks else None):
            guesses = rng.integers(2 if response.kind == "binary" else int(response.upper) + 1, size=len(hit))
            given = np.where(was_late | bool(self.guessed), guesses, data[response.name][hit])
            data[response.name][hit] = np.where(is_late, 0, given)


def _only(model: Model, kind: str) -> Column | None:
    found = [column for column in model.columns if column.kind == kind]
    return found[0] if len(found) == 1 else None


def read_contaminants(
    model: Model, table: GenerateTable, constants: Mapping[str, Any]
) -> tuple[Contaminant, ...]:
    found = []
    for key, given in (("contaminants", table.contaminants), ("lapses", table.lapses)):
        if given is None:
            continue
        with located(key):
            guessed = _guessed(model, given) if key == "lapses" else None
            timed = (
                _timed(model, None if guessed else given.column)
                if given.time is not None or not guessed
                else None
            )
            rate, time = (
                Expression(str(given.rate)),
                None if given.time is None else Expression(str(given.time)),
            )
        found.append(Contaminant(key, model, rate, guessed, timed, time, constants))
        found[-1].check()
    return tuple(found)


def _named(model: Model, name: str) -> Column:
    columns = {column.name: column for column in model.columns}
    require_known("column", name, columns)
    return columns[name]


def _timed(model: Model, name: str | None) -> Column:
    column = _named(model, name) if name else _only(model, "seconds")
    if column is None or column.kind != "seconds":
        raise RecoupError(f"needs one column of times in {model.name}; `column` chooses among several")
    return column


def _guessed(model: Model, table: ContaminantTable) -> Column:
    if not model.independent_trials:
        raise RecoupError(
            f"{model.name} learns from its responses, so a guess would change every later trial. "
            "Give the model's own simulator a lapse parameter"
        )
    responses = [column for column in model.columns if column.kind != "seconds"]
    column = _named(model, table.column) if table.column else responses[0] if len(responses) == 1 else None
    if column is None or not (
        column.kind == "binary" or (column.kind == "count" and np.isfinite(column.upper))
    ):
        raise RecoupError(
            f"needs one column of choices in {model.name}: binary, or a count with an upper limit. "
            "`column` chooses among several"
        )
    return column
