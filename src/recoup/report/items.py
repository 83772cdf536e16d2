"""The pieces of a report. A paragraph is plain text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    remark: str
    numbers: pd.DataFrame
    """Everything, unrounded."""
    text: pd.DataFrame
    folded: bool = False


@dataclass(frozen=True)
class Image:
    name: str
    title: str
    png: bytes
    pdf: bytes
    width: int
    """On the page, in pixels."""


@dataclass(frozen=True)
class Section:
    title: str
    items: Sequence[str | Table | Image]


Items = Iterator[str | Table | Image]
