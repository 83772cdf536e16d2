"""Checks of what a user wrote in a Model, made as soon as it is defined."""

import inspect
import keyword
from collections.abc import Sequence
from typing import Any

from recoup.errors import RecoupError


def require_name(kind: str, name: Any) -> None:
    if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name) or name[0] == "_":
        raise RecoupError(f"{name!r} cannot name a {kind}; use a name that a Python variable could have")


def require_list(key: str, items: Any, kind: type, example: str) -> None:
    if not isinstance(items, list | tuple) or not all(isinstance(item, kind) for item in items):
        raise RecoupError(f"{key} must be a list such as [{example}]")


def require_distinct(names: Sequence[str]) -> None:
    for name in names:
        if names.count(name) > 1:
            raise RecoupError(f"the name '{name}' is used twice (every model has the setting trials)")


def require_arguments(role: str, function: Any, leading: Sequence[str], parameters: Sequence[str]) -> None:
    """Values are passed by position, so names in another order would silently swap them."""
    wanted = f"({', '.join([*leading, *parameters])})"
    if not callable(function):
        raise RecoupError(f"{role} must be a function of {wanted}, not {function!r:.60}")
    arguments = inspect.signature(function).parameters.values()
    needed = [a.name for a in arguments if a.default is a.empty or a.name in parameters]
    positional = [a.name for a in arguments if a.kind in (a.POSITIONAL_ONLY, a.POSITIONAL_OR_KEYWORD)]
    if needed[len(leading) :] != list(parameters) or positional[: len(needed)] != needed:
        found = ", ".join(a.name for a in arguments)
        raise RecoupError(f"{role} must take {wanted}, in the order of `parameters`, but takes ({found})")
