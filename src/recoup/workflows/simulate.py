"""The data sets of a study, without fitting them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from recoup.errors import RecoupError
from recoup.execution.replicate import Simulated, simulate_replicate
from recoup.posterior.table import Factor
from recoup.store.columns import inert_labels
from recoup.study import Cell, Study, as_study
from recoup.study.experiment import SUBJECT
from recoup.study.grid import show
from recoup.study.seeds import fresh_seed
from recoup.workflows.paths import PathLike, study_output

if TYPE_CHECKING:
    import pandas as pd

MAX_ROWS_IN_MEMORY = 20_000_000
_ROWS_AT_ONCE = 100_000

Columns = dict[str, NDArray[Any]]


def simulate(
    study: Study | Mapping[str, Any] | PathLike,
    out: PathLike | None = None,
    *,
    replicates: int | None = None,
    seed: int | None = None,
    truths: bool = False,
) -> "pd.DataFrame | None":
    """The very data sets that `run` fits under the same seed, with one row per trial.

    Args:
        study: A Study, the path of a study file, or a dictionary with that file's keys.
        out: A CSV file to stream the rows to. Without it, they are returned.
        replicates: In place of the study's own number.
        seed: In place of the study's own. If neither has one, it is drawn. The column `seed` records it.
        truths: Add each row's true parameter values, on the natural scale, as `true_NAME`.
    """
    simulation = Simulation.of(study, replicates, seed, truths)
    if out is None:
        return simulation.frame()
    simulation.write(out)
    return None


@dataclass(frozen=True)
class Simulation:
    study: Study
    seed: int
    truths: bool

    @classmethod
    def of(
        cls,
        study: Study | Mapping[str, Any] | PathLike,
        replicates: int | None,
        seed: int | None,
        truths: bool,
    ) -> "Simulation":
        study = as_study(study)
        if changes := {k: v for k, v in {"replicates": replicates, "seed": seed}.items() if v is not None}:
            study = study.replace(**changes)
        return cls(study, fresh_seed() if study.seed is None else study.seed, truths)

    def frame(self) -> "pd.DataFrame":
        import pandas as pd

        tables = (cell.generator.experiment.table(np.random.default_rng(0)) for cell in self.study.cells)
        rows = self.study.replicates * sum(table.weights.sum() for table in tables)
        if rows > MAX_ROWS_IN_MEMORY:
            raise RecoupError(
                f"the study has {rows:,.0f} trials, and at most {MAX_ROWS_IN_MEMORY:,} are returned at once. "
                "Stream them to a file with out=, or ask for fewer replicates"
            )
        frame = pd.concat(self._frames(), ignore_index=True)
        frame.attrs["seed"] = self.seed
        return frame

    def write(self, file: PathLike) -> int:
        """Returns the number of rows."""
        import pyarrow as pa

        from recoup.store.table import write_csv

        tables = (pa.Table.from_pandas(f, preserve_index=False) for f in self._frames(for_spreadsheet=True))
        return write_csv(study_output(file, self.study.document), tables)

    def fit_flags(self) -> list[str]:
        """What `recoup fit` must be told besides the file, to see the data as the study's fits do."""
        resets: dict[str, None] = {}
        design: dict[str, set[str]] = {}
        for generator in (cell.generator for cell in self.study.cells):
            experiment, model = generator.experiment, generator.model
            if not model.independent_trials:
                resets |= dict.fromkeys([*[SUBJECT] * (experiment.subjects > 1), *experiment.within])
            for name, value in experiment.settings.items():
                if model.all_settings[name].fitted and not model.all_settings[name].per_trial:
                    design.setdefault(name, set()).add(show(value))
        flags = [("--by", "dataset"), *(("--resets", name) for name in resets)]
        flags += [
            ("--design", f"{n}={min(seen) if len(seen) == 1 else 'VALUE'}") for n, seen in design.items()
        ]
        return [word for flag in flags for word in flag]

    def _frames(self, *, for_spreadsheet: bool = False) -> "Iterator[pd.DataFrame]":
        """A few data sets of one cell at a time. A column is blank where a generator lacks it."""
        import pandas as pd

        study, header = self.study, self._header()
        for number, cell in enumerate(study.cells):
            parts: list[Columns] = []
            rows, constants = 0, {**cell.values, **_per_trial_settings(cell)}
            for replicate in range(1, study.replicates + 1):
                own = trial_columns(simulate_replicate(cell, self.seed, replicate), truths=self.truths)
                size = len(own[SUBJECT])
                keys = {
                    "replicate": replicate,
                    "dataset": number * study.replicates + replicate,
                    "seed": self.seed,
                }
                parts.append({**{n: np.full(size, v) for n, v in {**constants, **keys}.items()}, **own})
                if (rows := rows + size) >= _ROWS_AT_ONCE or replicate == study.replicates:
                    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
                    if for_spreadsheet:
                        columns = {name: inert_labels(values) for name, values in columns.items()}
                    yield pd.DataFrame(columns).reindex(columns=header)
                    parts, rows = [], 0

    def _header(self) -> list[str]:
        grid = [name for axis in self.study.axes for name in axis.names]
        layout, data, true = (list[str]() for _ in range(3))
        for cell in self.study.cells:
            experiment, model = cell.generator.experiment, cell.generator.model
            layout += [SUBJECT, *experiment.between, *experiment.within, *sorted(experiment.covariates)]
            layout += [*(experiment.given.columns if experiment.given else ()), *experiment.trial_settings]
            data += [column.name for column in model.columns]
            data += [*_per_trial_settings(cell), *experiment.trial_settings]
            true += [f"true_{name}" for name in model.parameter_names if self.truths]
        own = ["replicate", "dataset", "seed", *true]
        if taken := {*own} & {*grid, *layout, *data} or {*grid} & {*layout}:
            raise RecoupError(f"two columns would be named '{min(taken)}'; rename yours in the study")
        return list(dict.fromkeys([*grid, "replicate", "dataset", *layout, *data, *true, "seed"]))


def trial_columns(simulated: Simulated, *, truths: bool = False) -> Columns:
    """One data set with its subjects and conditions, as an experiment would save it."""
    structure = simulated.truth.structure
    rows = np.repeat(np.arange(len(structure.table)), structure.table.weights.astype(int))
    columns = {
        n: (v.labels if isinstance(v, Factor) else v)[rows] for n, v in structure.table.columns.items()
    }
    true = {f"true_{n}": v[structure.block_of_row[rows]] for n, v in simulated.truth.own.items() if truths}
    return {**columns, **simulated.data, **true}


def _per_trial_settings(cell: Cell) -> dict[str, Any]:
    settings = cell.generator.experiment.settings
    return {
        name: value for name, value in settings.items() if cell.generator.model.all_settings[name].per_trial
    }
