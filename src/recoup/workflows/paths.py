"""Where results may be written, so that none takes the place of a user's own file."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from recoup.errors import RecoupError
from recoup.store.columns import TABLES, csv_path

PathLike = str | os.PathLike[str]

PREDICTIVE = "predictive"
FIT_TABLES = (*TABLES, PREDICTIVE)
_LONGEST_HEADER = 100_000


def fit_output(file: PathLike, inputs: Sequence[Path]) -> Path:
    path = csv_path(file)
    _refuse_inputs(path, inputs)
    # As in `--out *.csv`, where the shell makes the first data file the output.
    if (header := _first_line(path)) and header in map(_first_line, inputs):
        raise RecoupError(f"{path} begins as the data do, and would be written over. Choose another name")
    return path


def study_output(file: PathLike, document: dict[str, Any]) -> Path:
    """It goes by name, as a results folder does not know where its study's pilot and layout lie."""
    path = csv_path(file)
    named = {Path(text).name.casefold() for text in _texts(document)}
    if path.exists() and not named.isdisjoint({path.name.casefold(), path.resolve().name.casefold()}):
        raise RecoupError(f"the study reads {path.name}, and it would be written over. Choose another name")
    return path


def report_folder(folder: PathLike, inputs: Sequence[Path]) -> Path:
    """Refuse a folder in which a fit's report would replace anything but an earlier report."""
    path = Path(folder).expanduser()
    if path.exists() and not path.is_dir():
        raise RecoupError(f"{path} is a file, and the report needs a folder")
    present = report_files(path)
    for file in present:
        _refuse_inputs(file, inputs)
    if present and not _first_line(path / "summary.txt").startswith(b"Model: "):
        raise RecoupError(f"the report would write over {present[0]}. Choose another folder")
    return path


def report_tables(folder: Path) -> list[Path]:
    return [folder / f"{name}.csv" for name in FIT_TABLES]


def report_files(folder: Path) -> list[Path]:
    """Those of a fit's report that are there now."""
    files = (*report_tables(folder), *folder.glob("figures/fit_*.png"), folder / "summary.txt")
    return [path for path in files if path.exists()]


def _refuse_inputs(path: Path, inputs: Sequence[Path]) -> None:
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise RecoupError(f"{path} is an input file, and would be written over. Choose another name")


def _first_line(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.readline(_LONGEST_HEADER).strip()


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
