"""True values, and the data that follow from them."""

import functools
import graphlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from recoup.errors import RecoupError, located, require_known
from recoup.expressions import Expression
from recoup.models import simulating
from recoup.models.model import Model
from recoup.posterior.distributions import draw_expression, is_random
from recoup.posterior.formulas import Formula
from recoup.posterior.links import Link
from recoup.posterior.priors import JointPrior
from recoup.posterior.specification import Specification, plain
from recoup.posterior.structure import Covariance, Structure, violations
from recoup.posterior.table import Floats, Table
from recoup.study.contaminants import Contaminant
from recoup.study.experiment import SUBJECT, Experiment
from recoup.study.pilot import PILOT, Pilot

PRIOR = "prior"


@dataclass(frozen=True, eq=False)
class Truth:
    structure: Structure
    terms: Mapping[str, Any]
    """The group-level parameters."""
    deviations: Mapping[str, Floats]
    own: Mapping[str, Floats]
    """The natural value of each parameter, by block."""


@dataclass(frozen=True, eq=False)
class Generator:
    model: Model
    experiment: Experiment
    formulas: Mapping[str, Formula]
    links: Mapping[str, Link]
    truths: Mapping[str, float | Expression | None]
    """Each after those that it refers to. None stands for a draw from the fit's prior."""
    constants: Mapping[str, Any]
    prior: Specification | None
    pilot: Pilot | None = None
    contaminants: tuple[Contaminant, ...] = ()

    def describe(self) -> dict[str, Any]:
        """All that sets the random streams. The model's source is left out, so that a fix keeps the seeds."""
        texts = {
            n: PRIOR if t is None else t.text if isinstance(t, Expression) else plain(t)
            for n, t in self.truths.items()
        }
        expressions = [
            *self.experiment.expressions,
            *(t for t in self.truths.values() if isinstance(t, Expression)),
        ]
        used = {name for expression in expressions for name in expression.names if name not in self.truths}
        optional = {
            "constants": {
                name: plain(self.constants[name]) for name in sorted(used) if name in self.constants
            },
            "formula": sorted(formula.text for formula in self.formulas.values()),
            "links": {name: link.name for name, link in self.links.items()},
            "priors": self.prior and {key: self.prior.describe()[key] for key in ("priors", "fixed")},
            "pilot": self.pilot and self.pilot.description,
            **{contaminant.key: contaminant.describe() for contaminant in self.contaminants},
        }
        required = {"model": self.model.name, "design": self.experiment.describe(), "truth": texts}
        return required | {key: value for key, value in optional.items() if value}

    @functools.cached_property
    def is_random(self) -> bool:
        """Whether the truth changes from replicate to replicate."""
        drawn = any(t is None or (isinstance(t, Expression) and is_random(t)) for t in self.truths.values())
        drawn |= self.pilot is not None and self.pilot.size > 1
        return drawn or self.experiment.is_random or any(formula.bars for formula in self.formulas.values())

    def draw(self, rng: np.random.Generator) -> Truth:
        return self._draw(rng, ()) if self.is_random else self._constant_truth

    @functools.cached_property
    def _constant_truth(self) -> Truth:
        return self._draw(np.random.default_rng(0), ())

    def check(self) -> Truth:
        """Refuse truths that can fall outside the model, judging by a fixed sample. Returns one of them."""
        if self.is_random:
            units = len(self.experiment.table(np.random.default_rng(0)))
            self._draw(np.random.default_rng(0), (max(2, int(20_000 // units)),))
        return self.draw(np.random.default_rng(0))

    def _draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Truth:
        table = self.experiment.table(rng)
        structure = _structure(self, table)
        from_prior = _joint_prior(self.prior, table).draw(rng, shape[0] if shape else 1) if self.prior else {}
        terms: dict[str, Any] = {}
        draw = rng.integers(self.pilot.size, size=shape) if self.pilot else 0
        for name, truth in self.truths.items():
            own_pilot = (
                {PILOT: self.pilot.values[name][draw]} if self.pilot and name in self.pilot.values else {}
            )
            if truth is None:
                terms[name] = from_prior[name].reshape(shape)
            elif isinstance(truth, Expression):
                with located(f"truth.{name}"):
                    value = draw_expression(
                        truth, {**self.constants, **terms, **own_pilot}, rng, shape[0] if shape else None
                    )
                    if np.asarray(value).dtype.kind not in "fiub" or np.shape(value) not in ((), shape):
                        raise RecoupError(f"'{truth.text}' is not a number")
                terms[name] = np.zeros(shape) + value
            else:
                terms[name] = np.full(shape, truth)
        deviations = {
            name: np.zeros((*shape, len(structure.subjects.levels))) for name in structure.varying_names
        }
        for effects in structure.effects.values():
            for covariance in effects.covariances:
                for column, drawn in zip(covariance.columns, _draw_deviations(covariance, terms, rng)):
                    deviations[effects.varying.names[column]][..., covariance.subjects] = drawn
        own = structure.natural(terms, deviations)
        for name, outside in violations(self.model, own).items():
            if outside.any():
                raise RecoupError(
                    self._explain(
                        name, {n: np.broadcast_to(v, outside.shape)[outside][0] for n, v in own.items()}
                    )
                )
        return Truth(structure, terms, deviations, own)

    def _explain(self, name: str, values: Mapping[str, float]) -> str:
        parameter, truth = self.model.parameter(name), self.truths.get(name)
        limits = [("lower", parameter.lower), ("upper", parameter.below or parameter.upper)]
        stated = ", ".join(f"{side} = {limit}" for side, limit in limits if limit not in (np.inf, -np.inf))
        problem = f"{name} must be finite"
        try:
            self.model.check_values({n: values[n] for n in (name, parameter.below) if n})
        except RecoupError as error:
            problem = str(error)
        if name in self.formulas:
            advice = f" This can happen under the {self.links[name].name} link; change it, or the true terms."
        elif isinstance(truth, Expression) and is_random(truth):
            alone = truth.calls[0] is truth.tree
            advice = (
                f" A draw can do this. Truncate it: {truth.text[:-1] if alone else 'normal(0, 1'}, {stated})."
            )
        else:
            advice = ""
        return f"truth.{name}: {problem}.{advice}"

    def simulate(self, truth: Truth, rng: np.random.Generator) -> dict[str, Any]:
        """The model's columns for each row of the table in turn. Learning starts afresh in each."""
        table, per_trial, parts, first = truth.structure.table, self.experiment.trial_settings, [], 0
        for trials, block in zip(table.weights.astype(int).tolist(), truth.structure.block_of_row):
            rows = slice(first, first := first + trials)
            design = {
                **self.experiment.settings,
                **{n: v[rows] for n, v in per_trial.items()},
                "trials": trials,
            }
            parts.append(
                simulating.simulate(self.model, rng, design, {n: v[block] for n, v in truth.own.items()})
            )
        data = (
            parts[0]
            if len(parts) == 1
            else {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        )
        for contaminant in self.contaminants:
            contaminant.spoil(data, table, self.experiment.all_settings(self.model), rng)
        return {**data, **per_trial}


def generating_structure(
    model: Model,
    experiment: Experiment,
    formulas: Mapping[str, Formula],
    links: Mapping[str, Link],
    table: Table,
) -> Structure:
    every_row = [SUBJECT, *experiment.within]
    return Structure(model, table, formulas=formulas, links=links, fixed={}, split_by=every_row)


@functools.lru_cache(maxsize=256)
def _structure(generator: Generator, table: Table) -> Structure:
    return generating_structure(
        generator.model, generator.experiment, generator.formulas, generator.links, table
    )


_joint_prior = functools.lru_cache(maxsize=64)(JointPrior)


def _draw_deviations(covariance: Covariance, terms: Mapping[str, Any], rng: np.random.Generator) -> Floats:
    """By (term, ..., subject)."""
    sds = np.stack([terms[name] for name in covariance.sd_names], axis=-1)
    for name in covariance.sd_names:
        if not np.all(terms[name] >= 0):
            raise RecoupError(f"truth.{name}: an SD cannot be negative")
    correlation = np.zeros((*sds.shape, sds.shape[-1])) + np.eye(sds.shape[-1])
    for (first, second), name in zip(covariance.pairs, covariance.correlation_names):
        correlation[..., first, second] = correlation[..., second, first] = terms[name]
    try:
        factor = np.linalg.cholesky(correlation + 1e-12 * np.eye(sds.shape[-1]))
    except np.linalg.LinAlgError:
        raise RecoupError(
            f"truth: {', '.join(covariance.correlation_names)} form no correlation matrix"
        ) from None
    noise = rng.standard_normal((*sds.shape, len(covariance.subjects)))
    deviations: Floats = sds[..., None] * (factor @ noise)
    return np.moveaxis(deviations, -2, 0)


def read_truths(
    structure: Structure, given: Mapping[str, Any], constants: Mapping[str, Any], prior: Specification | None
) -> dict[str, float | Expression | None]:
    """A truth for every group-level parameter. With a `prior`, those not given are drawn from it."""
    truths: dict[str, float | Expression | None] = {}
    for key, value in given.items():
        name = re.sub(r"\s", "", key)
        with located(f"truth.{key}"):
            if (effects := structure.effects.get(name)) and effects.formula:
                raise RecoupError(
                    f"{name} has a formula, so give its terms, on the {effects.link.name} scale: "
                    + ", ".join(effects.population.names)
                )
            require_known("parameter", name, structure.names)
            if isinstance(value, bool):
                raise RecoupError(f"must be a number or an expression, not {str(value).lower()}")
            expression = Expression(value, [*structure.names, *constants]) if isinstance(value, str) else None
            for other in expression.names if expression and value != PRIOR else ():
                require_known("name", other, [*structure.names, *constants])
            truths[name] = None if value == PRIOR else expression or float(value)
    for name in structure.names:
        default = structure.model.parameter(name).fixed if name in structure.effects else None
        if prior and name not in truths:
            truths[name] = prior.fixed.get(name)
        elif name not in truths and (default is not None or name.startswith("cor(")):
            truths[name] = default or 0.0
        elif name not in truths:
            raise RecoupError(
                f"truth: {name} has no value. {structure.model.name} needs {', '.join(structure.names)} here."
            )
    graph = {
        n: sorted(t.names & truths.keys()) if isinstance(t := truths[n], Expression) else []
        for n in structure.names
    }
    try:
        return {name: truths[name] for name in graphlib.TopologicalSorter(graph).static_order()}
    except graphlib.CycleError as error:
        raise RecoupError(
            f"truth: {' and '.join(error.args[1][1:])} must not refer to each other, or to itself"
        ) from None
