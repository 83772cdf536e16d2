"""The estimates themselves: violins around fixed truths, and scatter plots against sampled ones."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from recoup.analysis import measures
from recoup.analysis.cube import Array, Names, choose, labels, select
from recoup.analysis.monte_carlo import varies
from recoup.analysis.samples import Sample, samples
from recoup.report.drawing import INK, spaced
from recoup.report.figures.sheet import (
    Panel,
    Picture,
    Sheet,
    Where,
    axis_name,
    by_quantity,
    name_axes,
    name_ticks,
    pick_axis,
    tick_labels,
    with_estimates,
    with_truths,
)

MOST_VIOLINS = 12
MOST_POINTS = 1000
_FAR_OUT = 10


def shown_by_default(cube: xr.Dataset, parameters: Names) -> list[Sample]:
    return samples(cube, levels=("parameter",)) if parameters is None else samples(cube, parameters)


def violins(
    cube: xr.Dataset,
    *,
    fit: Names = None,
    where: Where = None,
    parameters: Names = None,
    trim: float = 0.05,
    title: str = "",
) -> Picture:
    """The estimates in each cell, without the extreme `trim` of them; their errors if truths are sampled."""
    cube = select(cube, fit, where)
    x = pick_axis(cube, None)
    shown = spaced(len(x.points), MOST_VIOLINS)
    caption = "Dots mark the medians and horizontal lines the true values."
    caption += f" The extreme {100 * trim:g}% are cut off." if trim else ""
    caption += f" Shows {len(shown)} of {len(x.points)} values of {axis_name(x)}." * (
        len(shown) < len(x.points)
    )
    items = by_quantity(shown_by_default(cube, parameters))
    sheet = Sheet(
        cube, items, [x], title=title or "Estimates over replicates", caption=caption, filled=with_estimates
    )
    for panel in sheet.panels:
        cells = panel.cells[shown]
        as_errors = any(varies(sample["truth"][cells]).any() for sample in panel.item)
        _draw_violins(sheet, panel, cells, trim, as_errors=as_errors)
        name_ticks(panel.axes, range(len(cells)), [tick_labels(x)[position] for position in shown])
        name_axes(panel.axes, axis_name(x), "estimate − truth" if as_errors else "estimate")
        panel.axes.set_xlim(-0.55, len(cells) - 0.45)
    return sheet.figure


def _draw_violins(
    sheet: Sheet[list[Sample]], panel: Panel[list[Sample]], cells: Array, trim: float, *, as_errors: bool
) -> None:
    import seaborn as sns

    width = 0.9 / len(panel.item)
    for index, sample in enumerate(panel.item):
        positions = np.arange(len(cells)) - 0.45 + width * (index + 0.5)
        values = (sample.error if as_errors else sample["estimate"])[cells]
        bodies, medians = {}, np.full(len(cells), np.nan)
        for at, found in enumerate(values):
            if len(found := found[np.isfinite(found)]):
                bodies[positions[at]], medians[at] = pd.Series(trimmed(found, trim)), np.median(found)
        style = sheet.style(sample.fit)
        if bodies:
            stacked = pd.concat(bodies)
            sns.violinplot(
                x=stacked.index.get_level_values(0).to_numpy(),
                y=stacked.to_numpy(),
                ax=panel.axes,
                color=style["color"],
                native_scale=True,
                width=0.9 * width / min(np.diff(list(bodies)), default=1),
                density_norm="width",
                cut=0,
                inner=None,
                gridsize=50,
                saturation=1,
                alpha=0.6,
                linewidth=0.6,
                linecolor=style["color"],
            )
        truths = measures.truth(sample)[cells] * (0 if as_errors else 1)
        panel.axes.hlines(truths, positions - width / 2, positions + width / 2, color=INK, linewidth=1.2)
        panel.axes.plot(positions, medians, style["marker"], markersize=4, color="white", mec=INK, mew=0.9)


def trimmed(values: Array, trim: float) -> Array:
    """Without `trim`, half at each end, and thinned evenly to what a density estimate needs."""
    cut = int(len(values) * trim / 2)
    kept = np.sort(values)[cut : len(values) - cut]
    return np.asarray(kept[spaced(len(kept), MOST_POINTS)])


def scatter(
    cube: xr.Dataset, *, fit: Names = None, where: Where = None, parameters: Names = None, title: str = ""
) -> Picture:
    """Estimates against their truths; by default for the parameters whose truths are sampled."""
    cube = select(cube, fit, where)
    found = shown_by_default(cube, parameters)
    if parameters is None:
        found = [sample for sample in found if varies(sample["truth"]).any()] or found
    return _scatter(cube, found, title or "Estimates against true values")


def subjects(
    cube: xr.Dataset, *, fit: Names = None, where: Where = None, parameters: Names = None, title: str = ""
) -> Picture:
    """The subjects' estimates against their truths, on the natural scale, pooled over replicates."""
    cube = select(cube, fit, where)
    names = choose("parameter", parameters, labels(cube, "subject_parameter"))
    return _scatter(
        cube, samples(cube, names, ("subject",)), title or "Subjects' estimates against true values"
    )


def _far_out(estimates: Array, truths: Array) -> Array:
    """Runaway estimates, such as maxima along a ridge, which would flatten all the others into a line."""
    if not len(estimates):
        return np.zeros(0, bool)
    distances = abs(estimates - np.median(estimates))
    return np.asarray(distances > _FAR_OUT * max(np.ptp(truths), np.median(distances)))


def _scatter(cube: xr.Dataset, found: Sequence[Sample], title: str) -> Picture:
    caption = (
        f"The line is perfect recovery. Shows up to {MOST_POINTS:,} points per fit. A correlation r grows "
        "with the spread of the truths, so read it with the bias and the slope of truth on estimate."
    )
    sheet = Sheet(cube, by_quantity(found), [], title=title, caption=caption, filled=with_truths)
    shown = {"r": measures.correlation, "bias": measures.bias, "slope": measures.slope}
    numbers = {id(sample): {name: f(sample).value for name, f in shown.items()} for sample in found}
    for panel in sheet.panels:
        axes, cell = panel.axes, int(panel.cells)
        for line, sample in enumerate(panel.item):
            truths, estimates = sample["truth"][cell].ravel(), sample["estimate"][cell].ravel()
            kept = np.flatnonzero(np.isfinite(truths) & np.isfinite(estimates))[:MOST_POINTS]
            style, alpha = sheet.style(sample.fit), 0.7 if len(kept) < 200 else 0.35
            far = _far_out(estimates[kept], truths[kept])
            axes.plot(truths[kept[~far]], estimates[kept[~far]], ls="", ms=3, mew=0, alpha=alpha, **style)
            known = [
                f"{n} {v[cell]:z{'.2g' if n == 'bias' else '.2f'}}"
                for n, v in numbers[id(sample)].items()
                if np.isfinite(v[cell])
            ]
            known += [f"{far.sum()} off the axis"] * bool(far.any())
            box = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.5}
            axes.annotate(
                ", ".join(known),
                (0.02, 1),
                (0, -8 - 9 * line),
                xycoords="axes fraction",
                textcoords="offset points",
                fontsize=7,
                color=style["color"],
                bbox=box,
            )
        ends = axes.get_xlim()
        axes.plot(ends, ends, color=INK, linewidth=0.8)
        axes.set_xlim(ends)
        name_axes(axes, "truth", "estimate")
    return sheet.figure
