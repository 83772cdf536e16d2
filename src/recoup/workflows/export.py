"""Results as a CSV file."""

import os
from pathlib import Path

import xarray as xr

from recoup.errors import RecoupError
from recoup.store.table import write_table
from recoup.workflows.report import load


def export(
    results: xr.Dataset | str | os.PathLike[str], file: str | os.PathLike[str], table: str = "parameters"
) -> int:
    """Write a cube or a results folder as a long table, and return its number of rows.

    `table` is "parameters", "derived", "subjects" or "hypotheses".
    """
    path = csv_path(file)
    return write_table(results if isinstance(results, xr.Dataset) else load(results), path, table)


def csv_path(file: str | os.PathLike[str]) -> Path:
    if Path(file).suffix.lower() != ".csv":  # a slip must not replace a study file or a cube
        raise RecoupError(f"the export is a CSV file, so its name must end in .csv, unlike '{file}'")
    return Path(file).expanduser()
