"""The studies whose replicates both sides fit, and what one more replicate costs recoup."""

import itertools
import math
import pickle
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from benchmarks.measuring import LEAST_SECONDS, set_aside_objects, timed
from recoup import Study
from recoup.execution.replicate import Simulated, fit_replicate, simulate_replicate
from recoup.posterior.posterior import Posterior
from recoup.store.blocks import pack
from recoup.store.parts import encode, name_of
from recoup.store.records import Record
from recoup.study import Cell
from recoup.study.fit import apply_fit

SEED = 1
ROOT = Path(__file__).parents[1]


@dataclass(frozen=True)
class Case:
    model: str
    design: dict[str, Any]
    truth: dict[str, float]
    grid: dict[str, Any] = field(default_factory=dict)
    formula: list[str] = field(default_factory=list)
    links: dict[str, str] = field(default_factory=dict)
    fit: dict[str, Any] = field(default_factory=dict)
    data_sets: int = 12

    def study(self) -> Study:
        generate = {key: getattr(self, key) for key in ("model", "design", "truth", "formula", "links")}
        return Study(seed=SEED, generate=generate, grid=self.grid, fit={"timed": self.fit})

    def with_trials(self, trials: int) -> "Case":
        return replace(self, design={**self.design, "trials": trials})

    def replicates(self, count: int | None = None) -> list[tuple[Cell, Simulated]]:
        """The first replicate of each cell, then the second, and so on."""
        cells = self.study().cells
        order = ((cell, replicate) for replicate in itertools.count(1) for cell in cells)
        chosen = itertools.islice(order, count or self.data_sets)
        return [(cell, simulate_replicate(cell, SEED, replicate)) for cell, replicate in chosen]


def posterior_of(cell: Cell, simulated: Simulated) -> Posterior:
    return Posterior(apply_fit(cell.fits["timed"], simulated.truth.structure.table).prior, simulated.data)


def cost_of_replicate(replicates: list[tuple[Cell, Simulated]]) -> tuple[float, list[Record]]:
    """The mean CPU seconds from the seed to the stored result, and the records."""

    def batch() -> list[tuple[str, int, Record]]:
        return [
            (cell.identity, known.replicate, fit_replicate(cell, "timed", simulated))
            for cell, known in replicates
            for simulated in [simulate_replicate(cell, SEED, known.replicate)]
        ]

    def store(results: list[tuple[str, int, Record]], folder: str) -> None:
        content = encode(pickle.loads(pickle.dumps(pack(results))))  # as from a worker to the client
        Path(folder, name_of(content)).write_bytes(content)

    first = batch()  # work that a run does once per cell
    set_aside_objects()
    seconds, results = 0.0, []
    while seconds < LEAST_SECONDS:
        spent, more = timed(batch)
        seconds, results = seconds + spent, results + more
    with tempfile.TemporaryDirectory() as folder:
        seconds += timed(store, results, folder)[0]
    return seconds / len(results), [record for *_, record in first]


def _hierarchy(subjects: int, data_sets: int) -> Case:
    """The design and the fit of bmm's cswald vignette."""
    formula = "drift ~ 0 + condition + (0 + condition | id)"
    drifts = {"drift_conditionA": math.log(3), "drift_conditionB": math.log(1.8)}
    return Case(
        "wiener",
        {"subjects": subjects, "trials": 200, "within": {"condition": ["A", "B"]}},
        {**drifts, "sd(drift_conditionA)": 0.17, "sd(drift_conditionB)": 0.28, "bound": 1.5, "ndt": 0.3},
        formula=[formula],
        links={"drift": "log"},
        fit={"model": "cswald_simple", "formula": [formula, "bound ~ 1", "ndt ~ 1"]},
        data_sets=data_sets,
    )


_BALLOONS, _PLAYER = {"trials": 300, "p_burst": 0.15}, {"gamma": 1.4, "beta": 0.6}
_BELIEFS = {"alpha, mu": [[5, 10], [7.5, 15], [10, 20], [7.5, 10], [7.5, 20], [5, 15]]}
_TRIALS, _DIFFUSION = {"trials": 300}, {"drift": 1.5, "bound": 1.5, "ndt": 0.3}
_BOUTS = {"p": 0.6, "w": 4.0, "b": 0.3}

SINGLE_SUBJECTS = {
    "bart_4par": Case("bart_4par", _BALLOONS, _PLAYER, _BELIEFS),
    "bart_3update": Case("bart_3update", _BALLOONS, {**_PLAYER, "mu": 15}),
    "bart_3stationary": Case("bart_3stationary", _BALLOONS, {**_PLAYER, "p_belief": 0.2}),
    "bart_2par": Case("bart_2par", _BALLOONS, _PLAYER),
    "wiener": Case("wiener", _TRIALS, _DIFFUSION),
    "cswald_crisk": Case("cswald_crisk", _TRIALS, _DIFFUSION),
    "cswald_simple": Case(
        "cswald_simple", {**_TRIALS, "censoring_mean": 4}, {"drift": 3, "bound": 0.75, "ndt": 0.3}
    ),
    "exponential": Case("exponential", _TRIALS, {"w": 2.0}),
    "biexponential": Case("biexponential", _TRIALS, _BOUTS),
    "berm": Case("berm", _TRIALS, {**_BOUTS, "delta": 0.1}),
    "rescorla_wagner": Case(
        f"{ROOT}/examples/rescorla_wagner.py:rescorla_wagner", {"trials": 1000}, {"rate": 0.3, "beta": 3}
    ),
}
HIERARCHIES = {"vignette": _hierarchy(5, data_sets=12), "40_subjects": _hierarchy(40, data_sets=6)}
