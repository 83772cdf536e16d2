"""Where a file's header is, and what separates its cells. The names that we look for decide both."""

import csv
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from recoup.data.wording import folded

SEPARATORS = {",": "commas", "\t": "tabs", ";": "semicolons", "|": "bars", " ": "spaces"}
HEAD_LINES = 200
_SAMPLE_ROWS = 20
_NUMBER = re.compile(r"\s*[-+]?\d*[.,]?\d+([eE][-+]?\d+)?\s*")


@dataclass(frozen=True)
class Layout:
    separator: str
    line: int
    """The header's, counted from 1."""
    row_names: bool
    """Whether each row starts with a cell that has no header, as R's write.table saves it."""


def records(lines: Iterable[str], separator: str) -> Any:
    """A csv reader. It is strict, or a stray quote would swallow the rows after it."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip(" \r\n") + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)


def uncommented(header: str) -> str:
    """NumPy's savetxt puts a # before the header."""
    return header.lstrip("\ufeff").removeprefix("#")


def _split(line: str, separator: str) -> list[str]:
    try:
        return next(records([uncommented(line)], separator), [])
    except csv.Error:
        return []


def _has_number(row: Sequence[str]) -> bool:
    return any(map(_NUMBER.fullmatch, row))


def find_layout(head: Sequence[str], wanted: Collection[str]) -> Layout | None:
    """The line that names most of the wanted columns and is best followed by a table of numbers."""
    names = set(map(folded, wanted))
    tables = {
        separator: [
            (number, row)
            for number, line in enumerate(head, 1)
            if "".join(row := _split(line, separator)).strip()
        ]
        for separator in SEPARATORS
    }
    found = {
        (separator, index): len(names.intersection(map(folded, row)))
        for separator, table in tables.items()
        for index, (_, row) in enumerate(table)
    }
    if not found:
        return None

    def rows_below(separator: str, index: int) -> list[tuple[int, list[str]]]:
        return tables[separator][index + 1 : index + 1 + _SAMPLE_ROWS]

    def merit(candidate: tuple[str, int]) -> tuple[bool, float, float]:
        separator, index = candidate
        header = tables[separator][index][1]
        rows = [row for _, row in rows_below(separator, index)] or [[]]
        numeric = sum(map(_has_number, rows)) / len(rows)
        return not _has_number(header), numeric, sum(len(row) == len(header) for row in rows) / len(rows)

    most = max(found.values())
    candidates = [candidate for candidate, count in found.items() if count == most]
    separator, best = max(candidates, key=merit)
    table = tables[separator]
    # A header that comes again further down must not turn the rows above it into a title.
    index = next(
        index
        for other, index in candidates
        if other == separator and (index == best or any(_has_number(row) for _, row in table[index:best]))
    )
    line, header = table[index]
    sample = [(head[number - 1], row) for number, row in rows_below(separator, index)]
    return Layout(separator, line, _has_row_names(header, sample, names))


def _has_row_names(header: list[str], sample: list[tuple[str, list[str]]], wanted: set[str]) -> bool:
    """One cell too many may also mean that the last column lost its header, so ask for more evidence."""
    firsts = [row[0] for _, row in sample]
    if not sample or any(len(row) != len(header) + 1 for _, row in sample):
        return False
    if not all(map(str.isdigit, firsts)) or len(set(firsts)) < len(firsts):
        return False
    # R quotes row names but not numbers.
    if all(line.startswith('"') and line.count('"') < 2 * len(row) for line, row in sample):
        return True
    counts_up = firsts == [str(number + 1) for number in range(len(firsts))]
    first_is_data = folded(header[0]) in wanted and "trial" not in folded(header[0])
    return counts_up and first_is_data and any(row[-1].strip() for _, row in sample)
