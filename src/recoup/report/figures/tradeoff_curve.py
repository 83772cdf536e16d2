"""The designs that just meet a target, and what each costs."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter, ScalarFormatter

from recoup.analysis.cube import grid_columns
from recoup.errors import RecoupError
from recoup.report.drawing import PLAIN, shortened
from recoup.report.figures.sheet import (
    MOST_PANELS,
    Picture,
    blank_sheet,
    fit_style,
    name_axes,
)
from recoup.report.labels import cell_label


def tradeoff_curve(curve: pd.DataFrame, settings: Sequence[str]) -> Picture:
    """From the table `curve` of a solution: a row of two panels for each cell."""
    if not len(curve) or curve["cost"].isna().all():
        raise RecoupError("a trade-off needs two varied settings, and a design that meets the target")
    curve = curve[curve["cost"].notna()]
    y, x = sorted(settings, key=lambda name: -curve[f"{name}_lower"].count())
    grid, fits = grid_columns(curve), list(curve["fit"].unique())
    cells = [rows for _, rows in curve.groupby(grid, sort=False)] if grid else [curve]
    shown = cells[: MOST_PANELS // 2]
    styles = {fit: fit_style(index) for index, fit in enumerate(fits)}
    caption = "Bars are 95% Monte Carlo intervals. A ring marks the cheapest design."
    caption += f" Shows {len(shown)} of {len(cells)} cells." * (len(shown) < len(cells))
    handles = [
        (Line2D([], [], **style), shortened(fit, 24)) for fit, style in styles.items() if len(fits) > 1
    ]
    figure, panels = blank_sheet(
        2 * len(shown), 2, "Designs that just meet the target", caption, handles, (0.9, 0.55)
    )
    for index, axes in enumerate(panels):
        cell, name = shown[index // 2], (y, "cost")[index % 2]
        for fit, unordered in cell.groupby("fit", sort=False):
            rows = unordered.sort_values(x)
            at, value = rows[x].astype(float), rows[name].astype(float)
            axes.plot(at, value, linewidth=1, markersize=4, **styles[fit])
            axes.plot(at[rows["cheapest"]], value[rows["cheapest"]], "o", ms=11, mfc="none", mec="black")
            if name == y:
                ends = (rows[f"{y}_{end}"].astype(float).fillna(value) for end in ("lower", "upper"))
                axes.vlines(at, *ends, color=styles[fit]["color"], linewidth=1)
        axes.set_xscale("log")
        axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter=ScalarFormatter())
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.set_ylim(bottom=0)
        axes.set_title(shortened(cell_label(cell.iloc[0][grid].to_dict()), 50), fontsize=9, **PLAIN)
        name_axes(axes, x, name)
    return figure
