"""Getting cells, with their models' code, to the processes that fit them."""

import functools
import hashlib
import pickle
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import cloudpickle

if TYPE_CHECKING:
    from recoup.study import Cell


def _code_digest() -> str:
    package = Path(__file__).parents[1]
    layers = ("numerics", "models", "posterior", "estimators", "study", "store", "execution")
    paths = sorted(path for layer in layers for path in (package / layer).glob("*.py"))
    paths += [package / "expressions.py", package / "response_times.py"]
    return hashlib.sha256("".join(path.read_text("utf-8") for path in paths).encode()).hexdigest()


CODE_DIGEST = _code_digest()
"""Of the parts of recoup that compute results, which must be the same wherever a batch runs."""


def freezer(cells: Sequence["Cell"]) -> Callable[[int], bytes]:
    """A model pickles itself, in such a way that its cells share its compiled code in a process."""
    return functools.lru_cache(maxsize=1024)(lambda cell: bytes(cloudpickle.dumps(cells[cell])))


thaw = functools.lru_cache(maxsize=1024)(pickle.loads)
