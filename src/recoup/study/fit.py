"""One way of analysing data: a specification, a method, and the questions to ask of the result."""

import functools
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from recoup.errors import RecoupError, located, require_known
from recoup.estimators.catalogue import find_method
from recoup.estimators.method import Point, Result, Settings
from recoup.expressions import Expression
from recoup.models.mistakes import CodeError, replay_likelihood
from recoup.models.model import Model
from recoup.posterior.hypotheses import Hypothesis
from recoup.posterior.posterior import Posterior
from recoup.posterior.priors import JointPrior
from recoup.posterior.quantities import Reading, group_readings, subject_readings
from recoup.posterior.specification import Specification, number, plain, specify
from recoup.posterior.table import Floats, Table
from recoup.posterior.two_stage import TwoStage
from recoup.study.exclusions import Exclusions, read_exclusions
from recoup.study.experiment import SUBJECT
from recoup.study.schema import FitTable, validate


@dataclass(frozen=True, eq=False)
class Fit:
    specification: Specification
    method: str
    settings: Settings
    start: Mapping[str, float]
    table: FitTable
    constants: Mapping[str, Any]
    exclusions: Exclusions | None = None

    @property
    def model(self) -> Model:
        return self.specification.model

    @property
    def is_own(self) -> bool:
        """Whether the method is a user's function."""
        return bool(find_method(self.table.method).fingerprint)

    def describe(self) -> dict[str, Any]:
        asked = self.table.model_dump(
            include={"hypotheses", "threshold", "derived", "targets", "loo", "two_stage"},
            exclude_defaults=True,
        )
        words = set(re.findall(r"\w+", repr(asked)))
        constants = {name: plain(value) for name, value in self.constants.items() if name in words}
        method = {"method": self.method, "settings": self.settings.model_dump(), "start": dict(self.start)}
        if self.exclusions:
            rules = self.exclusions.describe()
            kind = f"{self.specification.likelihood_kind} without trials where {'; '.join(rules)}"
            asked |= {"exclude": rules, "likelihood_kind": kind}
        if self.is_own:
            method["method_source"] = find_method(self.table.method).fingerprint
        return {
            **self.specification.describe(),
            **method,
            **asked,
            **({"constants": constants} if constants else {}),
        }

    def estimate(self, posterior: Posterior, rng: np.random.Generator) -> Result:
        if self.table.two_stage:
            raise RecoupError("two_stage: each subject is fitted alone, so there is no one posterior")
        result = self.estimate_alone(posterior, rng)
        if self.is_own and isinstance(result, Point) and self.table.hypotheses:
            raise CodeError(f"hypotheses need draws or two_stage, as {self.method} gives no standard errors")
        return result

    def estimate_alone(self, posterior: Posterior, rng: np.random.Generator) -> Result:
        try:
            return find_method(self.table.method).run(posterior, self.settings, self.start, rng)
        except IndexError:
            replay_likelihood(self.model, posterior.blocks)
            raise


class AppliedFit:
    """A fit applied to a table, which names its terms. Whatever refers to them is checked here."""

    def __init__(self, fit: Fit, table: Table) -> None:
        self.fit, self.prior = fit, JointPrior(fit.specification, table)
        self.structure = self.prior.structure
        self.prior.check_names()
        self._check_start()
        self.group: list[Reading] = group_readings(self.structure)
        self.subjects: list[Reading] = subject_readings(self.structure)
        self.two_stage: TwoStage | None = None
        if fit.table.two_stage:
            with located("two_stage"):
                subject = fit.specification.subject_column or SUBJECT
                self.two_stage = TwoStage(fit.specification, self.structure, subject)
            self.subjects = subject_readings(self.two_stage.structure, every=True)
        labels = [label for reading in self.group for label in reading.labels]
        known = [*self.structure.names, *self.structure.fixed, *labels]
        self.constants = {
            n: v for n, v in fit.constants.items() if n not in (*known, *fit.model.parameter_names)
        }
        known += self.constants
        self.derived: dict[str, Expression] = {}
        for name, text in fit.table.derived.items():
            with located(f"derived.{name}"):
                if name in known:
                    raise RecoupError("this name is taken; choose another")
                self.derived[name] = Expression(text, known)
                self.derived[name](dict.fromkeys(known, 1.0))
                self.derived[name].require_number()
            known.append(name)
        self.derived_names = (*labels, *self.derived)
        self.hypotheses: dict[str, Hypothesis] = {}
        for name, asked in fit.table.hypotheses.items():
            with located(f"hypotheses.{name}"):
                options = asked.model_dump(exclude={"test", "threshold"})
                self.hypotheses[name] = Hypothesis(
                    asked.test, known, threshold=asked.threshold or fit.table.threshold, **options
                )
                self._check_hypothesis(self.hypotheses[name], known)

    def _check_hypothesis(self, hypothesis: Hypothesis, known: list[str]) -> None:
        hypothesis.difference(dict.fromkeys(known, 1.0))
        if hypothesis.needs_prior and (self.two_stage or not find_method(self.fit.table.method).gives_draws):
            lacking = "two_stage" if self.two_stage else self.fit.method
            raise RecoupError(
                f"a Bayes factor needs a posterior, which {lacking} does not give; "
                "use !=, or a rope to show equality"
            )
        if self.two_stage:
            spreads = set(self.structure.names) - set(self.two_stage.terms)
            blank = spreads | {n for n, e in self.derived.items() if e.names & spreads}
            if hypothesis.expression.names & blank:
                raise RecoupError("two_stage has no test of SDs or correlations")

    def check(self, trial_settings: Mapping[str, Any] = {}) -> None:
        """The checks that are too slow to repeat for every replicate."""
        for name, target in self.fit.table.targets.items():
            with located(f"targets.{name}"):
                Expression(str(target)).require_number()
        if self.fit.exclusions:
            self.fit.exclusions.check(self.structure.table, trial_settings)
        for name, hypothesis in self.hypotheses.items():
            if hypothesis.needs_prior:
                with located(f"hypotheses.{name}"):
                    hypothesis.check_prior(self.prior_difference(hypothesis))

    def _check_start(self) -> None:
        valid = dict.fromkeys([*self.structure.effects, *self.prior.terms])
        for name, value in self.fit.start.items():
            with located(f"start.{name}"):
                require_known("free parameter", name, valid)
                natural = name in self.structure.effects
                prior = self.fit.specification.priors[name] if natural else self.prior.terms[name]
                lower, upper = (prior.lower, prior.upper) if natural else prior.limits  # type: ignore[union-attr]
                if not lower < value < upper:
                    raise RecoupError(f"{value:g} is not inside the range of the prior, {prior}")
        with located("start"):
            self.fit.model.check_values(
                {n: v for n, v in self.fit.start.items() if n in self.structure.effects}
            )

    def named_values(
        self, terms: Mapping[str, Any], readings: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """All that a hypothesis may refer to. The group's readings follow from the terms if not given."""
        values = {**self.constants, **self.structure.fixed, **terms, **(readings or {})}
        for reading in self.group if readings is None else ():
            values.update(zip(reading.labels, reading.values(terms).T))
        for name, expression in self.derived.items():
            values[name] = expression(values)
        return values

    def prior_difference(self, hypothesis: Hypothesis) -> Floats:
        return np.atleast_1d(hypothesis.difference(self.prior_values))

    @functools.cached_property
    def prior_values(self) -> dict[str, Floats]:
        """A fixed sample from the prior, for Bayes factors."""
        size = max(2000, min(50_000, 2_000_000 // self.structure.block_count))
        return self.named_values(self.prior.draw(np.random.default_rng(0), size))


apply_fit = functools.lru_cache(maxsize=256)(AppliedFit)


def read_fit(
    model: Model,
    table: FitTable,
    constants: Mapping[str, Any] = {},
    true_names: Collection[str] = (),
) -> Fit:
    """Expressions may use the constants, but no prior or start may use those that are true values."""
    with located("method"):
        method = find_method(table.method)
    if method.fingerprint:
        table = table.model_copy(update={"method": method})  # so that it is loaded once, and travels
        if table.start:
            raise RecoupError(f"start: {method.name} is your own function, which chooses its own start")
    settings = validate(method.settings, table.model_extra, FitTable.model_fields)
    for key, texts in (("priors", table.priors), ("start", table.start)):
        for name, text in texts.items():
            with located(f"{key}.{name}"):
                if isinstance(text, str) and (
                    seen := sorted(Expression(text, constants).names & set(true_names))
                ):
                    raise RecoupError(f"{seen[0]} is a parameter, and no estimator may see its true value")
    keys = table.model_dump(include={"priors", "fixed", "links", "design", "resets"})
    specification = specify(model, formula=table.formula or (), constants=constants, **keys)
    if table.loo and not model.independent_trials:
        raise RecoupError(f"loo: {model.name} learns from trial to trial, so no trial can be left out")
    if table.loo and (table.two_stage or not method.gives_draws):
        lacking = "two_stage" if table.two_stage else method.name
        raise RecoupError(f"loo: needs draws from one posterior, which {lacking} does not give")
    if specification.subject_column and not (method.hierarchical or table.two_stage):
        raise RecoupError(
            f"method: {method.name} cannot fit subject terms; use auto, two_stage = true to fit each subject "
            "alone, or formula = [] to pool the subjects"
        )
    start = {}
    for name, value in table.start.items():
        with located(f"start.{name}"):
            start[re.sub(r"\s", "", name)] = float(number(value, constants))
    known = {name: value for name, value in constants.items() if name not in true_names}
    sequences = dict.fromkeys([*filter(None, [specification.subject_column]), *table.resets])
    exclusions = read_exclusions(model, table.exclude, list(sequences), known)
    return Fit(specification, method.name, settings, start, table, constants, exclusions)
