"""One way of analysing data: a specification, a method, and the questions to ask of the result."""

import functools
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from recoup.errors import RecoupError, located, require_known
from recoup.estimators.catalogue import find_method
from recoup.estimators.method import Result, Settings
from recoup.expressions import Expression
from recoup.models.model import Model
from recoup.posterior.hypotheses import Hypothesis
from recoup.posterior.posterior import Posterior
from recoup.posterior.priors import JointPrior
from recoup.posterior.quantities import Reading, group_readings, subject_readings
from recoup.posterior.specification import Specification, number, plain, specify
from recoup.posterior.table import Floats, Table
from recoup.study.schema import FitTable, validate


@dataclass(frozen=True, eq=False)
class Fit:
    specification: Specification
    method: str
    settings: Settings
    start: Mapping[str, float]
    table: FitTable
    constants: Mapping[str, Any]

    @property
    def model(self) -> Model:
        return self.specification.model

    def describe(self) -> dict[str, Any]:
        asked = self.table.model_dump(
            include={"hypotheses", "threshold", "derived", "targets"}, exclude_defaults=True
        )
        words = set(re.findall(r"\w+", repr(asked)))
        constants = {name: plain(value) for name, value in self.constants.items() if name in words}
        method = {"method": self.method, "settings": self.settings.model_dump(), "start": dict(self.start)}
        return {
            **self.specification.describe(),
            **method,
            **asked,
            **({"constants": constants} if constants else {}),
        }

    def estimate(self, posterior: Posterior, rng: np.random.Generator) -> Result:
        return find_method(self.method).run(posterior, self.settings, self.start, rng)


class AppliedFit:
    """A fit applied to a table, which names its terms. Whatever refers to them is checked here."""

    def __init__(self, fit: Fit, table: Table) -> None:
        self.fit, self.prior = fit, JointPrior(fit.specification, table)
        self.structure = self.prior.structure
        self.prior.check_names()
        self._check_start()
        self.group: list[Reading] = group_readings(self.structure)
        self.subjects: list[Reading] = subject_readings(self.structure)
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
            known.append(name)
        self.derived_names = (*labels, *self.derived)
        self.hypotheses: dict[str, Hypothesis] = {}
        for name, asked in fit.table.hypotheses.items():
            with located(f"hypotheses.{name}"):
                options = asked.model_dump(exclude={"test", "threshold"})
                self.hypotheses[name] = Hypothesis(
                    asked.test, known, threshold=asked.threshold or fit.table.threshold, **options
                )
                self.hypotheses[name].difference(dict.fromkeys(known, 1.0))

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
    if specification.subject_column and not method.hierarchical:
        raise RecoupError(
            f"method: {method.name} cannot fit subject terms; use auto, or formula = [] to pool the subjects"
        )
    start = {}
    for name, value in table.start.items():
        with located(f"start.{name}"):
            start[re.sub(r"\s", "", name)] = float(number(value, constants))
    return Fit(specification, method.name, settings, start, table, constants)
