"""The commands that give out a study's data sets, or one of its fits, in full."""

from pathlib import Path
from typing import Annotated

import typer

from recoup.cli.output import say
from recoup.cli.run import Spec
from recoup.errors import RecoupError


def simulate(
    spec: Spec,
    out: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="[default: NAME-data.csv]")] = None,
    replicates: Annotated[int | None, typer.Option(metavar="N", help="In place of the file's.")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="In place of the file's.")] = None,
    truths: Annotated[bool, typer.Option("--truths", help="Add each row's true values.")] = False,
) -> None:
    """Write the data sets that `run` fits, without fitting them."""
    from recoup.workflows.simulate import Simulation

    simulation, path = Simulation.of(spec, replicates, seed, truths), out or Path(f"{spec.stem}-data.csv")
    if out is None and path.exists():
        raise RecoupError(f"{path} exists. To replace it, name it with --out")
    rows, study = simulation.write(path), simulation.study
    say(f"Wrote {len(study.cells) * study.replicates:,} data set(s), {rows:,} rows, to {path}")
    say(f"Seed: {simulation.seed}")
