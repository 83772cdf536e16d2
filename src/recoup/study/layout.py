"""An experiment with the subjects, conditions and trials of the user's own file."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from recoup.errors import RecoupError, located
from recoup.models.model import MAX_TRIALS, TRIALS, Model
from recoup.posterior.specification import number, read_settings
from recoup.posterior.table import Factor, Floats, Integers, Table, members
from recoup.study.experiment import LAYOUT_KEYS, SUBJECT, Experiment, group_sizes, read_levels
from recoup.study.inputs import Input, in_order, read_input
from recoup.study.schema import FileTable


@dataclass(frozen=True, eq=False)
class Layout:
    source: Input
    content: str
    trials: Table
    """One row for each trial of the file."""
    between: tuple[str, ...]
    within: tuple[str, ...]

    def experiment(self, model: Model, design: Mapping[str, Any], constants: Mapping[str, Any]) -> Experiment:
        """`subjects` and `trials` repeat those of the file in turn, or leave the last ones out."""
        settings = read_settings(
            model, {k: v for k, v in design.items() if k not in (*LAYOUT_KEYS, "trials")}, constants
        )
        with located("design.subjects"):
            subjects, sizes = self._subjects(design.get("subjects"), constants)
        with located("design.trials"):
            count = TRIALS.checked(number(design["trials"], constants)) if "trials" in design else None
            owners, rows = self._rows(subjects, count)
        levels = self.trials.factor(SUBJECT).levels
        labels = tuple(str(n + 1) for n in range(len(subjects))) if "subjects" in design else levels
        chosen = Table(
            {**self.trials.select(rows).columns, SUBJECT: Factor(labels, owners)}, np.ones(len(rows))
        )
        starts = np.flatnonzero(np.diff(chosen.groups(chosen.columns)[1], prepend=-1))
        table = Table(chosen.select(starts).columns, np.diff(starts, append=len(rows)).astype(float))

        # A setting that the study gives takes the place of the file's column.
        per_trial = {
            name: self.source.columns[name][rows]
            for name in model.all_settings
            if name in self.source.columns and name not in settings
        }
        with located("design"):
            known = model.complete_settings({**settings, **per_trial, "trials": 1})
        between, within = (
            {name: table.factor(name).levels for name in names} for names in (self.between, self.within)
        )
        return Experiment(
            settings,
            count or 0,
            sizes,
            between,
            within,
            {},
            constants,
            trial_settings={name: value for name, value in known.items() if np.ndim(value)},
            given=table,
            layout=self.content,
        )

    def _subjects(self, asked: Any, constants: Mapping[str, Any]) -> tuple[Integers, tuple[int, ...]]:
        """Which subject of the file each new one copies, and the size of each group."""
        first_rows = self.trials.groups([SUBJECT])[0]
        groups = self.trials.select(first_rows).groups(self.between)[1]
        if asked is None:
            return np.arange(len(first_rows)), tuple(np.bincount(groups).tolist())
        sizes = group_sizes(
            asked, {name: self.trials.factor(name).levels for name in self.between}, constants
        )
        if len(sizes) != groups.max() + 1:
            raise RecoupError(f"the file lacks some combinations of {' and '.join(self.between)}")
        copied = [np.resize(np.flatnonzero(groups == group), size) for group, size in enumerate(sizes)]
        return np.concatenate(copied), sizes

    def _rows(self, subjects: Integers, count: int | None) -> tuple[Integers, Integers]:
        """For each new trial, its subject and the row of the file. A sequence keeps its order."""
        first_rows, sequence = self.trials.groups([SUBJECT, *self.within])
        owner = self.trials.factor(SUBJECT).codes[first_rows]
        lengths = np.full(len(owner), count) if count else np.bincount(sequence)
        by_subject = np.bincount(owner, lengths).astype(int)
        if (total := by_subject[subjects].sum()) > MAX_TRIALS:
            raise RecoupError(f"one data set would have {total:,} trials; the limit is {MAX_TRIALS:,}")
        rows_of = members(sequence)
        own = {
            code: np.concatenate([np.resize(rows_of[n], lengths[n]) for n in np.flatnonzero(owner == code)])
            for code in set(subjects.tolist())
        }
        return np.repeat(np.arange(len(subjects)), by_subject[subjects]), np.concatenate(
            [own[c] for c in subjects]
        )


def read_layout(
    table: FileTable, folder: Path, model: Model, design: Mapping[str, Any], variables: Collection[str]
) -> Layout:
    """Reads the formulas' `variables`, and the columns that `within`, `between` and `covariates` name."""
    named = {key: _names(key, design.get(key, [])) for key in ("within", "between", "covariates")}
    labels = [*named["within"], *named["between"]]
    predictors = [name for name in dict.fromkeys([*variables, *named["covariates"]]) if name != SUBJECT]
    with located("design.layout"):
        source = read_input(table, folder, model, labels=labels, predictors=predictors, settings=None)
        used = {name: source.columns[name] for name in (SUBJECT, *labels, *predictors)}
        columns: dict[str, Factor | Floats] = dict(Table.of(used, source.rows).columns)
        for key in ("within", "between"):
            for name, levels in (
                read_levels(key, design[key]).items() if isinstance(design.get(key), Mapping) else ()
            ):
                columns[name] = in_order(name, used[name], levels)
    trials = Table(columns, np.ones(source.rows))

    def changes(name: str, *within: str) -> bool:
        return len(trials.groups([SUBJECT, *within, name])[0]) > len(trials.groups([SUBJECT, *within])[0])

    for name in filter(changes, named["between"]):
        raise RecoupError(f"design.between: {name} changes within a subject of {source.name}")
    for name in () if model.independent_trials else predictors:
        if changes(name, *named["within"]):
            raise RecoupError(
                f"design.layout: {model.name} learns from trial to trial, but {name} changes within "
                f'a sequence. If learning starts afresh there, declare it: within = ["{name}"]'
            )
    factors = [name for name, column in columns.items() if isinstance(column, Factor) and name != SUBJECT]
    within = tuple(filter(changes, factors))
    return Layout(source, source.content, trials, tuple(n for n in factors if n not in within), within)


def _names(key: str, given: Any) -> list[str]:
    listed = isinstance(given, list) and all(isinstance(name, str) for name in given)
    if not listed and (key == "covariates" or not isinstance(given, Mapping)):
        raise RecoupError(f'design.{key}: with a layout, list columns of its file, as in ["block"]')
    return list(given)
