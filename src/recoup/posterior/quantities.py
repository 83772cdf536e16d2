"""What is reported besides the parameters: natural-scale values of the group and of each subject."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recoup.expressions import Expression
from recoup.posterior.structure import Structure
from recoup.posterior.table import Factor, Floats, Integers, distinct_rows

_parsed = functools.cache(Expression)


@dataclass(frozen=True)
class Reading:
    """An expression in the parameters, read in each cell of the factors that they depend on.

    Numeric predictors are at their mean in the cell.
    """

    expression: Expression
    cells: Structure
    labels: tuple[str, ...]
    label_of_cell: Integers

    def values(self, terms: Mapping[str, Any], deviations: Mapping[str, Any] | None = None) -> Any:
        """By (..., cell)."""
        if self.cells.is_plain and not self.expression.names <= self.cells.fixed.keys():
            return np.asarray(self.expression({**self.cells.fixed, **terms}))[..., None]
        return self.expression(self.cells.natural(terms, deviations, self.expression.names))

    def restricted(self, cells: Integers) -> "Reading":
        return replace(self, cells=self.cells.restricted(cells), label_of_cell=self.label_of_cell[cells])


def group_readings(structure: Structure) -> list[Reading]:
    """The median subject's parameters that have formulas, and the model's derived quantities."""
    texts = {
        name: f"`{name}`"
        for name in structure.model.parameter_names
        if name in structure.effects and structure.effects[name].formula
    }
    return [
        _reading(structure, name, _parsed(text), by_subject=False)
        for name, text in {**texts, **structure.model.derived}.items()
    ]


def subject_readings(structure: Structure, *, every: bool = False) -> list[Reading]:
    """Of the parameters that differ between subjects, or of every free one."""
    names = [
        name
        for name in structure.model.parameter_names
        if any(every or effects.varying.names for effects in structure.sources([name]))
    ]
    return [_reading(structure, name, _parsed(f"`{name}`"), by_subject=True) for name in names]


def _reading(structure: Structure, name: str, expression: Expression, *, by_subject: bool) -> Reading:
    formulas = [effects.formula for effects in structure.sources(expression.names) if effects.formula]
    factors = {
        n: f[structure.first_rows]
        for formula in formulas
        for n, f in formula.factors(structure.table).items()
    }
    subjects, blocks = structure.subjects, structure.block_count
    if by_subject:  # a factor between subjects tells nothing that the subject does not
        factors = {
            n: f
            for n, f in factors.items()
            if len(distinct_rows([subjects, f], blocks)[0]) > len(subjects.levels)
        }
    examples, label_of_block = distinct_rows(list(factors.values()), blocks)
    first_blocks, cell_of_block = distinct_rows(
        [*([subjects] if by_subject else []), *factors.values()], blocks
    )
    labels = tuple(name + _suffix(factors.items(), block) for block in examples)
    return Reading(expression, structure.averaged(cell_of_block), labels, label_of_block[first_blocks])


def _suffix(factors: Iterable[tuple[str, Factor]], block: int) -> str:
    levels = ",".join(f"{name}={factor.levels[factor.codes[block]]}" for name, factor in factors)
    return f"[{levels}]" if levels else ""


def by_subject(readings: list[Reading], values: Iterable[Floats]) -> Floats:
    """From each reading's values by (..., cell), all by (..., subject, label). Some may be missing."""
    parts = []
    for reading, by_cell in zip(readings, values):
        subjects = reading.cells.subjects
        parts.append(np.full((*by_cell.shape[:-1], len(subjects.levels), len(reading.labels)), np.nan))
        parts[-1][..., subjects.codes, reading.label_of_cell] = by_cell
    return np.concatenate(parts, axis=-1)
