"""What the CSV files of studies and of single fits share."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recoup.errors import RecoupError
from recoup.store.records import HYPOTHESIS_STATISTICS, STATISTICS

_STATISTICS = (*STATISTICS, "ess")

# What a row is about: its dimensions, the prefix of its variables, and its columns.
TABLES = {
    "parameters": (("parameter",), "", (*_STATISTICS, "loglik", "bic")),
    "derived": (("derived",), "derived_", _STATISTICS),
    "subjects": (("subject", "subject_parameter"), "subject_", _STATISTICS),
    "hypotheses": (("hypothesis",), "hypothesis_", HYPOTHESIS_STATISTICS),
}
_FORMULA = re.compile(r"(?![-+]?[\d.]+(e[-+]?\d+)?\Z)(\s*[-+=@]|[\t\r])")  # but not a signed number


def inert(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def inert_labels(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype.kind not in "UO":
        return values
    safe = {value: inert(value) for value in set(values.tolist())}
    return np.array([safe[value] for value in values.tolist()], object)


def csv_path(file: str | os.PathLike[str]) -> Path:
    if Path(file).suffix.lower() != ".csv":  # a slip must not replace a study file or a cube
        raise RecoupError(f"the output is a CSV file, so its name must end in .csv, unlike '{file}'")
    return Path(file).expanduser()
