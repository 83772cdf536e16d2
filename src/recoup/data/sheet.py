"""All rows of all tables under the names that the user chose, with derived columns and filters applied."""

import dataclasses
import difflib
import functools
import re
from collections.abc import Collection, Sequence
from typing import NoReturn

import numpy as np

from recoup.data.cells import Cells, Mask, from_numbers, from_tables
from recoup.data.reading import Reading
from recoup.data.row_expressions import Outcome, RowExpression
from recoup.data.tables import Table, require_within_limits
from recoup.data.wording import counted, folded, listed, shown, spelled
from recoup.errors import RecoupError, located

FILE = "file"


class Places:
    """Where each row of the joined tables came from."""

    def __init__(self, tables: Sequence[Table]) -> None:
        self.tables = tables
        self.starts = np.cumsum([0, *(table.rows for table in tables)])

    def origin(self, row: int) -> str:
        index = int(np.searchsorted(self.starts, row, side="right")) - 1
        return self.tables[index].origin(int(row - self.starts[index]))


class Sheet:
    def __init__(
        self,
        tables: Sequence[Table],
        stems: Sequence[str],
        reading: Reading,
        *,
        required: Collection[str],
        optional: Collection[str],
    ) -> None:
        """`stems` name the tables in the column `file`. An optional column is read if a table has it."""
        self.notes: list[str] = []
        self._tables, self._reading = tables, reading
        self._mapping = {folded(name): header.strip() for name, header in reading.columns.items()}
        self._named: dict[str, Cells] = {}
        self._derived: dict[str, Cells] = {}
        self._outcomes: dict[Cells, Outcome] = {}
        headers = {
            *(header for table in tables for header in table.header),
            *reading.columns,
            *reading.derive,
        }
        derivations = {name: RowExpression(text, headers) for name, text in reading.derive.items()}
        filters = [RowExpression(text, headers) for text in reading.where]

        supplied = [name for name in optional if any(table.positions(name) for table in tables)]
        final = [*required, *supplied, *(name for test in filters for name in test.names)]
        needed, made = list(reading.columns), set()
        for name, derivation in derivations.items():
            needed += [source for source in derivation.names if folded(source) not in made]
            made.add(folded(name))
        needed += [name for name in final if folded(name) not in made]
        self._read(list(dict.fromkeys(needed)), stems)

        for name, derivation in derivations.items():
            self._derive(name, derivation)
        keep = self._filter(filters)
        self._refuse_summaries(keep)
        self.kept = np.flatnonzero(keep)
        used = [*final, *optional, *(name for step in derivations.values() for name in step.names)]
        for name in (*reading.columns, *reading.derive):
            if folded(name) not in map(folded, used):
                self.notes.append(f"the fit does not use {name}")

    def get(self, name: str) -> Cells | None:
        mapped = (self._named[key] for key in self._reading.columns if folded(key) == folded(name))
        return self._derived.get(folded(name)) or self._named.get(name) or next(mapped, None)

    def __getitem__(self, name: str) -> Cells:
        cells = self.get(name)
        assert cells is not None
        return cells

    def refuse(self, cells: Cells, broken: Mask, problem: str) -> None:
        """Stop at the first of the kept rows that is broken. {} in `problem` stands for its cell."""
        if broken.any():
            self._stop(cells, self.kept[broken], problem)

    def require_present(self, cells: Cells, *, absent: Mask | None = None) -> None:
        """Refuse missing values, and for a derived column name the input that lacks them."""
        self._require_present(cells, cells.missing if absent is None else absent, self.kept)

    def _require_present(self, cells: Cells, absent: Mask, among: np.ndarray) -> None:
        rows = among[absent[among]]
        if not len(rows):
            return
        if outcome := self._outcomes.get(cells):
            self._require_readable(outcome, rows)
            for source, missing in outcome.missing:
                self._require_present(source, missing, rows)
        problem = "{} marks a missing value" if cells.text(rows[0]) else "the value is missing"
        self._stop(
            cells, rows, f'{problem}. To leave out such rows, add --where "present({spelled(cells.name)})"'
        )

    def _require_readable(self, outcome: Outcome, among: np.ndarray) -> None:
        for cells, unreadable in outcome.unreadable:
            if len(rows := among[unreadable[among]]):
                self._stop(cells, rows, "{} is not a number. To compare text, put the value in quotes")

    def _stop(self, cells: Cells, rows: np.ndarray, problem: str) -> NoReturn:
        others = f" (and {counted(len(rows) - 1, 'more row')})" if len(rows) > 1 else ""
        problem = problem.replace("{}", shown(cells.text(rows[0])), 1)
        raise RecoupError(f"{self.places.origin(rows[0])}, column {cells.name}{others}: {problem}")

    def _read(self, names: list[str], stems: Sequence[str]) -> None:
        own_file_column = FILE in self._mapping or (len(stems) == 1 and self._tables[0].positions(FILE))
        from_stems = [name for name in names if folded(name) == FILE and stems and not own_file_column]
        headers = {name: self._mapping.get(folded(name), name) for name in names if name not in from_stems}
        for table in self._tables:
            self._require_headers(table, headers)
        columns: dict[str, dict[Table, list[str]]] = {header: {} for header in headers.values()}
        rows = 0
        for table in self._tables:
            positions = sorted({position for header in columns for position in table.positions(header)})
            cells = dict(zip(positions, table.read(positions)))
            if not table.rows:
                raise RecoupError(f"{table.name} has a header but no rows")
            require_within_limits(table.name, rows=(rows := rows + table.rows))
            for header, parts in columns.items():
                parts[table], *copies = (cells[position] for position in table.positions(header))
                if any(copy != parts[table] for copy in copies):
                    raise RecoupError(
                        f"{table.name}: different columns are named {shown(header)}; rename all but one"
                    )
            self.notes += [f"read {counted(table.rows, 'row')} from {table.name}", *table.notes]
        self.places = Places(self._tables)
        self.rows = rows
        self.table_of_row = np.repeat(np.arange(len(self._tables)), np.diff(self.places.starts))
        for name, header in headers.items():
            self._named[name] = from_tables(header, columns[header], self._reading.decimal)
        for name in from_stems:
            parts = {table: [stem] * table.rows for table, stem in zip(self._tables, stems)}
            self._named[name] = from_tables(FILE, parts, ".")

    def _require_headers(self, table: Table, headers: dict[str, str]) -> None:
        absent = {name: header for name, header in headers.items() if not table.positions(header)}
        if not absent:
            return
        found = [header for header in table.header if header]
        spare = {folded(h): h for h in found if folded(h) not in map(folded, headers.values())}
        name, header = next(iter(absent.items()))
        alike = difflib.get_close_matches(folded(header), spare, n=1, cutoff=0.7)
        alike += [other for other in spare if other.startswith(folded(header))]
        advice = f'Say which one it is with --column "{name}={spare[alike[0]] if alike else "HEADER"}"'
        if any(name in text for text in (*self._reading.where, *self._reading.derive.values())):
            advice += f"; if it is a value in an expression, write '{name}' in quotes"
        else:
            advice += f', or work it out with --derive "{name} = ..."'
        if len(parts := re.split(r"\s*[,+]\s*|\s+", name)) > 1 and all(map(table.positions, parts)):
            advice = f"To name {listed(parts)}, repeat the flag for each"
        if any("\0" in header for header in found):
            advice = "It looks like UTF-16 text, which needs --encoding utf-16-le or utf-16-be"
        raise RecoupError(
            f"{table.name} has no column {' or '.join(map(shown, dict.fromkeys(absent.values())))}. "
            f"Its columns are {listed(found)}. {advice}"
        )

    def _refuse_summaries(self, keep: Mask) -> None:
        for table, start in zip(self._tables, self.places.starts):
            for row, word in table.summary_rows.items():
                if keep[start + row]:
                    raise RecoupError(
                        f"{table.origin(row)}: the row starts with {shown(word)}, so it seems to sum up "
                        "the others. Delete it, or leave it out with --where. If it is a trial, rename it"
                    )

    def _derive(self, name: str, derivation: RowExpression) -> None:
        if derivation.is_copy:
            source = functools.reduce(Cells.joined, (self[name] for name in derivation.names))
            copy = source.as_text(derivation.to_text) if derivation.to_text else source
            cells = dataclasses.replace(copy, name=name)
            outcome = Outcome(np.empty(0), [(source, source.missing)], [])
        else:
            with located(f'--derive "{name} = {derivation.text}"'):
                outcome = derivation(self.__getitem__, self.rows)
            values = outcome.values.copy()
            for _, unknown in (*outcome.missing, *outcome.unreadable):
                values[unknown] = np.nan
            cells = from_numbers(name, values)
        self._derived[folded(name)], self._outcomes[cells] = cells, outcome
        constant = f", which is {shown(cells.distinct[0])} in every row" if len(cells.distinct) == 1 else ""
        self.notes.append(f"derived {name} = {derivation.text}{constant}")

    def _filter(self, filters: Sequence[RowExpression]) -> Mask:
        keep, undecided = np.ones(self.rows, bool), np.zeros(self.rows, bool)
        outcomes = []
        for test in filters:
            flag = f'--where "{test.text}"'
            with located(flag):
                outcome = test(self.__getitem__, self.rows)
                if not np.isin(outcome.values[~np.isnan(outcome.values)], (0, 1)).all():
                    raise RecoupError("this must be true or false for each row, as a comparison is")
            # A row that this filter cannot judge is refused, unless another filter removes it.
            undecided[:] = False
            for _, unreadable in outcome.unreadable:
                undecided |= unreadable
            removed = keep & (outcome.values != 1) & ~undecided
            keep &= ~removed
            gaps = [
                f"{count:,} with no {cells.name}"
                for cells, missing in outcome.missing
                if (count := (missing & removed).sum())
            ]
            detail = f" ({', '.join(gaps)})" if gaps else ""
            self.notes.append(
                f"{flag} removed {counted(removed.sum(), 'row')}{detail}, leaving {keep.sum():,}"
            )
            if not keep.any():
                seen = (
                    f" {name} holds {listed(dict.fromkeys(self[name].distinct), 8)}." for name in test.names
                )
                raise RecoupError(f"{flag} leaves no rows.{''.join(seen)}")
            outcomes.append(outcome)
        for outcome in outcomes:
            self._require_readable(outcome, np.flatnonzero(keep))
        return keep
