"""Worker jobs on a batch system: submitted, watched, replaced and cancelled."""

import contextlib
import math
import tempfile
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recoup.errors import RecoupError, RecoupWarning
from recoup.execution.cluster_file import JobCluster
from recoup.execution.pools import DaskPool, Pool, own_cluster

if TYPE_CHECKING:
    from distributed import Client

_LOG_LINES = 20
_PATIENCE = 3  # how often the same thing may go wrong for every job


@dataclass
class _Job:
    id: str
    log: Path
    connected_at: float | None = None
    times_unlisted: int = 0

    def last_words(self) -> str:
        try:
            lines = self.log.read_text(errors="replace").splitlines()[-_LOG_LINES:]
        except OSError:
            return f"It left no log at {self.log}: it was cancelled in the queue, or cannot write there."
        return "\n  ".join([f"The end of its log, {self.log}:", *(lines or ["(empty)"])])


class JobPool(DaskPool):
    def __init__(
        self, client: "Client", cluster: JobCluster, wanted: int, logs: Path, credentials: dict[str, Path]
    ) -> None:
        super().__init__(client)
        self._cluster, self._wanted, self._logs, self._credentials = cluster, wanted, logs, credentials
        own: Any = client.cluster
        self._scheduler, self._address = own.scheduler, own.scheduler_address
        self._jobs: dict[str, _Job] = {}
        self._start = self._listed_at = time.monotonic()
        self._tended_at = self._submit_after = -math.inf
        self._submissions = 0
        self._mishaps = self._false_starts = self._finished_before = 0
        """Counted since a batch last came back."""

    def tend(self) -> None:
        now = time.monotonic()
        if now - self._tended_at < 0.5:
            return
        super().tend()
        if self.finished > self._finished_before:
            self._mishaps, self._false_starts, self._finished_before = 0, 0, self.finished
        self._follow_workers(now)
        self._find_false_starts(now)
        deadline = time.monotonic() + 0.5  # results must not wait for a slow queue
        for _ in range(self._wanted - sum(not self._is_old(job, now) for job in self._jobs.values())):
            if self._submit_after <= time.monotonic() < deadline:
                self._submit(now)
        self._tended_at = time.monotonic()
        waiting = sum(job.connected_at is None for job in self._jobs.values())
        self.note = f"{len(self._jobs) - waiting} job(s) running, {waiting} queued or starting"

    def _is_old(self, job: _Job, now: float) -> bool:
        """Whether it retires so soon that its successor should join the queue."""
        age = 0 if job.connected_at is None else now - job.connected_at
        return age > self._cluster.lifetime - self._cluster.margin

    def _follow_workers(self, now: float) -> None:
        connected = set(self._scheduler.aliases)
        for name, job in list(self._jobs.items()):
            if name in connected:
                job.connected_at = job.connected_at or now
            elif job.connected_at:
                self._remove(name)
                if self._is_old(job, now):
                    self._mishap("Jobs reach their walltime before a fit finishes, so raise it.")
                else:
                    self._mishap(f"Worker job {job.id} ended early. {job.last_words()}", warn=True)

    def _find_false_starts(self, now: float) -> None:
        """A job without a worker is queued while the batch system lists it, and dead after that."""
        waiting = {name: job for name, job in self._jobs.items() if job.connected_at is None}
        if not waiting or now - self._listed_at < min(max(1, (now - self._start) / 20), 60):
            return
        self._listed_at = now
        try:
            live = self._cluster.system.live_jobs()
        except RecoupError as error:
            warnings.warn(f"cannot tell whether the worker jobs are still queued: {error}", RecoupWarning, 2)
            return
        for name, job in waiting.items():
            job.times_unlisted = 0 if job.id in live else job.times_unlisted + 1
            if job.times_unlisted == 2:  # a list can lag behind a submission, and a log behind a job
                self._remove(name)
                problem = f"Worker job {job.id} ended before its worker started. {job.last_words()}"
                self._false_starts += 1
                if self._false_starts >= self._wanted + _PATIENCE - 1 and not self.workers:
                    raise RecoupError(f"no worker job starts. {problem}")
                self._submit_after = now + 60 * (self._false_starts > self._wanted + _PATIENCE)
                warnings.warn(problem, RecoupWarning, 2)

    def _mishap(self, problem: str, *, warn: bool = False) -> None:
        self._mishaps += 1
        if self._mishaps >= _PATIENCE * self._wanted + 1:
            raise RecoupError(f"the worker jobs keep ending with no result. {problem}")
        if warn:
            warnings.warn(f"{problem}\nIts unfinished fits will be run again.", RecoupWarning, 2)

    def _submit(self, now: float) -> None:
        name = f"worker-{self._submissions + 1}"
        log = self._logs / f"{name}.log"
        script = self._cluster.script(self._address, name, self._credentials)
        try:
            self._jobs[name] = _Job(self._cluster.system.submit(script, log), log)
            self._submissions += 1
        except RecoupError as error:
            if not self._submissions:
                raise
            # Sites limit the jobs of a user, and their controllers have bad moments.
            self._submit_after = now + 30
            warnings.warn(f"carrying on with fewer jobs for now: {error}", RecoupWarning, 2)
            if not self._jobs:
                self._mishap(str(error))

    def _remove(self, name: str) -> None:
        with contextlib.suppress(RecoupError):  # most often it has gone already
            self._cluster.system.cancel([self._jobs.pop(name).id])

    def close(self) -> None:
        try:
            self._cluster.system.cancel([job.id for job in self._jobs.values()])
        except RecoupError as error:
            warnings.warn(
                f"some worker jobs may be left, which will end by themselves: {error}", RecoupWarning, 2
            )
        super().close()


@contextlib.contextmanager
def job_pool(cluster: JobCluster, folder: Path | None, replicates: int | None) -> Iterator[Pool]:
    wanted = min(
        cluster.jobs, math.ceil(replicates / cluster.settings["cores"]) if replicates else cluster.jobs
    )
    shared = cluster.folder("shared-temp-directory") or Path.home() / ".cache" / "recoup"
    shared.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(prefix="credentials-", dir=shared, ignore_cleanup_errors=True) as private,
        own_cluster(**cluster.scheduler_options) as client,
    ):
        credentials = {}
        for name in ("ca_file", "cert", "key"):
            path = credentials[f"--tls-{name.replace('_', '-')}"] = Path(private, f"{name}.pem")
            path.touch(mode=0o600)
            path.write_text(client.security.get_tls_config_for_role("worker")[name])
        home = cluster.folder("log-directory") or (folder.absolute() / "logs" if folder else Path(private))
        home.mkdir(parents=True, exist_ok=True)
        logs = Path(tempfile.mkdtemp(prefix=time.strftime("%Y-%m-%d-%H%M%S-"), dir=home))
        with contextlib.closing(JobPool(client, cluster, wanted, logs, credentials)) as pool:
            yield pool
