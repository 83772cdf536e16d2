"""The draws of one fit: each parameter's chains, beside their histogram."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from recoup.posterior.table import Floats
from recoup.report.drawing import INK, PLAIN, shortened
from recoup.report.overlays import BARS
from recoup.report.panels import Captions, blank_page

_PER_PAGE = 8
_MOST_POINTS = 5000


def trace_figures(names: Sequence[str], values: Floats, truths: Floats, title: str) -> dict[str, Figure]:
    """From values by (name, chain, draw), the pages `traces`, `traces_2` and so on."""
    dashed: dict[str, Any] = {"color": INK, "linestyle": "--", "linewidth": 1}
    legend = [(Line2D([], [], color="C0"), "one colour per chain"), (Line2D([], [], **dashed), "truth")]
    shown = np.arange(0, values.shape[2], math.ceil(values.shape[2] / _MOST_POINTS))
    figures = {}
    for page, first in enumerate(range(0, len(names), _PER_PAGE), 1):
        indices = range(first, min(first + _PER_PAGE, len(names)))
        captions = Captions(title, "left: draw; right: value", "left: value; right: density", legend)
        figure, axes = blank_page(2 * len(indices), 2 if len(indices) == 1 else 4, captions)
        for index, trace, histogram in zip(indices, axes[::2], axes[1::2]):
            trace.plot(shown + 1, values[index][:, shown].T, linewidth=0.4, alpha=0.8)
            histogram.hist(values[index].ravel(), 40, density=True, color=BARS)
            for panel, line in ((trace, trace.axhline), (histogram, histogram.axvline)):
                panel.set_title(shortened(names[index], 40), fontsize=9, **PLAIN)
                if not math.isnan(truths[index]):
                    line(truths[index], **dashed)
        figures["traces" if page == 1 else f"traces_{page}"] = figure
    return figures
