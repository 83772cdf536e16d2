"""One point of the grid: the study's tables with that point's values filled in."""

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from recoup.errors import RecoupError, located
from recoup.models.model import Model
from recoup.posterior.specification import read_formulas, read_links
from recoup.posterior.structure import Structure
from recoup.study.experiment import SUBJECT, Experiment, read_experiment
from recoup.study.fit import Fit, read_fit
from recoup.study.generator import PRIOR, Generator, read_truths
from recoup.study.schema import FitTable, GenerateTable
from recoup.study.seeds import digest


@dataclass(frozen=True, eq=False)
class Cell:
    index: tuple[int, ...]
    values: Mapping[str, Any]
    generator: Generator
    fits: Mapping[str, Fit]
    stage: str = ""
    """Gives the same design other random streams, as the search for a size and its confirmation need."""

    @functools.cached_property
    def identity(self) -> str:
        """What its random streams depend on."""
        return digest([self.generator.describe(), self.stage] if self.stage else self.generator.describe())

    def describe(self, fit: str) -> dict[str, Any]:
        """All that determines one fit's results, besides the seed and the replicate."""
        generator = {**self.generator.describe(), "model_source": self.generator.model.fingerprint}
        generator |= {"stage": self.stage} if self.stage else {}
        return {"generator": generator, "fit": {"name": fit, **self.fits[fit].describe()}}


@dataclass(frozen=True)
class Source:
    """A [generate] table, with its model found and what it inherits filled in."""

    key: str
    model: Model
    table: GenerateTable

    def takes_setting(self, name: str) -> bool:
        return name in self.model.all_settings or name == "subjects"

    def takes_truth(self, name: str) -> bool:
        """Whether the name is one of its parameters, or looks like a term of one of its formulas."""
        with_formula = {text.partition("~")[0].strip() for text in self.table.formula}
        stem = re.sub(r"^(sd|cor)\(", "", name)
        is_term = any(stem.startswith(f"{parameter}_") for parameter in with_formula)
        return name in self.model.parameter_names or is_term


def build_cell(
    index: tuple[int, ...],
    values: Mapping[str, Any],
    source: Source,
    fits: Mapping[str, tuple[Model | None, FitTable]],
) -> Cell:
    model, table = source.model, source.table
    if "subjects" in values and isinstance(table.design.get("subjects"), Mapping):
        raise RecoupError(
            "subjects: each group has its own number. Vary a free name, "
            'as in { control = "2 * n", patient = "n" }'
        )
    design = {**table.design, **{name: value for name, value in values.items() if source.takes_setting(name)}}
    numbers = {name: value for name, value in {**values, **design}.items() if isinstance(value, int | float)}
    with located(source.key):
        experiment = read_experiment(model, design, numbers)
        constants = {
            **numbers,
            **model.complete_settings({**experiment.settings, "trials": numbers.get("trials", np.nan)}),
        }
        formulas = read_formulas(model, table.formula)
        links = read_links(model, table.links, formulas)
        layout = experiment.table(np.random.default_rng(0))
        structure = Structure(
            model, layout, formulas=formulas, links=links, fixed={}, split_by=[SUBJECT, *experiment.within]
        )
    built = {}
    for name, (fit_model, fit_table) in fits.items():
        with located(f"fit.{name}"):
            _require_columns(fit_model or model, model)
            filled = _with_inheritance(fit_model or model, fit_table, source, experiment)
            built[name] = read_fit(
                fit_model or model, filled, constants, [*structure.names, *model.parameter_names]
            )
            with located("design"):
                built[name].model.complete_settings(built[name].specification.settings, for_fit=True)
    with located(source.key):
        if isinstance(table.truth, str) and table.truth != PRIOR:
            raise RecoupError(f"truth: must be a table of values or \"{PRIOR}\", not '{table.truth}'")
        given = {} if isinstance(table.truth, str) else dict(table.truth)
        given |= {n: v for n, v in values.items() if n in structure.names or n in model.parameter_names}
        prior = None
        if table.truth == PRIOR or PRIOR in given.values():
            alike = (
                f.specification for f in built.values() if f.model is model and f.specification.links == links
            )
            prior = next(
                (s for s in alike if {*s.structure(layout).names, *s.fixed} == {*structure.names}), None
            )
            if prior is None:
                raise RecoupError(f'truth: "{PRIOR}" needs a fit with the same model, formulas and links')
        truths = read_truths(structure, given, constants, prior if table.truth == PRIOR else None)
        truths |= {
            name: prior.fixed[name]
            for name, truth in truths.items()
            if truth is None and prior and name in prior.fixed
        }
    return Cell(index, values, Generator(model, experiment, formulas, links, truths, constants, prior), built)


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
    known = source.model.complete_settings({**experiment.settings, "trials": 1})
    design = {name: value for name, value in known.items() if name in model.all_settings and name != "trials"}
    return table.model_copy(
        update={
            "formula": inherited if table.formula is None else table.formula,
            "links": {**(source.table.links if model is source.model else {}), **table.links},
            "design": {**{name: np.asarray(value).item() for name, value in design.items()}, **table.design},
            "resets": [SUBJECT, *experiment.within],
        }
    )
