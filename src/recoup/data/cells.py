"""The cells of one column, which can be read as text, as numbers or as codes."""

import functools
import math
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recoup.data.tables import Table
from recoup.data.wording import folded, shown
from recoup.errors import RecoupError

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "none", "null", ".", "#null!"})
CODES = {"true": 1.0, "false": 0.0, "upper": 1.0, "lower": 0.0}

_OTHER_MARK = {".": ",", ",": "."}
# Such as 1,234, which is one number in Boston and another in Berlin.
_TWO_READINGS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_SPACED = re.compile(r"[-+]?[1-9]\d{0,2}([ ']\d{3})+([.,]\d*)?")
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+(\{other}\d*)?")
    for mark, other in _OTHER_MARK.items()
}


@dataclass(frozen=True, eq=False)
class Cells:
    """Each distinct text is looked at once, and only in the ways that are asked for."""

    name: str
    distinct: Sequence[str]
    codes: NDArray[np.intp]
    """For each row, a position in `distinct`."""
    parse: Callable[[], Floats]
    """The number that each distinct text stands for, or NaN."""
    is_declared_text: bool = False

    def as_text(self, change: Callable[[str], str]) -> "Cells":
        texts = list(map(change, self.distinct))
        return replace(self, distinct=texts, parse=lambda: np.full(len(texts), np.nan), is_declared_text=True)

    def joined(self, other: "Cells") -> "Cells":
        """Both labels as one, which is empty if either is."""
        pairs, codes = np.unique(self.codes * len(other.distinct) + other.codes, return_inverse=True)
        parts = [
            (self.distinct[i], other.distinct[j]) for i, j in zip(*np.divmod(pairs, len(other.distinct)))
        ]
        return replace(self, distinct=[":".join(both) * all(both) for both in parts], codes=codes).as_text(
            str
        )

    def text(self, row: int) -> str:
        return self.distinct[int(self.codes[row])]

    def each(self, function: Callable[[str], Any], dtype: type) -> NDArray[Any]:
        values: NDArray[Any] = np.array(list(map(function, self.distinct)), dtype)
        return values[self.codes]

    def texts(self, rows: NDArray[np.intp]) -> NDArray[np.str_]:
        used, codes = np.unique(self.codes[rows], return_inverse=True)
        return np.array([self.distinct[code] for code in used], str)[codes]

    @functools.cached_property
    def blank(self) -> Mask:
        return self.each(lambda text: not text, bool)

    @functools.cached_property
    def missing(self) -> Mask:
        return self.each(lambda text: text.lower() in MISSING, bool)

    @functools.cached_property
    def numbers(self) -> Floats:
        return self.parse()[self.codes]

    @functools.cached_property
    def numbers_or_codes(self) -> Floats:
        if not np.isnan(self.numbers).any():
            return self.numbers
        codes = self.each(lambda text: CODES.get(text.lower(), math.nan), float)
        return np.where(np.isnan(self.numbers), codes, self.numbers)

    @functools.cached_property
    def comparable(self) -> NDArray[np.object_]:
        return self.each(folded, object)


def from_tables(name: str, columns: Mapping[Table, Sequence[str]], decimal: str | None) -> Cells:
    """One column of several tables, each of which may write its numbers in its own way."""
    parts: list[tuple[Table, list[str], NDArray[np.intp]]] = []
    for table, column in columns.items():
        positions = {text: position for position, text in enumerate(dict.fromkeys(column))}
        codes = np.fromiter(map(positions.__getitem__, column), np.intp, len(column))
        parts.append((table, [unicodedata.normalize("NFC", text.strip()) for text in positions], codes))

    def parse() -> Floats:
        for table, texts, codes in parts:
            doubtful = None if decimal else _doubtful(texts, table.separator)
            if doubtful is not None:
                raise RecoupError(
                    f"{table.origin(int(np.argmax(codes == doubtful)))}, column {name}: the mark in "
                    f"{shown(texts[doubtful])} may start decimals or group thousands. "
                    'Name the decimal mark with --decimal "." or --decimal ","'
                )
        return np.array([_number(text, decimal) for _, texts, _ in parts for text in texts], float)

    starts = np.cumsum([0, *(len(texts) for _, texts, _ in parts)])
    all_codes = np.concatenate([codes + start for (_, _, codes), start in zip(parts, starts)])
    return Cells(name, [text for _, texts, _ in parts for text in texts], all_codes, parse)


def from_numbers(name: str, values: Floats) -> Cells:
    numbers, codes = np.unique(values, return_inverse=True)
    texts = ["" if math.isnan(number) else f"{number + 0:.15g}" for number in numbers.tolist()]
    return Cells(name, texts, codes, lambda: np.where(np.isfinite(numbers), numbers, np.nan))


def _number(text: str, decimal: str | None) -> float:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("’", "'")
    if (" " in text or "'" in text) and _SPACED.fullmatch(text):
        text = text.replace(" ", "").replace("'", "")
    if "," in text or decimal == ",":
        decimal = decimal or max(".,", key=text.rfind)
        grouping = _OTHER_MARK[decimal]
        if grouping in text and not _GROUPED[grouping].fullmatch(text):
            return math.nan
        text = text.replace(grouping, "").replace(decimal, ".")
    try:
        number = float(text)
    except ValueError:
        return math.nan
    return number if math.isfinite(number) and "_" not in text else math.nan


def _doubtful(texts: Sequence[str], separator: str) -> int | None:
    """The first number with two readings, unless the column or the kind of file settles them."""
    if separator != ";" and not any("," in text for text in texts):
        return None
    numeric = [text for text in texts if not math.isnan(_number(text, None))]
    settled = {
        max(".,", key=text.rfind)
        for text in numeric
        if ("." in text or "," in text) and not _TWO_READINGS.fullmatch(text)
    }
    has_hundreds = any(text.isdigit() and len(text) >= 3 for text in numeric)
    for position, text in enumerate(texts):
        unsettled = _TWO_READINGS.fullmatch(text) and text[-4] not in settled
        if unsettled and (settled or has_hundreds or separator != ";"):
            return position
    return None
