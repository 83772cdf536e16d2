"""Between the labelled cube and plain arrays, in which the grid is one axis of cells."""

import itertools
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from recoup.errors import located, require_known
from recoup.store.cube import PENDING_STATUS, UNPLANNED_STATUS
from recoup.store.records import FAILED, OK, VARIABLES
from recoup.store.table import grid_names
from recoup.study.grid import Axis, Value
from recoup.study.outputs import choose_points

Array = NDArray[Any]
Names = str | Sequence[str] | None


def attribute(cube: xr.Dataset, name: str, default: Any) -> Any:
    """One of the attributes that hold JSON."""
    return json.loads(cube.attrs[name]) if name in cube.attrs else default


def labels(cube: xr.Dataset, dimension: str) -> list[Any]:
    return list(np.atleast_1d(cube[dimension].values).tolist()) if dimension in cube.coords else []


def grid_axes(cube: xr.Dataset) -> tuple[Axis, ...]:
    axes = []
    for dimension in attribute(cube, "grid", []):
        if dimension in cube.dims:  # selecting one value drops a dimension
            names = tuple(grid_names(cube, dimension))
            axes.append(Axis(names, tuple(zip(*(labels(cube, name) for name in names)))))
    return tuple(axes)


def cells(axes: Sequence[Axis]) -> list[dict[str, Value]]:
    """The grid values of every cell. The last axis varies fastest."""
    names = [name for axis in axes for name in axis.names]
    return [dict(zip(names, sum(points, ()))) for points in itertools.product(*(a.points for a in axes))]


def choose(kind: str, wanted: Names, valid: Sequence[str]) -> list[str]:
    if wanted is None:
        return list(valid)
    listed = [wanted] if isinstance(wanted, str) else list(wanted)
    for name in listed:
        require_known(kind, name, valid)
    return listed


def select(cube: xr.Dataset, fit: Names = None, where: Mapping[str, Any] | None = None) -> xr.Dataset:
    """A part of the cube, by the `fit` and `where` keys of a declared figure or table."""
    fits = labels(cube, "fit")
    with located("where"):
        kept = choose_points(grid_axes(cube), where or {})
    if chosen := [fits.index(name) for name in choose("fit", fit, fits)] if "fit" in cube.dims else []:
        kept["fit"] = chosen
    return cube.isel({name: at for name, at in kept.items() if at != list(range(cube.sizes[name]))})


def array(cube: xr.Dataset, name: str, own: Sequence[str] = ()) -> Array:
    """A variable by fit, cell, replicate and its own dimensions. One that is not in use is blank."""
    grid = [dimension for dimension in attribute(cube, "grid", []) if dimension in cube.dims]
    own = own or VARIABLES.get(name, ())
    sizes = {dimension: cube.sizes.get(dimension, 1) for dimension in (*grid, "replicate", "fit", *own)}
    variable = cube[name].variable if name in cube else xr.Variable((), np.nan)
    shape = (math.prod(sizes[dimension] for dimension in grid), *list(sizes.values())[len(grid) :])
    values: Array = variable.set_dims(sizes).values  # type: ignore[no-untyped-call]
    return np.moveaxis(values.reshape(shape), 2, 0)


def count_fits(cube: xr.Dataset) -> list[dict[str, Array]]:
    """For each fit, the counts per cell. Flagged fits failed a check but have estimates, and are used."""
    counts = []
    for status in array(cube, "status"):
        ok, pending, failed = ((status == name).sum(axis=1) for name in (OK, PENDING_STATUS, FAILED))
        planned = (status != UNPLANNED_STATUS).sum(axis=1)
        flagged = planned - ok - pending - failed
        counts.append({"planned": planned, "pending": pending, "failed": failed, "flagged": flagged})
    return counts


def tabulate(cube: xr.Dataset, blocks: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    """A table with the grid's names in front, from blocks whose columns hold one value, or one per cell.

    A block's optional column `present` says in which cells it has a row.
    """
    grid = pd.DataFrame(cells(grid_axes(cube)))
    frames = [pd.DataFrame({"present": True, **block}, index=grid.index) for block in blocks]
    if not frames:
        return grid.iloc[:0]
    table = pd.concat(frames).sort_index(kind="stable")
    table = table[table.pop("present").to_numpy()]
    grid = grid.rename(columns=lambda name: f"grid_{name}" if name in table else name)
    return pd.concat([grid.loc[table.index].reset_index(drop=True), table.reset_index(drop=True)], axis=1)


def grid_columns(table: pd.DataFrame) -> list[str]:
    """The columns in front of `fit`, which say to which cell a row belongs."""
    return list(itertools.takewhile(lambda name: name != "fit", table.columns))
