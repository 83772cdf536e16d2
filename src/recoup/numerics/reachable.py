"""What a function depends on: the code and constants that it reaches through its globals."""

import contextlib
import hashlib
import inspect
import os
import site
import sys
import sysconfig
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

_LIBRARIES = frozenset({"builtins", "math", "operator", "random", "numpy", "scipy", "numba", "llvmlite"})
_INSTALLED = tuple(
    f"{folder}{os.sep}"
    for folder in (
        *(sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")),
        *site.getsitepackages(),
        site.getusersitepackages(),
        Path(__file__).parents[1],
    )
)


def is_users_file(file: str | None) -> bool:
    """Whether it belongs to neither Python, recoup nor an installed package."""
    return bool(file) and not str(file).startswith((*_INSTALLED, "<frozen"))


def _package(value: Any) -> str:
    module = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    return str(module).partition(".")[0]


def _is_installed(package: str) -> bool:
    module = sys.modules.get(package)
    file = getattr(module, "__file__", None)
    return package in sys.stdlib_module_names or (
        package != "__main__" and bool(file) and not is_users_file(file)
    )


def is_library(value: FunctionType | ModuleType) -> bool:
    """Whether Numba knows it already, so that it needs neither compiling nor tracking."""
    module = value.__name__ if isinstance(value, ModuleType) else value.__module__ or ""
    return module.partition(".")[0] in _LIBRARIES or module.startswith("recoup.numerics")


def names_used(code: CodeType) -> list[str]:
    inner = (name for part in code.co_consts if isinstance(part, CodeType) for name in names_used(part))
    return sorted({*code.co_names, *inner})


class _Walk:
    """Yields the functions that a value reaches, and a text for everything else."""

    def __init__(self, start: Any) -> None:
        self._followed = {"recoup", _package(start)}
        self._seen: dict[int, Any] = {}  # holds the objects, so that no id is used twice

    def reach(self, value: Any, names: list[str]) -> Iterator[FunctionType | str]:
        value = getattr(value, "py_func", value) if callable(value) else value
        if isinstance(value, int | float | complex | str | bytes | np.generic | np.dtype | None):
            yield repr(value)
        elif isinstance(value, FunctionType | ModuleType) and is_library(value):
            # A copy made by with_helpers counts as library code, and carries its digest in this name.
            yield getattr(value, "__qualname__", value.__name__)
        elif isinstance(value, FunctionType | ModuleType) and self._is_foreign(value):
            yield f"{value.__name__} {getattr(sys.modules.get(_package(value)), '__version__', '')}"
        elif isinstance(value, ModuleType):
            for name in filter(vars(value).__contains__, names):
                member = vars(value)[name]
                if not isinstance(member, ModuleType) or member.__name__ == f"{value.__name__}.{name}":
                    yield from self.reach(member, names)
        elif isinstance(value, tuple | list | dict):
            yield f"{len(value)} items {getattr(value, '_fields', '')}"
            for item in value.items() if isinstance(value, dict) else value:
                yield from self.reach(item, names)
        elif isinstance(value, set | frozenset):
            yield from self.reach(sorted(value, key=repr), names)
        elif isinstance(value, np.ndarray) and value.dtype.hasobject:
            yield from self.reach(value.tolist(), names)
        elif isinstance(value, np.ndarray):
            yield f"{value.dtype}{value.shape}{hashlib.sha256(value.tobytes()).hexdigest()}"
        elif id(value) in self._seen:
            yield f"object {list(self._seen).index(id(value))} again"
        elif isinstance(value, FunctionType):
            yield from self.function(value)
        else:
            self._seen[id(value)] = value
            yield f"{getattr(value, '__qualname__', type(value).__qualname__)}{getattr(value, '_fields', '')}"
            yield from self.reach(self._parts(value), names)

    def function(self, function: FunctionType) -> Iterator[FunctionType | str]:
        self._seen[id(function)] = function
        yield function
        names = names_used(function.__code__)
        referred = [function.__globals__[name] for name in names if name in function.__globals__]
        enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
        yield from self.reach([*referred, *enclosed, function.__defaults__, function.__kwdefaults__], names)

    def _is_foreign(self, value: FunctionType | ModuleType) -> bool:
        file = value.__code__.co_filename if isinstance(value, FunctionType) else vars(value).get("__file__")
        package = _package(value)
        return package not in self._followed and not is_users_file(file) and _is_installed(package)

    def _parts(self, value: Any) -> Any:
        """What a class or an object is made of."""
        if isinstance(value, type):
            if _is_installed(_package(value)):
                return ()
            members = vars(value).items()
            return value.__bases__, {
                n: m for n, m in members if not n.startswith("_") or inspect.isfunction(m)
            }
        if isinstance(value, MethodType):
            return value.__func__, value.__self__
        if isinstance(value, property):
            return value.fget
        if inspect.isfunction(wrapped := getattr(value, "__wrapped__", None)):
            return wrapped
        if not type(value).__module__.startswith(("numba", "llvmlite", "numpy.random", "random", "typing")):
            with contextlib.suppress(Exception):  # what cannot be pickled cannot reach a worker either
                parts = value.__reduce_ex__(2)
                return [list(part) if isinstance(part, Iterator) else part for part in parts]
        return ()


def _bytecode(code: CodeType) -> str:
    def stable(part: Any) -> Any:
        return sorted(map(repr, part)) if isinstance(part, frozenset) else part

    constants = [_bytecode(part) if isinstance(part, CodeType) else stable(part) for part in code.co_consts]
    return repr((code.co_code, code.co_names, code.co_varnames, constants))


def _source(function: FunctionType) -> str:
    try:
        return inspect.getsource(function)
    except OSError:  # typed at a prompt
        return _bytecode(function.__code__)


def _digest(function: Any, describe: Callable[[FunctionType], str]) -> str:
    start = getattr(function, "py_func", function)
    walk = _Walk(start)
    parts = walk.function(start) if isinstance(start, FunctionType) else walk.reach(start, [])
    text = "\n".join(part if isinstance(part, str) else describe(part) for part in parts)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def code_digest(function: Callable[..., Any]) -> str:
    """A hash of the code that would run now, even if its file has been edited since the import."""
    return _digest(function, lambda reached: _bytecode(reached.__code__))


def source_digest(function: Callable[..., Any]) -> str:
    """A hash of the source, which stays the same across Python versions."""
    return _digest(function, _source)
