"""The commands that give out a study's data sets, or one of its fits, in full."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from recoup.cli.flags import values
from recoup.cli.output import say
from recoup.cli.results import Results
from recoup.cli.run import Spec
from recoup.cli.signals import stopping_at_once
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
    say(f"To fit them: recoup fit MODEL {shlex.join([str(path), *simulation.fit_flags()])}")


def replay(
    folder: Results,
    cell: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Grid values, until one cell is left.")
    ] = None,
    replicate: Annotated[int, typer.Option(metavar="N", help="Counts from 1.")] = 1,
    fit: Annotated[str | None, typer.Option(metavar="NAME", help="If the study has several.")] = None,
    study: Annotated[
        Path | None, typer.Option(metavar="SPEC", help="The study file, if it names a model of your own.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="[default: in DIR/replays]")] = None,
) -> None:
    """Redo one stored fit, with its draws and trace plots."""
    from recoup.workflows.replay import replay

    with stopping_at_once():
        result = replay(folder, values("--cell", cell), replicate=replicate, fit=fit, study=study, out=out)
    if out is None:
        result.write_report(out := folder / "replays" / result.name)
    say(result)
    say(f"Draws, traces and tables: {out}")
