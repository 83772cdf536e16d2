"""True values from a fit of the user's own data."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from recoup.errors import RecoupError, RecoupWarning, located
from recoup.estimators.method import Draws
from recoup.models.model import Model
from recoup.posterior.posterior import Posterior
from recoup.posterior.specification import read_formulas, read_links
from recoup.posterior.table import Factor, Floats, Table
from recoup.study.experiment import SUBJECT, Experiment
from recoup.study.fit import AppliedFit, read_fit
from recoup.study.inputs import in_order, read_input
from recoup.study.schema import GenerateTable, PilotTable
from recoup.study.seeds import digest, stream

PILOT = "pilot"

_DRAWS = 1000
_MOST_KEPT = 16


@dataclass(frozen=True, eq=False)
class Pilot:
    file: str
    description: Mapping[str, Any]
    """Its data and its fit. The estimates are left out, as their last digits depend on the CPU."""
    values: Mapping[str, Floats]
    """One estimate of each parameter, or draws of which each replicate takes one."""
    note: str

    @property
    def size(self) -> int:
        return len(next(iter(self.values.values())))


_fitted: dict[str, Pilot] = {}  # a study is read anew for each change, and its pilot may be slow


def fit_pilot(
    table: PilotTable, folder: Path, model: Model, generator: GenerateTable, design: Experiment
) -> Pilot:
    """With the generator's model, formulas, links and settings, unless the pilot's `fit` has its own."""
    asked = table.fit
    if unused := asked.model_fields_set & {
        "model",
        "hypotheses",
        "derived",
        "targets",
        "loo",
        "two_stage",
        "exclude",
    }:
        raise RecoupError(f"fit.{min(unused)}: does not apply to a pilot; to leave trials out, use `where`")
    # Only what the file states outright: the grid varies the plan, and not what the pilot was.
    stated = {n: v for n, v in generator.design.items() if n in model.all_settings and not isinstance(v, str)}
    stated.pop("trials", None)
    formula = generator.formula if asked.formula is None else asked.formula
    resets = (
        []
        if model.independent_trials
        else asked.resets
        if "resets" in asked.model_fields_set
        else [*design.within]
    )
    keys = {"formula": formula, "links": generator.links | asked.links, "design": stated | asked.design}
    with located("fit"):
        fit = read_fit(model, asked.model_copy(update=keys | {"resets": [SUBJECT, *resets]}))
        if any(
            link != fit.specification.links.get(name)
            for name, link in _links(model, generator, formula).items()
        ):
            raise RecoupError("links: must be the generator's, or the terms would mean something else")
    specification = fit.specification

    factors = {
        name: levels
        for name, levels in {**design.between, **design.within}.items()
        if name in specification.variables
    }
    labels = [*filter(None, [specification.subject_column]), *factors, *resets]
    source = read_input(
        table,
        folder,
        model,
        labels=labels,
        predictors=specification.variables,
        settings=specification.settings,
    )
    names = dict.fromkeys([SUBJECT, *labels, *specification.variables])
    columns: dict[str, Factor | Floats] = dict(
        Table.of({n: source.columns[n] for n in names}, source.rows).columns
    )
    columns |= {name: in_order(name, source.columns[name], levels) for name, levels in factors.items()}

    described = {key: value for key, value in fit.describe().items() if key != "model_source"}
    description = {
        "content": source.content,
        "uncertainty": table.uncertainty,
        "fit": described,
        "levels": {n: list(v) for n, v in factors.items()},
    }
    key = digest([description, source.name, model.fingerprint])
    if key not in _fitted:
        applied = AppliedFit(fit, Table(columns, np.ones(source.rows)))
        values, note = _estimate(applied, source.columns, source.name, uncertainty=table.uncertainty)
        if len(_fitted) >= _MOST_KEPT:
            _fitted.clear()
        _fitted[key] = Pilot(source.name, description, values, note)
    return _fitted[key]


def _links(model: Model, generator: GenerateTable, formula: list[str]) -> dict[str, Any]:
    return read_links(model, generator.links, read_formulas(model, formula))


def _estimate(
    applied: AppliedFit, data: Mapping[str, Any], name: str, *, uncertainty: bool
) -> tuple[dict[str, Floats], str]:
    rng, posterior = stream(0, PILOT), Posterior(applied.prior, data)
    result = applied.fit.estimate(posterior, rng)
    if isinstance(result, Draws):
        means = np.average(result.values, axis=1, weights=result.weights)[:, None]
    else:
        means = result.values_at(np.zeros((result.directions, 1)))
        if uncertainty and not result.has_errors:
            raise RecoupError("uncertainty: the fit has no standard errors to draw from")
    values = dict(zip(applied.structure.names, result.resampled(rng, _DRAWS) if uncertainty else means))
    listed = ", ".join(f"{term} = {mean:.4g}" for term, mean in zip(values, means[:, 0]))
    note = f"The pilot {name} ({posterior.rows:,} trials) gives {listed}."
    if result.problem:
        doubt = f"the fit of the pilot {name} did not pass a check: {result.problem.message}"
        warnings.warn(doubt, RecoupWarning, 2)
        note += f" But {doubt}."
    size = _DRAWS if uncertainty else 1
    return values | {fixed: np.full(size, value) for fixed, value in applied.structure.fixed.items()}, note
