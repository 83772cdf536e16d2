"""The cube and the report of a results folder, complete or not."""

import xarray as xr

from recoup.errors import RecoupError
from recoup.store.cube import PENDING_STATUS, load_cube, write_cube
from recoup.store.folder import Folder
from recoup.workflows.paths import PathLike


def load(folder: PathLike) -> xr.Dataset:
    """The cube of all that a results folder holds by now, even while its study runs."""
    return load_cube(Folder(folder))


def rebuild_report(folder: PathLike) -> xr.Dataset:
    """Write the cube and the report again from the stored results, and return the cube."""
    cube = load(folder)
    if (cube["status"] == PENDING_STATUS).all():
        raise RecoupError(f"{folder} has no results yet")
    publish(cube, Folder(folder))
    return cube


def publish(cube: xr.Dataset, folder: Folder) -> None:
    write_cube(cube, folder.cube_path)

    from recoup.report import write_report

    write_report(cube, folder.path)
