"""The variables that formulas refer to."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recoup.errors import require_known

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Factor:
    levels: tuple[str, ...]
    """The first is the reference."""
    codes: Integers

    @classmethod
    def of(cls, values: NDArray[Any]) -> "Factor":
        """Levels in sorted order, as R has them: numbers by size, and text without regard to case."""
        levels, codes = np.unique(values, return_inverse=True)
        if levels.dtype.kind in "fiu":
            return cls(tuple(f"{level:.12g}" for level in levels), codes)
        keys = [
            (0, int(text), text) if text.isdecimal() else (1, 0, text.casefold()) for text in map(str, levels)
        ]
        order = sorted(range(len(levels)), key=keys.__getitem__)
        return cls(tuple(str(levels[index]) for index in order), np.argsort(order)[codes])

    def __getitem__(self, rows: Any) -> "Factor":
        return Factor(self.levels, self.codes[rows])

    @property
    def labels(self) -> NDArray[np.str_]:
        return np.array(self.levels)[self.codes]


@dataclass(frozen=True, eq=False)
class Table:
    columns: Mapping[str, Factor | Floats]
    weights: Floats
    """How many trials each row stands for."""

    @classmethod
    def of(cls, columns: Mapping[str, NDArray[Any]], rows: int) -> "Table":
        """One row for each trial. Columns of text become factors."""
        typed = {
            name: v.astype(float) if v.dtype.kind in "fiub" else Factor.of(v) for name, v in columns.items()
        }
        return cls(typed, np.ones(rows))

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, name: str) -> Factor | Floats:
        require_known("variable", name, self.columns)
        return self.columns[name]

    def select(self, rows: Any) -> "Table":
        return Table({name: column[rows] for name, column in self.columns.items()}, self.weights[rows])

    def factor(self, name: str) -> Factor:
        column = self[name]
        return column if isinstance(column, Factor) else Factor.of(column)

    def groups(self, names: Iterable[str]) -> tuple[Integers, Integers]:
        """For the rows that agree on these variables: each group's first row, and each row's group."""
        return distinct_rows([self[name] for name in names], len(self))


def distinct_rows(columns: list[Factor | Floats], rows: int) -> tuple[Integers, Integers]:
    def refine(groups: Integers, column: Factor | Floats) -> Integers:
        codes = column.codes if isinstance(column, Factor) else np.unique(column, return_inverse=True)[1]
        return np.unique(groups * (codes.max() + 1) + codes, return_inverse=True)[1]

    groups = functools.reduce(refine, columns, np.zeros(rows, np.int64))
    return np.unique(groups, return_index=True)[1], groups


def members(groups: Integers) -> list[Integers]:
    """The rows of each group that has any, in the order of the groups' numbers."""
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
