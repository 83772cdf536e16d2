"""What `recoup.fit` returns."""

import csv
import functools
import html
import io
import math
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from recoup.errors import RecoupError, RecoupWarning, require_known
from recoup.store.columns import inert
from recoup.store.folder import write_whole
from recoup.store.records import OK
from recoup.workflows import predictions
from recoup.workflows.fit_summary import summary
from recoup.workflows.group_fit import GroupFit, Row, keys_of, statistics_of
from recoup.workflows.observed import Observed, named
from recoup.workflows.paths import FIT_TABLES, PREDICTIVE, PathLike, fit_output, report_files, report_folder
from recoup.workflows.text import reason

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_CHECK_COLUMNS = ("condition", "statistic", "observed", "predicted", "lower", "upper")
MOST_GROUPS_DRAWN = 50


class FitResult:
    """The fits of one data set. Print it for the summary; `result["d01"]` is one group of several."""

    def __init__(
        self, observed: Observed, fits: Sequence[GroupFit], rivals: Sequence["FitResult"] = ()
    ) -> None:
        self.observed, self.fits, self.seed, self.rivals = observed, fits, fits[0].seed, rivals

    def against(self, *rivals: "FitResult") -> "FitResult":
        """The same result, whose pictures also show the predictions of other fits of the same data."""
        for rival in rivals:
            same = len(rival.fits) == len(self.fits) and all(
                np.array_equal(ours.group.columns[column.name], theirs.group.columns.get(column.name, ()))
                for ours, theirs in zip(self.fits, rival.fits)
                for column in ours.group.fit.model.columns
            )
            if not same:
                raise RecoupError("only fits of the same data, in the same groups, can share pictures")
        return FitResult(self.observed, self.fits, rivals)

    def _part(self, index: int) -> "FitResult":
        rivals = [rival._part(index) for rival in self.rivals if rival.fits[index].finished]
        return FitResult(self.observed, [self.fits[index]], rivals)

    def __getitem__(self, label: Any) -> "FitResult":
        groups = {", ".join(fitted.group.label.values()): index for index, fitted in enumerate(self.fits)}
        wanted = ", ".join(map(str, label if isinstance(label, tuple) else [label]))
        require_known("group", wanted, groups)
        return self._part(groups[wanted])

    def __iter__(self) -> Iterator["FitResult"]:
        return map(self._part, range(len(self.fits)))

    def __repr__(self) -> str:
        return self._summary

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self._summary)}</pre>"

    @functools.cached_property
    def _summary(self) -> str:
        return summary(self.observed, self.fits, self._check)

    @property
    def status(self) -> str:
        """`ok` if every group passed its checks, and else the status of the first that did not."""
        return next((fitted.record.status for fitted in self.fits if fitted.record.status != OK), OK)

    def table(self, name: str = "parameters") -> "pd.DataFrame":
        """One of "parameters", "derived", "subjects", "hypotheses" and "predictive"."""
        import pandas as pd

        header, *rows = self._lines(name)
        return pd.DataFrame(rows, columns=header)

    def to_csv(self, file: PathLike, table: str = "parameters") -> int:
        """Write a table, and return its number of rows."""
        path, lines, text = fit_output(file, self.observed.files), self._lines(table), io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(
            ["" if isinstance(cell, float) and math.isnan(cell) else inert(cell) for cell in line]
            for line in lines
        )
        write_whole(path, text.getvalue().encode())
        return len(lines) - 1

    def to_arviz(self, draws: int | None = None) -> Any:
        """The posterior, pointwise log-likelihood, predictions and data, in the installed ArviZ's format.

        `draws` is their number over all chains. By default all are kept, up to a limit for large data.
        """
        from recoup.workflows.inference_data import to_arviz

        return to_arviz(self._only(), draws)

    def figures(self) -> "dict[str, Figure]":
        """The data under the predictions of this fit and its rivals, or alone if those lack a setting."""
        import pandas as pd

        from recoup.report.predictive import fit_figures

        group = self._only().group
        replicated: dict[str, Any] = {}
        for fitted in (self._only(), *(rival._only() for rival in self.rivals)):
            predicted, name = self._predicted(fitted), fitted.group.fit.model.name
            label = name if name not in replicated else f"{name} {len(replicated) + 1}"
            replicated[label] = [dict(zip(predicted, columns)) for columns in zip(*predicted.values())]
        return fit_figures(
            group.fit.model,
            pd.DataFrame({**group.columns, **predictions.as_recorded(group)}),
            replicated,
            subject=group.subject,
            conditions=group.conditions,
        )

    def write_report(self, folder: PathLike) -> None:
        """The summary, every table that has rows, and the pictures, in place of an earlier report's."""
        folder = report_folder(folder, self.observed.files)
        text = "".join(f"{result}\n" for result in (self, *self.rivals))
        for result in (self, *self.rivals):
            if missing := predictions.missing_setting(result.fits[0].group):
                warnings.warn(f"the pictures lack the fit's predictions: {missing}", RecoupWarning, 2)
        if len(self.fits) > MOST_GROUPS_DRAWN:
            warnings.warn(f"the report draws only the first {MOST_GROUPS_DRAWN} groups", RecoupWarning, 2)
        for earlier in report_files(folder):
            earlier.unlink()
        write_whole(folder / "summary.txt", text.encode())
        for name in FIT_TABLES:
            if len(self._lines(name)) > 1:
                self.to_csv(folder / f"{name}.csv", name)
        finished = [part for part in self if part.fits[0].finished] if len(self.fits) > 1 else [self]
        for number, part in enumerate(finished[:MOST_GROUPS_DRAWN], 1):
            label = part.fits[0].group.label
            stem = "".join(c if c.isalnum() else "_" for c in "_".join(label.values()))[:40]
            for name, figure in part.figures().items():
                if label:
                    title = f"{named(label)}: {figure.get_suptitle()}"
                    figure.texts[0].set_text(title)
                _save_figure(
                    figure, folder / "figures" / f"fit_{f'{number}_{stem}_' if label else ''}{name}.png"
                )

    def _only(self) -> GroupFit:
        first = self.fits[0]
        if len(self.fits) > 1:
            example = ", ".join(first.group.label.values())
            raise RecoupError(f"there are {len(self.fits)} groups; choose one, as in result[{example!r}]")
        if not first.finished:
            raise RecoupError(f"this fit failed: {first.record.message}")
        return first

    @staticmethod
    def _predicted(fitted: GroupFit) -> predictions.Columns:
        if not fitted.result or predictions.missing_setting(fitted.group):
            return {}
        try:
            return predictions.predict(fitted)
        except Exception as error:  # a simulator that fails must not cost the fit
            where = f" for {named(fitted.group.label)}" if fitted.group.label else ""
            warnings.warn(f"there are no predictions{where}: {reason(error)}", RecoupWarning, 2)
            return {}

    @functools.cached_property
    def _checks(self) -> dict[GroupFit, list[Row]]:
        return {}

    def _check(self, fitted: GroupFit) -> list[Row]:
        if fitted not in self._checks:
            predicted = self._predicted(fitted)
            self._checks[fitted] = (
                list(predictions.predictive_check(fitted.group, predicted)) if predicted else []
            )
        return self._checks[fitted]

    def _lines(self, table: str) -> list[list[Any]]:
        """The header, then the rows."""
        require_known("table", table, FIT_TABLES)
        own = [
            *(_CHECK_COLUMNS if table == PREDICTIVE else (*keys_of(table), *statistics_of(table))),
            "status",
        ]
        lines: list[list[Any]] = [
            [*(f"by_{name}" if name in own else name for name in self.observed.by), *own]
        ]
        names = dict.fromkeys(
            name for fitted in self.fits for name in fitted.record.labels.get("parameter", ())
        )
        for fitted in self.fits:
            rows = self._check(fitted) if table == PREDICTIVE else list(fitted.rows(table))
            if not fitted.finished and not rows and table == "parameters":
                rows = [{"parameter": name} for name in names or [""]]
            for row in rows:
                cells = (row.get(name, math.nan) for name in own[:-1])
                lines.append([*fitted.group.label.values(), *cells, fitted.record.status])
        return lines


def _save_figure(figure: "Figure", path: Path) -> None:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=150)
    write_whole(path, content.getvalue())
