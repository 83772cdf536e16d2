"""Users' own Python: found by "file.py:name", and packed so that it reaches workers that share no disk."""

import contextlib
import importlib
import inspect
import io
import linecache
import marshal
import pickle
import pkgutil
import random
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import cloudpickle
import numpy as np
from numba.extending import is_jitted

from recoup.errors import RecoupError, require_known
from recoup.numerics.reachable import is_users_file


def _users_modules() -> dict[str, ModuleType]:
    return {
        name: module
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType and name == module.__name__ != "__main__"
        if is_users_file(file := vars(module).get("__file__")) and str(file).endswith(".py")
    }


def names_a_file(reference: str) -> bool:
    return reference.endswith(".py") or ".py:" in reference


def is_users_callable(value: Any) -> bool:
    """As against a class, or a function that the file has imported from a library."""
    code = getattr(inspect.unwrap(value), "__code__", None) if callable(value) else None
    return callable(value) and not isinstance(value, type) and (not code or is_users_file(code.co_filename))


def load(reference: str, folder: Path | None, kind: str, wanted: Callable[[Any], bool]) -> tuple[str, Any]:
    """Run the file afresh, and return the named one of its `wanted` objects. A lone one needs no name."""
    file, _, name = (reference, "", "") if reference.endswith(".py") else reference.rpartition(":")
    path = (Path(folder or "") / Path(file).expanduser()).absolute()
    if not path.is_file():
        raise RecoupError(f"there is no file {path}")
    module = ModuleType(f"_recoup_{path.stem}")
    module.__file__ = str(path)
    with _importing_beside(module, path.parent):
        try:
            exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
        except (Exception, SystemExit) as error:
            raise RecoupError(explain(error)) from None
    found = {key: value for key, value in vars(module).items() if wanted(value)}
    if not found:
        raise RecoupError(f"{file} defines no {kind}")
    if not name and len(found) > 1:
        raise RecoupError(f"say which {kind}: {', '.join(f'{file}:{key}' for key in found)}")
    require_known(f"{kind} in {file}", name := name.strip() or next(iter(found)), found)
    return name, found[name]


@contextlib.contextmanager
def _importing_beside(module: ModuleType, folder: Path) -> Iterator[None]:
    """The folder's modules are imported anew, then forgotten, so edits count and folders do not mix."""

    def take_siblings() -> dict[str, ModuleType]:
        return {
            name: sys.modules.pop(name)
            for name in _users_modules()
            if (stem := folder / name.partition(".")[0]).is_dir() or stem.with_suffix(".py").is_file()
        }

    earlier, no_bytecode = take_siblings(), sys.dont_write_bytecode
    sys.modules[module.__name__] = module
    sys.path.insert(0, str(folder))
    sys.dont_write_bytecode = True  # Python would take it for current after an edit within the same second
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.dont_write_bytecode = no_bytecode
        sys.path.remove(str(folder))
        del sys.modules[module.__name__]
        take_siblings()
        sys.modules.update(earlier)


def at_line(file: str, line: int | None, problem: str) -> str:
    linecache.checkcache(file)
    text = linecache.getline(file, line or 0).strip()
    return f"{Path(file).name}, line {line}: {problem}" + (f"\n    {text}" if text else "")


def explain(error: BaseException, advice: str = "") -> str:
    """An exception, reduced to the last line of the user's own that led to it."""
    if isinstance(error, SyntaxError) and error.filename:
        return at_line(error.filename, error.lineno, f"SyntaxError: {error.msg}")
    problem = str(error) if isinstance(error, RecoupError) else f"{type(error).__name__}: {error}"
    problem = f"{problem.rstrip('.')}. {advice}" if advice else problem
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if is_users_file(frame.filename)]
    frames = [frame for frame in frames if frame.filename != "<string>"]  # code that a library generated
    return at_line(frames[-1].filename, frames[-1].lineno, problem) if frames else problem


@contextlib.contextmanager
def global_generators_seeded(seed: int) -> Iterator[None]:
    """For code that draws from `random` or `np.random`, as SciPy's distributions do by default."""
    python, numpy = random.getstate(), np.random.get_state()  # noqa: NPY002
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):  # cloudpickle drops its file name, which messages need
            return marshal.loads, (marshal.dumps(value),)
        if is_jitted(value) and value.__module__.startswith("recoup."):
            return pkgutil.resolve_name, (f"{value.__module__}:{value.__name__}",)
        return super().reducer_override(value)


def pack(value: Any) -> bytes:
    """Pickle it with all the user's code and constants that it reaches. Installed packages go by name."""
    registered = cloudpickle.list_registry_pickle_by_value()
    modules = [module for name, module in _users_modules().items() if name not in registered]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        _Pickler(content := io.BytesIO()).dump(value)
    except (pickle.PicklingError, TypeError) as error:
        raise RecoupError(
            f"it cannot be sent to a worker: {error}. Create that inside the function"
        ) from None
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
    return content.getvalue()
