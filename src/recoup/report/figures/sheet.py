"""Small multiples of a cube: which cells and quantities each panel shows, and the sheet that holds them."""

import io
import math
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
import xarray as xr
from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from recoup.analysis.cube import Array, attribute, cells, grid_axes, labels
from recoup.analysis.samples import Sample
from recoup.errors import RecoupError, require_known
from recoup.report.drawing import PLAIN, add_legend, shortened, spaced, tidy
from recoup.report.labels import cell_label, greek
from recoup.study.grid import Axis, show

Where = Mapping[str, Any] | None
Item = TypeVar("Item")

# Okabe and Ito's colours, which colour-blind readers can tell apart. Markers say the same in grey print.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000")
MARKERS = "os^DvP"
MOST_PANELS = 24
_LONGEST_TITLE = 40
_MOST_SHALLOW = 8  # labels on an axis; more than these need a steeper slant
NO_AXIS = Axis((), ((),))


class Picture(Figure):
    """A figure that shows in a notebook without pyplot."""

    def render(self, suffix: str) -> bytes:
        file = io.BytesIO()
        with rc_context({"pdf.fonttype": 42}):  # journals refuse the default, Type 3
            undated = {"CreationDate": None} if suffix == "pdf" else None
            self.savefig(file, format=suffix, dpi=150, metadata=undated)
        return file.getvalue()

    def _repr_png_(self) -> bytes:
        return self.render("png")


def fit_style(index: int) -> dict[str, Any]:
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


def by_quantity(found: Sequence[Sample]) -> dict[str, list[Sample]]:
    """Each quantity's samples, one per fit."""
    grouped: dict[str, list[Sample]] = {}
    for sample in (sample for sample in found if sample.answered.any()):
        suffix = " of subjects" if sample.level == "subject" else ""
        grouped.setdefault(greek(sample.name) + suffix, []).append(sample)
    return grouped


def pick_axis(cube: xr.Dataset, name: str | None, besides: Axis = NO_AXIS) -> Axis:
    """The named grid dimension, or else the longest."""
    axes = {axis.dimension: axis for axis in grid_axes(cube) if axis != besides}
    if name is not None:
        require_known("grid dimension", name, axes)
        return axes[name]
    return max(reversed(axes.values()), key=lambda axis: len(axis.points), default=NO_AXIS)


def axis_name(axis: Axis) -> str:
    return shortened(", ".join(map(greek, axis.names)), 40)


def tick_labels(axis: Axis) -> list[str]:
    return [shortened(show(label), 18) for label in axis.labels]


def name_ticks(axes: Axes, positions: Any, names: Sequence[str]) -> None:
    """Labels along the bottom, slanted where they would touch."""
    room = axes.bbox.width / axes.figure.dpi * 15 / len(names)
    if max(map(len, names)) <= room:
        axes.set_xticks(positions, names, **PLAIN)
    else:
        slant = 30 if len(names) <= _MOST_SHALLOW else 60
        axes.set_xticks(positions, names, rotation=slant, ha="right", rotation_mode="anchor", **PLAIN)


@dataclass(frozen=True)
class Panel(Generic[Item]):
    axes: Axes
    item: Item
    cells: Array
    """The numbers of the cells that it shows, with one dimension for each axis inside the panel."""


class Sheet(Generic[Item]):
    """One panel per item and per combination of the grid's axes that are not `inside` the panels."""

    def __init__(
        self,
        cube: xr.Dataset,
        items: Mapping[str, Item],
        inside: Sequence[Axis],
        *,
        title: str,
        caption: str,
        legend: bool = True,
        left: float = 0.75,
        filled: Callable[[Item], Array] | None = None,
        most: int = MOST_PANELS,
    ) -> None:
        """`filled` says in which cells an item has anything to show. Other panels are left out."""
        if not items:
            raise RecoupError("no fit has a result to show")
        self.fits = labels(cube, "fit")
        grid = (*grid_axes(cube), *[axis for axis in inside if axis is NO_AXIS])
        outside = [axis for axis in grid if axis not in inside]
        numbers = np.arange(math.prod(len(axis.points) for axis in grid)).reshape(
            [len(a.points) for a in grid]
        )
        numbers = numbers.transpose([grid.index(axis) for axis in (*outside, *inside)])
        numbers = numbers.reshape(-1, *(len(axis.points) for axis in inside))
        wanted = np.ones((len(numbers), len(items)), bool)
        for column, item in enumerate(items.values()):
            if filled:
                wanted[:, column] = filled(item)[numbers].reshape(len(numbers), -1).any(axis=1)
        wanted |= not wanted.any()
        shown = [(at, list(items)[column]) for at, column in _chosen(wanted, most)]

        names, count, possible = {name for _, name in shown}, len(shown), int(wanted.sum())
        if count < possible:
            caption += f" Shows {count} of {possible:,} panels; choose others with `where` or `parameters`."
        varying = cells([axis for axis in outside if len(axis.points) > 1])
        titles = [cell_label(cell) for cell in varying]
        if max(map(len, titles)) > _LONGEST_TITLE:
            titles = [", ".join(map(show, cell.values())) for cell in varying]
            caption += f" Each panel is headed by its {', '.join(map(greek, varying[0]))}."
        shared = cell_label(cells([axis for axis in outside if len(axis.points) == 1])[0])
        across = {1: 1, 2: 2, 4: 2}.get(count, len(names) if 3 <= len(names) <= 5 else 3 if count < 10 else 4)
        if len(names) == 2 and count > 2:
            across = 2 if count <= 8 else 4
        if count > MOST_PANELS:
            across = 6
        handles = [self._handle(fit) for fit in self.fits] if legend and len(self.fits) > 1 else []
        if legend and len(self.fits) == 1 < len(attribute(cube, "fits", {})):
            shared = ", ".join(filter(None, [shared, f"fit {self.fits[0]}"]))
        longest = max((len(label) for axis in inside[-1:] for label in tick_labels(axis)), default=0)
        crowded = any(len(axis.points) > _MOST_SHALLOW for axis in inside[-1:])
        below = 0.55 + (0.055 if crowded else 0.03) * max(longest - 3, 0)
        self.figure, all_axes = blank_sheet(
            count, across, title, f"{shared}. {caption}" if shared else caption, handles, (left, below)
        )

        self.panels: list[Panel[Item]] = []
        for axes, (position, name) in zip(all_axes, shown):
            width = int(axes.bbox.width / self.figure.dpi * 15)
            lines = [shortened(text, width + 6) for text in (name, titles[position]) if text]
            axes.set_title("\n".join(lines), fontsize=9 if len(lines) > 1 else 11, y=1, pad=4, **PLAIN)
            self.panels.append(Panel(axes, items[name], numbers[position]))

    def style(self, fit: str) -> dict[str, Any]:
        return fit_style(self.fits.index(fit))

    def share_scales(self) -> None:
        """Give an item's panels one vertical scale, so that they can be compared."""
        limits = {
            id(p.item): [q.axes.get_ylim() for q in self.panels if q.item is p.item] for p in self.panels
        }
        for panel in self.panels:
            panel.axes.set_ylim(np.min(limits[id(panel.item)]), np.max(limits[id(panel.item)]))

    def _handle(self, fit: str) -> tuple[Artist, str]:
        return Line2D([], [], linestyle="", **self.style(fit)), shortened(fit, 24)


def _chosen(wanted: Array, most: int) -> list[tuple[int, int]]:
    """Up to `most` of the true entries, in whole rows that are evenly spaced."""
    rows = np.flatnonzero(wanted.any(axis=1))
    options = (rows[spaced(len(rows), count)] for count in range(most, 0, -1))
    kept = next((option for option in options if wanted[option].sum() <= most), rows[:1])
    return [(row, column) for row in kept for column in np.flatnonzero(wanted[row]).tolist()][:most]


def with_numbers(rows: Iterable[Array]) -> Array:
    """For each cell, whether any of these arrays by (cell, ...) has a number there."""
    return np.asarray(np.any([np.isfinite(row).reshape(len(row), -1).any(axis=1) for row in rows], axis=0))


def with_estimates(found: Sequence[Sample]) -> Array:
    return with_numbers(sample["estimate"] for sample in found)


def with_truths(found: Sequence[Sample]) -> Array:
    return with_numbers(sample.error for sample in found)


def blank_sheet(
    count: int,
    across: int,
    title: str,
    caption: str,
    handles: Sequence[tuple[Artist, str]],
    margins: tuple[float, float],
) -> tuple[Picture, list[Axes]]:
    """Margins are set in inches, which is several times faster than a layout engine."""
    left, below = margins
    plot_width, plot_height = {1: (5.2, 3.0), 2: (3.2, 2.1)}.get(across, (2.3, 1.7))
    width, down = across * (left + plot_width) + 0.25, math.ceil(count / across)
    titles = textwrap.wrap(title, int(width * 9.5), max_lines=3)
    captions = textwrap.wrap(caption, int(width * 14.5), max_lines=6)
    legend_columns = max(1, min(len(handles), int(width / 2.1)))
    caption_top = 0.15 + 0.24 * len(titles)
    legend_top = caption_top + 0.16 * len(captions) + 0.05
    top = legend_top + 0.22 * math.ceil(len(handles) / legend_columns)
    row_height = 0.45 + plot_height + below
    height = top + down * row_height

    figure = Picture(figsize=(width, height), facecolor="white")
    figure.set_layout_engine("none")
    corner: dict[str, Any] = {"x": 0.15 / width, "ha": "left", "va": "top", **PLAIN}
    figure.suptitle("\n".join(titles), y=1 - 0.12 / height, fontsize=12, **corner)
    figure.text(y=1 - caption_top / height, s="\n".join(captions), fontsize=8.5, color="#555555", **corner)
    if handles:
        anchor = (0.05 / width, 1 - legend_top / height)
        add_legend(
            figure, handles, loc="upper left", bbox_to_anchor=anchor, ncols=legend_columns, handletextpad=0
        )
    all_axes = []
    for row, column in (divmod(index, across) for index in range(count)):
        x, y = left + column * (left + plot_width), (down - 1 - row) * row_height + below
        axes = figure.add_axes((x / width, y / height, plot_width / width, plot_height / height))
        tidy(axes, 5)
        all_axes.append(axes)
    return figure, all_axes


def name_axes(axes: Axes, x: str, y: str) -> None:
    axes.set_xlabel(x, fontsize=9, **PLAIN)
    axes.set_ylabel(y, fontsize=9, **PLAIN)
