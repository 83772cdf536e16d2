"""Rules by which a fit leaves trials out, as an analyst would."""

import ast
import copy
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from recoup.errors import RecoupError, located
from recoup.expressions import MATHS, Expression
from recoup.models.model import Model
from recoup.posterior.specification import plain
from recoup.posterior.table import Factor, Floats, Table, distinct_rows, members
from recoup.study.experiment import SUBJECT

if TYPE_CHECKING:
    from recoup.study.generator import Truth

TRIAL = "trial"

_SUMMARIES: dict[str, Callable[..., Any]] = {
    "mean": np.mean,
    "median": np.median,
    "sd": lambda values: values.std(ddof=1) if len(values) > 1 else np.nan,
    "mad": lambda values: 1.4826 * np.median(abs(values - np.median(values))),
    "quantile": np.quantile,
}


@dataclass(frozen=True, eq=False)
class Exclusions:
    """A trial is left out if any rule is true of it. Every rule sees all trials."""

    model: Model
    rules: tuple[Expression, ...]
    sequences: tuple[str, ...]
    """The variables within which trials are numbered and summarised: subject and condition."""
    constants: Mapping[str, Any]

    def describe(self) -> list[str]:
        used = sorted({name for rule in self.rules for name in rule.names} & self.constants.keys())
        rules = sorted(ast.unparse(rule.tree) for rule in self.rules)
        return [*rules, *(f"{name} = {plain(self.constants[name])}" for name in used)]

    def require_seconds(self) -> None:
        """Whoever has a file in milliseconds may well write a rule in them, and then it removes nothing."""
        limits = {column.name: column.typical_max for column in self.model.columns}
        for rule in self.rules:
            for node in ast.walk(rule.tree):
                sides = [node.left, *node.comparators] if isinstance(node, ast.Compare) else []
                limit = min(
                    (limits.get(s.id, np.inf) for s in sides if isinstance(s, ast.Name)), default=np.inf
                )
                numbers = [s.value for s in sides if isinstance(s, ast.Constant)]
                if large := [n for n in numbers if isinstance(n, int | float) and n >= limit]:
                    raise RecoupError(
                        f"exclude: rules see seconds, also with --milliseconds. In '{rule.text}', "
                        f"write {large[0] / 1000:g} for {large[0]:g} ms"
                    )

    def kept(self, table: Table, data: Mapping[str, Any]) -> NDArray[np.bool_]:
        row = np.repeat(np.arange(len(table)), table.weights.astype(int))
        sequences = members(table.groups(self.sequences)[1][row])
        trial = np.empty(len(row))
        for rows in sequences:
            trial[rows] = np.arange(len(rows)) + 1
        needed = {name for rule in self.rules for name in rule.names}
        variables = {
            name: (column.labels if isinstance(column, Factor) else column)[row]
            for name, column in table.columns.items()
            if name in needed
        }
        values = {**self.constants, **dict.fromkeys(table.columns), **variables, TRIAL: trial, **data}
        functions = {name: functools.partial(_summarise, f, sequences) for name, f in _SUMMARIES.items()}
        removed = np.zeros(len(row), bool)
        for rule in self.rules:
            _check_levels(rule, table)
            outcome = np.asarray(rule(values, {**MATHS, **functions}))
            if outcome.dtype != bool:
                raise RecoupError(f"'{rule.text}' must be true or false for each trial, as 'rt < 0.2' is")
            removed |= outcome
        if not self.model.independent_trials and any(
            (np.diff(removed[rows].astype(int)) < 0).any() for rows in sequences
        ):
            raise self._learns()
        return ~removed

    def check(self, table: Table, settings: Mapping[str, Any] = {}) -> None:
        """Try the rules on blank data. `settings` has those that change from trial to trial."""
        columns = [column.name for column in self.model.columns]
        with located("exclude"):
            for rule in self.rules if not self.model.independent_trials else ():
                summarised = {
                    id(node)
                    for call in rule.calls
                    if getattr(call.func, "id", "") in _SUMMARIES
                    for node in ast.walk(call)
                }
                if any(
                    getattr(n, "id", "") in columns and id(n) not in summarised for n in ast.walk(rule.tree)
                ):
                    raise self._learns()
            self.kept(table, {**settings, **dict.fromkeys(columns, np.zeros(int(table.weights.sum())))})

    def _learns(self) -> RecoupError:
        return RecoupError(
            f"{self.model.name} learns from every trial, so without one the later ones would be fitted to a "
            "history that never happened. Exclude whole sequences, as in "
            f"'mean({self.model.columns[0].name}) < 1', or their ends, as in 'trial > 100'"
        )


def _summarise(
    summary: Callable[..., Any], groups: list[NDArray[Any]], values: Any, *arguments: Any, by: Any = None
) -> Floats:
    """For each trial, the summary of its subject and condition, or of its group in `by`."""
    count = sum(map(len, groups))
    if by is not None:
        columns: list[Any] = [
            np.broadcast_to(column, count) for column in (by if isinstance(by, list) else [by])
        ]
        groups = members(distinct_rows(columns, count)[1])
    out = np.empty(count)
    try:
        numbers = np.broadcast_to(values, count).astype(float)
        for rows in groups:
            out[rows] = summary(numbers[rows], *arguments)
    except ValueError as error:
        raise RecoupError(f"cannot summarise these values: {error}") from None
    return out


def _check_levels(rule: Expression, table: Table) -> None:
    """A misspelt level would silently exclude nothing."""
    levels = {level for name in rule.names for level in getattr(table.columns.get(name), "levels", ())}
    for node in ast.walk(rule.tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value not in levels:
            raise RecoupError(f"in '{rule.text}', no variable has the level '{node.value}'")


def read_exclusions(
    model: Model, texts: Sequence[str], sequences: Sequence[str], constants: Mapping[str, Any]
) -> Exclusions | None:
    with located("exclude"):
        rules = tuple(map(Expression, texts))
    return Exclusions(model, rules, tuple(sequences), constants) if rules else None


def thinned(truth: "Truth", kept: NDArray[np.bool_]) -> "Truth":
    """The same truth, on the table of the trials that are left."""
    if not kept.any():
        raise RecoupError("the exclusion rules leave no trial")
    weights = truth.structure.table.weights.astype(int)
    counts = np.add.reduceat(kept.astype(int), weights.cumsum() - weights)
    return truth if kept.all() else replace(truth, structure=_with_counts(truth.structure, counts.tobytes()))


@functools.lru_cache(maxsize=64)  # a table that comes again keeps its prepared fit
def _with_counts(structure: Any, packed: bytes) -> Any:
    counts = np.frombuffer(packed, int)
    thinner = copy.copy(structure)
    thinner.block_of_row = structure.block_of_row[counts > 0]
    table = structure.table.select(counts > 0)
    columns = dict(table.columns)
    # Conditions keep their levels, so that terms keep their names; a subject with no trial is gone.
    remaining, codes = np.unique(table[SUBJECT].codes, return_inverse=True)
    columns[SUBJECT] = Factor(tuple(table[SUBJECT].levels[code] for code in remaining), codes)
    thinner.table = Table(columns, counts[counts > 0].astype(float))
    return thinner
