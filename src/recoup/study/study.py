"""A study, read from a file or built in Python, and checked in full before any work starts."""

import copy
import dataclasses
import itertools
import math
import os
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from recoup.errors import RecoupError, located, require_known, unknown
from recoup.estimators.catalogue import find_method
from recoup.models.catalogue import find_model
from recoup.models.model import Model
from recoup.study.cells import Cell, Source, build_cell
from recoup.study.fit import apply_fit
from recoup.study.generator import Truth
from recoup.study.grid import Axis, read_axes, show
from recoup.study.matching import match_truth
from recoup.study.schema import FitTable, GenerateTable, StudyFile, validate

__all__ = ["Cell", "Study", "as_study"]

MAX_CELLS = 10_000
MAX_FITS = 20_000_000
MAX_FILE_BYTES = 10_000_000

Found = TypeVar("Found")

GENERATOR = "generator"
DEFAULT_FIT = "default"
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
        self._models: dict[str | Model, Model] = {}
        self._loaded: list[tuple[Callable[..., Any], Any, Any]] = []
        with located(path) if path else nullcontext(), _joined_keys():
            self.file = validate(StudyFile, self._keys)
            self.title = self.file.title or (path.stem if path else "Recovery study")
            self.seed, self.replicates = self.file.seed, self.file.replicates
            self._sources = self._read_sources()
            self._fits = self._read_fits()
            self.fit_names = tuple(self._fits)
            self.axes = self._read_axes()
            self.notes: list[str] = []
            """How the generator and the fits differ, and why a truth is blank."""
            self._unstated = self._read_varied()
            self.cells = self._build_cells()
            self.counts: list[int] | None = None
            """The replicates of each cell, where they differ."""

    @classmethod
    def from_file(cls, path: str | PathLike[str]) -> "Study":
        path = Path(path)
        try:
            if path.stat().st_size > MAX_FILE_BYTES:
                raise RecoupError(f"{path}: a study file may have at most {MAX_FILE_BYTES:,} bytes")
            keys = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise RecoupError(f"{path}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise RecoupError(f"{path}: a study file must be saved as UTF-8") from None
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise RecoupError(f"{path}: not valid TOML: {error}") from None
        with located(path):
            validate(StudyFile, keys)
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
        cell = build_cell((), values, self._sources[str(values.get(GENERATOR, ""))], self._fits)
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
        names = (
            ", ".join([*(f"{n} = {show(v)}" for n, v in values.items()), stage]) for values, stage in points
        )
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
        unchanged = all(
            (new := find(given, self.folder)) is old or _identity(new) == _identity(old)
            for find, given, old in self._loaded
        )
        return self if unchanged else self.replace()

    def _load(self, find: Callable[..., Found], given: Any) -> Found:
        self._loaded.append((find, given, found := find(given, self.folder)))
        return found

    def _find_model(self, model: str | Model) -> Model:
        """Each is loaded once, so that a generator and a fit of the same model share one object."""
        key = os.path.normpath(model) if isinstance(model, str) else model
        with located("model"):
            if key not in self._models:
                found = self._load(find_model, model)
                others = {other.name for other in self._models.values() if other is not found}
                if found.name in others:  # conversions and model recovery tell models apart by name
                    names = (f"{found.name} ({number})" for number in itertools.count(2))
                    found = find_model(replace(found, name=next(n for n in names if n not in others)))
                self._models[key] = found
        return self._models[key]

    def _read_sources(self) -> dict[str, Source]:
        """The generators by name. A single one has the name ""."""
        table = self.file.generate
        named = {k: v for k, v in table.items() if k not in GenerateTable.model_fields and _is_generator(v)}
        base = {key: value for key, value in table.items() if key not in named}
        with located("generate"):
            inherited = validate(GenerateTable, {"model": "", **base} if named else base)
        sources = {}
        for name, own in (named or {"": {}}).items():
            key = f"generate.{name}" if name else "generate"
            with located(key):
                merged = {
                    k: {**base[k], **v} if isinstance(v, dict) and isinstance(base.get(k), dict) else v
                    for k, v in own.items()
                }
                checked = validate(GenerateTable, {**base, **merged})
                sources[name] = Source(key, self._find_model(checked.model), checked, self.folder)
        # What only some of the generators can use is not handed to the others.
        for name, source in sources.items():
            for key, takes in (
                ("truth", Source.takes_truth),
                ("design", Source.takes_setting),
                ("links", Source.takes_truth),
            ):
                values, shared = getattr(source.table, key), getattr(inherited, key)
                for item in shared if isinstance(shared, dict) and isinstance(values, dict) else ():
                    wanted = any(takes(other, item) for other in sources.values())
                    if wanted and not takes(source, item) and item not in named[name].get(key, {}):
                        del values[item]
        return sources

    def _read_fits(self) -> dict[str, tuple[Model | None, FitTable]]:
        fits = {}
        for name, table in (self.file.fit or {DEFAULT_FIT: FitTable()}).items():
            with located(f"fit.{name}"):
                with located("method"):
                    method = self._load(find_method, table.method)
                if method.fingerprint:
                    table = table.model_copy(update={"method": method})
                fits[name] = (self._find_model(table.model) if table.model else None, table)
        return fits

    def _read_axes(self) -> tuple[Axis, ...]:
        axes = read_axes(self.file.grid)
        words = set(
            re.findall(
                r"\w+",
                " ".join(_texts([self.file.generate, self._keys.get("fit"), list(self.file.grid.values())])),
            )
        )
        for name in (name for axis in axes for name in axis.names):
            with located(f"grid.{name}"):
                if _TAKEN.fullmatch(name) or "/" in name:
                    raise RecoupError("the results use this name already; choose another")
                if name not in words and not any(
                    s.takes_setting(name) or s.takes_truth(name) for s in self._sources.values()
                ):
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
        words = set(re.findall(r"\w+", " ".join(_texts([self.file.generate, self._keys.get("fit")]))))
        unstated = {}
        for name, (least, _) in self.file.solve.vary.items():
            sources = self._sources.values()
            if name not in words and not all(source.takes_setting(name) for source in sources):
                raise RecoupError(f"solve.vary: {unknown('setting', name, ['trials', 'subjects'])}")
            on_grid = any(name in axis.names for axis in self.axes)
            if not on_grid and not all(source.states(name) for source in sources):
                unstated[name] = least
        return unstated

    def _build_cells(self) -> list[Cell]:
        cells = []
        notes, parameters, hypotheses, true_names = (dict[str, None]() for _ in range(4))  # ordered sets
        for index in itertools.product(*(range(len(axis.points)) for axis in self.axes)):
            values = {n: v for axis, i in zip(self.axes, index) for n, v in zip(axis.names, axis.points[i])}
            source = self._sources[str(values.get(GENERATOR, ""))]
            try:
                unstated = {n: v for n, v in self._unstated.items() if not source.states(n)}
                cell = build_cell(index, {**values, **unstated}, source, self._fits)
                cell = dataclasses.replace(cell, values=values)
                with located(source.key):
                    truth = cell.generator.check()
                true_names |= dict.fromkeys(truth.structure.names)
                for name, fit in cell.fits.items():
                    with located(f"fit.{name}"):
                        applied = apply_fit(fit, truth.structure.table)
                        applied.check(cell.generator.experiment.trial_settings)
                        where = f"Fit {name}" + (
                            f" of generator {values[GENERATOR]}" if GENERATOR in values else ""
                        )
                        found = [
                            *_differences(cell, name, truth),
                            *match_truth(cell.generator, truth, applied).notes,
                        ]
                    notes |= dict.fromkeys(f"{where}: {note}" for note in found)
                    labels = (label for reading in applied.subjects for label in reading.labels)
                    parameters |= dict.fromkeys([*applied.structure.names, *applied.derived_names, *labels])
                    hypotheses |= dict.fromkeys(applied.hypotheses)
            except RecoupError as error:
                at = ", ".join(f"{name} = {show(value)}" for name, value in values.items())
                raise RecoupError(f"{error} (In the cell {at}.)" if any(index) else str(error)) from None
            if cell.generator.experiment.subjects > 1 and not truth.deviations:
                notes["The generator has no subject terms, so its subjects are identical."] = None
            if cell.generator.pilot:
                notes[cell.generator.pilot.note] = None
            cells.append(cell)
        words = set(re.findall(r"\w+", " ".join(_texts([self.file.generate, self._keys.get("fit")]))))
        for name in (name for axis in self.axes for name in axis.names):
            if name not in words and all(s.takes_truth(name) for s in self._sources.values()):
                with located(f"grid.{name}"):
                    require_known("term", name, true_names)
        grid = {**({GENERATOR: list(self._sources)} if "" not in self._sources else {}), **self.file.grid}
        self.file.check(grid=grid, fits=self.fit_names, parameters=parameters, hypotheses=hypotheses)
        if self.file.solve:
            for cell in cells:
                self.file.solve.check(cell.generator.constants, parameters, hypotheses)
        if self.file.precision:
            self.file.precision.check(parameters, hypotheses)
        self.notes = list(notes) + [
            f"Only [solve] gives {name}, so a run takes its least value, {least}."
            for name, least in self._unstated.items()
        ]
        return cells


def _identity(loaded: Any) -> Any:
    return loaded.fingerprint, [(p.prior, p.fixed) for p in getattr(loaded, "parameters", ())]


def _differences(cell: Cell, name: str, truth: Truth) -> Iterator[str]:
    fit, generator = cell.fits[name], cell.generator
    if fit.model is not generator.model:
        yield f"it fits {fit.model.name} to data from {generator.model.name}."
    for setting, value in fit.table.design.items():
        if (
            setting in generator.constants
            and value != generator.constants[setting]
            and not isinstance(value, str)
        ):
            yield f"it assumes {setting} = {show(value)}, which the generator does not."
    yield from fit.specification.cautions(truth.structure.table)


@contextmanager
def _joined_keys() -> Iterator[None]:
    """Turn the message "fit.a: priors.b: ..." into "fit.a.priors.b: ..."."""
    try:
        yield
    except RecoupError as error:
        raise RecoupError(re.sub(r"^((?:generate|fit)\S*): (?=[\w.(),]+: )", r"\1.", str(error))) from None


def _is_generator(value: Any) -> bool:
    """A table of [generate] keys. Any other is a misspelt key, such as [generate.truths]."""
    return isinstance(value, dict) and (not value or not value.keys().isdisjoint(GenerateTable.model_fields))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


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
