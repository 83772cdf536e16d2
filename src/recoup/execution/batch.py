"""What passes between the client, a worker and the process that fits."""

from dataclasses import dataclass, field
from typing import NamedTuple

from recoup.store.blocks import Block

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
    """The client's `CODE_DIGEST`."""
    cell: bytes
    seed: int
    fits: tuple[tuple[str, str], ...]
    """The name and the key of each fit that these replicates need."""
    replicates: tuple[int, ...]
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

    REPLICATE, STEP, COMPILING, IMPORTS = range(4)
    BYTES = 4 * 8
