"""The loop that keeps every worker busy until a backlog is empty."""

import contextlib
import queue
from collections.abc import Callable, Generator
from concurrent.futures import Future

from recoup.errors import RecoupError
from recoup.execution.backlog import Backlog, Portion
from recoup.execution.batch import Batch, Result
from recoup.execution.pools import Pool

_TICK = 0.2
_MOST_LOSSES = 10


def dispatch(
    backlog: Backlog, pool: Pool, batch_of: Callable[[Portion], Batch]
) -> Generator[tuple[Portion, Result] | None, None, None]:
    """Yields each result as it arrives, and None several times a second while there is none."""
    running: dict[Future[Result], Portion] = {}
    arrived: queue.SimpleQueue[Future[Result]] = queue.SimpleQueue()
    losses: dict[Portion, int] = {}
    try:
        while True:
            pool.tend()
            # Each worker has its next batch at hand, so it never waits for the scheduler.
            while len(running) < 2 * max(pool.workers, 1) and (portion := backlog.take(max(pool.workers, 1))):
                running[future := pool.submit(batch_of(portion))] = portion
                future.add_done_callback(arrived.put)
            if not running:
                return
            try:
                future = arrived.get(timeout=_TICK)
            except queue.Empty:
                yield None
                continue
            portion = running.pop(future)
            if (loss := _loss(future)) is None:
                result = future.result()
                backlog.finish(portion, result.seconds, cold=result.cold)
                pool.finished += 1
                yield portion, result
                continue
            losses[portion] = losses.get(portion, 0) + 1
            if losses[portion] == _MOST_LOSSES:
                raise RecoupError(f"the workers failed to run a batch {_MOST_LOSSES} times: {loss}")
            backlog.put_back(portion)
    finally:
        for future in running:
            with contextlib.suppress(Exception):  # the scheduler may be what failed
                future.cancel()


def _loss(future: Future[Result]) -> str | None:
    """Why a batch went missing on its way, which says nothing about its fits."""
    if future.cancelled():
        return "it was cancelled"
    error = future.exception()
    if isinstance(error, RecoupError):
        raise error
    return None if error is None else f"{type(error).__name__}: {error}"
