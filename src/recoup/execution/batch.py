"""What passes between the client, a worker and the process that fits."""

import functools
import hashlib
import io
import pickle
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import cloudpickle

from recoup.store.blocks import Block

if TYPE_CHECKING:
    from recoup.study import Cell

SIMULATION = -1
"""The step of a replicate that comes before its fits, which count from 0."""


class Limits(NamedTuple):
    """The seconds after which a step counts as hung."""

    simulation: float
    fit: float


@dataclass(frozen=True)
class Batch:
    run: str
    code: str
    """The client's `code_digest`."""
    cell: bytes
    seed: int
    fits: tuple[tuple[str, str], ...]
    """The name and the key of each fit."""
    replicates: tuple[tuple[int, tuple[int, ...]], ...]
    """Each replicate, with the positions of the fits that it still needs."""
    limits: Limits
    faults: dict[tuple[int, int], str] = field(default_factory=dict)
    """By replicate and step, what happened to a process that tried it. These steps are not tried again."""


class Result(NamedTuple):
    blocks: list[Block]
    seconds: float
    """Without the time spent compiling."""
    cold: bool
    """Whether it was a process's first batch, whose time includes imports."""


class Position:
    """Slots of the memory in which a fitting process shows where it is, so that this survives a crash."""

    REPLICATE, STEP, COMPILING = range(3)
    BYTES = 3 * 8


@functools.cache
def code_digest() -> str:
    """Of the parts of recoup that compute results, which must be the same wherever a batch runs."""
    package = Path(__file__).parents[1]
    layers = ("numerics", "models", "posterior", "estimators", "study")
    paths = sorted(path for layer in layers for path in (package / layer).glob("*.py"))
    return hashlib.sha256("".join(path.read_text("utf-8") for path in paths).encode()).hexdigest()


def freeze(cell: "Cell") -> bytes:
    """Pickle a cell with each model apart, so that all cells in a process share a model's compiled code."""
    from recoup.models.model import Model

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, value: Any) -> bytes | None:
            return frozen_model(value) if isinstance(value, Model) else None

    content = io.BytesIO()
    Pickler(content).dump(cell)
    return content.getvalue()


@functools.lru_cache(maxsize=256)
def thaw(content: bytes) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, model: bytes) -> Any:
            return _thawed_model(model)

    return Unpickler(io.BytesIO(content)).load()


frozen_model = functools.lru_cache(maxsize=64)(cloudpickle.dumps)
_thawed_model = functools.cache(pickle.loads)
