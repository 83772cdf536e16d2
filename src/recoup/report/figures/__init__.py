"""Each figure is a function of the cube, whose keywords are the keys of a `[figures.NAME]` table."""

from collections.abc import Callable

from recoup.report.figures.estimates import scatter, subjects, violins
from recoup.report.figures.heat_maps import confusion, power_map, tradeoffs
from recoup.report.figures.lines import calibration, coverage, curves, power
from recoup.report.figures.sheet import Picture

__all__ = [
    "calibration",
    "confusion",
    "coverage",
    "curves",
    "power",
    "power_map",
    "scatter",
    "subjects",
    "tradeoffs",
    "violins",
]

FIGURES: dict[str, Callable[..., Picture]] = {kind: globals()[kind] for kind in __all__}
