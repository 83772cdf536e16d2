"""The estimators by name. A module of this package adds one by defining a Method."""

import functools
import importlib
import pkgutil

from recoup import estimators
from recoup.errors import require_known
from recoup.estimators.method import Method


@functools.cache
def methods() -> dict[str, Method]:
    names = (module.name for module in pkgutil.iter_modules(estimators.__path__))
    modules = (importlib.import_module(f"{estimators.__name__}.{name}") for name in names)
    return {
        item.name: item for module in modules for item in vars(module).values() if isinstance(item, Method)
    }


def find_method(name: str) -> Method:
    require_known("method", name, methods())
    return methods()[name]
