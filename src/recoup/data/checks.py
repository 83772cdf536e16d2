"""From cells to the arrays that a model, a grouping or a formula can use, or to a refusal."""

from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recoup.data.cells import CODES, Cells, Floats
from recoup.data.sheet import Sheet
from recoup.data.wording import folded, listed, shown, spelled
from recoup.errors import RecoupError
from recoup.models.model import Column, Model, Setting

# Milliseconds that are mostly below this are seconds: nobody responds a hundred times a second.
_FEWEST_MILLISECONDS = 10
_LARGEST_WHOLE = 2**53


def model_column(
    sheet: Sheet, column: Column, groups: Sequence[Cells], *, milliseconds: bool
) -> NDArray[Any]:
    """`groups` are labels, such as the subject, within each of which the unit of time is checked."""
    cells = sheet[column.name]
    if column.kind == "binary":
        return _binary(sheet, cells, column.name).astype(column.dtype)
    values = _numbers(sheet, cells)
    if column.dtype is int:
        whole = (values == np.round(values)) & (np.abs(values) < _LARGEST_WHOLE)
        sheet.refuse(cells, ~whole, "{} is not a whole number")
    if column.kind in ("count", "seconds"):
        fix = f'--where "{spelled(column.name)} >= 0"'
        sheet.refuse(cells, values < 0, f"{{}} is negative. To leave out such rows, add {fix}")
    if column.kind == "seconds":
        _refuse_missing_code(sheet, column, values, milliseconds)
        values = _in_seconds(sheet, column, values, groups, milliseconds)
    sheet.refuse(cells, values > column.upper, f"{{}} is above the largest possible, {column.upper:,.10g}")
    return values.astype(column.dtype)


def setting_column(sheet: Sheet, setting: Setting) -> NDArray[Any]:
    cells = sheet[setting.name]
    if setting.kind is bool:
        return _binary(sheet, cells, setting.name).astype(bool)
    values = _numbers(sheet, cells)
    # A range is broken first at its ends.
    fractions = values[values != np.round(values)][:1] if setting.kind is int else ()
    for value in (values.min(), values.max(), *fractions):
        try:
            setting.checked(float(value))
        except RecoupError as error:
            source = spelled(cells.name)
            percent = f'. If these are percentages, use --derive "{setting.name} = {source} / 100"'
            advice = percent if setting.upper == 1 and 1 < value <= 100 else ""
            sheet.refuse(cells, values == value, f"{setting.name} {error}{advice}")
    return values.astype(setting.kind)


def label_column(sheet: Sheet, name: str) -> NDArray[np.str_]:
    cells = sheet[name]
    sheet.require_present(cells, absent=cells.blank)
    if alike := _alike_levels(sheet, cells):
        sheet.notes.append(
            f"{name} has levels that differ only in case or spacing, kept apart: {listed(alike)}"
        )
    return cells.texts(sheet.kept)


def predictor_column(sheet: Sheet, name: str) -> NDArray[Any]:
    cells = sheet[name]
    # A condition may well be called "none", but a covariate cannot be.
    values = cells.numbers[sheet.kept]
    words = np.isnan(values) & ~cells.missing[sheet.kept]
    if not words.any():
        return _numbers(sheet, cells)
    sheet.require_present(cells, absent=cells.missing & cells.each(lambda text: text.lower() != "none", bool))
    # One slip in a covariate must not turn each of its values into a category.
    codes = cells.codes[sheet.kept]
    if len(np.unique(codes[~np.isnan(values)])) >= len(np.unique(codes[words])):
        fix = f'--derive "{name} = text({spelled(name)})"'
        sheet.refuse(cells, words, f"{{}} stands among numbers. Correct it, or make categories with {fix}")
    if not cells.is_declared_text and (alike := _alike_levels(sheet, cells)):
        merge, keep = (f'--derive "{name} = {function}({spelled(name)})"' for function in ("lower", "text"))
        problem = f"{{}} differs from {shown(alike[0])} only in case or spacing. Merge them with {merge}"
        sheet.refuse(cells, cells.texts(sheet.kept) == alike[1], f"{problem}, or keep them apart with {keep}")
    return cells.texts(sheet.kept)


def check_rules(sheet: Sheet, model: Model, data: Mapping[str, Any]) -> None:
    for rule in model.rules:
        cells = sheet.get(rule.column) or sheet[model.columns[0].name]
        broken = np.asarray(rule.broken(SimpleNamespace(**data)), bool)
        sheet.refuse(cells, broken, f"{rule.problem}. Correct such rows, or leave them out with --where")


def require_one_group(sheet: Sheet, subject: str, group: str, labels: Sequence[str]) -> None:
    """Where numbering starts again in each group, one label would join two people."""
    cells = sheet[group]
    rows = sheet.kept[~cells.missing[sheet.kept]]
    levels = np.unique(cells.comparable[rows], return_inverse=True)[1]
    people = np.column_stack([sheet[name].codes[rows] for name in labels])
    _, first, person = np.unique(people, axis=0, return_index=True, return_inverse=True)
    person = person.ravel()  # NumPy 2.0.0 gives it a second axis
    if len(others := np.flatnonzero(levels != levels[first][person])):
        row, earlier = rows[others[0]], rows[first[person[others[0]]]]
        raise RecoupError(
            f"{sheet.places.origin(row)}: {subject} {shown(sheet[subject].text(row))} is in {group} "
            f"{shown(cells.text(row))}, and earlier in {shown(cells.text(earlier))}. If these are two "
            f'people, add --derive "{subject} = text({spelled(group)}, {spelled(subject)})". If it is one, '
            f'give the column another name: --derive "level = {spelled(group)}" --derive "{group} = 1"'
        )


def _alike_levels(sheet: Sheet, cells: Cells) -> list[str]:
    """The first two levels that differ only in case or spacing, if any do."""
    spellings: dict[str, str] = {}
    for code in np.unique(cells.codes[sheet.kept]):
        text = cells.distinct[code]
        if (first := spellings.setdefault(folded(text), text)) != text:
            return [first, text]
    return []


def _numbers(sheet: Sheet, cells: Cells) -> Floats:
    values = cells.numbers[sheet.kept]
    if np.isnan(values).any():
        sheet.require_present(cells)
        sheet.refuse(cells, np.isnan(values), "{} is not a finite number")
    return values


def _binary(sheet: Sheet, cells: Cells, name: str) -> Floats:
    sheet.require_present(cells)
    values = cells.numbers_or_codes[sheet.kept]
    unknown = ~np.isin(values, (0, 1))
    if unknown.any():
        found = np.unique(cells.texts(sheet.kept)).tolist()
        one = repr(found[-1]) if np.isnan(values).any() else f"{values.max():g}"
        fix = f'--derive "{name} = {spelled(cells.name)} == {one}"'
        sheet.refuse(
            cells,
            unknown,
            f"{{}} is not a known code. Found: {listed(found, 8)}. Allowed: 1/0, true/false or upper/lower. "
            f"Say which value counts as 1, as in {fix}, or choose another column with --column {name}=HEADER",
        )
    if words := sorted(CODES.keys() & {text.lower() for text in cells.distinct}):
        sheet.notes.append(f"{name}: read {', '.join(f'{word} as {CODES[word]:g}' for word in words)}")
    return values


def _refuse_missing_code(sheet: Sheet, column: Column, values: Floats, milliseconds: bool) -> None:
    """SPSS and many lab programs save a missing time as a row of nines, far above every real one."""
    code = values.max()
    is_nines = code % 1 == 0 and set(f"{code:.0f}") == {"9"}
    is_long = code >= 999 or (code > column.typical_max and not milliseconds)
    others = values[values < code]
    if is_nines and is_long and len(others) and code > 2 * others.max():
        fix = f'--where "{spelled(column.name)} != {code:.0f}"'
        problem = f"{{}} seems to be a code for a missing time. To leave out such rows, add {fix}"
        sheet.refuse(sheet[column.name], values == code, problem)


def _in_seconds(
    sheet: Sheet, column: Column, values: Floats, groups: Sequence[Cells], milliseconds: bool
) -> Floats:
    if milliseconds:
        odd = (values > 0) & (values < _FEWEST_MILLISECONDS)
        problem = "{} is too short for milliseconds. If the times are in seconds, leave out --milliseconds"
    else:
        odd = values > column.typical_max
        problem = "{} is too long for seconds. If the times are in milliseconds, add --milliseconds"
    # One file or one subject may have been saved in another unit than the rest.
    for codes in (sheet.table_of_row, *(cells.codes for cells in groups)):
        group = codes[sheet.kept]
        mostly = 2 * np.bincount(group, odd) > np.bincount(group)
        mixed = "" if odd.mean() > 0.9 else ", and give all rows the same unit"
        sheet.refuse(sheet[column.name], odd & mostly[group], problem + mixed)
    if milliseconds:
        sheet.notes.append(
            f"{column.name}: converted from milliseconds to seconds, after any --derive and --where"
        )
        values = values / 1000
    return values
