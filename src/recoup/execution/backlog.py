"""The replicates that are still to run, cut into batches that fit their cost."""

import heapq
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recoup.execution.batch import Limits

_BATCH_SECONDS = 2.0
_SHORTEST_BATCH_SECONDS = 0.05
_BATCHES_PER_SECOND = 50  # what a scheduler is asked for at most, however many workers it has
_COLD_SECONDS = 60.0  # more than imports take, even on a busy machine
_MOST_REPLICATES = 5_000
_GROWTH = 16  # a batch is at most this many times the replicates that have been timed

# A step is hung after this many times the lane's usual replicate, and never within a minute.
_HANG_FACTOR, _SHORTEST_HANG = 200, 60.0
_UNTIMED_LIMITS = Limits(simulation=120.0, fit=3600.0)


class Portion(NamedTuple):
    cell: int
    steps: tuple[int, ...]
    """The positions of the fits that each of its replicates needs."""
    replicates: tuple[int, ...]

    @property
    def fits(self) -> int:
        return len(self.steps) * len(self.replicates)


class Backlog:
    """A cell's replicates that need the same fits form a lane, with its own timing.

    When a study gains a quick fit and more replicates at once, the first say nothing of the last ones' cost.
    """

    def __init__(self, needed: Mapping[int, NDArray[np.bool_]]) -> None:
        """For each cell, a table of replicates (from 1) by fits."""
        unsent = {
            (cell, steps): replicates for cell, table in needed.items() for steps, replicates in _lanes(table)
        }
        self._lanes, self._unsent = list(unsent), list(unsent.values())
        self._positions = {lane: position for position, lane in enumerate(self._lanes)}
        self._queue = sorted((int(replicates[0]), lane) for lane, replicates in enumerate(self._unsent))
        self._returned: list[Portion] = []
        self._unfinished = np.array([len(replicates) for replicates in self._unsent], float)
        self._timed, self._timed_warm, self._cost = np.zeros((3, len(self._lanes)))
        self.cells = frozenset(cell for cell, _ in self._lanes)
        self.replicates = int(self._unfinished.sum())
        self.fits = sum(int(table.sum()) for table in needed.values())

    def take(self, workers: int) -> Portion | None:
        """The next batch, from the lane that is furthest behind, so that a partial run covers the grid."""
        if self._returned:
            return self._returned.pop()
        if not self._queue:
            return None
        _, lane = heapq.heappop(self._queue)
        size = self._size(lane, workers)
        replicates, self._unsent[lane] = self._unsent[lane][:size], self._unsent[lane][size:]
        if len(self._unsent[lane]):
            heapq.heappush(self._queue, (int(self._unsent[lane][0]), lane))
        return Portion(*self._lanes[lane], tuple(replicates.tolist()))

    def _size(self, lane: int, workers: int) -> int:
        if not self._timed[lane]:
            return 1
        usual = max(_BATCH_SECONDS, workers / _BATCHES_PER_SECOND)
        # Shorter towards the end, so that all workers finish together.
        seconds = min(usual, max((self.seconds_left() or 0) / (4 * workers), _SHORTEST_BATCH_SECONDS))
        return max(1, int(min(seconds / self._cost[lane], _GROWTH * self._timed[lane], _MOST_REPLICATES)))

    def put_back(self, portion: Portion) -> None:
        self._returned.append(portion)

    def finish(self, portion: Portion, seconds: float, *, cold: bool) -> None:
        lane, count = self._positions[portion.cell, portion.steps], len(portion.replicates)
        weight = min(self._timed_warm[lane], 8 * count)  # older timings fade
        if not (cold and weight):  # a cold timing stands only until there is a better one
            self._cost[lane] = max((weight * self._cost[lane] + seconds) / (weight + count), 1e-6)
        self._timed_warm[lane] += 0 if cold else count
        self._timed[lane] += count
        self._unfinished[lane] -= count

    def seconds_left(self) -> float | None:
        """For one worker. Lanes that have not been timed count as the average of the others."""
        timed = self._timed > 0
        if not timed.any():
            return None
        return float((self._unfinished * np.where(timed, self._cost, self._cost[timed].mean())).sum())

    def is_estimate_sound(self) -> bool:
        """Whether `seconds_left` says more about the fits than about a process's imports."""
        return bool(self._timed_warm.any() or self._cost.max() > _COLD_SECONDS)

    def limits(self, portion: Portion, *, has_results: bool) -> Limits:
        lane = self._positions[portion.cell, portion.steps]
        if not (has_results and self._timed[lane]):  # failures are quick, and say nothing of a fit's time
            return _UNTIMED_LIMITS
        limit = max(_SHORTEST_HANG, _HANG_FACTOR * float(self._cost[lane]))
        return Limits(limit, limit)


def _lanes(table: NDArray[np.bool_]) -> Iterator[tuple[tuple[int, ...], NDArray[np.intp]]]:
    rows = np.flatnonzero(table.any(axis=1))
    while len(rows):
        alike = (table[rows] == table[rows[0]]).all(axis=1)
        yield tuple(np.flatnonzero(table[rows[0]]).tolist()), rows[alike] + 1
        rows = rows[~alike]
