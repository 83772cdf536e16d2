"""Small multiples of a data set: which rows each panel shows, and pages that hold the panels."""

import math
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from recoup.report.drawing import PLAIN, add_legend, shortened, spaced, tidy

PANELS_PER_PAGE = 30
MAX_PANELS = 300
MAX_SUBJECTS = 50

Rows = NDArray[np.intp]


@dataclass(frozen=True)
class Panel:
    title: str
    rows: Rows


@dataclass(frozen=True)
class Captions:
    title: str
    x: str
    y: str
    legend: Sequence[tuple[Artist, str]]


def split_rows(observed: pd.DataFrame, by: Sequence[str]) -> list[Rows]:
    """The rows of each combination of labels, with levels in the order in which they first appear."""
    if not by:
        return [np.arange(len(observed))]
    codes = np.array([pd.factorize(observed[name])[0] for name in by])
    order = np.lexsort(codes[::-1])
    return np.split(order, np.flatnonzero(np.diff(codes[:, order]).any(axis=0)) + 1)


def choose_panels(observed: pd.DataFrame, by: Sequence[str]) -> tuple[list[Panel], str]:
    """The panels, and a remark if some are left out. A level of the first label keeps its panels together."""
    groups = split_rows(observed, by)
    chosen = groups
    if by:
        first = pd.factorize(observed[by[0]])[0]
        levels = first.max() + 1
        fitting = max(1, MAX_PANELS * levels // len(groups))
        kept = set(spaced(levels, min(MAX_SUBJECTS, fitting)))
        chosen = [rows for rows in groups if first[rows[0]] in kept]
        chosen = [chosen[index] for index in spaced(len(chosen), MAX_PANELS)]

    def title(rows: Rows) -> str:
        parts = [f"{shortened(name, 10)} {shortened(observed[name].iloc[rows[0]], 20)}" for name in by]
        line = ", ".join(parts)
        return line if len(line) <= 30 else f"{parts[0]}\n{shortened(', '.join(parts[1:]))}".strip()

    remark = f" ({len(chosen)} of {len(groups):,} panels, evenly spaced)" if len(chosen) < len(groups) else ""
    return [Panel(title(rows), rows) for rows in chosen], remark


def pages(
    name: str,
    panels: Sequence[Panel],
    draw: Callable[[Axes, Rows], None],
    captions: Captions,
    *,
    together: int = 1,
) -> dict[str, Figure]:
    """Figures `name`, `name_2` and so on. So many panels as belong `together` share a row if they can."""
    across = min(len(panels), max(together, math.ceil(math.sqrt(len(panels)))), 6)
    if len(panels) <= 3:
        across = len(panels)
    elif together <= across:
        across -= across % together
    size = PANELS_PER_PAGE - PANELS_PER_PAGE % across
    figures = {}
    for number, start in enumerate(range(0, len(panels), size), 1):
        page = f", page {number} of {math.ceil(len(panels) / size)}" if len(panels) > size else ""
        on_page = panels[start : start + size]
        figure, all_axes = blank_page(len(on_page), across, captions, page)
        for axes, panel in zip(all_axes, on_page):
            axes.set_title(panel.title, fontsize=9, y=1, pad=3, **PLAIN)
            draw(axes, panel.rows)
        figures[name if number == 1 else f"{name}_{number}"] = figure
    return figures


def blank_page(count: int, across: int, captions: Captions, page: str = "") -> tuple[Figure, list[Axes]]:
    """Margins are set in inches, which is several times faster than a layout engine."""
    down = math.ceil(count / across)
    width = max(7.5, 0.5 + across * (3.4 if across <= 3 else 2.5))
    panel_height = 3.8 if count == 1 else 2.8 if across <= 3 else 2.0
    title = textwrap.wrap(captions.title + page, int(width * 10))
    legend_columns = min(len(captions.legend), int(width / 2.4))
    title_height = 0.15 + 0.22 * len(title)
    top = title_height + 0.22 * math.ceil(len(captions.legend) / legend_columns) + 0.5
    height = top + down * panel_height
    figure = Figure(figsize=(width, height))
    figure.set_layout_engine("none")
    grid = figure.add_gridspec(
        down,
        across,
        left=0.9 / width,
        right=1 - 0.25 / width,
        bottom=0.65 / height,
        top=1 - top / height,
        wspace=0.6 / (width / across - 0.6),
        hspace=0.65 / (panel_height - 0.65),
    )
    figure.suptitle("\n".join(title), y=1 - 0.1 / height, fontsize=12, **PLAIN)
    figure.supxlabel(captions.x, y=0.1 / height, fontsize=10, **PLAIN)
    figure.supylabel(captions.y, x=0.1 / width, y=(height - top + 0.65) / 2 / height, fontsize=10, **PLAIN)
    anchor = (0.5, 1 - title_height / height)
    add_legend(figure, captions.legend, loc="upper center", bbox_to_anchor=anchor, ncols=legend_columns)
    all_axes = [figure.add_subplot(grid[index]) for index in range(count)]
    for axes in all_axes:
        tidy(axes, 4 if across > 3 else 6)
    return figure, all_axes
