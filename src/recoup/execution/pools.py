"""Where batches run: one local worker, a local Dask cluster, or a cluster that is already there."""

import contextlib
import logging
import os
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, Protocol

from recoup.errors import RecoupError
from recoup.execution import supervisor
from recoup.execution.batch import Batch, Result

if TYPE_CHECKING:
    from distributed import Client

LOOPBACK = "127.0.0.1"

# A lost worker is never a fit's fault, and the scheduler serves no web pages to the node's other users.
DASK_SETTINGS = {
    "distributed.scheduler.allowed-failures": 1000,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "30s",
    "distributed.scheduler.active-memory-manager.start": False,
}

_ALLOCATIONS = (
    "SLURM_CPUS_PER_TASK",
    "SLURM_CPUS_ON_NODE",
    "NCPUS",
    "PBS_NUM_PPN",
    "NSLOTS",
    "LSB_DJOB_NUMPROC",
)


class Pool(Protocol):
    workers: int
    """How many fits can run at once just now."""
    finished: int
    """How many batches have come back."""
    note: str
    """For the progress line."""

    def submit(self, batch: Batch) -> Future[Result]: ...

    def tend(self) -> None:
        """Called several times a second while there is work."""


def allocated_cpus() -> int:
    """The least of what the machine, its affinity mask, its cgroup and a batch system allow."""
    from dask.system import cpu_count

    granted = [int(value) for name in _ALLOCATIONS if (value := os.environ.get(name, "")).isdecimal()]
    return max(1, min([cpu_count(), *granted]))


class _OneWorker:
    workers, finished, note = 1, 0, ""

    def __init__(self, thread: ThreadPoolExecutor) -> None:
        self._thread = thread

    def submit(self, batch: Batch) -> Future[Result]:
        return self._thread.submit(supervisor.run_batch, batch)

    def tend(self) -> None:
        """Nothing can change."""


class DaskPool:
    def __init__(self, client: "Client") -> None:
        self.workers, self.finished, self.note = 0, 0, ""
        self._client = client
        self._executor = client.get_executor(pure=False)
        self._submitted = 0
        self._counted_at = -float("inf")

    def submit(self, batch: Batch) -> Future[Result]:
        self._submitted += 1
        future: Future[Result] = self._executor.submit(supervisor.run_batch, batch, priority=-self._submitted)
        return future

    def tend(self) -> None:
        if time.monotonic() - self._counted_at < 1:
            return
        try:
            if self._client.status != "running":
                raise OSError(f"the client is {self._client.status}")
            self.workers = sum(self._client.nthreads().values())
        except OSError as error:
            raise RecoupError(f"lost the Dask scheduler: {error}") from None
        self.note = "" if self.workers else "waiting for workers"
        self._counted_at = time.monotonic()

    def close(self) -> None:
        if self._client.status == "running":
            self._executor.shutdown(wait=False)


@contextlib.contextmanager
def local_pool(run: str, workers: int) -> Iterator[Pool]:
    """Fits run in processes of their own, so Dask's worker needs only a thread to watch each of them."""
    with contextlib.ExitStack() as stack:
        stack.callback(supervisor.stop_processes, run)
        supervisor.start_processes(run, workers)
        if workers == 1:
            pool: Pool = _OneWorker(stack.enter_context(ThreadPoolExecutor(1)))
        else:
            pool = DaskPool(stack.enter_context(own_cluster(threads=workers, host=LOOPBACK)))
            stack.callback(pool.close)
        stack.callback(supervisor.stop_processes, run)  # first of all, as closing waits for running fits
        yield pool


@contextlib.contextmanager
def own_cluster(*, threads: int = 0, **scheduler_options: Any) -> Iterator["Client"]:
    """A scheduler in this process, which admits only those who hold this run's credentials."""
    import dask
    from distributed import Client, Scheduler, Security, SpecCluster, Worker

    security = Security.temporary()
    shared = {
        "protocol": "tls",
        "security": security,
        "dashboard": False,
        "dashboard_address": f"{LOOPBACK}:0",
    }
    worker = {"cls": Worker, "options": {**shared, "host": LOOPBACK, "nthreads": threads, "memory_limit": 0}}
    with (
        dask.config.set(DASK_SETTINGS),
        SpecCluster(
            scheduler={"cls": Scheduler, "options": {**shared, "port": 0, **scheduler_options}},
            workers={"local": worker} if threads else {},
            security=security,
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@contextlib.contextmanager
def existing_pool(run: str, given: "Client | str") -> Iterator[Pool]:
    """Someone else's cluster, which is left running."""
    with contextlib.ExitStack() as stack:
        client = stack.enter_context(_connect(given)) if isinstance(given, str) else given
        pool = DaskPool(client)
        try:
            yield pool
        finally:
            pool.close()
            with contextlib.suppress(Exception):  # the processes also leave by themselves when idle
                client.run(supervisor.stop_processes, run, on_error="ignore", callback_timeout=10)


def _connect(address: str) -> "Client":
    from distributed import Client

    client = Client.__new__(Client)
    try:
        Client.__init__(client, address, set_as_default=False, timeout=10)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        client.status = "closed"  # or collecting it waits in vain for it to close
        raise RecoupError(f"cannot connect to a Dask scheduler at {address}: {error}") from None
    return client
