"""`recoup run`, and the options that say where fits run."""

import time
from pathlib import Path
from typing import Annotated

import typer

from recoup.cli.output import console, say
from recoup.cli.results import show_summary
from recoup.shipped import shipped_text

Spec = Annotated[Path, typer.Argument(metavar="SPEC", help="The study file.")]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="The results folder.  [default: runs/NAME]")]
Workers = Annotated[int | None, typer.Option(metavar="N", help="Local processes.  [default: one per CPU]")]
Cluster = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Start the worker jobs of a cluster file.")
]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Use a running Dask cluster.")]
Timeout = Annotated[
    float | None,
    typer.Option(
        metavar="SECONDS", help="When a fit counts as hung.  [default: from the cost of the others]"
    ),
]


def results_folder(spec: Path, out: Path | None) -> Path:
    return out or Path("runs", spec.stem.strip(".") or "study")


def run(
    spec: Spec,
    out: Out = None,
    replicates: Annotated[int | None, typer.Option(metavar="N", help="In place of the file's.")] = None,
    workers: Workers = None,
    cluster: Cluster = None,
    scheduler: Scheduler = None,
    shard: Annotated[str | None, typer.Option(metavar="I/N", help="Run only share I of N, from 1.")] = None,
    timeout: Timeout = None,
    retry_failed: Annotated[bool, typer.Option("--retry-failed", help="Try stored failures again.")] = False,
) -> None:
    """Run, resume or extend a study, then write its report."""
    from recoup.execution.resources import Resources, Shard
    from recoup.execution.runner import Runner
    from recoup.workflows.precision import compute_study
    from recoup.workflows.run import conclude, with_replicates

    start, folder = time.monotonic(), results_folder(spec, out)
    resources, share = Resources(workers, scheduler, cluster, timeout), Shard.read(shard)
    study = with_replicates(spec, replicates)
    try:
        with Runner(folder, resources, console(stderr=True)) as runner:
            plan = runner.plan(study, sharded=share is not None)
            count = f"{'up to ' * bool(study.file.precision)}{plan.replicates:,}"
            size = f"{len(plan.keys):,} cell(s) × {count} replicate(s) × {len(plan.fits)} fit(s)"
            say(f"{plan.title}: {size}, seed {plan.seed}")
            study, computed = compute_study(runner, study, share, retry_failed=retry_failed)
    except KeyboardInterrupt:
        say(f"Stopped. The finished fits are in {folder}, and the same command continues.", stderr=True)
        raise typer.Exit(130) from None
    took = f"Ran {computed:,} fits in {time.monotonic() - start:,.1f} s."
    say(took if computed else "Nothing to run: every fit is stored already.")
    if share and not runner.is_complete(study):
        say(f"Shard {share.number}/{share.of} is done. The shard that completes {folder} writes the report.")
    else:
        show_summary(conclude(runner, study), folder)


def cluster_file(
    name: Annotated[str, typer.Argument(metavar="NAME", help="local, slurm, pbs, sge, lsf or slurm-array.")],
) -> None:
    """Print a starter cluster file or job array script."""
    print(shipped_text("dask_config", "cluster file", name), end="")
