"""Which fits have a result, at one byte each."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from recoup.store.blocks import Block
from recoup.store.records import FAILED, OK

# In order of precedence: a failure gives way to a result from a later attempt.
PENDING, FAILURE, FLAGGED, GOOD = range(4)
_STATE_OF_STATUS = {FAILED: FAILURE, OK: GOOD}


def states_of(block: Block) -> NDArray[np.uint8]:
    states = [_STATE_OF_STATUS.get(outcome.status, FLAGGED) for outcome in block.outcomes]
    return np.array(states, np.uint8)[block.outcome_of_row]


class Inventory:
    def __init__(self, blocks: Iterable[Block] = ()) -> None:
        self._states: dict[str, NDArray[np.uint8]] = {}
        for block in blocks:
            self.add(block)

    def add(self, block: Block) -> None:
        states = self.states(block.key, int(block.replicates.max()))
        rows = block.replicates - 1
        states[rows] = np.maximum(states[rows], states_of(block))

    def states(self, key: str, replicates: int) -> NDArray[np.uint8]:
        """The state of replicates 1 to `replicates`."""
        known = self._states.setdefault(key, np.zeros(0, np.uint8))
        if len(known) < replicates:
            self._states[key] = np.zeros(max(replicates, 2 * len(known)), np.uint8)
            self._states[key][: len(known)] = known
        return self._states[key][:replicates]

    def has_result(self, keys: Iterable[str]) -> bool:
        return any(key in self._states and self._states[key].max(initial=0) > FAILURE for key in keys)

    def count_outside(self, keys: Iterable[str]) -> int:
        return sum(int(np.count_nonzero(self._states[key])) for key in self._states.keys() - set(keys))
