"""Loading: from files or a DataFrame to the checked columns of one model."""

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from recoup.data import checks
from recoup.data.reading import Reading
from recoup.data.row_expressions import words_in
from recoup.data.sheet import FILE, Sheet
from recoup.data.tables import FrameTable, Table, TextTable, require_within_limits
from recoup.data.wording import folded
from recoup.errors import RecoupError
from recoup.models.model import Model

if TYPE_CHECKING:
    import pandas

_SUFFIX = r"[ _.-]?(id|idx|nr|no|num|number|code|name)?"
_SUBJECT = rf"[ps]?id|(sub|subj|subject|participant|ppt?|person|player|animal|rat|worker|user){_SUFFIX}"
_IDENTIFIER = rf"{_SUBJECT}|replicate|data ?set"
_GROUP = rf"(group|grp|cohort|diagnosis|genotype|strain){_SUFFIX}"


@dataclass(frozen=True)
class Dataset:
    columns: dict[str, NDArray[Any]]
    notes: list[str]
    """What was read, skipped, removed and recoded."""
    origin: Callable[[int], str]
    """From a position in the columns, the file and line, or the DataFrame's row."""
    identifiers: dict[str, NDArray[Any]]
    """Columns that seem to tell subjects or data sets apart, whether or not they were asked for."""

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))


def load(
    source: "str | Path | Sequence[str | Path] | pandas.DataFrame",
    model: Model,
    reading: Reading | None = None,
    *,
    labels: Collection[str] = (),
    predictors: Collection[str] = (),
    settings: Mapping[str, Any] | None = None,
    responses: bool = True,
) -> Dataset:
    """Read, derive, filter and check.

    Labels stay text. Predictors are numbers if every cell is one. A name with several roles has the first
    of: the model's column, per-trial setting, label, predictor. `settings` are the design settings that the
    user gave; defaults are filled in for the model's rules, and a column takes the place of a single value.
    Without `responses`, the model's own columns are not read.
    """
    reading, settings = reading or Reading(), settings or {}
    per_trial = [setting for setting in model.settings if setting.per_trial]
    own = model.columns if responses else ()
    required = [*(column.name for column in own), *labels, *predictors]
    tables, stems = _tables(source, reading, required)
    separators = list(labels)
    if len(tables) > 1 and FILE not in required:
        labels, required = [*labels, FILE], [*required, FILE]
    names = _names(tables, reading, required)
    identifiers, subjects = _matching(_IDENTIFIER, names), _matching(_SUBJECT, labels)
    between = _matching(_GROUP, names) if subjects else []
    required = [*required, *identifiers, *between]
    sheet = Sheet(tables, stems, reading, required=required, optional=[s.name for s in per_trial])

    groups = [sheet[name] for name in labels]
    columns = {
        column.name: checks.model_column(sheet, column, groups, milliseconds=reading.milliseconds)
        for column in own
    }
    for setting in per_trial:
        if sheet.get(setting.name):
            columns[setting.name] = checks.setting_column(sheet, setting)
            instead = ", in place of the single value" if setting.name in settings else ""
            sheet.notes.append(f"{setting.name} comes from the data, row by row{instead}")
    if responses:
        try:
            design = model.complete_settings({**settings, **columns}, for_fit=True)
        except RecoupError as error:
            absent = [s.name for s in per_trial if s.name not in (*settings, *columns) and s.default is None]
            column = f', or row by row with --derive "{absent[0]} = ..."' if absent else ""
            raise RecoupError(f"{error}. Give it with --design NAME=VALUE{column}") from None
        checks.check_rules(sheet, model, {**settings, **design, **columns})
    columns |= {name: checks.label_column(sheet, name) for name in labels if name not in columns}
    columns |= {name: checks.predictor_column(sheet, name) for name in predictors if name not in columns}
    for group in between:
        checks.require_one_group(sheet, subjects[0], group, separators)
    found = {name: sheet[name].texts(sheet.kept) for name in identifiers}
    places, kept = sheet.places, sheet.kept
    return Dataset(columns, sheet.notes, lambda row: places.origin(kept[row]), found)


def _names(tables: Sequence[Table], reading: Reading, required: Collection[str]) -> list[str]:
    shared = [name for name in tables[0].header if all(len(table.positions(name)) == 1 for table in tables)]
    names = {folded(name): name for name in (*shared, *reading.columns, *reading.derive, *required)}
    return list(names.values())


def _matching(pattern: str, names: Collection[str]) -> list[str]:
    return [name for name in names if re.fullmatch(pattern, name, re.IGNORECASE)]


def _tables(source: Any, reading: Reading, required: Collection[str]) -> tuple[list[Table], list[str]]:
    """The tables, and for files what the column `file` calls them."""
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        return [FrameTable(source)], []
    given = [source] if isinstance(source, str | os.PathLike) else list(source or ())
    if (
        isinstance(source, Mapping)
        or not given
        or not all(isinstance(path, str | os.PathLike) for path in given)
    ):
        raise RecoupError("the data must be a file, a list of files or a pandas DataFrame")
    paths = [Path(path).expanduser() for path in given]
    for path, count in Counter(path.resolve() for path in paths).items():
        if count > 1:
            raise RecoupError(f"{path} is given {count} times")
    size = sum(path.stat().st_size for path in paths if os.path.isfile(path))  # noqa: PTH113 (never raises)
    require_within_limits(paths[0] if len(paths) == 1 else f"{len(paths)} files", size=size)

    expressions = (*reading.derive.values(), *reading.where)
    names = {*required, *(word for text in expressions for word in words_in(text))}
    wanted = (names - reading.columns.keys()) | set(reading.columns.values())
    file_names = _unique(paths, lambda path: path.name, str)
    stems = _unique(
        paths,
        lambda path: path.stem,
        lambda path: f"{path.resolve().parent.name}/{path.stem}",
        lambda path: path.name,
        str,
    )
    return [TextTable(path, name, reading.encoding, wanted) for path, name in zip(paths, file_names)], stems


def _unique(paths: Sequence[Path], *namings: Callable[[Path], str]) -> list[str]:
    """The names from the first naming that tells all paths apart."""
    options = ([naming(path) for path in paths] for naming in namings)
    return next(names for names in options if len(set(names)) == len(paths))
