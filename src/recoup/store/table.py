"""The cube as long tables."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import xarray as xr

from recoup.errors import RecoupError, require_known
from recoup.store.columns import TABLES, inert, inert_labels
from recoup.store.cube import PENDING_STATUS, UNPLANNED_STATUS
from recoup.store.folder import replacing

_ROWS_AT_ONCE = 200_000


def write_table(cube: xr.Dataset, path: Path, what: str = "parameters") -> int:
    """Write a CSV file, and return its number of rows."""
    require_known("table", what, TABLES)
    if not all(dimension in cube.coords for dimension in TABLES[what][0]):
        raise RecoupError(f"these results have no {what} to export")
    return write_csv(path, _tables(cube, what))


def write_csv(path: Path, tables: Iterable[pa.Table]) -> int:
    """One file from tables with the same columns. Returns its number of rows."""
    rows = 0
    with replacing(path) as draft, draft.open("wb") as file:
        for table in tables:
            if not file.tell():
                header = table.slice(0, 0).to_pandas().rename(columns=inert)
                file.write(header.to_csv(index=False, lineterminator="\n").encode())
            pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False))
            rows += len(table)
    return rows


def _tables(cube: xr.Dataset, what: str) -> Iterator[pa.Table]:
    own, prefix, statistics = TABLES[what]
    dimensions = [d for d in (*json.loads(cube.attrs["grid"]), "replicate", "fit", *own) if d in cube.coords]
    cube = cube.expand_dims([d for d in dimensions if d not in cube.dims])  # as selecting one value leaves it
    present = (
        (cube["status"] != PENDING_STATUS)
        & (cube["status"] != UNPLANNED_STATUS)
        & _applies(cube, own, prefix, statistics)
    )
    mask = present.transpose(*dimensions).to_numpy()
    labels = [name for dimension in dimensions for name in grid_names(cube, dimension)]
    sources = {str(name).replace("subject_parameter", "parameter"): name for name in labels}
    sources |= {name: prefix + name for name in statistics} | {"status": "status"}
    arrays = {name: cube[name].to_numpy() for name in sources.values() if name in cube.variables}
    arrays |= {name: inert_labels(arrays[name]) for name in labels}

    for start in range(0, max(mask.size, 1), _ROWS_AT_ONCE):
        flat = start + np.flatnonzero(mask.flat[start : start + _ROWS_AT_ONCE])
        index = dict(zip(dimensions, np.unravel_index(flat, mask.shape)))
        yield pa.table(
            {
                column: pa.array(arrays[name][tuple(index[d] for d in cube[name].dims)], from_pandas=True)
                if name in arrays
                else pa.nulls(len(flat), pa.float64())
                for column, name in sources.items()
            }
        )


def _applies(cube: xr.Dataset, own: tuple[str, ...], prefix: str, statistics: tuple[str, ...]) -> Any:
    """Whether a cell's fit has a label at all, so that a failed replicate gets its row too."""
    if own == ("parameter",):
        return cube["fitted"]
    applies = xr.DataArray(np.zeros([cube.sizes[dimension] for dimension in own], bool), dims=own)
    for name in statistics:
        if prefix + name in cube:
            applies = applies | cube[prefix + name].notnull().any("replicate")
    return applies


def grid_names(cube: xr.Dataset, dimension: str) -> list[str]:
    joined = [str(name) for name, c in cube.coords.items() if c.dims == (dimension,) and name != dimension]
    return next(_spellings(f"{dimension}_", joined), [dimension])


def _spellings(text: str, names: list[str]) -> Iterator[list[str]]:
    """The orders in which the names, each followed by _, spell the text."""
    if not text and not names:
        yield []
    for name in names:
        if text.startswith(f"{name}_"):
            others = [other for other in names if other != name]
            yield from ([name, *rest] for rest in _spellings(text.removeprefix(f"{name}_"), others))
