"""What a function depends on: the code and constants that it reaches through its globals."""

import hashlib
import inspect
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_LIBRARIES = frozenset({"builtins", "math", "operator", "random", "numpy", "scipy", "numba", "llvmlite"})


def is_library(value: FunctionType | ModuleType) -> bool:
    """Whether Numba knows it already, so that it needs neither compiling nor tracking."""
    module = value.__name__ if isinstance(value, ModuleType) else value.__module__ or ""
    return module.partition(".")[0] in _LIBRARIES or module.startswith("recoup.numerics")


def names_used(code: CodeType) -> list[str]:
    inner = (name for part in code.co_consts if isinstance(part, CodeType) for name in names_used(part))
    return sorted({*code.co_names, *inner})


def _reach(value: Any, names: list[str], seen: set[int]) -> Iterator[FunctionType | str]:
    value = getattr(value, "py_func", value)
    if isinstance(value, FunctionType | ModuleType) and is_library(value):
        # A copy made by with_helpers counts as library code, and carries its digest in this name.
        yield getattr(value, "__qualname__", value.__name__)
    elif isinstance(value, FunctionType):
        if id(value) not in seen:
            yield from _reach_from(value, seen)
    elif isinstance(value, ModuleType):
        for member in (vars(value)[name] for name in names if name in vars(value)):
            if not isinstance(member, ModuleType):
                yield from _reach(member, names, seen)
    elif isinstance(value, tuple | list | dict):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _reach(item, names, seen)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype}{value.shape}{hashlib.sha256(value.tobytes()).hexdigest()}"
    elif isinstance(value, int | float | complex | str | bytes | np.generic | None):
        yield repr(value)
    else:
        yield f"{getattr(value, '__qualname__', type(value).__qualname__)}{getattr(value, '_fields', '')}"


def _reach_from(function: FunctionType, seen: set[int]) -> Iterator[FunctionType | str]:
    seen.add(id(function))
    yield function
    names = names_used(function.__code__)
    referred = [function.__globals__[name] for name in names if name in function.__globals__]
    enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
    yield from _reach([*referred, *enclosed, function.__defaults__], names, seen)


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
    parts = _reach_from(getattr(function, "py_func", function), set())
    text = "\n".join(part if isinstance(part, str) else describe(part) for part in parts)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def code_digest(function: Callable[..., Any]) -> str:
    """A hash of the code that would run now, even if its file has been edited since the import."""
    return _digest(function, lambda reached: _bytecode(reached.__code__))


def source_digest(function: Callable[..., Any]) -> str:
    """A hash of the source, which stays the same across Python versions."""
    return _digest(function, _source)
