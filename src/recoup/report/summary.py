"""The gist of a cube, for a terminal."""

import math
from typing import Any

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
from recoup.report.labels import heading, number
from recoup.report.layouts import agreement
from recoup.report.prose import calibration_sentences, count_sentence
from recoup.study.grid import show

MOST_ROWS = 48
MOST_NOTES = 8
_MEASURES = ("truth_sd", "bias", "rmse", "coverage", "correlation", "slope")
_LESSER = ("slope", "truth_sd", "correlation")
_HEADINGS = {"truth_sd": "its SD", "correlation": "r"}


def print_summary(cube: xr.Dataset, console: Console | None = None) -> None:
    """Recovery, power, verdicts, model choice, agreement with published values, and the counts of fits."""
    console = console or Console()
    found = analysis.recovery(cube, measures=_MEASURES)
    if "parameter" in found:
        found = found[found["level"] == "parameter"]
        _print_table(console, found, ["parameter", "truth", *_MEASURES])
    _print_table(console, analysis.power(cube), ["hypothesis", "meaning", "rate"])
    overall = analysis.overall_verdicts(cube)
    _print_table(console, overall[overall["level"] == "parameter"], ["parameter", "verdict"])

    lines = attribute(cube, "notes", [])
    if len(lines) > MOST_NOTES:
        lines[MOST_NOTES:] = [f"… and {len(lines) - MOST_NOTES:,} more notes, in the report."]
    if any(table.get("truth") == "prior" for table in generators(cube).values()):
        lines += calibration_sentences(analysis.calibration(cube))
    lines += _choices(cube)
    for name, spec in declared_outputs(cube).tables.items():
        try:
            lines += [f"{name}, {sentence}" for sentence in agreement(analysis.declared_table(cube, spec))]
        except RecoupError as error:
            lines.append(f"{name} is not made: {error}")
    for fit, status, count, example in analysis.problems(cube).itertuples(index=False):
        lines.append(f"{fit}: {count:,} {status}" + (f", such as: {example}" if example else ""))
    for line in [*lines, count_sentence(cube)]:
        console.print(_plain(line), soft_wrap=True)


def _choices(cube: xr.Dataset) -> list[str]:
    """The rows of the confusion matrix."""
    if "generator" not in cube.dims:
        return []
    try:
        table = analysis.model_recovery(cube, "bic")
    except RecoupError:  # these fits are no rivals, or the report says why they cannot be compared
        return []
    lines = []
    for _, rows in table.groupby(keys := grid_columns(table), sort=False, dropna=False):
        cell = ", ".join(f"{key} = {show(rows[key].iloc[0])}" for key in keys)
        wins = ", ".join(f"{fit} {rate:.2f}" for fit, rate in zip(rows["fit"], rows["chosen"]))
        lines.append(f"Chosen by BIC where {cell}: {wins}")
    return lines if len(lines) <= MOST_ROWS else []


def _plain(text: str) -> Text:
    """Neither markup nor terminal codes."""
    return Text("".join(character if character.isprintable() else " " for character in text))


def _print_table(console: Console, found: pd.DataFrame, columns: list[str]) -> None:
    """One table per fit, which keeps it narrow."""
    if found.empty:
        return
    keys = [name for name in grid_columns(found) if found[name].nunique() > 1]
    fits = found.groupby("fit", sort=False)
    most = max(MOST_ROWS // len(fits), 12)
    for fit, rows in fits:
        shown = [name for name in columns if name in rows and rows[name].notna().any()]
        table = _fitted_to(console, rows.head(most), keys, shown)
        table.title = _plain(f"Fit {fit}") if len(fits) > 1 else None
        console.print(table, crop=False)
        if len(rows) > most:
            console.print(f"… and {len(rows) - most:,} more rows, in the report.\n")


def _fitted_to(console: Console, rows: pd.DataFrame, keys: list[str], shown: list[str]) -> Table:
    """A log takes any width. A terminal loses the lesser columns before names are broken."""
    unlimited = console.options.update_width(10_000)
    for dropped in range(len(_LESSER) + 1):
        table = _table(rows, keys, [name for name in shown if name not in _LESSER[:dropped]])
        width = console.measure(table, options=unlimited).maximum
        if width <= console.width or not console.is_terminal:
            table.width = width
            break
    return table


def _table(rows: pd.DataFrame, keys: list[str], shown: list[str]) -> Table:
    table = Table(title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for name in keys:
        table.add_column(_plain(name), overflow="fold")
    for name in shown:
        if rows[name].dtype.kind == "f":
            table.add_column(_HEADINGS.get(name, heading(name)), justify="right", no_wrap=True)
        else:
            table.add_column(name, overflow="fold")
    previous = None
    for row in rows.to_dict("records"):
        key = [show(row[name]) for name in keys]
        texts = [_entry(row, name) for name in shown]
        table.add_row(*map(_plain, [*(key if key != previous else [""] * len(key)), *texts]))
        previous = key
    return table


def _entry(row: dict[str, Any], name: str) -> str:
    value = row[name]
    if isinstance(value, str):
        return value
    if name == "rate" and not math.isnan(value):
        return f"{value:.2f} [{row['rate_lower']:.2f}, {row['rate_upper']:.2f}]"
    if name in ("coverage", "correlation", "slope"):
        return "" if math.isnan(value) else f"{value:.2f}"
    return number(value, row.get(f"{name}_mcse", math.nan), with_error=name == "bias").replace(" ", "")
