"""Tables laid out for reading: rounded to their Monte Carlo errors, with Greek names."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from recoup.analysis.cube import grid_columns
from recoup.analysis.published import AGREEMENT
from recoup.report.labels import greek, heading, number
from recoup.study.grid import show

COUNTS = ("planned", "pending", "failed", "flagged", "used")
_NAMES = ("parameter", "quantity", "first", "second", "verdict")
_BOUNDED = ("contraction", "sampler_noise", "correlation", "estimates", "errors", "posterior")


def readable(table: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """The grid, the fit, those of `columns` that hold anything, and the counts, as text."""
    shown = {greek(name): [show(value) for value in table[name].tolist()] for name in grid_columns(table)}
    for name in ("fit", *columns, *COUNTS):
        if name in table and table[name].notna().any() and (name != "pending" or table[name].any()):
            shown[heading(name)] = _text(table, name)
    return pd.DataFrame(shown)


def _text(table: pd.DataFrame, name: str) -> list[str]:
    values = table[name].tolist()
    if name == "parameter" and "level" in table:
        return [quantity_label(*pair) for pair in zip(values, table["level"])]
    if name in _NAMES:
        return [greek(value) for value in values]
    if table[name].dtype.kind == "b":
        return ["yes" if value else "no" for value in values]
    if table[name].dtype.kind != "f":
        return [str(value) for value in values]
    if f"{name}_lower" in table and f"{name}_lower_mcse" not in table:  # mean_lower is a measure itself
        bounds = zip(values, table[f"{name}_lower"], table[f"{name}_upper"])
        return ["" if np.isnan(row[0]) else "{:.2f} [{:.2f}, {:.2f}]".format(*row) for row in bounds]
    errors = table.get(f"{name}_mcse", [np.nan] * len(values))
    return [number(*pair, most_decimals=3 if name in _BOUNDED else 99) for pair in zip(values, errors)]


def quantity_label(name: str, level: str) -> str:
    return greek(name) + {"subject": " of subjects", "derived": " (derived)"}.get(level, "")


def as_in_a_paper(table: pd.DataFrame, kind: str, decimals: int | None) -> pd.DataFrame:
    """A declared table with one column per cell, or per fit for a confusion matrix."""
    grid = grid_columns(table)
    varying = [name for name in grid if table[name].nunique() > 1]
    cells = [
        ", ".join(map(show, row)) or "value" for row in table[varying].astype(object).to_numpy().tolist()
    ]
    table = table.drop(columns=grid)  # a grid name may be that of another kind's column
    corner, fits = ", ".join(map(greek, varying)), table["fit"].tolist()
    entries, columns = cells, fits
    if kind == "confusion":
        fits = ["chosen"] * len(table)
    elif kind == "correlations":
        entries, columns = (
            [f"{greek(a)} vs {greek(b)}" for a, b in zip(table["first"], table["second"])],
            cells,
        )
    else:
        entries, columns = _text(table, "parameter" if "parameter" in table else "hypothesis"), cells

    rows = table.to_dict("records")
    truths: dict[tuple[str, str], set[str]] = {}
    for entry, column, row in zip(entries, columns, rows):
        truths.setdefault((entry, column), set()).add(_truth(row))
    # Two models may give one name to different things, and then each fit needs its own line.
    ambiguous = {entry for (entry, _), texts in truths.items() if len(texts) > 1}

    lines: dict[str, dict[str, dict[str, str]]] = {}
    counts: dict[str, dict[str, str]] = {}
    for entry, column, fit, row in zip(entries, columns, fits, rows):
        found = {f"truth for {fit}" if entry in ambiguous else "truth": _truth(row)} if _truth(row) else {}
        for line, text in (found | _comparison(row, fit, decimals)).items():
            lines.setdefault(entry, {}).setdefault(line, {})[column] = text
        trouble = [f"{row[name]} {name}" for name in ("failed", "flagged", "pending") if row[name]]
        used = f"{row['used']} of {row['planned']}" + (f" ({', '.join(trouble)})" if trouble else "")
        counts.setdefault(entry if kind == "confusion" else fit, {})[column] = used
    header = list(dict.fromkeys(columns))
    body = [
        [entry if position == 0 else "", line.strip(), *(texts.get(column, "") for column in header)]
        for entry, own in (*lines.items(), ("replicates used", counts))
        for position, (line, texts) in enumerate(own.items())
    ]
    return pd.DataFrame(body, columns=[corner, "", *header] if kind == "confusion" else ["", corner, *header])


def _truth(row: Mapping[str, Any]) -> str:
    return number(row["truth"]) if row.get("measure") in ("mean", "median") else ""


def _comparison(row: Mapping[str, Any], fit: str, decimals: int | None) -> dict[str, str]:
    ours = {f"{fit} ": number(row["value"], row["mcse"])}  # the space keeps a fit named "truth" apart
    if not np.isfinite(published := row.get("published", np.nan)):
        return ours
    mark = " *" if abs(row["z"]) > AGREEMENT else ""
    return {
        "published": f"{published:g}" if decimals is None else f"{published:.{max(decimals, 0)}f}",
        **ours,
        f"{fit} − published": number(row["difference"], row["difference_mcse"]) + mark,
    }


def agreement(table: pd.DataFrame) -> list[str]:
    """For each fit, how many published values it reproduces."""
    table = table.drop(columns=grid_columns(table))
    if "published" not in table:
        return []
    sentences = []
    compared = table[table["published"].notna()]
    for fit, rows in compared.groupby("criterion" if "criterion" in table else "fit", sort=False):
        size = rows["z"].abs().dropna()
        parts = []
        if len(size):
            parts.append(
                f"{(size <= AGREEMENT).sum()} of {len(size)} values lie within {AGREEMENT} standard errors "
                f"of the published ones (largest distance {size.max():.1f})"
            )
        if len(size) < len(rows):
            parts.append(f"{len(rows) - len(size)} values have too few replicates for a standard error")
        sentences.append(f"{fit}: {'; '.join(parts)}.")
    return sentences
