"""A rehearsal of a study: one fit per cell, and what the whole would cost."""

import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from numba.core import event

from recoup.execution.pools import allocated_cpus
from recoup.execution.replicate import fit_replicate, simulate_replicate
from recoup.models.model import Model
from recoup.store.records import FAILED, OK
from recoup.study import Cell, Study
from recoup.study.grid import show
from recoup.workflows.check.findings import Finding
from recoup.workflows.text import reason

# Quick studies get more rounds, as one fit says little about the cost.
_SECONDS, _MOST_ROUNDS, _WORTH_REPEATING = 3.0, 20, 30.0
_MOST_LISTED, _MOST_NOTES = 5, 12


def own_models(study: Study) -> dict[Model, dict[str, Any]]:
    """The user's models, each with the design of the first cell that has it."""
    found: dict[Model, dict[str, Any]] = {}
    for cell in study.cells:
        experiment = cell.generator.experiment
        trials = {"trials": min(int(experiment.table(np.random.default_rng(0)).weights[0]), 5000)}
        found.setdefault(cell.generator.model, {**experiment.settings, **trials})
    for cell in study.cells:
        for fit in cell.fits.values():
            found.setdefault(fit.model, dict(fit.specification.settings))
    return {model: design for model, design in found.items() if model.packed}


def differences(study: Study) -> Iterator[Finding]:
    notes = study.notes
    yield from (Finding("note", note) for note in notes[:_MOST_NOTES])
    if len(notes) > _MOST_NOTES:
        yield Finding("note", f"{len(notes) - _MOST_NOTES:,} more such notes are left out.")
    if not notes:
        yield Finding("ok", "Each fit has the generator's model and design, and a truth for every parameter.")


class _Rehearsal:
    def __init__(self, study: Study) -> None:
        self.study, self.rounds = study, 0
        self.outcomes: dict[tuple[Cell, str], list[tuple[str, str]]] = defaultdict(list)

    def round(self) -> float:
        """The next replicate of every cell. Returns its seconds."""
        self.rounds += 1
        total = 0.0
        for cell in self.study.cells:
            modules = len(sys.modules)
            seconds, outcomes = self._replicate(cell)
            if len(sys.modules) > modules and seconds < _WORTH_REPEATING:  # a run imports only once
                seconds, _ = self._replicate(cell)
            total += seconds
            for name, outcome in outcomes.items():
                self.outcomes[cell, name].append(outcome)
        return total

    def _replicate(self, cell: Cell) -> tuple[float, dict[str, tuple[str, str]]]:
        """Its seconds without those of compiling, and each fit's status and message."""
        simulated, outcomes, compiling = None, {}, list[float]()
        start = time.perf_counter()
        with event.install_timer("numba:compiler_lock", compiling.append):
            for name in cell.fits:
                try:
                    simulated = simulated or simulate_replicate(cell, self.study.seed or 0, self.rounds)
                    record = fit_replicate(cell, name, simulated)
                    outcomes[name] = record.status, record.message
                except Exception as error:
                    outcomes[name] = FAILED, reason(error)
        return time.perf_counter() - start - sum(compiling), outcomes


def rehearse(study: Study) -> Iterator[Finding]:
    rehearsal = _Rehearsal(study)
    seconds = [rehearsal.round()]
    while len(seconds) < _MOST_ROUNDS and sum(seconds) + seconds[-1] < _SECONDS:
        seconds.append(rehearsal.round())

    counts = Counter(status for outcomes in rehearsal.outcomes.values() for status, _ in outcomes)
    problems: dict[tuple[bool, str, str], str] = {}
    for (cell, name), outcomes in rehearsal.outcomes.items():
        hopeless = all(status == FAILED for status, _ in outcomes)
        where = "".join(f", {key} = {show(value)}" for key, value in cell.values.items())
        for status, message in outcomes:
            if status != OK:
                problems.setdefault((not hopeless, name, status), f"Fit {name}{where}: {status}: {message}")
    for (is_rare, *_), text in sorted(problems.items())[:_MOST_LISTED]:
        yield Finding("warning" if is_rare else "FAILED", text)
    tally = ", ".join(f"{count:,} {status}" for status, count in counts.most_common())
    yield Finding("note" if problems else "ok", f"Tried {len(seconds)} replicate(s) of every cell: {tally}.")

    if counts[FAILED] < counts.total():
        total, cores = float(np.mean(seconds)) * study.replicates, allocated_cpus()
        shared = f", or {_duration(total / cores)} on the {cores} here" if cores > 1 else ""
        estimate = f"about {_duration(total)} on one core{shared}, plus start-up and the report"
        yield Finding("note", f"Estimated run time: {estimate}.")


def _duration(seconds: float) -> str:
    unit, size = ("s", 1) if seconds < 100 else ("min", 60) if seconds < 6000 else ("h", 3600)
    return f"{float(f'{seconds / size:.2g}'):g} {unit}"
