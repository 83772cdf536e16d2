"""Stopping a study in which nothing works."""

import time
from collections import Counter
from collections.abc import Iterable

from recoup.errors import RecoupError
from recoup.store.blocks import Block
from recoup.store.records import FAILED

# A study in which one fit in ten works gets past 50 failures in a row 199 times in 200.
_FAILURES, _SLOW_FAILURES, _SLOW_SECONDS = 50, 10, 60


def all_failed(messages: Counter[str], ending: str = "") -> RecoupError:
    causes = "".join(f"\n  {count:,} × {message}" for message, count in messages.most_common(3))
    return RecoupError(f"all {messages.total():,} fits failed{ending}:{causes}")


class EarlyStop:
    def __init__(self, cells: Iterable[int]) -> None:
        self._untried = set(cells)
        self._messages: Counter[str] = Counter()
        self._first_failure: float | None = None
        self._something_works = False

    def check(self, cell: int, blocks: list[Block]) -> None:
        """Raise once every cell has been tried, and enough fits have failed with none that worked."""
        if self._something_works:
            return
        outcomes = [block.outcomes[code] for block in blocks for code in block.outcome_of_row]
        self._something_works = any(outcome.status != FAILED for outcome in outcomes)
        self._untried.discard(cell)
        self._messages.update(outcome.message for outcome in outcomes)
        self._first_failure = self._first_failure or time.monotonic()
        enough = _SLOW_FAILURES if time.monotonic() - self._first_failure > _SLOW_SECONDS else _FAILURES
        if not self._something_works and not self._untried and self._messages.total() >= enough:
            raise all_failed(self._messages, ", so the study stopped early")
