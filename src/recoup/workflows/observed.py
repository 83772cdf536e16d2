"""From a model, real data and the keys of a [fit] table, one posterior for each group of rows."""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from recoup.data import Dataset, Reading, load
from recoup.data.sheet import FILE
from recoup.data.wording import listed, spelled
from recoup.errors import RecoupError, located
from recoup.models.catalogue import find_model
from recoup.models.model import Model
from recoup.posterior.posterior import Posterior
from recoup.posterior.table import Factor, Integers, Table, distinct_rows
from recoup.study.fit import AppliedFit, Fit, read_fit
from recoup.study.schema import FitTable, validate
from recoup.study.study import as_plain

if TYPE_CHECKING:
    import pandas

PathLike = str | os.PathLike[str]
Source: TypeAlias = "PathLike | Sequence[PathLike] | pandas.DataFrame"
Label = dict[str, str]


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
        return AppliedFit(self.fit, self.table)

    @functools.cached_property
    def posterior(self) -> Posterior:
        return Posterior(self.applied.prior, self.columns)

    @functools.cached_property
    def conditions(self) -> list[str]:
        """The columns that the formulas take as factors."""
        formulas = self.fit.specification.formulas.values()
        factors = {name for formula in formulas for name in formula.factors(self.table)}
        return [
            name
            for name in self.fit.specification.variables
            if name != self.subject and (name in factors or isinstance(self.table[name], Factor))
        ]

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
    reader_keys = [field.name for field in fields(Reading)]
    reading = Reading(**{key: keys.pop(key) for key in reader_keys if key in keys})
    fit = _read_fit(find_model(model), as_plain(keys))
    by = tuple(dict.fromkeys([by] if isinstance(by, str) else by))
    specification = fit.specification
    subject, variables = specification.subject_column, specification.variables
    labels = [*by, *filter(None, [subject]), *(n for n in specification.resets if n not in variables)]
    source = data if isinstance(data, str | os.PathLike | Mapping) or hasattr(data, "iloc") else list(data)
    dataset = load(
        source,
        fit.model,
        reading,
        labels=list(dict.fromkeys(labels)),
        predictors=variables,
        settings=specification.settings,
    )
    if not fit.model.independent_trials:
        _refuse_joined_sequences(fit, dataset, [*by, *filter(None, [subject]), *specification.resets])
    groups = [_group(fit, dataset, label, rows) for label, rows in split(dataset.columns, by, len(dataset))]
    files = [source] if isinstance(source, str | os.PathLike) else source if isinstance(source, list) else []
    return Observed(fit, by, groups, dataset.notes, [Path(file).expanduser() for file in files])


def split(columns: Mapping[str, NDArray[Any]], by: Sequence[str], rows: int) -> list[tuple[Label, Integers]]:
    """The rows of each combination of labels, in the sorted order of the labels."""
    factors = {name: Factor.of(columns[name]) for name in by}
    first_rows, codes = distinct_rows(list(factors.values()), rows)
    members = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
    labels = ({name: f.levels[f.codes[row]] for name, f in factors.items()} for row in first_rows)
    return list(zip(labels, members))


def named(label: Mapping[str, str]) -> str:
    return ", ".join(f"{name} {level}" for name, level in label.items())


def _read_fit(model: Model, keys: dict[str, Any]) -> Fit:
    if "targets" in keys:
        raise RecoupError("targets: real data have no true values to compare with; use derived")
    if isinstance(tests := keys.get("hypotheses"), str | list):
        keys["hypotheses"] = {test: test for test in ([tests] if isinstance(tests, str) else tests)}
    table = validate(FitTable, keys)
    constants = {name: value for name, value in table.design.items() if isinstance(value, int | float)}
    return read_fit(model, table, constants)


def _group(fit: Fit, dataset: Dataset, label: Label, rows: Integers) -> Group:
    specification = fit.specification
    columns = {name: values[rows] for name, values in {**dataset.identifiers, **dataset.columns}.items()}
    used = [*filter(None, [specification.subject_column]), *specification.resets, *specification.variables]
    table = Table.of({name: columns[name] for name in used}, len(rows))
    pooled = (name for name in _identifiers(dataset) if 1 < len(np.unique(columns[name])) < len(rows))
    subject = specification.subject_column or next(pooled, None)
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
