"""One point of the grid: the study's tables with that point's values filled in."""

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from recoup.errors import RecoupError, located
from recoup.models.model import Model
from recoup.posterior.specification import read_formulas, read_links
from recoup.study.contaminants import read_contaminants
from recoup.study.experiment import SUBJECT, Experiment, check_keys, read_experiment
from recoup.study.fit import Fit, read_fit
from recoup.study.generator import PRIOR, Generator, generating_structure, read_truths
from recoup.study.layout import Layout, read_layout
from recoup.study.pilot import PILOT, Pilot, fit_pilot
from recoup.study.schema import FileTable, FitTable, GenerateTable, validate
from recoup.study.seeds import digest

Fits = Mapping[str, tuple[Model | None, FitTable]]


@dataclass(frozen=True, eq=False)
class Cell:
    index: tuple[int, ...]
    values: Mapping[str, Any]
    generator: Generator
    fits: Mapping[str, Fit]
    stage: str = ""
    """Gives the same design other random streams, as the search for a size and its confirmation need."""
    inputs: Mapping[str, str] = field(default_factory=dict)
    """The digest of each input file, by its role and name."""

    @functools.cached_property
    def identity(self) -> str:
        """What its random streams depend on."""
        return digest([self.generator.describe(), self.stage] if self.stage else self.generator.describe())

    def describe(self, fit: str) -> dict[str, Any]:
        """All that determines one fit's results, besides the seed and the replicate."""
        generator = {**self.generator.describe(), "model_source": self.generator.model.fingerprint}
        generator |= {"stage": self.stage} if self.stage else {}
        inputs = {"input": dict(self.inputs)} if self.inputs else {}
        return {**inputs, "generator": generator, "fit": {"name": fit, **self.fits[fit].describe()}}


@dataclass(frozen=True)
class Source:
    """A [generate] table, with its model found and what it inherits filled in."""

    key: str
    model: Model
    table: GenerateTable
    folder: Path
    """Where its files are looked for."""
    _read: dict[str, Any] = field(default_factory=dict)

    def layout(self, fits: Fits) -> Layout | None:
        """Read once for all cells, with the variables of every formula."""
        asked = self.table.design.get("layout")
        if asked is not None and "layout" not in self._read:
            with located("design.layout"):
                file: FileTable | None = self.table.pilot if asked == PILOT else None
                file = file or validate(FileTable, asked if isinstance(asked, dict) else {"file": asked})
            variables = _variables(self.model, self.table.formula)
            for name, (model, table) in fits.items():
                with located(f"fit.{name}"):
                    variables += _variables(model or self.model, table.formula or [])
            self._read["layout"] = read_layout(file, self.folder, self.model, self.table.design, variables)
        return self._read.get("layout")

    def pilot(self, experiment: Experiment) -> Pilot | None:
        if self.table.pilot and PILOT not in self._read:
            with located(PILOT):
                self._read[PILOT] = fit_pilot(
                    self.table.pilot, self.folder, self.model, self.table, experiment
                )
        return self._read.get(PILOT)

    def takes_setting(self, name: str) -> bool:
        return name in self.model.all_settings or name == "subjects"

    def states(self, setting: str) -> bool:
        design = self.table.design
        return setting in design or ("layout" in design and setting in ("subjects", "trials"))

    def takes_truth(self, name: str) -> bool:
        """Whether the name is one of its parameters, or looks like a term of one of its formulas."""
        with_formula = {text.partition("~")[0].strip() for text in self.table.formula}
        stem = re.sub(r"^(sd|cor)\(", "", name)
        is_term = any(stem.startswith(f"{parameter}_") for parameter in with_formula)
        return name in self.model.parameter_names or is_term


def _variables(model: Model, texts: list[str]) -> list[str]:
    return [name for formula in read_formulas(model, texts).values() for name in formula.variables]


def build_cell(index: tuple[int, ...], values: Mapping[str, Any], source: Source, fits: Fits) -> Cell:
    model, table = source.model, source.table
    if "subjects" in values and isinstance(table.design.get("subjects"), Mapping):
        raise RecoupError(
            "subjects: each group has its own number. Vary a free name, "
            'as in { control = "2 * n", patient = "n" }'
        )
    design = {**table.design, **{name: value for name, value in values.items() if source.takes_setting(name)}}
    numbers = {name: value for name, value in {**values, **design}.items() if isinstance(value, int | float)}
    with located(source.key):
        check_keys(model, design)
        from_file = source.layout(fits)
        experiment = (from_file.experiment if from_file else read_experiment)(model, design, numbers)
        known = experiment.all_settings(model, numbers.get("trials", np.nan))
        constants = {**numbers, **{name: value for name, value in known.items() if not np.ndim(value)}}
        contaminants = read_contaminants(model, table, constants)
        formulas = read_formulas(model, table.formula)
        links = read_links(model, table.links, formulas)
        layout = experiment.table(np.random.default_rng(0))
        structure = generating_structure(model, experiment, formulas, links, layout)
    built = {}
    for name, (fit_model, fit_table) in fits.items():
        with located(f"fit.{name}"):
            _require_columns(fit_model or model, model)
            filled = _with_inheritance(fit_model or model, fit_table, source, experiment)
            built[name] = read_fit(
                fit_model or model, filled, constants, [*structure.names, *model.parameter_names]
            )
            with located("design"):
                built[name].model.complete_settings(
                    {**experiment.trial_settings, **built[name].specification.settings}, for_fit=True
                )
    with located(source.key):
        if isinstance(table.truth, str) and table.truth not in (PRIOR, PILOT):
            raise RecoupError(
                f'truth: must be a table of values, "{PRIOR}" or "{PILOT}", not \'{table.truth}\''
            )
        if table.truth == PILOT and not table.pilot:
            raise RecoupError(f'truth: "{PILOT}" needs its data, as in pilot = "pilot.csv"')
        given = {} if isinstance(table.truth, str) else dict(table.truth)
        given |= {n: v for n, v in values.items() if n in structure.names or n in model.parameter_names}
        prior, pilot = None, None if table.truth == PRIOR else source.pilot(experiment)
        stated = {re.sub(r"\s", "", name) for name in given}
        given |= {
            name: PILOT for name in structure.names if pilot and name in pilot.values and name not in stated
        }
        if table.truth == PRIOR or PRIOR in given.values():
            alike = (
                f.specification for f in built.values() if f.model is model and f.specification.links == links
            )
            prior = next(
                (s for s in alike if {*s.structure(layout).names, *s.fixed} == {*structure.names}), None
            )
            if prior is None:
                raise RecoupError(f'truth: "{PRIOR}" needs a fit with the same model, formulas and links')
        truths = read_truths(
            structure,
            given,
            {**constants, **({PILOT: np.nan} if pilot else {})},
            prior if table.truth == PRIOR else None,
        )
        truths |= {
            name: prior.fixed[name]
            for name, truth in truths.items()
            if truth is None and prior and name in prior.fixed
        }
    inputs = {f"pilot {pilot.file}": pilot.description["content"]} if pilot else {}
    inputs |= {f"layout {from_file.source.name}": from_file.content} if from_file else {}
    generator = Generator(model, experiment, formulas, links, truths, constants, prior, pilot, contaminants)
    return Cell(index, values, generator, built, inputs=inputs)


def _require_columns(fitted: Model, generating: Model) -> None:
    made = [column.name for column in generating.columns]
    if missing := [column.name for column in fitted.columns if column.name not in made]:
        raise RecoupError(
            f"model: {fitted.name} needs {', '.join(missing)}, but {generating.name} makes {', '.join(made)}"
        )


def _with_inheritance(model: Model, table: FitTable, source: Source, experiment: Experiment) -> FitTable:
    """A fit knows the design, and takes the generator's formulas unless it has its own."""
    inherited = [
        text
        for text in source.table.formula
        if (parameter := text.partition("~")[0].strip()) in model.parameter_names
        and parameter not in table.fixed
    ]
    known = {
        name: value for name, value in experiment.all_settings(source.model).items() if not np.ndim(value)
    }
    design = {name: value for name, value in known.items() if name in model.all_settings and name != "trials"}
    return table.model_copy(
        update={
            "formula": inherited if table.formula is None else table.formula,
            "links": {**(source.table.links if model is source.model else {}), **table.links},
            "design": {**{name: np.asarray(value).item() for name, value in design.items()}, **table.design},
            "resets": [SUBJECT, *experiment.within],
        }
    )
