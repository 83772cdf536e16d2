"""What the figures of studies and those of data sets share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

INK = "#222222"
# Users' labels may hold dollar signs and backslashes.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}


def shortened(text: object, width: int = 30) -> str:
    """Cut in the middle, because long labels tend to differ at their ends."""
    line = " ".join(str(text).split())
    return line if len(line) <= width else f"{line[: width // 2]}…{line[-(width // 2 - 1) :]}"


def spaced(count: int, most: int) -> NDArray[np.intp]:
    """Up to `most` evenly spaced positions, the first and last among them."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def add_legend(figure: Figure, entries: Sequence[tuple[Artist, str]], **options: Any) -> None:
    handles, labels = zip(*entries)
    # Labels are set afterwards, since Matplotlib would hide one that starts with _.
    legend = figure.legend(
        handles, ["-"] * len(handles), borderaxespad=0, frameon=False, fontsize=9, **options
    )
    for text, label in zip(legend.get_texts(), labels):
        text.set(text=label, **PLAIN)


def tidy(axes: Axes, ticks: int) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=8, length=2)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10]))
