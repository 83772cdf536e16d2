"""`recoup solve`."""

import time
from typing import Annotated

import typer

from recoup.cli.output import console, say
from recoup.cli.run import Cluster, Out, Scheduler, Spec, Timeout, Workers, results_folder


def solve(
    spec: Spec,
    out: Out = None,
    replicates: Annotated[
        int | None,
        typer.Option(metavar="N", help="For the confirmation; the search takes up to four times as many."),
    ] = None,
    workers: Workers = None,
    cluster: Cluster = None,
    scheduler: Scheduler = None,
    timeout: Timeout = None,
) -> None:
    """Find the smallest or cheapest design that meets a target."""
    from recoup.workflows.solve import solve

    start, folder = time.monotonic(), results_folder(spec, out)
    try:
        solution = solve(
            spec,
            folder,
            replicates,
            workers,
            scheduler,
            cluster=cluster,
            timeout=timeout,
            progress=console(stderr=True),
        )
    except KeyboardInterrupt:
        say(f"Stopped. The finished fits are in {folder}, and the same command continues.", stderr=True)
        raise typer.Exit(130) from None
    say(f"Ran {solution.computed:,} fits in {time.monotonic() - start:,.1f} s, with seed {solution.seed}.")
    say(solution)
    say(f"Solution: {folder / 'tables' / 'solution.csv'}")
