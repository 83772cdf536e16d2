"""How to submit, list and cancel jobs. dask-jobqueue writes their scripts."""

import getpass
import re
import subprocess
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from recoup.errors import RecoupError


@dataclass(frozen=True)
class BatchSystem:
    job_class: str
    submit_command: tuple[str, ...]
    """The log's path follows it, and the script comes on standard input."""
    submitted: str
    """A pattern for the job's id in the answer."""
    list_command: tuple[str, ...]
    """The user's name follows it."""
    listed: str
    """A pattern for the id of each job that is queued or running."""
    cancel_command: str
    time_units: tuple[tuple[int, ...], ...]
    """The seconds in each field of a wall time with one, two and three fields."""
    percent: str = "%"
    """How a log's path spells that sign."""

    def submit(self, script: str, log: Path) -> str:
        answer = _call([*self.submit_command, str(log).replace("%", self.percent)], script)
        if not (match := re.search(self.submitted, answer, re.MULTILINE)):
            raise RecoupError(f"{self.submit_command[0]} gave no job id: {answer.strip()}")
        return match[1]

    def live_jobs(self) -> set[str]:
        return set(re.findall(self.listed, _call([*self.list_command, getpass.getuser()]), re.MULTILINE))

    def cancel(self, ids: Collection[str]) -> None:
        if ids:
            _call([self.cancel_command, *ids])

    def seconds(self, walltime: str) -> int:
        match = re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", walltime)
        if match:
            fields = [int(field) for field in match[2].split(":")]
            units = _HOURS if match[1] else self.time_units[len(fields) - 1]
            if seconds := 86400 * int(match[1] or 0) + sum(map(int.__mul__, fields, units)):
                return seconds
        raise RecoupError(f"walltime must be a time such as '02:00:00', not '{walltime}'")


_HOURS = (3600, 60, 1)

SYSTEMS = {
    "slurm": BatchSystem(
        job_class="SLURMJob",
        submit_command=("sbatch", "--parsable", "--no-requeue", "--output"),
        submitted=r"^(\d+)(?:;\S+)?$",
        list_command=("squeue", "--noheader", "--all", "--format=%A", "--user"),
        listed=r"^\s*(\d+)",
        cancel_command="scancel",
        time_units=((60,), (60, 1), _HOURS),
        percent="%%",
    ),
    "pbs": BatchSystem(
        job_class="PBSJob",
        submit_command=("qsub", "-j", "oe", "-o"),
        submitted=r"^(\d+)(?:\.\S+)?$",
        list_command=("qstat", "-u"),
        listed=r"^(\d+)\S*\s(?!.*\s[CF] +\S+ *$)",
        cancel_command="qdel",
        time_units=((1,), (60, 1), _HOURS),
    ),
    "sge": BatchSystem(
        job_class="SGEJob",
        submit_command=("qsub", "-terse", "-S", "/bin/bash", "-o"),
        submitted=r"^(\d+)$",
        list_command=("qstat", "-u"),
        listed=r"^ *(\d+)\s(?!.*\sE\w*qw\s)",
        cancel_command="qdel",
        time_units=((1,), (60, 1), _HOURS),
    ),
    "lsf": BatchSystem(
        job_class="LSFJob",
        submit_command=("bsub", "-o"),
        submitted=r"Job <(\d+)>",
        list_command=("bjobs", "-noheader", "-u"),
        listed=r"^(\d+)\s",
        cancel_command="bkill",
        time_units=((60,), (3600, 60), _HOURS),
    ),
}


def _call(command: Sequence[str], script: str = "") -> str:
    try:
        # In a session of its own, so that Ctrl-C cannot cut a cancellation short.
        done = subprocess.run(
            command, input=script, capture_output=True, errors="replace", timeout=120, start_new_session=True
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise RecoupError(f"cannot run {command[0]}: {error}") from None
    if done.returncode and "No unfinished job found" not in done.stderr:  # LSF's way to list none
        raise RecoupError(f"{command[0]} failed: {(done.stderr or done.stdout).strip()}")
    return done.stdout
