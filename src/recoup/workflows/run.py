"""Run, resume or extend a study."""

from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from rich.console import Console

from recoup.execution.early_stop import all_failed
from recoup.execution.resources import Resources, Shard
from recoup.execution.runner import Runner
from recoup.store.records import FAILED
from recoup.study import Study, as_study
from recoup.workflows.paths import PathLike
from recoup.workflows.precision import compute_study

if TYPE_CHECKING:
    import xarray as xr
    from distributed import Client


def run(
    study: Study | Mapping[str, Any] | PathLike,
    out: PathLike | None = None,
    replicates: int | None = None,
    workers: int | None = None,
    client: "Client | str | None" = None,
    *,
    cluster: PathLike | None = None,
    shard: str | None = None,
    timeout: float | None = None,
    retry_failed: bool = False,
    progress: bool | Console | None = None,
) -> "xr.Dataset":
    """Simulate and fit a study, and return its cube.

    Args:
        study: A Study, the path of a study file, or a dictionary with that file's keys.
        out: The results folder, which gets the cube and the report. Fits that it holds already are not
            repeated. Without it, nothing is kept on disk.
        replicates: In place of the study's own number.
        workers: How many local processes fit at once. By default, one for each allocated CPU.
        client: A Dask client, or a scheduler's address, to run on instead.
        cluster: A cluster file, whose worker jobs are started and cancelled for this run.
        shard: "I/N" runs only share I of N. The report waits for the shard that completes the folder.
        timeout: Seconds after which a simulation or a fit counts as hung. By default, it follows the cost.
        retry_failed: Try the stored failures again, on the same data.
        progress: Whether to show progress. By default, only on a terminal and in a notebook.
    """
    resources = Resources(workers, client, cluster, timeout)
    with Runner(out, resources, progress_console(progress)) as runner:
        asked = with_replicates(study, replicates)
        resolved, _ = compute_study(runner, asked, Shard.read(shard), retry_failed=retry_failed)
    if shard is not None and not runner.is_complete(resolved):
        return runner.cube(resolved)
    return conclude(runner, resolved)


def with_replicates(study: Study | Mapping[str, Any] | PathLike, replicates: int | None) -> Study:
    return as_study(study) if replicates is None else as_study(study).replace(replicates=replicates)


def conclude(runner: Runner, study: Study) -> "xr.Dataset":
    """The cube, which goes into the runner's folder along with the report."""
    from recoup.workflows.report import publish

    cube = runner.cube(study)
    if (cube["status"] == FAILED).all():
        raise all_failed(Counter(cube["message"].to_numpy().ravel()))
    if runner.results.folder:
        publish(cube, runner.results.folder)
    return cube


def progress_console(progress: bool | Console | None) -> Console | None:
    if isinstance(progress, Console):
        return progress
    console = Console(stderr=True)
    watched = console.is_terminal or console.is_jupyter
    return console if progress or (progress is None and watched) else None
