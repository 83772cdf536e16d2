"""Arithmetic that users type into study files and flags. It is parsed and walked, never executed."""

import ast
import functools
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from recoup.errors import RecoupError, require_known

MAX_LENGTH = 2000

Functions = Mapping[str, Callable[..., Any]]
Evaluator = Callable[[Mapping[str, Any], Functions], Any]

MATHS: Functions = {
    "exp": lambda x: np.exp(x),
    "log": lambda x: np.log(x),
    "sqrt": lambda x: np.sqrt(x),
    "abs": lambda x: np.abs(x),
    "round": lambda x: np.round(x),
    "min": lambda x, y: np.minimum(x, y),
    "max": lambda x, y: np.maximum(x, y),
    "logit": lambda x: np.log(x) - np.log1p(-x),
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
}

_CONSTANTS = {"inf": np.inf, "true": True, "false": False, "TRUE": True, "FALSE": False}

_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.float_power,
    ast.Mod: np.mod,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Not: np.logical_not,
    ast.And: np.logical_and,
    ast.Or: np.logical_or,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.In: np.isin,
    ast.NotIn: lambda values, options: ~np.isin(values, options),
}

_SYNTAX = (
    *(ast.Constant, ast.Name, ast.Load, ast.List, ast.Call, ast.keyword),
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, *_OPERATORS),
)


class Expression:
    """A parsed expression over numbers or arrays.

    A name that is no identifier, such as ``sd(drift_Intercept)`` or ``prob.``, is written in backticks or
    listed in ``odd_names``.
    """

    def __init__(self, text: str, odd_names: Collection[str] = ()) -> None:
        self.text = text
        self.tree = _parse(text, odd_names)

    def __repr__(self) -> str:
        return f"Expression({self.text!r})"

    @functools.cached_property
    def calls(self) -> list[ast.Call]:
        return [node for node in ast.walk(self.tree) if isinstance(node, ast.Call)]

    @functools.cached_property
    def names(self) -> frozenset[str]:
        """The variables that it needs."""
        called = {id(call.func) for call in self.calls}
        nodes = (node for node in ast.walk(self.tree) if id(node) not in called)
        return frozenset(node.id for node in nodes if isinstance(node, ast.Name)) - _CONSTANTS.keys()

    def __call__(self, values: Mapping[str, Any], functions: Functions = MATHS) -> Any:
        return self.evaluate(self.tree, values, functions)

    def require_number(self) -> None:
        """Refuse one that gives text or a list."""
        result = self(dict.fromkeys(self.names, 1.0))
        if not isinstance(result, float | np.number | bool | np.bool_):
            raise RecoupError(f"'{self.text}' is not a number")

    def evaluate(self, part: ast.expr, values: Mapping[str, Any], functions: Functions = MATHS) -> Any:
        """The value of one part of the tree."""
        try:
            with np.errstate(all="ignore"):
                return _evaluator(part)(values, functions)
        except (TypeError, OverflowError, RecursionError) as error:
            raise RecoupError(f"cannot work out '{self.text}': {error}") from None


def _parse(text: str, odd_names: Collection[str]) -> ast.expr:
    if len(text) > MAX_LENGTH:
        raise RecoupError(f"an expression may have at most {MAX_LENGTH} characters")
    originals: dict[str, str] = {}

    def disguise(match: re.Match[str]) -> str:
        found = match.group()
        if found[0] in "'\"":
            return found
        if found == "^":
            return "**"
        alias = f"__name_{len(originals)}"
        originals[alias] = found.strip("`")
        return alias

    # lambda is a common parameter name, and a Python keyword.
    odd = [name for name in odd_names if not name.isidentifier() and re.search(r"[^\W\d]", name)]
    spelled = (rf"(?<!\w){re.escape(name)}(?!\w)" for name in sorted([*odd, "lambda"], key=len, reverse=True))
    source = re.sub("|".join([r"'[^']*'", r'"[^"]*"', r"`[^`]+`", *spelled, r"\^"]), disguise, text.strip())
    try:
        tree = ast.parse(source, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise RecoupError(f"cannot read the expression '{text}'") from None
    for node in ast.walk(tree):
        indirect = isinstance(node, ast.Call) and not isinstance(node.func, ast.Name)
        if indirect or not isinstance(node, _SYNTAX):
            raise RecoupError(
                f"'{text}' may hold only numbers, names, arithmetic, comparisons, and, or, not, "
                "and the listed functions"
            )
        if isinstance(node, ast.Name):
            node.id = originals.get(node.id, node.id)
    return tree


@functools.lru_cache(maxsize=10_000)
def _evaluator(node: ast.expr) -> Evaluator:
    """The tree as nested functions. Every fit evaluates the same trees, and matching nodes is slow."""

    def applied(function: Callable[..., Any], *parts: ast.expr) -> Evaluator:
        operands = [_evaluator(part) for part in parts]
        if len(operands) == 2:
            left, right = operands
            return lambda values, functions: function(left(values, functions), right(values, functions))
        return lambda values, functions: function(*[operand(values, functions) for operand in operands])

    match node:
        case ast.Constant(value=bool() | str() as value):
            return lambda values, functions: value
        case ast.Constant(value=int() | float() as number):
            return lambda values, functions: float(number)
        case ast.Name(id=name):
            return lambda values, functions: values[name] if name in values else _constant(name, values)
        case ast.List(elts=items):
            return applied(lambda *members: list(members), *items)
        case ast.UnaryOp(op=operator, operand=operand):
            return applied(_OPERATORS[type(operator)], operand)
        case ast.BinOp(left=left, op=operator, right=right):
            return applied(_OPERATORS[type(operator)], left, right)
        case ast.BoolOp(op=operator, values=parts):
            return applied(lambda *sides: functools.reduce(_OPERATORS[type(operator)], sides), *parts)
        case ast.Compare(left=left, ops=operators, comparators=rest):
            return applied(functools.partial(_compare, operators), left, *rest)
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=named):
            return functools.partial(_call, name, arguments, named)
    raise RecoupError(f"'{ast.unparse(node)}' is not a number")


def _constant(name: str, values: Mapping[str, Any]) -> Any:
    if name not in _CONSTANTS:
        require_known("name", name, values)
    return _CONSTANTS[name]


def _compare(operators: list[ast.cmpop], *sides: Any) -> Any:
    results = (_OPERATORS[type(operator)](a, b) for operator, a, b in zip(operators, sides, sides[1:]))
    return functools.reduce(np.logical_and, results)


def _call(
    name: str,
    arguments: list[ast.expr],
    named: list[ast.keyword],
    values: Mapping[str, Any],
    functions: Functions,
) -> Any:
    require_known("function", name, functions)
    keywords = {str(keyword.arg): _evaluator(keyword.value)(values, functions) for keyword in named}
    return functions[name](*[_evaluator(part)(values, functions) for part in arguments], **keywords)
