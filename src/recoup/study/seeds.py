"""Random streams that depend on what is computed, and never on where or when."""

import hashlib
import json
import secrets
from typing import Any, Self

import numpy as np


def digest(description: Any) -> str:
    """A stable hash of plain data."""
    return hashlib.sha256(json.dumps(description, sort_keys=True).encode()).hexdigest()[:24]


def fresh_seed() -> int:
    return secrets.randbits(52)  # exact in any JSON reader


class _Hashed(np.random.bit_generator.ISpawnableSeedSequence):
    """A state straight from a hash. NumPy's SeedSequence would mix it again, at five times the cost."""

    def __init__(self, text: str) -> None:
        self._text, self._children = text, 0

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        word = np.dtype(dtype).newbyteorder("<")
        content = hashlib.shake_256(self._text.encode()).digest(n_words * word.itemsize)
        return np.frombuffer(content, word).astype(dtype)

    def spawn(self, n_children: int) -> list[Self]:
        first, self._children = self._children, self._children + n_children
        return [type(self)(f"{self._text} {child}") for child in range(first, self._children)]


def stream(seed: int, *identity: str | int) -> np.random.Generator:
    """The generator for one purpose, such as (seed, cell, replicate, "data")."""
    return np.random.Generator(np.random.PCG64(_Hashed(repr((seed, *identity)))))  # type: ignore[arg-type]
