"""Heat maps: trade-offs between parameters, power over two dimensions, and confusion between models."""

import math
from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from recoup.analysis import measures
from recoup.analysis.correlations import pairs, within_posteriors
from recoup.analysis.cube import Array, Names, labels, select
from recoup.analysis.model_choice import model_recovery
from recoup.analysis.samples import samples
from recoup.errors import RecoupError
from recoup.report.drawing import PLAIN, shortened
from recoup.report.figures.sheet import (
    NO_AXIS,
    Picture,
    Sheet,
    Where,
    axis_name,
    name_axes,
    name_ticks,
    pick_axis,
    tick_labels,
    with_numbers,
)
from recoup.report.labels import greek, heading

MOST_ROWS = 10
MOST_COLUMNS = 8


def _heat_map(
    axes: Axes,
    values: Array,
    rows: Sequence[str],
    columns: Sequence[str],
    *,
    signed: bool,
    marked: Array | None = None,
) -> None:
    """Values are written out where they fit, and otherwise get a colour bar."""
    mesh = axes.pcolormesh(
        np.arange(len(columns) + 1) - 0.5,
        np.arange(len(rows) + 1) - 0.5,
        values,
        cmap="RdBu_r" if signed else "Blues",
        vmin=-1 if signed else 0,
        vmax=1,
    )
    marked = np.zeros(values.shape, bool) if marked is None else marked
    down = range(0, len(rows), math.ceil(len(rows) / MOST_ROWS))
    along = range(0, len(columns), math.ceil(len(columns) / MOST_COLUMNS))
    if down.step == along.step == 1:
        for row, column in np.argwhere(np.isfinite(values)):
            text = f"{values[row, column]:z.2f}".replace("0.", ".").replace("-", "−")
            text = f"({text})" if marked[row, column] else text
            colour = "white" if abs(values[row, column]) > 0.6 else "black"
            axes.text(column, row, text, ha="center", va="center", fontsize=7.5, color=colour)
    else:
        axes.figure.colorbar(mesh, ax=axes, pad=0.03).ax.tick_params(labelsize=7, length=2)
        axes.plot(*np.nonzero(marked)[::-1], "x", color="black", markersize=3)
    name_ticks(axes, along, [columns[column] for column in along])
    axes.set_yticks(down, [rows[row] for row in down], **PLAIN)
    axes.set(xlim=(-0.5, len(columns) - 0.5), ylim=(len(rows) - 0.5, -0.5), frame_on=False)
    axes.tick_params(length=0)


def _room_for(rows: Sequence[str]) -> float:
    return 0.6 + 0.065 * max(map(len, rows), default=0)


def tradeoffs(
    cube: xr.Dataset, *, fit: Names = None, where: Where = None, parameters: Names = None, title: str = ""
) -> Picture:
    """The mean correlation within the posteriors, for each fit's most strongly correlated pairs."""
    cube = select(cube, fit, where)
    x, found = pick_axis(cube, None), pairs(cube, parameters)
    by_fit: dict[str, dict[str, Array]] = {}
    for first, second in found:
        if np.isfinite(values := within_posteriors(first, second).value).any():
            name = f"{shortened(greek(first.name), 22)} vs {shortened(greek(second.name), 22)}"
            by_fit.setdefault(first.fit, {})[name] = values
    caption = "The mean correlation within a posterior. Near ±1, one parameter can make up for the other."
    caption += f" Shows the {MOST_ROWS} strongest pairs." * any(
        len(rows) > MOST_ROWS for rows in by_fit.values()
    )
    items = {}
    for name, rows in by_fit.items():
        strongest = sorted(rows, key=lambda pair: -np.nanmax(abs(rows[pair])))[:MOST_ROWS]
        items[name] = {pair: values for pair, values in rows.items() if pair in strongest}
    left = _room_for([pair for rows in items.values() for pair in rows]) - 0.2
    sheet = Sheet(
        cube,
        items,
        [x],
        title=title or "Trade-offs",
        caption=caption,
        legend=False,
        left=left,
        filled=lambda rows: with_numbers(rows.values()),
    )
    for panel in sheet.panels:
        values = np.array(list(panel.item.values()))[:, panel.cells]
        _heat_map(panel.axes, values, list(panel.item), tick_labels(x), signed=True)
        name_axes(panel.axes, axis_name(x), "")
    return sheet.figure


def power_map(
    cube: xr.Dataset,
    *,
    x: str | None = None,
    y: str | None = None,
    fit: Names = None,
    where: Where = None,
    hypotheses: Names = None,
    title: str = "",
) -> Picture:
    """How often each hypothesis is accepted, over two dimensions of the grid."""
    cube = select(cube, fit, where)
    along = pick_axis(cube, x, besides=pick_axis(cube, y) if y else NO_AXIS)
    if (down := pick_axis(cube, y, besides=along)) is NO_AXIS:
        raise RecoupError("a heat map needs two grid dimensions")
    items = {
        f"{sample.name}, {sample.fit}": (measures.power(sample).value, sample.never_holds)
        for sample in samples(cube, hypotheses, ("hypothesis",))
    }
    caption = (
        "How often the hypothesis is accepted. Brackets or crosses mark false positives: it is false there."
    )
    left = _room_for(tick_labels(down))
    sheet = Sheet(
        cube, items, [down, along], title=title or "Power", caption=caption, legend=False, left=left
    )
    for panel in sheet.panels:
        values, false = (by_cell[panel.cells] for by_cell in panel.item)
        _heat_map(panel.axes, values, tick_labels(down), tick_labels(along), signed=False, marked=false)
        panel.axes.invert_yaxis()
        name_axes(panel.axes, axis_name(along), axis_name(down))
    return sheet.figure


def confusion(
    cube: xr.Dataset, *, criterion: str = "bic", fit: Names = None, where: Where = None, title: str = ""
) -> Picture:
    """The confusion matrix and its inversion."""
    cube = select(cube, fit, where)
    table, generators = model_recovery(cube, criterion), pick_axis(cube, "generator")
    fits = [shortened(name, 18) for name in labels(cube, "fit")]
    items = {"P(chosen fit | generator)": "chosen", "P(generator | chosen fit)": "inversion"}
    sheet = Sheet(
        cube,
        items,
        [generators],
        title=title or f"Model recovery by {heading(criterion)}",
        caption="Rows of the confusion matrix sum to 1, as do columns of its inversion, which takes all "
        "generators as equally likely.",
        legend=False,
        left=_room_for(tick_labels(generators)),
    )
    for panel in sheet.panels:
        values = table[panel.item].to_numpy().reshape(-1, len(fits))[panel.cells]
        _heat_map(panel.axes, values, tick_labels(generators), fits, signed=False)
        name_axes(panel.axes, "chosen fit", "generator")
    return sheet.figure
