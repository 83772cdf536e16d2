"""Results as a CSV file."""

import os

import xarray as xr

from recoup.store.columns import csv_path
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
