"""What goes into a report: whatever the study declares, and whatever else applies to its cube."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd
import xarray as xr

from recoup import analysis
from recoup.analysis.calibration import FALSE_ALARM
from recoup.analysis.cube import attribute, grid_axes, labels
from recoup.analysis.model_choice import fits_with
from recoup.analysis.study_file import declared_outputs
from recoup.analysis.tables import PAIRED_MEASURES
from recoup.analysis.verdicts import TOO_FEW, describe_rules
from recoup.errors import RecoupError
from recoup.report.declared import declared_tables
from recoup.report.items import Image, Items, Section, Table
from recoup.report.labels import heading
from recoup.report.layouts import readable
from recoup.report.prose import calibration_sentences
from recoup.study.outputs import CRITERIA

RECOVERY_COLUMNS = (
    *("parameter", "truth", "bias", "rmse", "coverage", "sd_ratio", "truth_sd", "correlation", "slope"),
    *("contraction", "sampler_noise"),
)
MOST_ROWS = 1000
MOST_NOTES = 5
_ERRORS = "± is one Monte Carlo standard error; brackets hold a 95% Wilson interval."


class Contents:
    def __init__(self, cube: xr.Dataset) -> None:
        self.cube = cube
        self.declared = declared_outputs(cube)
        self.recovery = analysis.recovery(cube)

    def sections(self) -> list[Section]:
        makers: dict[str, Callable[[], Items]] = {
            "Verdicts": self._verdicts,
            "Failed and flagged fits": self._problems,
            "Estimates": self._estimates,
            "Trade-offs": self._tradeoffs,
            "Coverage": self._coverage,
            "Calibration": self._calibration,
            "Power": self._power,
            "Model recovery": self._model_recovery,
            "Differences between fits": self._differences,
            "Published values" if self._cites() else "Tables": lambda: declared_tables(
                self.cube, self.declared
            ),
        }
        return [Section(title, items) for title, make in makers.items() if (items := list(make()))]

    def _cites(self) -> bool:
        return any(table.published for table in self.declared.tables.values())

    def _has(self, measure: str, level: str = "parameter") -> bool:
        table = self.recovery
        return measure in table and bool(table[measure][table["level"] == level].notna().any())

    def _table(
        self, name: str, caption: str, numbers: pd.DataFrame, *columns: str, folded: bool = False
    ) -> Items:
        if len(numbers):
            name = _free(name, self.declared.tables)
            title, _, remark = caption.partition(". ")
            if len(numbers) > MOST_ROWS:
                remark += f" Shows the first {MOST_ROWS:,} of {len(numbers):,} rows; {name}.csv has all."
            yield Table(
                name, title.rstrip("."), remark, numbers, readable(numbers[:MOST_ROWS], columns), folded
            )

    def _figures(self, kind: str, applies: bool, **defaults: Any) -> Items:
        """The declared figures of a kind, and the usual one unless they already show the whole cube."""
        wanted = {
            name: spec.model_dump(exclude_defaults=True, exclude={"kind"})
            for name, spec in self.declared.figures.items()
            if spec.kind == kind
        }
        if applies and all(keys.keys() & {"fit", "where"} for keys in wanted.values()):
            wanted[_free(kind, self.declared.figures)] = defaults
        for name, keywords in wanted.items():
            from recoup.report.figures import FIGURES

            try:
                figure = FIGURES[kind](self.cube, **keywords)
            except RecoupError as error:
                yield f"Figure {name} is not drawn: {error}"
                continue
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Glyph .* missing from font")
                png, pdf = figure.render("png"), figure.render("pdf")
            yield Image(name, figure.get_suptitle(), png, pdf, round(100 * figure.get_figwidth()))

    def _verdicts(self) -> Items:
        overall = analysis.overall_verdicts(self.cube)
        if too_few := set(overall["verdict"]) == {TOO_FEW}:
            yield f"No verdicts: they need {self.declared.verdicts.min_replicates} replicates in a cell."
        caption = "Verdicts over all cells."
        yield from self._table("verdicts", caption, overall, "parameter", "verdict", folded=too_few)
        notes = attribute(self.cube, "notes", [])
        yield from notes[:MOST_NOTES]
        more = pd.DataFrame({"note": notes[MOST_NOTES:]})
        if len(more):
            yield Table(_free("notes", self.declared.tables), "More notes", "", more, more, folded=True)
        if len(overall):
            rules = describe_rules(self.declared.verdicts)
            by_cell = analysis.verdicts(self.cube)
            caption = f"Verdicts in each cell, and their rules. {rules}"
            yield from self._table("verdicts_by_cell", caption, by_cell, "parameter", "verdict", folded=True)

    def _problems(self) -> Items:
        problems = analysis.problems(self.cube)
        caption = (
            "Fits that are not ok. A failed fit has no result. The others did not pass a check: they are "
            "flagged, and stay in every measure."
        )
        yield from self._table("problems", caption, problems, "status", "count", "example")
        if problems.empty:
            yield "No fit failed, and none is flagged."
        yield from self._table("counts", "Fits in each cell.", analysis.fit_counts(self.cube), folded=True)

    def _estimates(self) -> Items:
        sampled = self._has("truth_sd")
        own = self.recovery[self.recovery["level"] == "parameter"] if self._has("mean") else None
        fixed = own is not None and bool((own["truth_sd"].isna() & own["mean"].notna()).any())
        yield from self._figures("violins", fixed)
        yield from self._figures("scatter", sampled)
        yield from self._figures("subjects", self._has("correlation", "subject"))
        yield from self._figures("curves", applies=False)
        columns = [*RECOVERY_COLUMNS]
        if self._has("correlation", "subject"):
            columns += ["rank_correlation", "reliability"]
        if (self.recovery.get("truth", pd.Series()).isna()).any():
            columns.insert(2, "mean")
        yield from self._table("recovery", f"Recovery. {_ERRORS}", self.recovery, *columns)

    def _tradeoffs(self) -> Items:
        table = analysis.correlations(self.cube)
        yield from self._figures("tradeoffs", "posterior" in table and table["posterior"].notna().any())
        caption = (
            "Correlations between parameters. Of their estimates and errors over replicates, and within the "
            "posteriors. Where sampler noise is large, the first two describe the sampler and not the model."
        )
        columns = ("first", "second", "estimates", "errors", "posterior")
        yield from self._table("correlations", caption, table, *columns, folded=True)

    def _coverage(self) -> Items:
        yield from self._figures("coverage", self._has("coverage") and self.cube.sizes["replicate"] > 1)

    def _calibration(self) -> Items:
        table = analysis.calibration(self.cube)
        if len(table):
            yield (
                f"A correct fit fails in at most {FALSE_ALARM:.0%} of cells, if the truths are drawn from "
                'its priors (truth = "prior"). With other truths, a failure may show only that mismatch.'
            )
            yield from calibration_sentences(table)
        yield from self._figures("calibration", len(table) > 0)
        columns = ("quantity", "largest_distance", "passed")
        yield from self._table("calibration", "Calibration of each quantity.", table, *columns, folded=True)

    def _power(self) -> Items:
        table = analysis.power(self.cube)
        varied = sum(len(axis.points) > 1 for axis in grid_axes(self.cube))
        yield from self._figures("power", len(table) > 0 and varied > 0)
        yield from self._figures("power_map", len(table) > 0 and varied > 1)
        caption = (
            "Power and false positives. How often each hypothesis is accepted, with a 95% Wilson interval."
        )
        yield from self._table("power", caption, table, "hypothesis", "truth", "meaning", "rate")

    def _model_recovery(self) -> Items:
        tables = {}
        rivals = len(labels(self.cube, "generator")) > 1 or len(set(labels(self.cube, "fit_model"))) > 1
        for criterion in CRITERIA if rivals else ():
            if len(fits := fits_with(self.cube, criterion)) > 1:
                try:
                    tables[criterion] = (
                        fits,
                        analysis.model_recovery(analysis.select(self.cube, fits), criterion),
                    )
                except RecoupError as error:
                    yield f"No model is chosen by {heading(criterion)}: {error}."
        usual = next(({"criterion": criterion, "fit": fits} for criterion, (fits, _) in tables.items()), {})
        yield from self._figures("confusion", bool(usual) and "generator" in self.cube.dims, **usual)
        for criterion, (_, table) in tables.items():
            caption = (
                f"Choices by {heading(criterion)}. How often each fit wins, and the probability of the "
                f"generator given that choice (inversion). {_ERRORS}"
            )
            columns = ("chosen", "inversion", "high_pareto_k")
            yield from self._table(f"model_recovery_{criterion}", caption, table, *columns, folded=True)

    def _differences(self) -> Items:
        caption = (
            "Paired differences. A fit's measures minus another's on the same data, ± one standard error."
        )
        table = analysis.paired_differences(self.cube)
        columns = ("minus", "parameter", *PAIRED_MEASURES)
        yield from self._table("paired_differences", caption, table, *columns, folded=True)


def _free(name: str, declared: Mapping[str, object]) -> str:
    """A name for one of the usual outputs that no declared one has, also where case does not count."""
    while name in {other.lower() for other in declared}:
        name += "_all"
    return name
