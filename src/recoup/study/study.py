"""A study, read from a file or built in Python, and checked in full before any work starts."""

import copy
import dataclasses
import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from recoup.errors import RecoupError, located, require_known, unknown
from recoup.models.model import Model
from recoup.posterior.specification import number
from recoup.study.cells import Cell, Source, build_cell
from recoup.study.document import check_placement, check_texts, read_document, words_in
from recoup.study.fit import apply_fit
from recoup.study.grid import GENERATOR, Axis, read_axes, show_cell
from recoup.study.loading import Loader
from recoup.study.schema import StudyFile, validate
from recoup.study.survey import Survey, idle_axes

__all__ = ["Cell", "Study", "as_study"]

MAX_CELLS = 10_000
MAX_FITS = 20_000_000

# The names of the cube's own dimensions and variables.
_TAKEN = re.compile(
    r"generator|replicate|fit|fit_model|fit_method|fitted|status|message|method|rows|divergences|[ab]ic|elpd_loo"
    r"|pareto_k_max|rows_excluded|subjects_failed|subjects_flagged"
    r"|loglik(_rank)?|correlation|prior_sd|(other_|subject_)?parameter|subject|derived|hypothesis(_\w+)?"
    r"|(subject_|derived_)?(truth|estimate|median|sd|lower|upper|rank|ess|ess_tail|rhat)"
)


class Study:
    """Takes the keys of a study file, as dicts and lists. A `model` may be a Model, a `method` a function."""

    def __init__(self, *, path: Path | None = None, **keys: Any) -> None:
        self.path, self._keys = path, as_plain(keys)
        self.folder = path.absolute().parent if path else Path.cwd()
        """Where "file.py:name" is looked for."""
        self._loader = Loader(self.folder)
        with located(path) if path else nullcontext(), _joined_keys():
            self.file = _read_file(self._keys)
            self.title = self.file.title or (path.stem if path else "Recovery study")
            self.seed, self.replicates = self.file.seed, self.file.replicates
            self._sources = self._loader.sources(self.file.generate)
            self._fits = self._loader.fits(self.file.fit)
            self._words = words_in([self.file.generate, self._keys.get("fit")])
            self.fit_names = tuple(self._fits)
            self.axes = self._read_axes()
            unstated, survey = self._read_varied(), Survey()
            self.cells = list(self._build_cells(unstated, survey))
            self._check_references(survey)
            # In model recovery every pair of models differs, which would bury the other notes.
            self.notes = sorted(
                [*survey.notes, *self._grid_notes(unstated)],
                key=lambda note: ("No truth" in note, ": it fits " in note),
            )
            """How the generator and the fits differ, and why a truth is blank."""
            self.counts: list[int] | None = None
            """The replicates of each cell, where they differ."""

    @classmethod
    def from_file(cls, path: str | PathLike[str]) -> "Study":
        path = Path(path).expanduser()
        with located(path):
            keys = read_document(path)
            _read_file(keys)  # before a key named `path` can meet the argument
        return cls(path=path, **keys)

    def replace(self, **keys: Any) -> "Study":
        """The study with other values for these top-level keys."""
        return Study(path=self.path, **{**self._keys, **keys})

    def with_counts(self, counts: Sequence[int], notes: Sequence[str] = ()) -> "Study":
        """The study with its own number of replicates in each cell."""
        study = copy.copy(self)
        study.counts, study.replicates, study.notes = list(counts), max(counts), [*self.notes, *notes]
        return study

    def cell_at(self, values: Mapping[str, Any]) -> Cell:
        """A checked cell that need not lie on the grid."""
        cell = self._build_cell((), values)
        table = cell.generator.check().structure.table
        for name, fit in cell.fits.items():
            with located(f"fit.{name}"):
                apply_fit(fit, table)
        return cell

    def probing(self, fit: str, points: Sequence[tuple[Mapping[str, Any], str]], seed: int) -> "Study":
        """One fit at these values in place of the grid, each on the seeds of a stage."""
        study = copy.copy(self)
        study.seed, study.fit_names = seed, (fit,)
        study.cells = [dataclasses.replace(self.cell_at(values), stage=stage) for values, stage in points]
        names = (", ".join([show_cell(values), stage] if values else [stage]) for values, stage in points)
        study.axes = (Axis(("design",), tuple((name,) for name in names)),)
        return study

    @property
    def document(self) -> dict[str, Any]:
        """The study as it was given, fit for JSON."""
        return as_plain(self._keys, for_json=True)  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        size = f"{len(self.cells)} cell(s), {self.replicates} replicate(s)"
        return f"<Study {self.title!r}: {size}, fits {', '.join(self.fit_names)}>"

    def current(self) -> "Study":
        """The study with the user's models and methods as they are now, which may be after an edit."""
        return self if self._loader.is_current() else self.replace()

    def _source(self, values: Mapping[str, Any]) -> Source:
        return self._sources[str(values.get(GENERATOR, ""))]

    def _is_free(self, name: str) -> bool:
        """Whether a grid name means nothing to any generator's model."""
        sources = self._sources.values()
        return name != GENERATOR and not any(s.takes_setting(name) or s.takes_truth(name) for s in sources)

    def _build_cell(self, index: tuple[int, ...], values: Mapping[str, Any]) -> Cell:
        numbers = {name: value for name, value in values.items() if not isinstance(value, str)}
        for name, value in values.items():
            if name not in numbers and self._is_free(name):
                with located(f"grid.{name}: a free name stands for a number"):
                    numbers[name] = float(number(value, numbers))
        return build_cell(index, {**values, **numbers}, self._source(values), self._fits)

    def _read_axes(self) -> tuple[Axis, ...]:
        axes = read_axes(self.file.grid)
        words = self._words | words_in([self.file.grid, self._keys.get("solve")])
        for name in (name for axis in axes for name in axis.names):
            with located(f"grid.{name}"):
                if _TAKEN.fullmatch(name) or "/" in name:
                    raise RecoupError("the results use this name already; choose another")
                if name not in words and self._is_free(name):
                    models = [source.model for source in self._sources.values()]
                    valid = [
                        *(n for model in models for n in (*model.parameter_names, *model.all_settings)),
                        "subjects",
                    ]
                    raise RecoupError(
                        f"{unknown('name', name, dict.fromkeys(valid))} "
                        "Any other name must be used in an expression."
                    )
        if "" not in self._sources:
            axes = (Axis((GENERATOR,), tuple((name,) for name in self._sources)), *axes)
        cells = math.prod(len(axis.points) for axis in axes)
        if cells > MAX_CELLS:
            raise RecoupError(f"grid: {cells:,} cells; the limit is {MAX_CELLS:,}")
        if (fits := cells * self.replicates * len(self._fits)) > MAX_FITS:
            raise RecoupError(f"replicates: the study would run {fits:,} fits; the limit is {MAX_FITS:,}")
        return axes

    def _read_varied(self) -> dict[str, int]:
        """The least value of each setting that only [solve] gives."""
        if self.file.solve is None:
            return {}
        self.file.solve.check_ranges()
        unstated = {}
        for name, (least, _) in self.file.solve.vary.items():
            sources = self._sources.values()
            if name not in self._words and not all(source.takes_setting(name) for source in sources):
                raise RecoupError(f"solve.vary: {unknown('setting', name, ['trials', 'subjects'])}")
            on_grid = any(name in axis.names for axis in self.axes)
            if not on_grid and not all(source.states(name) for source in sources):
                unstated[name] = least
        return unstated

    def _build_cells(self, unstated: Mapping[str, int], survey: Survey) -> Iterator[Cell]:
        for index in itertools.product(*(range(len(axis.points)) for axis in self.axes)):
            values = {n: v for axis, i in zip(self.axes, index) for n, v in zip(axis.names, axis.points[i])}
            source = self._source(values)
            least = {name: value for name, value in unstated.items() if not source.states(name)}
            try:
                cell = dataclasses.replace(self._build_cell(index, {**values, **least}), values=values)
                survey.add(cell, source.key)
            except RecoupError as error:
                at = f" (In the cell {show_cell(values)}.)" if any(index) else ""
                raise RecoupError(f"{error}{at}") from None
            yield cell

    def _check_references(self, survey: Survey) -> None:
        """The names in the grid, the outputs and the goals, which only the cells can confirm."""
        for name in (name for axis in self.axes for name in axis.names):
            if name not in self._words and all(s.takes_truth(name) for s in self._sources.values()):
                with located(f"grid.{name}"):
                    require_known("term", name, survey.true_names)
        parameters, hypotheses = survey.parameters, survey.hypotheses
        self.file.check(axes=self.axes, fits=self.fit_names, parameters=parameters, hypotheses=hypotheses)
        if self.file.solve:
            for cell in self.cells:
                self.file.solve.check(cell.generator.constants, parameters, hypotheses)
        if self.file.precision:
            self.file.precision.check(parameters, hypotheses)

    def _grid_notes(self, unstated: Mapping[str, int]) -> Iterator[str]:
        for name, least in unstated.items():
            yield f"Only [solve] gives {name}, so a run takes its least value, {least}."
        for axis in idle_axes(self.axes, self.cells):
            if words_in(self._keys.get("solve")).isdisjoint(axis.names):
                yield f"The grid's {', '.join(axis.names)} changes nothing, so its cells share their results."


def _read_file(keys: Mapping[str, Any]) -> StudyFile:
    check_texts(keys)
    check_placement(keys)
    return validate(StudyFile, keys)


@contextmanager
def _joined_keys() -> Iterator[None]:
    """Turn the message "fit.a: priors.b: ..." into "fit.a.priors.b: ..."."""
    try:
        yield
    except RecoupError as error:
        raise RecoupError(re.sub(r"^((?:generate|fit)\S*): (?=[\w.(),]+: )", r"\1.", str(error))) from None


def as_plain(value: Any, *, for_json: bool = False) -> Any:
    """Dicts, lists and Python numbers, from whatever containers and numbers a script used."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: as_plain(item, for_json=for_json) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [as_plain(item, for_json=for_json) for item in value]
    if for_json and callable(value):
        return getattr(value, "__name__", type(value).__name__)
    return value.name if for_json and isinstance(value, Model) else value


def as_study(study: "str | PathLike[str] | Mapping[str, Any] | Study") -> Study:
    if isinstance(study, Study):
        return study.current()
    return Study(**study) if isinstance(study, Mapping) else Study.from_file(study)
