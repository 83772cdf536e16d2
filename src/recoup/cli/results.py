"""The commands that read a results folder."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from recoup.cli.output import console, plain, say

if TYPE_CHECKING:
    import xarray as xr

Results = Annotated[Path, typer.Argument(metavar="DIR", help="A results folder.")]

_LINES = 20


def status(
    folder: Results,
    everything: Annotated[bool, typer.Option("--all", help="List every cell, and more failures.")] = False,
) -> None:
    """Show progress, gaps and failures."""
    from rich.table import Column, Table

    from recoup.workflows.status import status

    found = status(folder)
    counts = {name: found.total(name) for name in ("ok", "flagged", "failed", "pending")}
    planned = sum(counts.values())
    done = planned - counts["pending"]
    state = "partial" if counts["pending"] else "complete"
    say(f"{found.title} (seed {found.seed}): {state}, {done:,} of {planned:,} fits done")
    say(", ".join(f"{count:,} {name}" for name, count in counts.items()))
    if found.flags:
        say(f"Flags: {', '.join(f'{count:,} {name}' for name, count in found.flags.most_common())}")

    lines = None if everything else _LINES
    listed = found.series if everything else sorted(found.series, key=lambda s: not (s.pending or s.failed))
    numbers = [Column(name, justify="right") for name in counts]
    table = Table(Column("cell", overflow="fold"), Column("fit", overflow="fold"), *numbers, box=None)
    for series in listed[:lines]:
        table.add_row(plain(series.cell), plain(series.fit), *(f"{getattr(series, n):,}" for n in counts))
    console().print(table)
    if len(listed) > table.row_count:
        say(f"and {len(listed) - table.row_count:,} more, which --all lists")

    for series in [series for series in found.series if series.pending][:lines]:
        say(f"Pending: {_where(series.cell, series.fit)}, replicates {series.gaps}")
    for failure in (shown := found.failures[:lines]):
        where = f"{_where(failure.cell, failure.fit)}, replicate {failure.replicate}, seed {found.seed}"
        say(f"Failed: {where}: {failure.message}")
    if counts["failed"] > len(shown):
        say(f"and {counts['failed'] - len(shown):,} more failures, each with its message in the cube")
    if found.other_results:
        say(f"{found.other_results:,} fits of earlier versions of the study are kept apart.")


def _where(cell: str, fit: str) -> str:
    return f"{cell}, fit {fit}" if cell else f"fit {fit}"


def report(folder: Results) -> None:
    """Write the report again, without refitting."""
    from recoup.workflows.report import rebuild_report

    show_summary(rebuild_report(folder), folder)


def show_summary(cube: "xr.Dataset", folder: Path) -> None:
    from recoup.report import print_summary

    print_summary(cube, console())
    _warn_if_partial(cube)
    if failed := int((cube["status"] == "failed").sum()):
        say(f"{failed:,} fit(s) failed. For the reasons: recoup status {shlex.quote(str(folder))}")
    say(f"Report: {folder / 'report.html'}")


def _warn_if_partial(cube: "xr.Dataset") -> None:
    if pending := int((cube["status"] == "pending").sum()):
        planned = int((cube["status"] != "unplanned").sum())
        say(f"The study is partial: {pending:,} of {planned:,} fits have not run yet.")


def export(
    folder: Results,
    file: Annotated[Path, typer.Argument(metavar="FILE.csv", help="The file to write.")],
    table: Annotated[
        str, typer.Option(metavar="NAME", help="parameters, derived, subjects or hypotheses.")
    ] = "parameters",
) -> None:
    """Write one row per cell, replicate, fit and parameter."""
    from recoup.store.columns import csv_path
    from recoup.workflows.export import export
    from recoup.workflows.report import load

    path, cube = csv_path(file), load(folder)
    say(f"Wrote {export(cube, path, table):,} rows to {path}")
    _warn_if_partial(cube)


def merge(
    sources: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Folders of one study.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder that gets all their results.")],
) -> None:
    """Join the folders of shards, then write the report."""
    from recoup.workflows.merge import merge

    merge(out, sources)
    report(out)
