"""The process in which simulators and likelihoods run. It can crash or hang without harm to its worker."""

import itertools
import mmap
import os
import pickle
import queue
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from numba.core import event

from recoup.errors import RecoupError
from recoup.execution.batch import SIMULATION, Batch, Position, Result
from recoup.execution.replicate import failed_record, fit_replicate, simulate_replicate
from recoup.execution.shipping import CODE_DIGEST, thaw
from recoup.models.mistakes import CodeError
from recoup.store.blocks import pack
from recoup.store.records import FAILED, Record

_IDLE_SECONDS = 600  # on a cluster that outlives a killed client


class _CompilerClock(event.Listener):  # type: ignore[misc]
    """Time spent compiling or loading code, which is neither a hang nor the cost of a fit."""

    def __init__(self, position: memoryview) -> None:
        self._position, self.seconds = position, 0.0

    def on_start(self, _: Any) -> None:
        self._position[Position.COMPILING] += 1
        if self._position[Position.COMPILING] == 1:
            self.seconds -= time.perf_counter()

    def on_end(self, _: Any) -> None:
        self._position[Position.COMPILING] -= 1
        if self._position[Position.COMPILING] == 0:
            self.seconds += time.perf_counter()


class _ImportCounter:
    """Shows each new import as a sign of life: a method's libraries load inside a process's first fit."""

    def __init__(self, position: memoryview) -> None:
        self._position, self._names = position, set[str]()

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        self._names.add(name)
        self._position[Position.IMPORTS] = len(self._names)


def serve(position_file: str, requests: BinaryIO, replies: BinaryIO) -> None:
    """Answer each pickled batch with a pickled result or error."""
    with Path(position_file).open("r+b") as file:
        position = memoryview(mmap.mmap(file.fileno(), Position.BYTES)).cast("q")
    clock = _CompilerClock(position)
    event.register("numba:compiler_lock", clock)
    sys.meta_path.insert(0, _ImportCounter(position))
    batches: queue.SimpleQueue[Batch] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, batches), daemon=True).start()
    for served in itertools.count():
        try:
            batch = batches.get(timeout=_IDLE_SECONDS)
        except queue.Empty:
            os._exit(0)
        try:
            cell = _cell_of(batch)
            start = time.perf_counter() - clock.seconds
            blocks = pack(_records(batch, cell, position))
            seconds = time.perf_counter() - clock.seconds - start
            reply: Result | RecoupError = Result(blocks, seconds, cold=not served)
        except RecoupError as error:
            reply = error
        position[Position.REPLICATE] = 0
        pickle.dump(reply, replies)
        replies.flush()


def _listen(requests: BinaryIO, batches: queue.SimpleQueue[Batch]) -> None:
    try:
        while True:
            batches.put(pickle.load(requests))
    finally:
        os._exit(0)  # the worker is gone, so stop even in the middle of a fit


def _cell_of(batch: Batch) -> Any:
    if batch.code != CODE_DIGEST:
        raise RecoupError(
            "a worker has another version of recoup, so its results could differ. "
            "Install the same one everywhere, and restart Python after an upgrade"
        )
    try:
        return thaw(batch.cell)
    except Exception as error:
        raise RecoupError(f"a worker cannot load the study's models: {_explained(error)}") from None


def _records(batch: Batch, cell: Any, position: memoryview) -> Iterator[tuple[str, int, Record]]:
    def attempt(replicate: int, step: int, function: Any, *arguments: Any) -> tuple[Any, str | None]:
        if batch.faults and (replicate, step) in batch.faults:
            return None, batch.faults[replicate, step]
        position[Position.REPLICATE], position[Position.STEP] = replicate, step
        try:
            return function(cell, *arguments), None
        except (Exception, SystemExit) as error:
            if isinstance(error, CodeError) and replicate == 1:
                raise  # the first replicate goes out first, so the study stops at once
            return None, _explained(error)

    for replicate in batch.replicates:
        simulated, unsimulated = attempt(replicate, SIMULATION, simulate_replicate, batch.seed, replicate)
        for step, (name, key) in enumerate(batch.fits):
            if unsimulated is None:
                record, problem = attempt(replicate, step, fit_replicate, name, simulated)
            else:
                record, problem = None, f"in the simulation: {unsimulated}"
            yield key, replicate, record if problem is None else _failed(cell, name, simulated, problem)


def _failed(cell: Any, name: str, simulated: Any, problem: str) -> Record:
    try:
        return failed_record(cell, name, simulated, problem)
    except Exception:  # what failed the fit may also keep it from having labels
        return Record(FAILED, problem)


def _explained(error: BaseException) -> str:
    return str(error) if isinstance(error, RecoupError) else f"{type(error).__name__}: {error}"
