"""Expressions over the rows of a table, for --derive and --where."""

import ast
import keyword
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from recoup.data.cells import Cells, Floats, Mask
from recoup.data.wording import folded
from recoup.errors import RecoupError
from recoup.expressions import MATHS, Expression

_FUNCTIONS = {**MATHS, "present": lambda is_present: is_present}
_TO_TEXT: dict[str, Callable[[str], str]] = {"text": str, "lower": folded}


def words_in(text: str) -> set[str]:
    """What may be names of columns, before any header is known."""
    matches = re.findall(r"""'[^']*'|"[^"]*"|`([^`]+)`|([^\W\d][\w.]*)(?![\w.(])""", text)
    return {quoted or word for quoted, word in matches if not keyword.iskeyword(word)} - {""}


@dataclass(frozen=True)
class Outcome:
    values: Floats
    missing: list[tuple[Cells, Mask]]
    """For each input, the rows where it has no value."""
    unreadable: list[tuple[Cells, Mask]]
    """For each input, the rows where it should be a number and is not."""


class RowExpression:
    """A column is read as text where it is compared with text, and as a number elsewhere."""

    def __init__(self, text: str, headers: Collection[str]) -> None:
        known = set(map(folded, headers))
        self.text = text
        self._odd_names = {*headers, *(word for word in words_in(text) if folded(word) in known)}
        parsed = Expression(text, self._odd_names)
        self.names = sorted(parsed.names)
        self.to_text: Callable[[str], str] | None = None
        match parsed.tree:
            case ast.Call(func=ast.Name(id=function), args=arguments) if function in _TO_TEXT:
                if len(columns := [a.id for a in arguments if isinstance(a, ast.Name)]) == len(arguments):
                    self.to_text, self.names = _TO_TEXT[function], columns
        self.is_copy = bool(self.names) and (isinstance(parsed.tree, ast.Name) or self.to_text is not None)

    def __call__(self, column: Callable[[str], Cells], rows: int) -> Outcome:
        expression = Expression(self.text, self._odd_names)
        uses = [node for node in ast.walk(expression.tree) if isinstance(node, ast.Name)]
        called = {id(call.func) for call in expression.calls}
        inputs = {node: column(node.id) for node in uses if node.id in self.names and id(node) not in called}
        tested = _tested_for_presence(expression, inputs)
        as_text = _compared_as_text(expression, inputs)
        guarded = {inputs[node] for node in tested}
        text_too = {inputs[node] for node in inputs if node in as_text}
        values: dict[str, Any] = {}
        missing, unreadable = {}, {}
        for node, cells in inputs.items():
            node.id = f"use {len(values)}"  # one column may be read in several ways
            if node in tested:
                values[node.id] = ~cells.missing
            elif node in as_text:
                values[node.id] = cells.comparable
            else:
                values[node.id] = cells.numbers_or_codes
                unreadable[cells] = np.isnan(cells.numbers_or_codes) & ~cells.missing
                if cells in text_too:  # as in: rt != 'timeout' and rt > 0.2
                    unreadable[cells] &= ~np.isin(cells.comparable, _texts_in(expression.tree))
            if cells not in guarded:
                missing[cells] = _missing_text(cells, expression) if node in as_text else cells.missing
        try:
            result = np.broadcast_to(np.asarray(expression(values, _FUNCTIONS), float), rows)
        except RecoupError:
            raise
        except ValueError:
            raise RecoupError("this must give one number, or true or false, for each row") from None
        return Outcome(result, list(missing.items()), list(unreadable.items()))


def _text_nodes(tree: ast.AST) -> list[ast.Constant]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.Constant) and isinstance(node.value, str)]


def _texts_in(tree: ast.AST) -> list[str]:
    return [str(node.value) for node in _text_nodes(tree)]


def _missing_text(cells: Cells, expression: Expression) -> Mask:
    """NA and its like are missing, unless the expression itself speaks of them."""
    return cells.missing & ~np.isin(cells.comparable, _texts_in(expression.tree))


def _tested_for_presence(expression: Expression, inputs: dict[ast.Name, Cells]) -> set[ast.Name]:
    tested = set()
    for call in expression.calls:
        if isinstance(call.func, ast.Name) and call.func.id == "present":
            match call.args:
                case [ast.Name() as name] if name in inputs:
                    tested.add(name)
                case _:
                    raise RecoupError("present() takes the name of one column")
    return tested


def _compared_as_text(expression: Expression, inputs: dict[ast.Name, Cells]) -> set[ast.expr]:
    for constant in _text_nodes(expression.tree):
        constant.value = folded(str(constant.value))
    as_text: set[ast.expr] = set()
    for node in ast.walk(expression.tree):
        if not isinstance(node, ast.Compare):
            continue
        sides = [node.left, *node.comparators]
        names = [side for side in sides if isinstance(side, ast.Name) and side in inputs]
        literals = [side for side in sides if isinstance(side, ast.Constant | ast.List)]
        has_text = any(_text_nodes(side) for side in literals)
        if has_text and any(
            isinstance(part, ast.Constant) and not isinstance(part.value, str)
            for side in literals
            for part in ast.walk(side)
        ):
            raise RecoupError("one comparison cannot mix numbers and text; put all values in quotes")
        between_words = len(names) == len(sides) and any(_holds_words(inputs[name]) for name in names)
        if has_text or between_words:
            if any(isinstance(op, ast.Lt | ast.LtE | ast.Gt | ast.GtE) for op in node.ops):
                if has_text:
                    raise RecoupError("text has no order; write numbers without quotes")
                continue
            as_text.update(names)
    return as_text


def _holds_words(cells: Cells) -> bool:
    """Mostly, so that one mistyped number is refused and does not change how the rest compare."""
    return bool(np.isnan(cells.numbers_or_codes[~cells.missing]).sum() * 2 > (~cells.missing).sum())
