"""A worker's task: run a batch in a fitting process, and turn its crashes and hangs into failed fits.

Only a fit's own process dying counts against the fit. A lost worker loses the batch, which is sent again.
"""

import contextlib
import mmap
import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import IO, NamedTuple

from recoup.errors import RecoupError
from recoup.execution.batch import SIMULATION, Batch, Position, Result

ONE_THREAD = dict.fromkeys(
    [f"{library}_NUM_THREADS" for library in ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMBA", "NUMEXPR", "RAYON")]
    + ["VECLIB_MAXIMUM_THREADS"],
    "1",
)
_TICK = 0.25

# The pipes move out of the way first, so that a model may print. Ctrl-C is for the client to handle.
_PROGRAM = """
import os, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
requests, replies = open(os.dup(0), "rb"), open(os.dup(1), "wb")
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
os.dup2(2, 1)
from recoup.execution.fitting_process import serve
serve(sys.argv[1], requests, replies)
"""


class Death(NamedTuple):
    replicate: int
    """0 outside any replicate."""
    step: int
    cause: str
    hung: bool


class FittingProcess:
    def __init__(self) -> None:
        handle, self._position_file = tempfile.mkstemp(prefix="recoup-")
        with os.fdopen(handle, "r+b", buffering=0) as file:
            file.write(bytes(Position.BYTES))
            self._position = memoryview(mmap.mmap(handle, Position.BYTES)).cast("q")
        search_path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
        self._process = subprocess.Popen(
            [sys.executable, "-u", "-P", "-c", _PROGRAM, self._position_file],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **ONE_THREAD, "PYTHONPATH": search_path},
        )
        self._replies: queue.SimpleQueue[Result | RecoupError | None] = queue.SimpleQueue()
        threading.Thread(target=self._listen, args=(self._process.stdout,), daemon=True).start()

    def _listen(self, replies: IO[bytes]) -> None:
        with replies, contextlib.suppress(EOFError, pickle.UnpicklingError):
            while True:
                self._replies.put(pickle.load(replies))
                self._remove_position_file()
        self._replies.put(None)

    def _remove_position_file(self) -> None:
        with contextlib.suppress(OSError):
            Path(self._position_file).unlink()

    def run(self, batch: Batch) -> Result | RecoupError | Death:
        assert self._process.stdin
        with contextlib.suppress(OSError, ValueError):  # it has ended, which the reply will show
            self._process.stdin.write(pickle.dumps(batch))
            self._process.stdin.flush()
        # Ticks are counted, and no clock is read, so that a suspended job does not look hung.
        last, ticks = (0, 0, 0), 0
        while True:
            with contextlib.suppress(queue.Empty):
                reply = self._replies.get(timeout=_TICK)
                return self._death(_ending(self._process.wait()), hung=False) if reply is None else reply
            replicate, step, compiling, imports = self._position.tolist()
            ticks = ticks + (not compiling) if (replicate, step, imports) == last else 0
            last = replicate, step, imports
            limit = batch.limits.simulation if step == SIMULATION else batch.limits.fit
            if replicate and ticks * _TICK >= limit:
                return self._death(f"timed out after {limit:.4g} s (see --timeout)", hung=True)

    def _death(self, cause: str, *, hung: bool) -> Death:
        self.stop()
        return Death(self._position[Position.REPLICATE], self._position[Position.STEP], cause, hung)

    def stop(self) -> None:
        assert self._process.stdin
        self._process.kill()
        self._process.wait()
        with contextlib.suppress(OSError):
            self._process.stdin.close()
        self._remove_position_file()


def _ending(code: int) -> str:
    if code >= 0:
        return f"crashed with exit code {code}"
    hint = ", which often means that memory ran out" if -code == signal.SIGKILL else ""
    return f"crashed with signal {-code} ({signal.strsignal(-code)}){hint}"


class _Crew:
    """The fitting processes of one run in this worker. A later run may have edited models, so gets others."""

    def __init__(self) -> None:
        self.idle: list[FittingProcess] = []
        self._all: set[FittingProcess] = set()
        self._lock = threading.Lock()
        self._stopped = False

    def start(self) -> FittingProcess:
        with self._lock:
            if self._stopped:
                raise RecoupError("the run has ended")
            self._all.add(process := FittingProcess())
            return process

    def run(self, batch: Batch) -> Result | Death:
        with self._lock:
            process = self.idle.pop() if self.idle else None
        process = process or self.start()
        reply = process.run(batch)
        with self._lock:
            if isinstance(reply, Death):
                self._all.discard(process)
            else:
                self.idle.append(process)
        if isinstance(reply, RecoupError):
            raise reply
        return reply

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            self.idle.clear()
            while self._all:
                self._all.pop().stop()


_crews: dict[str, _Crew] = {}


def start_processes(run: str, count: int) -> None:
    """Let them import their libraries while the client sets up its cluster."""
    crew = _crews.setdefault(run, _Crew())
    crew.idle.extend(crew.start() for _ in range(count))


def stop_processes(run: str) -> None:
    _crews.setdefault(run, _Crew()).stop()


def run_batch(batch: Batch) -> Result:
    crew = _crews.setdefault(batch.run, _Crew())
    results: list[Result] = []
    faults: dict[tuple[int, int], str] = {}
    deaths: Counter[tuple[int, int]] = Counter()
    pieces = [batch.replicates]
    while pieces:
        piece = pieces.pop()
        reply = crew.run(replace(batch, replicates=piece, faults=faults))
        if isinstance(reply, Result):
            results.append(reply)
        elif reply.replicate == 0:
            # An idle process may have left in the meantime, and so may the next one.
            deaths[0, 0] += not crew.idle
            if deaths[0, 0] == 3:
                raise RecoupError(f"a worker's fitting process {reply.cause}, outside any fit")
            pieces.append(piece)
        else:
            # One death may come from outside, or from what an earlier fit left in memory.
            where = reply.replicate, reply.step
            deaths[where] += 1
            if deaths[where] > 4:  # though that step is no longer tried
                raise RecoupError(f"a worker's fitting process {reply.cause} in replicate {reply.replicate}")
            if reply.hung or deaths[where] > 1:
                faults[where] = reply.cause
            at = piece.index(reply.replicate)
            pieces += filter(None, (piece[at + 1 :], piece[:at], piece[at : at + 1]))
    blocks = [block for result in results for block in result.blocks]
    return Result(blocks, sum(result.seconds for result in results), any(result.cold for result in results))
