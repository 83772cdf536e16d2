"""Formulas in the style of brms, such as `drift ~ 0 + condition + (0 + condition | id)`.

formulae expands terms and chooses contrasts. It would execute any call in a formula, so it sees only
placeholders: calls and subject terms are taken out and handled here.
"""

import functools
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from recoup.errors import RecoupError, located
from recoup.expressions import MATHS, MAX_LENGTH, Expression
from recoup.posterior.table import Factor, Floats, Table

INTERCEPT = "Intercept"
MAX_TERMS = 500

_NAME = r"(?:`[^`]+`|[^\W\d][\w.]*)"
_BRACKETS = r"\((?:[^()|]|\((?:[^()|]|\([^()|]*\))*\))*\)"
_VARIABLE = re.compile(rf"{_NAME}(?:\s*{_BRACKETS})?")
_BAR = re.compile(rf"\(((?:[^()|]|{_BRACKETS})*)(\|\|?)((?:[^()|]|{_BRACKETS})*)\)")
_GROUPING = re.compile(rf"({_NAME})|gr\(\s*({_NAME})\s*,\s*by\s*=\s*({_NAME})\s*\)")
_CALLS = ("factor", "scale", "center", "I", "log", "exp", "sqrt", "abs")


@dataclass(frozen=True)
class Terms:
    """The columns of a design matrix."""

    names: tuple[str, ...]
    matrix: Floats
    main: tuple[int, ...]
    """The intercept, or the levels that stand in for it: columns of which each row has exactly one."""


class Predictor:
    """The right side of a formula, without subject terms."""

    def __init__(self, text: str) -> None:
        self.text = " ".join(text.split())
        self._sources: dict[str, Expression] = {}
        self._masked = _VARIABLE.sub(self._mask, self.text)
        if not re.fullmatch(r"(v\d+|[01](?!\d)|[-+*:/() ])+", self._masked) or self._masked.count("*") > 8:
            raise RecoupError(f"cannot read the terms '{self.text}'")
        self.variables = tuple(
            dict.fromkeys(n for source in self._sources.values() for n in sorted(source.names))
        )

    def _mask(self, match: re.Match[str]) -> str:
        found = match.group()
        source = Expression(found, re.findall(r"[^\W\d][\w.]*", found))
        known = {expression.text: alias for alias, expression in self._sources.items()}
        alias = known.get(found, f"v{len(known)}")
        self._sources[alias] = source
        return alias

    def values(self, table: Table) -> dict[str, Factor | Floats]:
        """Each variable or call, by its name in the terms."""

        def center(x: Floats) -> Floats:
            return x - np.average(x, weights=table.weights)

        def scale(x: Floats) -> Floats:
            return center(x) / np.sqrt(table.weights @ center(x) ** 2 / (table.weights.sum() - 1))  # type: ignore[no-any-return]

        functions = {**MATHS, "center": center, "scale": scale, "I": lambda x: x}
        functions["factor"] = lambda x: x if isinstance(x, Factor) else Factor.of(x)
        allowed = {name: functions[name] for name in _CALLS}
        columns = {name: table[name] for name in self.variables}
        results = {}
        for source in self._sources.values():
            value = source(columns, allowed)
            if not isinstance(value, Factor) and (
                np.shape(value) != (len(table),) or not np.isfinite(value).all()
            ):
                raise RecoupError(f"{source.text} must be a finite number in every row")
            name = (
                re.sub(r"^factor\((.*)\)$", r"\1", source.text) if source.calls else next(iter(source.names))
            )
            results[re.sub(r"[^\w.]", "", name)] = value if isinstance(value, Factor) else value.astype(float)
        if len(results) < len(self._sources):
            raise RecoupError(f"two terms of '{self.text}' would have the same name")
        return results

    def terms(self, table: Table) -> Terms:
        values = self.values(table)
        for name, column in values.items():
            if isinstance(column, Factor) and not 2 <= len(column.levels) <= MAX_TERMS:
                raise RecoupError(
                    f"the factor {name} has {len(column.levels)} level(s); it needs 2 to {MAX_TERMS}"
                )
        sizes = tuple(len(column.levels) if isinstance(column, Factor) else 0 for column in values.values())
        labels, columns = list(values), list(values.values())

        def name_of(variable: int, level: int | None) -> str:
            column: Any = columns[variable]
            return labels[variable] + ("" if level is None else re.sub(r"\s", "", column.levels[level]))

        def column_of(variable: int, level: int | None) -> Any:
            column: Any = columns[variable]
            return column if level is None else column.codes == level

        with located(f"'{self.text}'"):
            products = _expand(self._masked, sizes)
        names = tuple(":".join(name_of(*part) for part in product) or INTERCEPT for product in products)
        matrix = np.ones((len(table), len(products)))
        for index, product in enumerate(products):
            for part in product:
                matrix[:, index] *= column_of(*part)
        return Terms(names, matrix, _main_columns(products, matrix))


# One column of a design matrix: a product of (variable, level), where a number's level is None.
_Product = tuple[tuple[int, int | None], ...]


@functools.cache
def _expand(masked: str, sizes: tuple[int, ...]) -> list[_Product]:
    """The columns that a formula has when its factors have so many levels. They do not depend on the rows."""
    if masked in ("0", "1"):
        return [()] * int(masked)
    import pandas as pd
    from formulae import design_matrices

    if np.prod([max(size, 1) for size in sizes], dtype=float) > 100 * MAX_TERMS and re.search(
        "[*:/]", masked
    ):
        raise RecoupError(f"too many terms; the limit is {MAX_TERMS}")
    rows = np.arange(max(*sizes, 2))
    frame = {
        f"v{i}": pd.Categorical(rows % size, ordered=True) if size else rows + 0.5
        for i, size in enumerate(sizes)
    }
    try:
        common = design_matrices(masked, pd.DataFrame(frame)).common
    except Exception:  # its parser raises many kinds
        raise RecoupError("cannot read these terms") from None
    labels = [] if common is None else [label for term in common.terms.values() for label in term.labels]
    if len(labels) > MAX_TERMS:
        raise RecoupError(f"{len(labels)} terms; the limit is {MAX_TERMS}")
    parts = (re.findall(r"v(\d+)(?:\[(\d+)\])?", label) for label in labels)
    return [
        tuple((int(variable), int(level) if level else None) for variable, level in part) for part in parts
    ]


def _main_columns(products: list[_Product], matrix: Floats) -> tuple[int, ...]:
    by_term: dict[tuple[int, ...], list[int]] = {}
    for index, product in enumerate(products):
        if all(level is not None for _, level in product):
            by_term.setdefault(tuple(variable for variable, _ in product), []).append(index)
    return next((tuple(term) for term in by_term.values() if np.all(matrix[:, term].sum(axis=1) == 1)), ())


@dataclass(frozen=True)
class Bar:
    """Terms that vary between subjects."""

    predictor: Predictor
    subject: str
    correlated: bool
    by: str | None
    """A factor whose groups have their own SDs and correlations."""


class Formula:
    def __init__(self, text: str) -> None:
        self.text = " ".join(text.split())
        parameter, tilde, right = (part.strip() for part in self.text.partition("~"))
        if not (tilde and parameter and right) or len(text) > MAX_LENGTH:
            raise RecoupError(f"cannot read the formula '{text}'; write it as 'parameter ~ terms'")
        self.parameter = parameter
        self.bars = tuple(_read_bar(*found) for found in _BAR.findall(right))
        remaining = re.sub(r"\+\s*@|^@\s*\+", "", _BAR.sub("@", right)).strip()
        self.population = Predictor("1" if remaining == "@" else re.sub(r"^@\s*-", "1 -", remaining))

    def __repr__(self) -> str:
        return self.text

    @property
    def predictors(self) -> tuple[Predictor, ...]:
        return (self.population, *(bar.predictor for bar in self.bars))

    @property
    def variables(self) -> tuple[str, ...]:
        """Those of the terms, without the subject."""
        groups = [bar.by for bar in self.bars if bar.by]
        return tuple(dict.fromkeys([*(name for p in self.predictors for name in p.variables), *groups]))

    def factors(self, table: Table) -> dict[str, Factor]:
        values = {name: value for p in self.predictors for name, value in p.values(table).items()}
        return {name: value for name, value in values.items() if isinstance(value, Factor)}

    def pooled(self) -> "Formula":
        return Formula(f"{self.parameter} ~ {'1' if self.population.text == '0' else self.population.text}")


def _read_bar(terms: str, bar: str, grouping: str) -> Bar:
    match = _GROUPING.fullmatch(grouping.strip())
    if not match:
        raise RecoupError(
            f"after '{bar}' write the subject column or gr(SUBJECT, by = GROUP), not '{grouping.strip()}'"
        )
    subject, by = match[1] or match[2], match[3]
    return Bar(Predictor(terms), subject.strip("`"), bar == "|", by and by.strip("`"))
