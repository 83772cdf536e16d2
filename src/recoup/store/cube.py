"""The cube: every result of a study in one labelled xarray Dataset."""

import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from recoup.errors import RecoupError
from recoup.store.blocks import Block, Layout, Outcome
from recoup.store.folder import Folder, replacing
from recoup.store.inventory import Inventory, states_of
from recoup.store.plan import FORMAT, Plan
from recoup.store.records import VARIABLES
from recoup.study.grid import GENERATOR, Value, show

PENDING_STATUS = "pending"
UNPLANNED_STATUS = "unplanned"
"""Of replicates past the number that their cell has."""


def build_cube(plan: Plan, blocks: Iterable[Block]) -> xr.Dataset:
    """Reads the blocks twice, for the labels and then for the values, and keeps none of them."""
    places: dict[str, list[tuple[int, int]]] = {}
    for cell, keys in enumerate(plan.keys):
        for fit, key in enumerate(keys):
            places.setdefault(key, []).append((cell, fit))
    inventory, layouts = _survey(plan, blocks)
    distinct = list(dict.fromkeys(layout for key in places for layout in layouts[key]))
    labels = _positions_of_labels(distinct)
    in_use = {name for layout in distinct for name in layout.variables}

    shape = (len(plan.keys), plan.replicates, len(plan.fits))
    numbers = {
        name: np.full((*shape, *(len(labels[dimension]) for dimension in dimensions)), np.nan)
        for name, dimensions in VARIABLES.items()
        if name in in_use
    }
    texts = np.full((len(Outcome._fields), *shape), "", object)
    texts[0] = PENDING_STATUS
    targets = {layout: list(_targets(layout, labels)) for layout in distinct}
    for stored in _planned(plan, blocks):
        best = inventory.states(stored.key, plan.replicates)[stored.replicates - 1]
        block = stored.select(states_of(stored) == best)
        if not len(rows := block.replicates - 1):
            continue
        for cell, fit in places[block.key]:
            texts[:, cell, rows, fit] = np.array(block.outcomes, object)[block.outcome_of_row].T
            for name, columns, positions in targets[block.layout]:
                flat = numbers[name].reshape(*shape, -1)
                flat[cell, rows[:, None], fit, positions] = block.values[:, columns]

    for cell, count in enumerate(plan.counts or ()):  # a cell may share results with one that has more
        texts[:, cell, count:], texts[0, cell, count:] = "", UNPLANNED_STATUS
        for values in numbers.values():
            values[cell, count:] = np.nan

    fitted = np.zeros((shape[0], shape[2], len(labels["parameter"])), bool)
    for key, where in places.items():
        own = [labels["parameter"][n] for x in layouts[key] for n in dict(x.labels).get("parameter", ())]
        for cell, fit in where:
            fitted[cell, fit, own] = True

    variables = {name: (("replicate", "fit", *VARIABLES[name]), values) for name, values in numbers.items()}
    variables |= {name: (("replicate", "fit"), values) for name, values in zip(Outcome._fields, texts)}
    variables["fitted"] = (("fit", "parameter"), fitted)
    return _labelled(plan, variables, labels)


def _planned(plan: Plan, blocks: Iterable[Block]) -> Iterator[Block]:
    last: dict[str, int] = {}
    for cell, keys in enumerate(plan.keys):
        last |= {key: max(plan.planned(cell), last.get(key, 0)) for key in keys}
    for block in blocks:
        if block.key in last and (wanted := block.replicates <= last[block.key]).any():
            yield block.select(wanted)


def _survey(plan: Plan, blocks: Iterable[Block]) -> tuple[Inventory, dict[str, list[Layout]]]:
    """What is done, and each key's layouts in an order that does not depend on their arrival."""
    inventory = Inventory()
    order: dict[str, dict[Layout, tuple[bool, int]]] = {key: {} for key in plan.descriptions}
    for block in _planned(plan, blocks):
        inventory.add(block)
        failed = block.failed
        first = (bool(failed.all()), int(block.replicates[failed == failed.all()].min()))
        order[block.key][block.layout] = min(first, order[block.key].get(block.layout, first))
    return inventory, {key: sorted(seen, key=seen.__getitem__) for key, seen in order.items()}


def _positions_of_labels(layouts: list[Layout]) -> dict[str, dict[str, int]]:
    labels: dict[str, dict[str, int]] = {"parameter": {}}
    for layout in layouts:
        for dimension, names in layout.labels:
            positions = labels.setdefault(dimension, {})
            for name in names:
                positions.setdefault(name, len(positions))
    return labels


def _targets(
    layout: Layout, labels: dict[str, dict[str, int]]
) -> Iterator[tuple[str, slice, NDArray[np.intp]]]:
    """Each variable's columns in a block, and their flat positions among the cube's labels."""
    own = dict(layout.labels)
    for name, columns in layout.columns():
        positions = np.zeros(1, np.intp)
        for dimension in VARIABLES[name]:
            along = np.array([labels[dimension][label] for label in own[dimension]], np.intp)
            positions = np.add.outer(positions * len(labels[dimension]), along).ravel()
        yield name, columns, positions


def _labelled(
    plan: Plan, variables: dict[str, tuple[tuple[str, ...], NDArray[Any]]], labels: dict[str, dict[str, int]]
) -> xr.Dataset:
    grid = {axis.dimension: len(axis.points) for axis in plan.axes}
    coordinates: dict[str, Any] = {}
    for axis in plan.axes:
        coordinates[axis.dimension] = _coordinate(axis.labels)
        if len(axis.names) > 1:
            for name, values in zip(axis.names, zip(*axis.points)):
                coordinates[name] = (axis.dimension, _coordinate(values))
    coordinates["replicate"] = np.arange(1, plan.replicates + 1)
    coordinates["fit"] = list(plan.fits)
    for what in ("model", "method"):
        coordinates[f"fit_{what}"] = ("fit", [fit[what] for fit in plan.fits.values()])
    coordinates |= {dimension: np.array(list(names), str) for dimension, names in labels.items()}
    attributes = {
        "title": plan.title,
        "seed": plan.seed if abs(plan.seed) < 2**63 else str(plan.seed),
        "grid": json.dumps(list(grid)),
        "study": json.dumps(plan.study),
        "notes": json.dumps(plan.notes),
        "fits": json.dumps({fit: plan.descriptions[key] for fit, key in zip(plan.fits, plan.keys[0])}),
        "generators": json.dumps(_generators(plan)),
        "likelihood_kinds": json.dumps(_likelihood_kinds(plan)),
        "versions": json.dumps(plan.versions),
        "format": FORMAT,
    }
    gridded = {
        name: ((*grid, *dimensions), values.reshape(*grid.values(), *values.shape[1:]))
        for name, (dimensions, values) in variables.items()
    }
    cube = xr.Dataset(gridded, coordinates, attributes)
    for name in Outcome._fields:  # as a plain array, whichever string type pandas would infer
        cube.variables[name].data = gridded[name][1]
    return cube


def _generators(plan: Plan) -> dict[str, Any]:
    """Each named generator, as it is in one of its cells."""
    points = itertools.product(*(axis.points for axis in plan.axes))
    return {
        show(point[0]): plan.descriptions[keys[0]].get("generator", {})
        for cell, keys in zip(points, plan.keys)
        for axis, point in zip(plan.axes, cell)
        if axis.dimension == GENERATOR
    }


def _likelihood_kinds(plan: Plan) -> dict[str, str]:
    """Of each fit, over all cells."""
    kinds = {key: found.get("fit", {}).get("likelihood_kind", "") for key, found in plan.descriptions.items()}
    return {
        fit: " or ".join(dict.fromkeys(kinds[key] for key in keys))
        for fit, keys in zip(plan.fits, zip(*plan.keys))
    }


def _coordinate(values: Sequence[Value]) -> NDArray[Any]:
    if any(isinstance(value, str) for value in values):
        return np.array([show(value) for value in values])
    numbers = np.array(values)
    return numbers.astype(float) if numbers.dtype == object else numbers  # integers beyond 64 bits


def write_cube(cube: xr.Dataset, path: Path) -> None:
    # Nobody else knows of the draft, and network file systems often have no locks to give.
    with replacing(path) as draft, draft.open("w+b") as file:
        cube.to_netcdf(file, engine="h5netcdf")


def load_cube(folder: Folder) -> xr.Dataset:
    """All that the folder holds by now."""
    if not folder.has_only_cube():
        return build_cube(folder.plan(), folder.parts())
    try:
        with folder.cube_path.open("rb") as file:
            cube = xr.load_dataset(file, engine="h5netcdf")
    except (OSError, ValueError) as error:
        raise RecoupError(f"cannot read {folder.cube_path}: {error}") from None
    if cube.attrs.get("format") != FORMAT:
        raise RecoupError(f"{folder.cube_path} is not a recoup cube of format {FORMAT}")
    return cube
