"""A measure along one dimension of the grid, and the ranks of a calibration."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from recoup.analysis.calibration import FALSE_ALARM, POINTS, RankTest, rank_tests
from recoup.analysis.cube import Array, Names, choose, select
from recoup.analysis.measures import MEASURES, levels_of
from recoup.analysis.samples import Sample, samples
from recoup.errors import RecoupError
from recoup.report.drawing import INK, spaced
from recoup.report.figures.estimates import shown_by_default
from recoup.report.figures.sheet import (
    Picture,
    Sheet,
    Where,
    axis_name,
    by_quantity,
    name_axes,
    name_ticks,
    pick_axis,
    tick_labels,
    with_numbers,
)
from recoup.report.labels import greek, heading
from recoup.study.grid import Axis

_IDEAL = {"bias": 0, "relative_bias": 0, "coverage": 0.95, "sd_ratio": 1, "slope": 1, "power": 0.8}
_MOST_RANK_PLOTS = 60  # they are small, and a failure may lie in any


def curves(
    cube: xr.Dataset,
    *,
    measure: str = "rmse",
    x: str | None = None,
    fit: Names = None,
    where: Where = None,
    parameters: Names = None,
    title: str = "",
) -> Picture:
    """Any measure along the grid dimension `x`, with its 95% Monte Carlo interval."""
    cube = select(cube, fit, where)
    of_hypotheses = levels_of(measure) == ("hypothesis",)
    found = (
        samples(cube, parameters, ("hypothesis",)) if of_hypotheses else shown_by_default(cube, parameters)
    )
    return _curves(cube, found, measure, pick_axis(cube, x), title)


def coverage(
    cube: xr.Dataset, *, fit: Names = None, where: Where = None, parameters: Names = None, title: str = ""
) -> Picture:
    title = title or "How often the 95% interval holds the truth"
    return curves(cube, measure="coverage", fit=fit, where=where, parameters=parameters, title=title)


def power(
    cube: xr.Dataset,
    *,
    x: str | None = None,
    fit: Names = None,
    where: Where = None,
    hypotheses: Names = None,
    title: str = "",
) -> Picture:
    title = title or "How often each hypothesis is accepted"
    return curves(cube, measure="power", x=x, fit=fit, where=where, parameters=hypotheses, title=title)


def _curves(cube: xr.Dataset, found: Sequence[Sample], measure: str, x: Axis, title: str) -> Picture:
    caption = "Bars are 95% Monte Carlo intervals."
    if measure in _IDEAL:
        caption += f" The dotted line is at {_IDEAL[measure]:g}."
    if measure == "power":
        caption += " Filled marks show power; open ones, where the hypothesis is false, show false positives."
    title = title or heading(measure)[0].upper() + heading(measure)[1:]
    estimates = {id(sample): MEASURES[measure](sample) for sample in found}
    bounds = {key: (estimate.value, *estimate.interval) for key, estimate in estimates.items()}

    def filled(item: Sequence[Sample]) -> Array:
        return with_numbers(estimates[id(sample)].value for sample in item)

    sheet = Sheet(cube, by_quantity(found), [x], title=title, caption=caption, filled=filled)
    numeric = len(x.points) > 1 and all(type(label) in (int, float) for label in x.labels)
    for panel in sheet.panels:
        # Of named levels, such as generators, only those that have the quantity get a place.
        has = filled(panel.item)[panel.cells]
        order = np.argsort(np.array(x.labels, float)) if numeric else np.flatnonzero(has | ~has.any())
        positions = np.array(x.labels, float)[order] if numeric else np.arange(len(order), dtype=float)
        axes, cells, names = panel.axes, panel.cells[order], np.array(tick_labels(x))[order].tolist()
        for index, sample in enumerate(panel.item):
            at = positions + (index - (len(panel.item) - 1) / 2) * (
                0.008 * np.ptp(positions) if numeric else 0.5 / len(panel.item)
            )
            value, lower, upper = (values[cells] for values in bounds[id(sample)])
            style = sheet.style(sample.fit)
            axes.vlines(at, lower, upper, color=style["color"], linewidth=1)
            axes.plot(at, value, linestyle="-" if numeric else "", linewidth=1, markersize=4, **style)
            if measure == "power":
                false = sample.never_holds[cells]
                axes.plot(at[false], value[false], linestyle="", markersize=4, mfc="white", **style)
        if measure in _IDEAL:
            axes.axhline(_IDEAL[measure], color=INK, linewidth=0.8, linestyle=":")
        if measure == "power":
            axes.set_ylim(-0.03, 1.03)
        if not numeric:
            ticks = spaced(len(positions), 12)
            axes.set_xlim(-0.6, len(positions) - 0.4)
            name_ticks(axes, ticks, [names[tick] for tick in ticks])
        elif np.diff(positions).min() > 0.11 * np.ptp(positions):
            name_ticks(axes, positions, names)
        name_axes(axes, axis_name(x), "accepted" if measure == "power" else heading(measure))
    sheet.share_scales()
    return sheet.figure


def calibration(
    cube: xr.Dataset, *, fit: Names = None, where: Where = None, parameters: Names = None, title: str = ""
) -> Picture:
    """The distribution function of the ranks minus the uniform one, inside its simultaneous band."""
    cube = select(cube, fit, where)
    tests = rank_tests(cube)
    if not tests:
        raise RecoupError("calibration needs sampled truths and a method that gives a posterior")
    items: dict[str, list[RankTest]] = {
        greek(name): [test for test in tests if test.name == name]
        for name in choose("parameter", parameters, list(dict.fromkeys(test.name for test in tests)))
    }
    caption = (
        "With truths drawn from the prior, a correct fit leaves one of its grey bands in at most "
        f"{FALSE_ALARM:.0%} of cells. A hump or a dip means bias; a wave, posteriors of the wrong width."
    )
    sheet = Sheet(
        cube,
        items,
        [],
        title=title or "Calibration of the posterior ranks",
        caption=caption,
        filled=lambda item: np.any([test.used for test in item], axis=0),
        most=_MOST_RANK_PLOTS,
    )
    points = np.pad(POINTS, 1, constant_values=(0, 1))
    for panel in sheet.panels:
        axes, cell = panel.axes, int(panel.cells)
        tested = [test for test in panel.item if test.used[cell]]
        for test in tested:
            below, lower, upper = (
                np.pad(counts[cell] / test.used[cell] - POINTS, 1)
                for counts in (test.below, test.lower, test.upper)
            )
            style = sheet.style(test.fit)
            axes.fill_between(points, lower, upper, color="grey", alpha=0.25 / len(tested), linewidth=0)
            axes.plot(points, below, color=style["color"], linewidth=1.2)
            outside = (below < lower) | (below > upper)
            axes.plot(points[outside], below[outside], linestyle="", markersize=3, **style)
        name_axes(axes, "rank of the truth", "ECDF − uniform")
    return sheet.figure
