"""Pictures of a fit: the data, under what the fitted model predicts for them. The columns choose them."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from recoup.errors import RecoupError, require_known
from recoup.models.model import Model
from recoup.report.drawing import INK, PLAIN, shortened
from recoup.report.overlays import BARS, Columns, Overlays
from recoup.report.panels import Captions, Rows, blank_page, choose_panels, pages, split_rows


@dataclass(frozen=True)
class Picture:
    name: str
    draw: Callable[[Axes, Rows], None]
    captions: Captions
    pools: bool = True
    """Whether it makes sense for the rows of several subjects at once."""


def fit_figures(
    model: Model,
    observed: pd.DataFrame,
    replicated: Mapping[str, Sequence[Columns]],
    *,
    subject: str | None,
    conditions: Sequence[str],
) -> dict[str, Figure]:
    """Figures by names that can serve as file names, overviews first.

    `replicated` holds, under each fit's label, simulated data sets whose rows match those of `observed`.
    Without any, the data are drawn alone.
    """
    names = [column.name for column in model.columns]
    conditions = [name for name in dict.fromkeys(conditions) if name != subject]
    _check(observed, replicated, names, [subject, *conditions] if subject else conditions)
    fits = {label: data_sets for label, data_sets in replicated.items() if len(data_sets)}
    overlays = Overlays({name: observed[name].to_numpy() for name in names}, fits)
    keys = [_fit_key(label, style) for label, style in zip(fits, overlays.styles())]
    pictures = _pictures(model, overlays)
    by = [subject, *conditions] if subject and observed[subject].nunique() > 1 else conditions
    several_subjects = by != conditions

    def draw_all(
        chosen: Sequence[Picture], labels: Sequence[str], suffix: str, scope: str
    ) -> dict[str, Figure]:
        panels, remark = choose_panels(observed, labels)
        first_rows = observed.iloc[[panel.rows[0] for panel in panels]]
        together, uneven = divmod(len(panels), len(split_rows(first_rows, labels[:1])))
        figures: dict[str, Figure] = {}
        for picture in chosen:
            title, legend = picture.captions.title + scope + remark, [*picture.captions.legend, *keys]
            captions = dataclasses.replace(picture.captions, title=title, legend=legend)
            figures |= pages(
                picture.name + suffix, panels, picture.draw, captions, together=1 if uneven else together
            )
        return figures

    if several_subjects:
        figures = draw_all(
            [picture for picture in pictures if picture.pools], conditions, "", ", all subjects"
        )
    else:
        figures = draw_all(pictures, conditions, "", "")
    if fits and len(groups := split_rows(observed, by)) > 3:
        figures["means"] = _means(overlays, groups, by, keys)
    if several_subjects:
        figures |= draw_all(pictures, by, "_by_subject", "")
    return figures


def _check(
    observed: pd.DataFrame,
    replicated: Mapping[str, Sequence[Columns]],
    names: Sequence[str],
    labels: Sequence[str],
) -> None:
    for name in (*names, *labels):
        require_known("column", name, list(map(str, observed.columns)))
    if observed.empty:
        raise RecoupError("there are no rows to draw")
    for label, data_sets in replicated.items():
        if any(len(data.get(name, ())) != len(observed) for data in data_sets for name in names):
            raise RecoupError(f"each data set of '{label}' needs {', '.join(names)} for every observed row")


def _fit_key(label: str, style: dict[str, Any]) -> tuple[Any, str]:
    band = Patch(color=style["color"], alpha=0.22, linewidth=0)
    return (band, Line2D([], [], **style)), f"{shortened(label, 18)}: mean, 95% band"


def _pictures(model: Model, overlays: Overlays) -> list[Picture]:
    def mark(marker: str, label: str) -> tuple[Artist, str]:
        return Line2D([], [], color=INK, marker=marker, markersize=4, linestyle=""), label

    bars, line = (
        [(Patch(facecolor=BARS, edgecolor=INK, linewidth=0.6), "observed")],
        [(Line2D([], [], color=INK), "observed")],
    )
    columns = {column.name: column for column in model.columns}
    kinds = {(column.name, column.kind) for column in model.columns}
    share = "share of trials"
    pictures = []
    if {("rt", "seconds"), ("response", "binary")} <= kinds:
        draw = partial(overlays.histogram, column=columns.pop("rt"), split=(columns.pop("response").name, 1))
        captions = Captions("Response times", "response time (s)", "share (response 1 up, 0 down)", bars)
        pictures.append(Picture("response_times", draw, captions))
    if {("pumps", "count"), ("burst", "binary")} <= kinds:
        draw = partial(overlays.histogram, column=columns.pop("pumps"), split=(columns.pop("burst").name, 0))
        captions = Captions("Pumps per balloon", "pumps", "share (cashed in up, burst down)", bars)
        marks = [mark("o", "cashed in"), mark("x", "burst")]
        pictures += [
            Picture("pumps", draw, captions),
            Picture(
                "balloons", overlays.balloons, Captions("Pumps by balloon", "balloon", "pumps", marks), False
            ),
        ]
    if ("irt", "seconds") in kinds:
        name, x = columns.pop("irt").name, "inter-response time t (s)"
        longer = Captions("Log-survivor plot", x, "share of IRTs longer than t", line)
        shorter = Captions("The shortest inter-response times", x, "share of IRTs up to t", line)
        pictures += [
            Picture("log_survivor", partial(overlays.survivor, name=name), longer),
            Picture("shortest_irts", partial(overlays.shortest, name=name), shorter),
        ]
    for name, column in columns.items():
        captions = Captions(f"Distribution of {name}", name, share, bars)
        pictures.append(Picture(f"{name}_distribution", partial(overlays.histogram, column=column), captions))
        if not model.independent_trials:
            captions = Captions(
                f"Course of {name}", "trial", f"mean {name} in a block", [mark("o", "observed")]
            )
            pictures.append(Picture(f"{name}_course", partial(overlays.course, name=name), captions, False))
    return pictures


def _means(
    overlays: Overlays, groups: Sequence[Rows], by: Sequence[str], keys: list[tuple[Any, str]]
) -> Figure:
    """Every group is here, also those that get no panel of their own."""
    title = f"Means for each {' and '.join(map(shortened, by))}"
    legend = [(Line2D([], [], color=INK, linewidth=0.8), "predicted = observed"), *keys]
    count = len(overlays.observed)
    figure, all_axes = blank_page(
        count, min(count, 3), Captions(title, "observed mean", "predicted mean", legend)
    )
    for axes, name in zip(all_axes, overlays.observed):
        axes.set_title(name, fontsize=9, **PLAIN)
        overlays.means(axes, groups, name)
    return figure
