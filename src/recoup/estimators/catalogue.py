"""The estimators by name. A module of this package adds one by defining a Method."""

import functools
import importlib
import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from recoup import estimators
from recoup.errors import RecoupError, unknown
from recoup.estimators.method import Method
from recoup.estimators.own import own_method
from recoup.models import user_code
from recoup.numerics.reachable import code_digest, source_digest


@functools.cache
def methods() -> dict[str, Method]:
    names = (module.name for module in pkgutil.iter_modules(estimators.__path__))
    modules = (importlib.import_module(f"{estimators.__name__}.{name}") for name in names)
    return {
        item.name: item for module in modules for item in vars(module).values() if isinstance(item, Method)
    }


def find_method(method: str | Method | Callable[..., Any], folder: Path | None = None) -> Method:
    """A built-in method, or a user's function as it is now. "file.py:name" is relative to the folder."""
    if isinstance(method, Method):
        return method
    if not isinstance(method, str):
        return _own(getattr(method, "__name__", type(method).__name__), method, code_digest(method))
    if user_code.names_a_file(method):
        name, function = user_code.load(method, folder, "function", user_code.is_users_callable)
        return _own(name, function, source_digest(function))
    if method not in methods():
        raise RecoupError(f"{unknown('method', method, methods())} For your own, write my_method.py:name.")
    return methods()[method]


def _own(name: str, function: Callable[..., Any], fingerprint: str) -> Method:
    return own_method(f"{name} (own)" if name in methods() else name, function, fingerprint)
