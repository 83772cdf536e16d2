"""The gist of a cube, for a terminal."""

import math
from typing import Any, Literal

import pandas as pd
import xarray as xr
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from recoup import analysis
from recoup.analysis.cube import attribute, grid_columns
from recoup.analysis.study_file import declared_outputs, generators
from recoup.errors import RecoupError
from recoup.report.contents import calibration_sentences
from recoup.report.labels import heading, number
from recoup.report.layouts import agreement
from recoup.report.prose import count_sentence
from recoup.study.grid import show

MOST_ROWS = 48
_MEASURES = ("bias", "rmse", "coverage", "correlation")


def print_summary(cube: xr.Dataset, console: Console | None = None) -> None:
    """The recovery table, power, verdicts, agreement with published values, and the counts of fits."""
    console = console or Console()
    found = analysis.recovery(cube, measures=_MEASURES)
    if "parameter" in found:
        found = found[found["level"] == "parameter"]
        _print_table(console, found, ["parameter", "truth", *_MEASURES])
    _print_table(console, analysis.power(cube), ["hypothesis", "meaning", "rate"])
    overall = analysis.overall_verdicts(cube)
    _print_table(console, overall[overall["level"] == "parameter"], ["parameter", "verdict"])

    lines = [*attribute(cube, "notes", [])]
    if any(table.get("truth") == "prior" for table in generators(cube).values()):
        lines += calibration_sentences(analysis.calibration(cube))
    for name, spec in declared_outputs(cube).tables.items():
        try:
            lines += [f"{name}, {sentence}" for sentence in agreement(analysis.declared_table(cube, spec))]
        except RecoupError as error:
            lines.append(f"{name} is not made: {error}")
    for fit, status, count, example in analysis.problems(cube).itertuples(index=False):
        lines.append(f"{fit}: {count:,} {status}" + (f", such as: {example}" if example else ""))
    for line in [*lines, count_sentence(cube)]:
        console.print(_plain(line), soft_wrap=True)


def _plain(text: str) -> Text:
    """Neither markup nor terminal codes."""
    return Text("".join(character if character.isprintable() else " " for character in text))


def _print_table(console: Console, found: pd.DataFrame, columns: list[str]) -> None:
    if found.empty:
        return
    keys = [name for name in (*grid_columns(found), "fit") if found[name].nunique() > 1]
    columns = [name for name in columns if name in found and found[name].notna().any()]
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for name in (*keys, *columns):
        justify: Literal["left", "right"] = "right" if found[name].dtype.kind in "fi" else "left"
        table.add_column(_plain(name if name in keys else heading(name)), justify=justify, overflow="fold")
    previous = None
    for row in found.head(MOST_ROWS).to_dict("records"):
        key = [show(row[name]) for name in keys]
        texts = [_entry(row, name) for name in columns]
        table.add_row(*map(_plain, [*(key if key != previous else [""] * len(key)), *texts]))
        previous = key
    console.print(table)
    if len(found) > MOST_ROWS:
        console.print(f"… and {len(found) - MOST_ROWS:,} more rows, in the report.")


def _entry(row: dict[str, Any], name: str) -> str:
    value = row[name]
    if isinstance(value, str):
        return value
    if name == "rate" and not math.isnan(value):
        return f"{value:.2f} [{row['rate_lower']:.2f}, {row['rate_upper']:.2f}]"
    if name in ("coverage", "correlation"):
        return "" if math.isnan(value) else f"{value:.2f}"
    return number(value, row.get(f"{name}_mcse", math.nan), with_error=name != "rmse").replace(" ", "")
