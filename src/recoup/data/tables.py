"""A text file or a DataFrame as a header and columns of text, with the place of every row."""

import csv
import io
import itertools
from abc import ABC, abstractmethod
from array import array
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from recoup.data.layout import HEAD_LINES, SEPARATORS, find_layout, records, uncommented
from recoup.data.wording import counted, folded
from recoup.errors import RecoupError
from recoup.models.model import MAX_TRIALS

MAX_BYTES = 500_000_000
MAX_ROWS = MAX_TRIALS
_SUMMARIES = frozenset({"total", "totals", "grand total", "sum", "mean", "average", "median", "sd"})


def require_within_limits(name: object, *, size: int = 0, rows: int = 0) -> None:
    if size > MAX_BYTES or rows > MAX_ROWS:
        raise RecoupError(
            f"{name}: one fit reads at most {MAX_BYTES / 1e6:g} MB and {MAX_ROWS:,} rows; "
            "leave out unused columns, or fit the subjects in parts"
        )


class Table(ABC):
    name: str
    header: list[str]
    notes: list[str]
    rows: int
    """Known after `read`."""
    separator = ""
    summary_rows: Mapping[int, str] = {}
    """Rows that seem to be a spreadsheet's totals, with the word that starts them. Known after `read`."""

    @abstractmethod
    def read(self, positions: Sequence[int]) -> list[list[str]]:
        """The cells of these columns. A missing value is empty."""

    @abstractmethod
    def origin(self, row: int) -> str: ...

    def positions(self, name: str) -> list[int]:
        """The columns with this header. Letter case counts only where it tells two apart."""
        alike = [index for index, header in enumerate(self.header) if folded(header) == folded(name)]
        return [index for index in alike if self.header[index] == name] or alike


class TextTable(Table):
    def __init__(self, path: Path, name: str, encoding: str, wanted: Collection[str]) -> None:
        self.name = name
        self.notes = []
        lines = _open(path, name, encoding)
        head = list(itertools.islice(lines, HEAD_LINES))
        layout = find_layout(head, wanted)
        if layout is None:
            raise RecoupError(f"{name} is empty, or has no header in its first {HEAD_LINES} lines")
        self.separator = layout.separator
        self._lines_above = layout.line - 1
        from_header = itertools.chain([uncommented(head[layout.line - 1])], head[layout.line :], lines)
        self._reader = records(from_header, layout.separator)
        self._header_row = next(self._reader)
        self.header = [""] * layout.row_names + [cell.strip() for cell in self._header_row]
        # Here a cell that is left out moves the others, and nothing shows which one it was.
        self._needs_every_cell = layout.row_names or layout.separator == " "
        self._lines = array("q")
        if self._lines_above:
            self.notes.append(f"{name}: skipped {counted(self._lines_above, 'line')} above the header")
        if layout.row_names:
            self.notes.append(f"{name}: the first cell of each row is read as a row name")

    def origin(self, row: int) -> str:
        return f"{self.name}, line {self._lines[row]}"

    def read(self, positions: Sequence[int]) -> list[list[str]]:
        columns: list[list[str]] = [[] for _ in positions]
        keepers = [(column.append, position) for column, position in zip(columns, positions)]
        reader, width, offset = self._reader, len(self.header), self._lines_above + 1
        skipped = {"empty row": 0, "repeated header": 0}
        summaries: dict[str, list[int]] = {}
        next_line = reader.line_num + offset
        try:
            for row in reader:
                line, next_line = next_line, reader.line_num + offset
                if not "".join(row).strip():
                    skipped["empty row"] += 1
                elif row == self._header_row:
                    skipped["repeated header"] += 1
                else:
                    cells = row if len(row) == width else self._fitted(row, line)
                    if (first := row[0].lower().strip(": ")) in _SUMMARIES:
                        summaries.setdefault(first, []).append(len(self._lines))
                    self._lines.append(line)
                    for keep, position in keepers:
                        keep(cells[position])
        except csv.Error as error:
            raise RecoupError(
                f"{self.name}, line {next_line}: cannot split the row into cells ({error}). "
                "Look for a quotation mark that is not closed, or that does not end its cell"
            ) from None
        self.rows = len(self._lines)
        # A word that comes again is the name of a condition.
        self.summary_rows = {rows[0]: word for word, rows in summaries.items() if len(rows) == 1}
        self.notes += [f"{self.name}: skipped {counted(n, kind)}" for kind, n in skipped.items() if n]
        return columns

    def _fitted(self, row: list[str], line: int) -> list[str]:
        width = len(self.header)
        if "".join(row[width:]).strip():
            advice = (
                f"Put cells that hold {SEPARATORS[self.separator]} in quotation marks, "
                "and give every column a header, row names too"
            )
        elif len(row) < width and self._needs_every_cell:
            advice = "Write NA for a missing value"
        else:
            return row + [""] * (width - len(row))
        raise RecoupError(
            f"{self.name}, line {line}: the row has {counted(len(row), 'cell')} "
            f"but the header has {width}. {advice}"
        )


def _open(path: Path, name: str, encoding: str) -> io.TextIOWrapper:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise RecoupError(f"cannot read {path}: {error.strerror}") from None
    require_within_limits(name, size=len(raw), rows=max(raw.count(b"\n"), raw.count(b"\r")) - HEAD_LINES)
    try:
        raw.decode(encoding)  # as a whole, so that an error knows its line
    except UnicodeDecodeError as error:
        line = len((raw[: error.start] + b".").splitlines())
        raise RecoupError(
            f"{name}, line {line}: this is not {encoding} text. Save it as CSV UTF-8, also if it is a "
            "workbook. Or name its encoding: --encoding cp1252 for Excel's plain CSV, --encoding utf-16 for "
            "'Unicode text'"
        ) from None
    return io.TextIOWrapper(io.BytesIO(raw), encoding, newline="")


class FrameTable(Table):
    """Cells go through text, which keeps every digit, so that one set of rules serves files and frames."""

    name = "the DataFrame"

    def __init__(self, frame: Any) -> None:
        self.rows = len(frame)
        require_within_limits(self.name, rows=self.rows)
        self.notes = []
        self._index = frame.index
        levels = [level for level in frame.index.names if level is not None and level not in frame.columns]
        self._frame = frame.reset_index(levels) if levels else frame
        self.header = [str(header).strip() for header in self._frame.columns]

    def origin(self, row: int) -> str:
        plain = self._index.is_unique and self._index.nlevels == 1
        return f"row {self._index[row]}" if plain else f"the row at position {row}"

    def read(self, positions: Sequence[int]) -> list[list[str]]:
        columns = (self._frame.iloc[:, position].astype(object) for position in positions)
        return [list(map(str, column.where(column.notna(), "").tolist())) for column in columns]
