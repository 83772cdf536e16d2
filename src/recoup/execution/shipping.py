"""Getting cells, with their models' code, to the processes that fit them."""

import contextlib
import functools
import hashlib
import io
import pickle
import sys
import sysconfig
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import cloudpickle

from recoup.errors import RecoupError
from recoup.models.model import Model

if TYPE_CHECKING:
    from recoup.study import Cell

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_registry_lock = threading.Lock()


def _code_digest() -> str:
    package = Path(__file__).parents[1]
    layers = ("numerics", "models", "posterior", "estimators", "study")
    paths = sorted(path for layer in layers for path in (package / layer).glob("*.py"))
    return hashlib.sha256("".join(path.read_text("utf-8") for path in paths).encode()).hexdigest()


CODE_DIGEST = _code_digest()
"""Of the parts of recoup that compute results, which must be the same wherever a batch runs."""


def freezer(cells: Sequence["Cell"]) -> Callable[[int], bytes]:
    """Pickles each model apart from its cells, so that they share its compiled code in a process."""
    frozen_model = functools.cache(_frozen_model)

    @functools.lru_cache(maxsize=1024)
    def freeze(cell: int) -> bytes:
        content = io.BytesIO()
        _Pickler(content, frozen_model).dump(cells[cell])
        return content.getvalue()

    return freeze


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, frozen_model: Callable[[Model], bytes]) -> None:
        super().__init__(file)
        self._frozen_model = frozen_model

    def persistent_id(self, value: Any) -> bytes | None:
        return self._frozen_model(value) if isinstance(value, Model) else None


def _frozen_model(model: Model) -> bytes:
    """Users' own modules travel whole: a worker may not see their files, or may see a later edit."""
    with (
        _registry_lock,
        contextlib.ExitStack() as stack,
        contextlib.suppress(pickle.PicklingError, TypeError),
    ):
        registered = cloudpickle.list_registry_pickle_by_value()
        for name, module in list(sys.modules.items()):
            if name not in registered and _is_own(name, module):
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        return bytes(cloudpickle.dumps(model))
    try:  # one of them holds something like an open file, so the workers must import it
        return bytes(cloudpickle.dumps(model))
    except (pickle.PicklingError, TypeError) as error:
        raise RecoupError(f"the model {model.name} cannot be sent to a worker: {error}") from None


def _is_own(name: str, module: Any) -> bool:
    """Whether it is neither recoup nor installed."""
    if type(module) is not ModuleType or name != module.__name__ or name.partition(".")[0] == "recoup":
        return False
    file = vars(module).get("__file__") or ""
    installed = "site-packages" in file or "dist-packages" in file or file.startswith(_STANDARD_LIBRARY)
    return file.endswith(".py") and not installed


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, model: bytes) -> Any:
        return _thawed_model(model)


_thawed_model = functools.cache(pickle.loads)


@functools.lru_cache(maxsize=1024)
def thaw(content: bytes) -> Any:
    return _Unpickler(io.BytesIO(content)).load()
