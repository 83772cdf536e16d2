"""From a model, real data and the keys of a [fit] table, one posterior for each group of rows."""

import functools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from recoup.data import Dataset, Reading, load
from recoup.data.sheet import FILE
from recoup.data.wording import counted, listed, spelled
from recoup.errors import RecoupError, located, require_known
from recoup.estimators.catalogue import find_method
from recoup.models.catalogue import find_model
from recoup.models.model import Model
from recoup.posterior.posterior import Posterior
from recoup.posterior.table import Factor, Integers, Table, distinct_rows, members
from recoup.study.exclusions import TRIAL
from recoup.study.experiment import SUBJECT
from recoup.study.fit import AppliedFit, Fit, read_fit
from recoup.study.schema import FitTable, validate
from recoup.study.study import as_plain
from recoup.workflows.paths import PathLike

if TYPE_CHECKING:
    import pandas

Source: TypeAlias = "PathLike | Sequence[PathLike] | pandas.DataFrame"
Label = dict[str, str]

_READER_KEYS = [field.name for field in fields(Reading)]


@dataclass(frozen=True, eq=False)
class Group:
    """Rows that are fitted together. They keep the order in which they were read."""

    label: Label
    fit: Fit
    table: Table
    columns: Mapping[str, NDArray[Any]]
    origin: Callable[[int], str]
    subject: str | None
    """The column that tells its subjects apart, even if the fit pools them."""

    def __len__(self) -> int:
        return len(self.columns[self.fit.model.columns[0].name])

    @functools.cached_property
    def applied(self) -> AppliedFit:
        applied = AppliedFit(self.fit, self.table)
        if len(applied.structure.subjects.levels) == 1:
            raise RecoupError(f"subject terms need two or more values of {self.subject}, and there is one")
        applied.check()
        return applied

    @functools.cached_property
    def posterior(self) -> Posterior:
        return Posterior(self.applied.prior, self.columns)

    @functools.cached_property
    def conditions(self) -> list[str]:
        """The columns that the formulas take as factors."""
        return [name for name in _conditions(self.fit, self.table) if name != self.subject]

    def split(self, names: Sequence[str | None]) -> list[tuple[Label, Integers]]:
        return split(self.columns, [name for name in names if name], len(self))


@dataclass(frozen=True)
class Observed:
    fit: Fit
    by: tuple[str, ...]
    groups: list[Group]
    notes: list[str]
    files: list[Path]


def observe(model: str | Model, data: Source, *, by: str | Sequence[str] = (), **keys: Any) -> Observed:
    """`keys` are the fields of a Reading, the keys of a [fit] table, and the method's own settings.

    Without `by` there is one group, whose `applied` and `posterior` are all that an estimator needs.
    """
    keys = {key: value for key, value in keys.items() if value is not None}
    reading = Reading(**{key: keys.pop(key) for key in _READER_KEYS if key in keys})
    fit = _read_fit(find_model(model), as_plain(keys))
    by = tuple(dict.fromkeys([by] if isinstance(by, str) else by or ()))
    specification, subject = fit.specification, _subject_column(fit)
    separators = list(dict.fromkeys([*by, *filter(None, [subject]), *specification.resets]))
    labels = [name for name in separators if name in (*by, subject) or name not in specification.variables]
    is_listed = isinstance(data, Iterable) and not (isinstance(data, str | Mapping) or hasattr(data, "iloc"))
    source: Any = list(data) if is_listed else data  # type: ignore[arg-type]
    predictors = [*specification.variables, *_names_in_exclusions(fit)]
    dataset = load(
        source, fit.model, reading, labels=labels, predictors=predictors, settings=specification.settings
    )
    if not fit.model.independent_trials:
        _refuse_joined_sequences(fit, dataset, separators)
    if fit.exclusions:
        if reading.milliseconds:
            fit.exclusions.require_seconds()
        dataset, fit = _without_excluded(fit, dataset, separators), replace(fit, exclusions=None)
    groups = [_group(fit, dataset, label, rows) for label, rows in split(dataset.columns, by, len(dataset))]
    files = source if is_listed else [source] if isinstance(source, str | os.PathLike) else []
    return Observed(fit, by, groups, dataset.notes, [Path(file).expanduser() for file in files])


def split(columns: Mapping[str, NDArray[Any]], by: Sequence[str], rows: int) -> list[tuple[Label, Integers]]:
    """The rows of each combination of labels, in the sorted order of the labels."""
    factors = {name: Factor.of(columns[name]) for name in by}
    first_rows, codes = distinct_rows(list(factors.values()), rows)
    labels = ({name: f.levels[f.codes[row]] for name, f in factors.items()} for row in first_rows)
    return list(zip(labels, members(codes)))


def named(label: Mapping[str, str]) -> str:
    return ", ".join(f"{name} {level}" for name, level in label.items())


def _read_fit(model: Model, keys: dict[str, Any]) -> Fit:
    if "targets" in keys:
        raise RecoupError("targets: real data have no true values to compare with; use derived")
    if isinstance(tests := keys.get("hypotheses"), str | list):
        keys["hypotheses"] = {test: test for test in ([tests] if isinstance(tests, str) else tests)}
    table = validate(FitTable, keys)
    with located("method"):
        settings = find_method(table.method).settings.model_fields
    valid = [key for key in FitTable.model_fields if key not in ("model", "targets")]
    for key in keys:
        require_known("key", key, [*valid, *settings, *_READER_KEYS])
    constants = {name: value for name, value in table.design.items() if isinstance(value, int | float)}
    return read_fit(model, table, constants)


def _subject_column(fit: Fit) -> str | None:
    return fit.specification.subject_column or (SUBJECT if fit.table.two_stage else None)


def _conditions(fit: Fit, table: Table) -> list[str]:
    factors = {name for formula in fit.specification.formulas.values() for name in formula.factors(table)}
    return [
        name for name in fit.specification.variables if name in factors or isinstance(table[name], Factor)
    ]


def _group(fit: Fit, dataset: Dataset, label: Label, rows: Integers) -> Group:
    specification = fit.specification
    columns = {name: values[rows] for name, values in {**dataset.identifiers, **dataset.columns}.items()}
    used = [*filter(None, [_subject_column(fit)]), *specification.resets, *specification.variables]
    table = Table.of({name: columns[name] for name in used}, len(rows))
    pooled = (name for name in _identifiers(dataset) if 1 < len(np.unique(columns[name])) < len(rows))
    subject = _subject_column(fit) or next(pooled, None)
    return Group(label, fit, table, columns, lambda row: dataset.origin(int(rows[row])), subject)


def _identifiers(dataset: Dataset) -> dict[str, NDArray[Any]]:
    return dataset.identifiers | {name: values for name, values in dataset.columns.items() if name == FILE}


def _refuse_joined_sequences(fit: Fit, dataset: Dataset, separators: Sequence[str]) -> None:
    """What one subject has learnt must not pass to the next, just because their rows follow."""
    for label, rows in split(dataset.columns, list(dict.fromkeys(separators)), len(dataset)):
        for name, values in _identifiers(dataset).items():
            levels = np.unique(values[rows]).tolist()
            if 1 < len(levels) < len(rows):  # a value for every row is a row number
                with located(named(label) or fit.model.name):
                    raise RecoupError(
                        f"the model learns from trial to trial, but one sequence would run through "
                        f"{name} {listed(levels, 3)}. Fit each apart with --by {name}, start each afresh "
                        f"with --resets {name}, or add a subject term such as (1 | {spelled(name)}). "
                        f'If learning does carry on, say so with --derive "{name} = 1"'
                    )


def _names_in_exclusions(fit: Fit) -> list[str]:
    names = {name for rule in (fit.exclusions.rules if fit.exclusions else ()) for name in rule.names}
    return sorted(names - {TRIAL, *fit.constants})


def _without_excluded(fit: Fit, dataset: Dataset, separators: Sequence[str]) -> Dataset:
    """As in a study, rules number and summarise the trials of each subject and condition."""
    assert fit.exclusions
    columns, count = {**dataset.identifiers, **dataset.columns}, len(dataset)
    subjects = [name for name, values in _identifiers(dataset).items() if 1 < len(np.unique(values)) < count]
    conditions = _conditions(fit, Table.of({n: columns[n] for n in fit.specification.variables}, count))
    sequences = tuple(dict.fromkeys([*separators, *subjects, *conditions]))
    table = Table.of({name: columns[name] for name in (*sequences, *_names_in_exclusions(fit))}, count)
    with located("exclude"):
        is_kept = replace(fit.exclusions, sequences=sequences).kept(table, {})
        if not len(kept := np.flatnonzero(is_kept)):
            raise RecoupError("the rules leave no trial")
    within = f", judging within each {' and '.join(sequences)}" if sequences else ""
    notes = [f"excluded {counted(count - len(kept), 'row')} where {' or '.join(fit.table.exclude)}{within}"]
    if gone := [named(label) for label, rows in split(columns, sequences, count) if not is_kept[rows].any()]:
        notes.append(f"no row is left of {listed(gone)}")
    return Dataset(
        {name: values[kept] for name, values in dataset.columns.items()},
        [*dataset.notes, *notes],
        lambda row: dataset.origin(int(kept[row])),
        {name: values[kept] for name, values in dataset.identifiers.items()},
    )
