"""Results as a CSV file."""

import xarray as xr

from recoup.analysis.cube import attribute
from recoup.store.table import write_table
from recoup.workflows.paths import PathLike, study_output
from recoup.workflows.report import load


def export(results: xr.Dataset | PathLike, file: PathLike, table: str = "parameters") -> int:
    """Write a cube or a results folder as a long table, and return its number of rows.

    `table` is "parameters", "derived", "subjects" or "hypotheses".
    """
    cube = results if isinstance(results, xr.Dataset) else load(results)
    return write_table(cube, study_output(file, attribute(cube, "study", {})), table)
