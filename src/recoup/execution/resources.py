"""The user's choice of where to compute."""

import os
import re
import warnings
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from recoup.errors import RecoupError, RecoupWarning
from recoup.execution.pools import Pool, allocated_cpus, existing_pool, local_pool

if TYPE_CHECKING:
    from distributed import Client

    from recoup.execution.cluster_file import JobCluster, LocalCluster


class Shard(NamedTuple):
    number: int
    """From 1."""
    of: int

    @classmethod
    def read(cls, text: str | None) -> Self | None:
        if text is None:
            return None
        match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", str(text))
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise RecoupError(f"shard must be I/N with I from 1 to N, such as 3/20, not '{text}'")
        return cls(int(match[1]), int(match[2]))


@dataclass
class Resources:
    workers: int | None = None
    """Local processes. By default, one for each allocated CPU."""
    client: "Client | str | None" = None
    """A Dask client, or the address of a scheduler."""
    cluster: str | os.PathLike[str] | None = None
    """A cluster file."""
    timeout: float | None = None
    """The seconds after which a simulation or a fit counts as hung. By default, this follows their cost."""
    described: "LocalCluster | JobCluster | None" = field(default=None, init=False)

    def __post_init__(self) -> None:
        places = {"workers": self.workers, "a scheduler": self.client, "a cluster file": self.cluster}
        if len(given := [name for name, value in places.items() if value is not None]) > 1:
            raise RecoupError(f"give either {' or '.join(given)}: each of them says where the fits run")
        if self.workers is not None and (not isinstance(self.workers, Integral) or self.workers < 1):
            raise RecoupError(f"workers must be a whole number from 1, not {self.workers!r}")
        if self.timeout is not None and not self.timeout > 0:
            raise RecoupError(f"timeout must be a positive number of seconds, not {self.timeout!r}")
        if self.cluster is not None:
            from recoup.execution.cluster_file import read_cluster_file

            self.described = read_cluster_file(self.cluster)

    def open(self, run: str, folder: Path | None, replicates: int | None) -> AbstractContextManager[Pool]:
        """Start no more workers than there are `replicates` to run, if that is known."""
        if self.client is not None:
            return existing_pool(run, self.client)
        workers = self.workers
        if self.described is not None:
            from recoup.execution.cluster_file import JobCluster
            from recoup.execution.jobs import job_pool

            if isinstance(self.described, JobCluster):
                return job_pool(self.described, folder, replicates)
            workers = self.described.workers
        cpus = allocated_cpus()
        workers = workers or cpus
        if workers > cpus:
            warnings.warn(
                f"using {cpus} worker(s), not {workers}: one for each allocated CPU", RecoupWarning, 2
            )
        return local_pool(run, min(workers, cpus, replicates or workers))
