"""Random streams that depend on what is computed, and never on where or when."""

import hashlib
import json
import secrets
from typing import Any

import numpy as np


def digest(description: Any) -> str:
    """A stable hash of plain data."""
    return hashlib.sha256(json.dumps(description, sort_keys=True).encode()).hexdigest()[:24]


def fresh_seed() -> int:
    return secrets.randbits(52)  # exact in any JSON reader


def stream(seed: int, *identity: str | int) -> np.random.Generator:
    """The generator for one purpose, such as (seed, cell, replicate, "data")."""
    entropy = hashlib.blake2b(repr((seed, *identity)).encode(), digest_size=16).digest()
    return np.random.Generator(np.random.PCG64(np.frombuffer(entropy, "<u4")))
