"""Cluster files: Dask's own `jobqueue` settings, with a `recoup` section for the number of jobs."""

import importlib
import os
import shlex
import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask
import dask_jobqueue  # noqa: F401  # registers its settings
import yaml
from dask.utils import parse_bytes

from recoup.errors import RecoupError, located, require_known
from recoup.execution.batch_systems import SYSTEMS, BatchSystem
from recoup.execution.pools import LOOPBACK
from recoup.execution.supervisor import ONE_THREAD

MAX_JOBS = 10_000
_SCHEDULER_OPTIONS = ("host", "interface", "port", "contact_address")
_LISTS = ("job-script-prologue", "job-extra-directives", "job-directives-skip", "worker-extra-args")


@dataclass(frozen=True)
class LocalCluster:
    workers: int | None


@dataclass(frozen=True)
class JobCluster:
    name: str
    jobs: int
    settings: dict[str, Any]
    """The file's, over those of Dask's own configuration."""

    @property
    def system(self) -> BatchSystem:
        return SYSTEMS[self.name]

    @property
    def margin(self) -> float:
        """The seconds before its wall time at which a worker retires."""
        return min(0.2 * self.system.seconds(self.settings["walltime"]), 300)

    @property
    def lifetime(self) -> float:
        return self.system.seconds(self.settings["walltime"]) - self.margin

    @property
    def scheduler_options(self) -> dict[str, Any]:
        options = dict(self.settings["scheduler-options"])
        if self.settings["interface"] and not options.keys() & {"host", "interface"}:
            options["interface"] = self.settings["interface"]
        return options

    def folder(self, key: str) -> Path | None:
        given = self.settings[key]
        return Path(os.path.expandvars(given)).expanduser().absolute() if given else None

    def script(self, scheduler: str, worker: str, credentials: Mapping[str, Path]) -> str:
        """One worker with a thread for each core, each of which watches a fitting process."""
        arguments = [
            *("--protocol", "tls", "--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"),
            *(part for option, path in credentials.items() for part in (option, str(path))),
            *("--lifetime", f"{self.lifetime:.0f}s", "--lifetime-stagger", f"{self.margin / 4:.0f}s"),
        ]
        one_thread = f"export {' '.join(f'{name}={value}' for name, value in ONE_THREAD.items())}"
        settings = self.settings | {
            "processes": 1,
            "log-directory": None,  # given when the job is submitted, where it needs no quoting
            "python": self.settings["python"] or shlex.quote(sys.executable),
            "job-script-prologue": [one_thread, *self.settings["job-script-prologue"]],
            "worker-extra-args": [*map(shlex.quote, arguments), *self.settings["worker-extra-args"]],
        }
        job_class = getattr(importlib.import_module(f"dask_jobqueue.{self.name}"), self.system.job_class)
        with dask.config.set({f"jobqueue.{self.name}": settings}):
            return str(job_class(scheduler=shlex.quote(scheduler), name=worker, nanny=False).job_script())


class _Loader(yaml.SafeLoader):  # type: ignore[misc]
    """Keeps 2:00:00 as it was typed, which YAML reads as the number 7200, and refuses repeated keys."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, value in node.value:
            if str(key.value) in seen:
                raise RecoupError(f"line {key.start_mark.line + 1}: '{key.value}' is given twice")
            seen.add(str(key.value))
            if key.value in ("walltime", "account", "project", "queue") and value.tag.endswith(":int"):
                value.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)


def read_cluster_file(path: str | os.PathLike[str]) -> LocalCluster | JobCluster:
    with located(path):
        try:
            content = yaml.load(Path(path).expanduser().read_bytes(), _Loader)
        except OSError as error:
            raise RecoupError(f"{error.strerror}. `recoup cluster-file` prints one to start from") from None
        except yaml.YAMLError as error:
            raise RecoupError(f"not a valid YAML file: {error}") from None
        if not content:
            raise RecoupError("is empty. `recoup cluster-file` prints one to start from")
        sections = _section("section", content, ("jobqueue", "recoup"))
        if "jobqueue" not in sections:
            workers = _section("key of recoup", sections["recoup"], ("workers",)).get("workers")
            return LocalCluster(None if workers is None else _count("recoup.workers", workers))
        systems = _section("batch system", sections["jobqueue"], SYSTEMS)
        if len(systems) != 1:
            raise RecoupError(f"jobqueue must describe one of {', '.join(SYSTEMS)}")
        ((name, given),) = systems.items()
        jobs = _section("key of recoup", sections.get("recoup"), ("jobs",)).get("jobs", 1)
        with located(f"jobqueue.{name}"):
            settings = _settings(name, given)
        return JobCluster(name, _count("recoup.jobs", jobs), settings)


def _settings(name: str, given: Any) -> dict[str, Any]:
    defaults = {key.replace("_", "-"): value for key, value in dask.config.get(f"jobqueue.{name}").items()}
    settings = defaults | _section("key", given, defaults)
    settings["cores"] = _count("cores", settings["cores"])
    if not isinstance(memory := settings["memory"], str) or not _is_size(memory):
        raise RecoupError(f"memory must be a job's memory with its unit, such as 8GB, not {memory!r}")
    settings["walltime"] = str(settings["walltime"])
    SYSTEMS[name].seconds(settings["walltime"])
    for key in _LISTS:
        lines = settings[key] = settings[key] or []
        if not isinstance(lines, list) or not all(isinstance(line, str | int) for line in lines):
            raise RecoupError(f"{key} must be a list of lines; put those with a colon in quotes")
        settings[key] = list(map(str, lines))
    options = _section("scheduler option", settings["scheduler-options"], _SCHEDULER_OPTIONS)
    return settings | {"scheduler-options": options}


def _section(kind: str, content: Any, valid: Collection[str]) -> dict[str, Any]:
    """As in Dask, a key's words may be joined by hyphens or by underscores."""
    if not isinstance(content := content or {}, dict):
        raise RecoupError(f"expected lines of `key: value` for each {kind} ({', '.join(valid)})")
    spelling = {key.replace("_", "-"): key for key in valid}
    section = {spelling.get(str(key).replace("_", "-"), str(key)): value for key, value in content.items()}
    for key in section:
        require_known(kind, key, valid)
    return section


def _count(name: str, value: Any) -> int:
    if not str(value).isdecimal() or not 1 <= int(value) <= MAX_JOBS:
        raise RecoupError(f"{name} must be a whole number from 1 to {MAX_JOBS:,}, not {value!r}")
    return int(value)


def _is_size(text: str) -> bool:
    try:
        return text[-1:].isalpha() and parse_bytes(text) > 0
    except ValueError:
        return False
