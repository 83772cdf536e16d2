"""Data files that a study names. What it needs of them travels with its cells, so workers need no file."""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recoup.data import Reading, load
from recoup.data.sheet import FILE
from recoup.errors import RecoupError
from recoup.models.model import Model
from recoup.posterior.table import Factor
from recoup.study.experiment import SUBJECT
from recoup.study.schema import FileTable


@dataclass(frozen=True, eq=False)
class Input:
    name: str
    columns: Mapping[str, NDArray[Any]]
    """Only those that are used. The subject's is text, whatever the file has."""

    @property
    def rows(self) -> int:
        return len(self.columns[SUBJECT])

    @property
    def content(self) -> str:
        """A digest of the values, which line ends, separators and unused columns do not change."""
        digest = hashlib.sha256()
        for name, values in sorted(self.columns.items()):
            digest.update(repr((name, values.tolist())).encode())
        return digest.hexdigest()[:24]


def read_input(
    table: FileTable,
    folder: Path,
    model: Model,
    *,
    labels: Collection[str],
    predictors: Collection[str],
    settings: Mapping[str, Any] | None,
) -> Input:
    """Without `settings`, the responses are neither read nor needed."""
    reading = Reading(**table.model_dump(include={field.name for field in fields(Reading)}))
    paths = [folder / Path(file).expanduser() for file in table.file]
    dataset = load(
        paths,
        model,
        reading,
        labels=labels,
        predictors=predictors,
        settings=settings,
        responses=settings is not None,
    )
    name, found = ", ".join(table.file), {**dataset.identifiers, **dataset.columns}
    if not found:
        raise RecoupError(f"{name} has no column {SUBJECT}, and no condition or setting that the study uses")
    rows = len(next(iter(found.values())))
    subjects = next((values for column, values in found.items() if column.casefold() == SUBJECT), None)
    for column in () if subjects is not None else found.keys() & {*dataset.identifiers, FILE}:
        if 1 < len(set(found[column].tolist())) < rows:
            raise RecoupError(
                f"{name} has no column {SUBJECT}. If {column} tells its subjects apart, add "
                f'derive = {{ {SUBJECT} = "text(`{column}`)" }}; if there is one subject, '
                f'derive = {{ {SUBJECT} = "1" }}'
            )
    columns = {
        column: values for column, values in dataset.columns.items() if column != FILE or FILE in labels
    }
    return Input(name, {**columns, SUBJECT: np.full(rows, "1") if subjects is None else subjects.astype(str)})


def in_order(name: str, values: NDArray[Any], levels: tuple[str, ...]) -> Factor:
    """A column with the levels that a study lists, so that both have the same reference."""
    found = Factor.of(values)
    if set(found.levels) != set(levels):
        raise RecoupError(
            f"{name} has the levels {', '.join(found.levels[:12])} in the file, "
            f"and {', '.join(levels)} in the design"
        )
    return Factor(levels, np.array([levels.index(level) for level in found.levels])[found.codes])
