"""One panel of data under its predictions. Observed and simulated data pass through the same statistic."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from numpy.typing import NDArray

from recoup.models.model import Column
from recoup.report.drawing import INK
from recoup.report.panels import Rows

Floats = NDArray[np.float64]
Columns = Mapping[str, NDArray[Any]]
Statistic = Callable[[Columns], NDArray[Any]]

BAND = (0.025, 0.975)
BARS = "#d4d4d4"
# Okabe and Ito's colours. Dashes tell the fits apart in grey too.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
_DASHES = ("-", "--", "-.", ":")
_MOST_STEPS = 500
_MOST_BALLOONS = 300


@dataclass(frozen=True)
class Overlays:
    observed: Columns
    replicated: Mapping[str, Sequence[Columns]]

    def styles(self) -> list[dict[str, Any]]:
        looks = zip(self.replicated, itertools.cycle(_COLOURS), itertools.cycle(_DASHES))
        return [{"color": colour, "linestyle": dashes, "linewidth": 1.3} for _, colour, dashes in looks]

    def predictions(self, statistic: Statistic) -> Iterator[tuple[dict[str, Any], Floats, Floats, Floats]]:
        """For each fit: its style, and the statistic's mean and band over its simulated data sets."""
        for style, data_sets in zip(self.styles(), self.replicated.values()):
            values = np.array([statistic(data) for data in data_sets], float)
            low, high = np.quantile(values, BAND, axis=0)
            yield style, values.mean(axis=0), low, high

    def _bands(self, axes: Axes, x: NDArray[Any], statistic: Statistic, *, steps: bool = False) -> None:
        for style, mean, low, high in self.predictions(statistic):
            step: Any = "post" if steps else None
            axes.fill_between(
                x, low, high, step=step, color=style["color"], alpha=0.22, linewidth=0, zorder=2
            )
            axes.plot(x, mean, drawstyle="steps-post" if steps else "default", zorder=3, **style)

    def histogram(self, axes: Axes, rows: Rows, column: Column, split: tuple[str, int] | None = None) -> None:
        """Shares of all trials. With `split`, trials with that value of that column point up, others down."""
        values = self.observed[column.name][rows]
        edges = self._edges(column, rows)
        for sign in (1, -1) if split else (1,):

            def shares(data: Columns, sign: int = sign) -> Any:
                chosen = rows[(data[split[0]][rows] == split[1]) == (sign > 0)] if split else rows
                counts = np.histogram(data[column.name][chosen], edges)[0]
                return sign * np.append(counts, counts[-1]) / len(rows)

            seen = shares(self.observed)
            axes.fill_between(edges, seen, step="post", color=BARS, linewidth=0, zorder=1)
            axes.step(edges, seen, where="post", color=INK, linewidth=0.6, zorder=2.5)
            self._bands(axes, edges, shares, steps=True)
        axes.axhline(0, color=INK, linewidth=0.6, zorder=4)
        axes.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{abs(share):.3g}"))
        if column.dtype is int:
            _whole_ticks(axes)
        outside = np.count_nonzero((values < edges[0]) | (values > edges[-1]))
        remark = f"n = {len(rows):,}" + (f"\n{outside:,} off the axis" if outside else "")
        axes.text(1, 1, remark, transform=axes.transAxes, ha="right", va="top", fontsize=7, color="#555555")

    def _edges(self, column: Column, rows: Rows) -> Floats:
        """Bins over the bulk of the data and of the predictions, so that one outlier cannot squeeze them."""
        if column.kind == "binary":
            return np.array([-0.5, 0.5, 1.5])
        samples = [[self.observed], *(data_sets[:10] for data_sets in self.replicated.values())]
        ends = []
        for data_sets in samples:
            values = np.concatenate([data[column.name][rows] for data in data_sets])
            if len(values := values[np.isfinite(values)]):
                least, low, high, most = np.quantile(values, [0, 0.05, 0.95, 1], method="nearest")
                reach = 0.75 * (high - low) or math.inf
                ends += [max(least, low - reach), min(most, high + reach)]
        low, high = min(ends), max(ends)
        bins = int(np.clip(2 * math.sqrt(len(rows)), 8, 40 if len(rows) > 2000 else 24))
        if column.dtype is int:
            width = math.ceil((high - low + 1) / bins)
            return np.arange(low, high + width + 1, width, dtype=float) - 0.5
        return np.histogram_bin_edges([], bins, (float(low), float(high)))

    def balloons(self, axes: Axes, rows: Rows) -> None:
        if len(rows) > _MOST_BALLOONS:
            axes.text(
                1,
                1,
                f"first {_MOST_BALLOONS} of {len(rows):,}",
                transform=axes.transAxes,
                ha="right",
                va="top",
                fontsize=7,
            )
            rows = rows[:_MOST_BALLOONS]
        number = np.arange(1, len(rows) + 1)
        pumps, burst = self.observed["pumps"][rows], self.observed["burst"][rows] == 1
        self._bands(axes, number, lambda data: data["pumps"][rows])
        axes.plot(number[~burst], pumps[~burst], "o", color=INK, markersize=2.5, zorder=4, clip_on=False)
        axes.plot(number[burst], pumps[burst], "x", color=INK, markersize=4.5, zorder=4, clip_on=False)
        axes.set_ylim(bottom=0)
        axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
        _whole_ticks(axes)

    def course(self, axes: Axes, rows: Rows, name: str) -> None:
        """Means of successive blocks of trials."""
        blocks = np.arange(len(rows)) * min(len(rows), int(np.clip(len(rows) // 10, 5, 20))) // len(rows)
        sizes = np.bincount(blocks)
        middles = np.bincount(blocks, np.arange(1, len(rows) + 1)) / sizes

        def means(data: Columns) -> Floats:
            return np.bincount(blocks, data[name][rows]) / sizes

        self._bands(axes, middles, means)
        axes.plot(middles, means(self.observed), "o", color=INK, markersize=3, zorder=4)
        _whole_ticks(axes)

    def survivor(self, axes: Axes, rows: Rows, name: str) -> None:
        times = np.sort(self.observed[name][rows])
        grid = _grid(times, 1.05 * times[-1] or 1.0)
        floor = 0.5 / len(rows)

        def longer(data: Columns) -> Floats:
            return 1 - np.searchsorted(np.sort(data[name][rows]), grid, side="right") / len(rows)

        axes.set_ylim(floor, 1.1)
        axes.set_yscale("log")  # a share of 0 falls off the axis
        self._steps(axes, grid, longer)
        axes.yaxis.set_major_locator(LogLocator(numticks=5))
        axes.yaxis.set_minor_locator(NullLocator())
        axes.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{share:g}"))

    def shortest(self, axes: Axes, rows: Rows, name: str) -> None:
        """The start of the distribution function, where a refractory period shows as a delay."""
        times = np.sort(self.observed[name][rows])
        distinct = np.unique(times)  # a clock may put a tenth of all times on its first tick
        end = max(times[min(max(len(times) // 10, 10), len(times) - 1)], distinct[:4][-1])
        grid = _grid(times, 1.1 * end or 1.0)

        def shorter(data: Columns) -> Floats:
            values = data[name][rows]
            return np.searchsorted(np.sort(values[values <= grid[-1]]), grid, side="right") / len(rows)

        self._steps(axes, grid, shorter)

    def _steps(self, axes: Axes, grid: Floats, statistic: Statistic) -> None:
        self._bands(axes, grid, statistic, steps=True)
        axes.step(grid, statistic(self.observed), where="post", color=INK, linewidth=1.1, zorder=4)
        axes.set_xlim(0, grid[-1])

    def means(self, axes: Axes, groups: Sequence[Rows], name: str) -> None:
        """Each group's predicted mean against its observed one."""
        rows, sizes = np.concatenate(groups), np.array(list(map(len, groups)))

        def group_means(data: Columns) -> Any:
            return np.add.reduceat(data[name][rows].astype(float), sizes.cumsum() - sizes) / sizes

        seen = group_means(self.observed)
        alpha = float(np.clip(30 / len(groups), 0.05, 0.5))
        for style, mean, low, high in self.predictions(group_means):
            axes.vlines(seen, low, high, alpha=alpha, **style)
            axes.plot(seen, mean, "o", color=style["color"], markersize=3.5 if len(groups) < 200 else 1.5)
        axes.axline((seen[0], seen[0]), slope=1, color=INK, linewidth=0.8)


def _whole_ticks(axes: Axes) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))


def _grid(times: Floats, end: float) -> Floats:
    """Even steps, and the sorted times themselves. Of many times, those at both ends are kept whole."""
    times = times[times <= end]
    if len(times) > _MOST_STEPS:
        third = _MOST_STEPS // 3
        times = np.concatenate([times[:third], times[:: len(times) // third], times[-third:]])
    # A hair later, so that times on one clock tick count together despite rounding error.
    return np.unique(np.concatenate([np.linspace(0, end, 200), times])) * (1 + 1e-9)
