"""Records packed into arrays, which is how they travel from workers and how they are stored."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recoup.store.records import FAILED, VARIABLES, Record

# Readers widen every message of a cube to the longest one.
MAX_MESSAGE = 300


class Layout(NamedTuple):
    """What the columns of a block mean."""

    labels: tuple[tuple[str, tuple[str, ...]], ...]
    variables: tuple[str, ...]

    def columns(self) -> Iterator[tuple[str, slice]]:
        """Each variable's name and columns."""
        labels, start = dict(self.labels), 0
        for name in self.variables:
            width = math.prod(len(labels[dimension]) for dimension in VARIABLES[name])
            yield name, slice(start, start := start + width)

    @property
    def width(self) -> int:
        return max((columns.stop for _, columns in self.columns()), default=0)


class Outcome(NamedTuple):
    status: str
    message: str
    method: str


@dataclass(frozen=True)
class Block:
    """Some replicates of one fit in one cell, a row each."""

    key: str
    """The digest of all that determines these results."""
    layout: Layout
    outcomes: tuple[Outcome, ...]
    """The distinct ones."""
    replicates: NDArray[np.int32]
    outcome_of_row: NDArray[np.int32]
    values: NDArray[np.float64]

    @property
    def failed(self) -> NDArray[np.bool_]:
        return np.array([outcome.status == FAILED for outcome in self.outcomes])[self.outcome_of_row]

    def select(self, rows: NDArray[np.bool_]) -> "Block":
        if rows.all():
            return self
        arrays = self.replicates[rows], self.outcome_of_row[rows], self.values[rows]
        return Block(self.key, self.layout, self.outcomes, *arrays)


def pack(results: Iterable[tuple[str, int, Record]]) -> list[Block]:
    """One block for each key and layout among (key, replicate, record)."""
    groups: dict[Any, list[tuple[int, Record]]] = {}
    for key, replicate, record in results:
        labels = tuple([(dimension, tuple(names)) for dimension, names in record.labels.items()])
        groups.setdefault((key, labels, tuple(record.values)), []).append((replicate, record))
    return [_block(key, Layout(labels, names), rows) for (key, labels, names), rows in groups.items()]


def _block(key: str, layout: Layout, rows: list[tuple[int, Record]]) -> Block:
    replicates, records = zip(*rows)
    values = np.empty((len(rows), layout.width))
    for name, columns in layout.columns():
        values[:, columns] = np.array([r.values[name] for r in records], float).reshape(len(rows), -1)
    distinct: dict[tuple[str, str, str], int] = {}
    codes = [distinct.setdefault((r.status, r.message, r.method), len(distinct)) for r in records]
    outcomes = tuple(Outcome(status, _storable(message), method) for status, message, method in distinct)
    return Block(key, layout, outcomes, np.array(replicates, np.int32), np.array(codes, np.int32), values)


def _storable(message: str) -> str:
    """One line of printable text: netCDF holds neither NUL nor lone surrogates."""
    line = message[:MAX_MESSAGE]
    return line if line.isprintable() else "".join(c if c.isprintable() else " " for c in line)
