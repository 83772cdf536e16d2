"""What a study file asks of its report: figures, tables, published values and the rules of the verdicts."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from recoup.errors import RecoupError, located, require_known, unknown
from recoup.study.grid import Axis, Value, show, split_names

PARAMETER_MEASURES = (
    *("mean", "median", "bias", "relative_bias", "empirical_se", "rmse", "mean_sd", "sd_ratio", "coverage"),
    *("interval_width", "mean_lower", "mean_upper", "truth_sd", "correlation", "rank_correlation", "slope"),
    *("reliability", "contraction", "sampler_noise"),
)
HYPOTHESIS_MEASURES = ("power",)
CRITERIA = ("bic", "aic", "elpd_loo")

# The keys that each kind takes besides `title`, `fit` and `where`.
FIGURE_KEYS = {
    "violins": ("parameters", "trim"),
    "scatter": ("parameters",),
    "subjects": ("parameters",),
    "tradeoffs": ("parameters",),
    "coverage": ("parameters",),
    "calibration": ("parameters",),
    "curves": ("parameters", "measure", "x"),
    "power": ("hypotheses", "x"),
    "power_map": ("hypotheses", "x", "y"),
    "confusion": ("criterion",),
}
TABLE_KEYS = {
    "correlations": ("parameters", "published"),
    "estimates": ("parameters", "measure", "published"),
    "confusion": ("criterion", "published"),
}


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Names = Annotated[list[str], BeforeValidator(_as_list), Field(min_length=1)]
Share = Annotated[float, Field(ge=0, le=1)]


def choose_points(axes: Sequence[Axis], where: Mapping[str, Any]) -> dict[str, list[int]]:
    """The positions that `where` keeps on each dimension, in the order in which it lists them."""
    kept = {axis.dimension: list(range(len(axis.points))) for axis in axes}
    columns: dict[str, tuple[str, list[str]]] = {}
    for axis in axes:
        columns[axis.dimension] = axis.dimension, [show(label) for label in axis.labels]
        for name, values in zip(axis.names, zip(*axis.points)):
            columns[name] = axis.dimension, [show(value) for value in values]
    for key, listed in where.items():
        names = split_names(key)
        require_known("grid name", "_".join(names), columns)
        dimension, labels = columns["_".join(names)]
        points = _as_list(listed)
        if len(names) > 1 and not any(
            isinstance(point, list | tuple) or "," in str(point) for point in points
        ):
            points = [points]
        wanted = [", ".join(_show(value) for value in _as_list(point)) for point in points]
        for label in wanted:
            require_known(f"value of {key}", label, dict.fromkeys(labels))
        matches = [position for position in kept[dimension] if labels[position] in wanted]
        if not matches:
            raise RecoupError("no cell of the grid has these values")
        kept[dimension] = sorted(matches, key=lambda position: wanted.index(labels[position]))
    return kept


def _show(value: object) -> str:
    return show(value) if isinstance(value, Value) else str(value)


@dataclass(frozen=True)
class _Known:
    """The names that a study offers to its outputs."""

    axes: tuple[Axis, ...]
    fits: Collection[str]
    parameters: Collection[str]
    hypotheses: Collection[str]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid")


class VerdictRules(_Section):
    """A parameter is recovered where it breaks none of these."""

    tolerance: float = Field(default=0.1, ge=0)
    """The share of the truth below which a bias or a trade-off does no harm."""
    max_bias: float = Field(default=0.5, gt=0)
    """In standard deviations of the errors."""
    max_tradeoff: Share = 0.85
    """The size of the mean correlation with another parameter within the posteriors."""
    min_contraction: Share = 0.5
    min_correlation: Share = 0.7
    """Of truth and estimate, where the truths are sampled."""
    max_relative_error: float = Field(default=0.5, gt=0)
    """The empirical SE or posterior SD, over the size of a fixed truth."""
    min_coverage: Share = 0.85
    max_sampler_noise: Share = 0.5
    min_replicates: int = Field(default=20, ge=2)


class Published(_Section):
    source: str = ""
    replicates: int = Field(ge=1)
    """How many the source ran, which sets its Monte Carlo error."""
    decimals: int | None = None
    """To how many decimals the source rounded."""
    values: dict[str, Annotated[list[float | None], BeforeValidator(_as_list)]] = Field(min_length=1)
    """For each row one value per cell (per fit in a confusion matrix); nan where the source has none."""


class _Output(_Section):
    kind: str
    title: str = ""
    fit: Names | None = None
    where: dict[str, Any] = {}
    parameters: Names | None = None
    measure: str | None = None
    criterion: str | None = None

    def _check_shared(self, keys: Mapping[str, tuple[str, ...]], known: _Known) -> dict[str, list[int]]:
        require_known("kind", self.kind, keys)
        valid = ("kind", "title", "fit", "where", *keys[self.kind])
        for key in self.model_dump(exclude_defaults=True):
            require_known(f"key for {self.kind}", key, valid)
        _require_all("fit", self.fit, known.fits)
        if self.measure is not None:
            extra = HYPOTHESIS_MEASURES if self.kind == "estimates" else ()
            require_known("measure", self.measure, (*PARAMETER_MEASURES, *extra))
        _require_all(*self._rows(known, self.parameters))
        if self.criterion is not None:
            require_known("criterion", self.criterion, CRITERIA)
        if self.kind == "confusion" and (
            len(self.fit or known.fits) < 2 or all(axis.dimension != "generator" for axis in known.axes)
        ):
            raise RecoupError("a confusion matrix needs named generators and at least two fits")
        with located("where"):
            return choose_points(known.axes, self.where)

    def _rows(self, known: _Known, names: Any) -> tuple[str, Any, Collection[str]]:
        if self.measure in HYPOTHESIS_MEASURES:
            return "hypothesis", names, known.hypotheses
        return "parameter", names, known.parameters


class FigureSpec(_Output):
    hypotheses: Names | None = None
    trim: float = Field(default=0.05, ge=0, lt=1)
    x: str | None = None
    y: str | None = None

    def check(self, known: _Known) -> None:
        dimensions = self._check_shared(FIGURE_KEYS, known)
        _require_all("hypothesis", self.hypotheses, known.hypotheses)
        if self.kind.startswith("power") and not known.hypotheses:
            raise RecoupError("no fit has hypotheses")
        _require_all("grid dimension", [name for name in (self.x, self.y) if name is not None], dimensions)
        if self.kind == "power_map" and (len(dimensions) < 2 or (self.x and self.x == self.y)):
            raise RecoupError("a heat map needs two grid dimensions")


class TableSpec(_Output):
    published: Published | None = None

    def check(self, known: _Known) -> None:
        kept = self._check_shared(TABLE_KEYS, known)
        if self.published is None:
            return
        columns, each = math.prod(map(len, kept.values())), "cell"
        if self.kind == "confusion":
            if columns > len(kept["generator"]):
                raise RecoupError("where: must leave one cell per generator, for the published matrix")
            columns, each = len(self.fit or known.fits), "fit"
        for row, values in self.published.values.items():
            with located(f"published.values.{row}"):
                self._check_row(row, known, kept)
                if len(values) != columns:
                    raise RecoupError(f"needs {columns} value(s), one per {each}; got {len(values)}")
                lowest = {"correlations": -1, "confusion": 0}.get(self.kind)
                if lowest is not None and any(v is not None and (v < lowest or v > 1) for v in values):
                    raise RecoupError(f"values must lie between {lowest} and 1")

    def _check_row(self, row: str, known: _Known, kept: Mapping[str, list[int]]) -> None:
        if self.kind == "confusion":
            (axis,) = (axis for axis in known.axes if axis.dimension == "generator")
            require_known("generator", row, [show(axis.labels[position]) for position in kept["generator"]])
            return
        names = split_names(row) if self.kind == "correlations" else (row,)
        if self.kind == "correlations" and len(names) != 2:
            raise RecoupError('needs two parameters, as in "a, b"')
        kind, _, valid = self._rows(known, names)
        _require_all(kind, names, self.parameters or valid)


def _require_all(kind: str, names: Sequence[str] | None, valid: Collection[str]) -> None:
    for position, name in enumerate(names := names or ()):
        if name not in valid:
            raise unknown(kind, name, valid)
        if name in names[:position]:
            raise RecoupError(f"the {kind} '{name}' is listed twice")


class Outputs(BaseModel):
    model_config = ConfigDict(extra="forbid")

    figures: dict[str, FigureSpec] = {}
    tables: dict[str, TableSpec] = {}
    verdicts: VerdictRules = VerdictRules()

    def check(
        self,
        *,
        axes: Sequence[Axis],
        fits: Collection[str],
        parameters: Collection[str],
        hypotheses: Collection[str],
    ) -> None:
        """Refuse names that the study lacks. `parameters` includes derived ones and the subjects'."""
        known = _Known(tuple(axes), fits, parameters, hypotheses)
        sections: dict[str, Mapping[str, FigureSpec | TableSpec]] = {
            "figures": self.figures,
            "tables": self.tables,
        }
        for section, outputs in sections.items():
            for name, output in outputs.items():
                with located(f"{section}.{name}"):
                    if not re.fullmatch(r"\w[\w-]{0,59}", name):
                        raise RecoupError(
                            "names a file, so use up to 60 letters, digits, _ or -; see `title`"
                        )
                    taken = [other.lower() for other in outputs] + ["recovery", "solution"] * (
                        section == "tables"
                    )
                    if taken.count(name.lower()) > 1:
                        raise RecoupError("another file has this name; choose a different one")
                    output.check(known)
