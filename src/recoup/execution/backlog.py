"""The replicates that are still to run, cut into batches that fit their cost."""

import heapq
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recoup.execution.batch import Limits

_BATCH_SECONDS = 2.0
_SHORTEST_BATCH_SECONDS = 0.05
_BATCHES_PER_SECOND = 50  # what a scheduler is asked for at most, however many workers it has
_COLD_SECONDS = 10.0  # more than imports take
_MOST_REPLICATES = 5_000
_GROWTH = 16  # a batch is at most this many times the replicates that have been timed

# A step is hung after this many times the cell's usual replicate, and never within a minute.
_HANG_FACTOR, _SHORTEST_HANG = 200, 60.0
_UNTIMED_LIMITS = Limits(simulation=120.0, fit=3600.0)


class Portion(NamedTuple):
    cell: int
    replicates: tuple[tuple[int, tuple[int, ...]], ...]
    """Each replicate, with the positions of the fits that it needs."""

    @property
    def fits(self) -> int:
        return sum(len(fits) for _, fits in self.replicates)


class Backlog:
    def __init__(self, needed: Mapping[int, NDArray[np.bool_]]) -> None:
        """For each cell, a table of replicates (from 1) by fits."""
        self._needed = {cell: table for cell, table in needed.items() if table.any()}
        self._unsent = {cell: np.flatnonzero(table.any(axis=1)) for cell, table in self._needed.items()}
        self._queue = sorted((int(rows[0]), cell) for cell, rows in self._unsent.items())
        self._returned: list[Portion] = []
        self._unfinished, self._timed, self._timed_warm, self._cost = np.zeros(
            (4, max(needed, default=0) + 1)
        )
        for cell, rows in self._unsent.items():
            self._unfinished[cell] = len(rows)
        self.cells = frozenset(self._needed)
        self.replicates = int(self._unfinished.sum())
        self.fits = sum(int(table.sum()) for table in self._needed.values())

    def take(self, workers: int) -> Portion | None:
        """The next batch, from the cell that is furthest behind, so that a partial run covers the grid."""
        if self._returned:
            return self._returned.pop()
        if not self._queue:
            return None
        _, cell = heapq.heappop(self._queue)
        size = self._size(cell, workers)
        rows, self._unsent[cell] = self._unsent[cell][:size], self._unsent[cell][size:]
        if len(self._unsent[cell]):
            heapq.heappush(self._queue, (int(self._unsent[cell][0]), cell))
        patterns, pattern_of_row = np.unique(self._needed[cell][rows], axis=0, return_inverse=True)
        fits = [tuple(np.flatnonzero(pattern).tolist()) for pattern in patterns]
        return Portion(cell, tuple(zip((rows + 1).tolist(), [fits[i] for i in pattern_of_row.ravel()])))

    def _size(self, cell: int, workers: int) -> int:
        if not self._timed[cell]:
            return 1
        usual = max(_BATCH_SECONDS, workers / _BATCHES_PER_SECOND)
        # Shorter towards the end, so that all workers finish together.
        seconds = min(usual, max((self.seconds_left() or 0) / (4 * workers), _SHORTEST_BATCH_SECONDS))
        return max(1, int(min(seconds / self._cost[cell], _GROWTH * self._timed[cell], _MOST_REPLICATES)))

    def put_back(self, portion: Portion) -> None:
        self._returned.append(portion)

    def finish(self, portion: Portion, seconds: float, *, cold: bool) -> None:
        cell, count = portion.cell, len(portion.replicates)
        weight = min(self._timed_warm[cell], 8 * count)  # older timings fade
        if not (cold and weight):  # a cold timing stands only until there is a better one
            self._cost[cell] = max((weight * self._cost[cell] + seconds) / (weight + count), 1e-6)
        self._timed_warm[cell] += 0 if cold else count
        self._timed[cell] += count
        self._unfinished[cell] -= count

    def seconds_left(self) -> float | None:
        """For one worker. Cells that have not been timed count as the average of the others."""
        timed = self._timed > 0
        if not timed.any():
            return None
        return float((self._unfinished * np.where(timed, self._cost, self._cost[timed].mean())).sum())

    def is_estimate_sound(self) -> bool:
        """Whether `seconds_left` says more about the fits than about a process's imports."""
        return bool(self._timed_warm.any() or self._cost.max() > _COLD_SECONDS)

    def limits(self, cell: int, *, has_results: bool) -> Limits:
        if not has_results:  # failures are quick, and say nothing of how long a fit takes
            return _UNTIMED_LIMITS
        limit = max(_SHORTEST_HANG, _HANG_FACTOR * float(self._cost[cell]))
        return Limits(limit, limit) if self._timed[cell] else _UNTIMED_LIMITS
