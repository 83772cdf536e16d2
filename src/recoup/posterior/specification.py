"""What a fit assumes: a model with its priors, fixed values, formulas, links and design settings."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recoup.errors import RecoupError, located, require_known
from recoup.expressions import Expression
from recoup.models.model import Model
from recoup.posterior.distributions import Distribution, read_distribution
from recoup.posterior.formulas import INTERCEPT, Formula
from recoup.posterior.links import Link, link_for
from recoup.posterior.structure import Structure, subject_column
from recoup.posterior.table import Table


@dataclass(frozen=True, eq=False)
class Specification:
    model: Model
    priors: Mapping[str, Distribution]
    """Each free parameter's prior on its natural scale, and the user's priors of terms and SDs."""
    correlation_priors: Mapping[str, float]
    """The user's LKJ shapes."""
    fixed: Mapping[str, float]
    formulas: Mapping[str, Formula]
    links: Mapping[str, Link]
    settings: Mapping[str, Any]
    """The design settings that were given. Data columns and defaults supply the others."""
    resets: tuple[str, ...]
    """Variables that separate sequences of trials, for a model that learns."""

    @property
    def subject_column(self) -> str | None:
        return subject_column(self.formulas)

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for formula in self.formulas.values() for name in formula.variables))

    def structure(self, table: Table) -> Structure:
        split_by = () if self.model.independent_trials else self.resets
        return Structure(
            self.model, table, formulas=self.formulas, links=self.links, fixed=self.fixed, split_by=split_by
        )

    def pooled(self) -> "Specification":
        """The same fit for identical subjects."""
        formulas = {name: formula.pooled() for name, formula in self.formulas.items()}
        return replace(self, formulas=formulas, resets=(*filter(None, [self.subject_column]), *self.resets))

    @property
    def likelihood_kind(self) -> str:
        """What the likelihood is a probability of. AIC, BIC and LOO compare only fits of one kind."""
        clocks = [
            f"{name} = {self.settings.get(name, setting.default):.12g}"
            for name, setting in sorted(self.model.all_settings.items())
            if setting.clock and self.settings.get(name, setting.default) not in (None, 0, math.inf)
        ]
        return " with ".join([self.model.likelihood_kind, *clocks])

    def describe(self) -> dict[str, Any]:
        shapes = {name: f"lkj({shape:.12g})" for name, shape in self.correlation_priors.items()}
        return {
            "model": self.model.name,
            "model_source": self.model.fingerprint,
            "likelihood_kind": self.likelihood_kind,
            "priors": {**{name: str(prior) for name, prior in self.priors.items()}, **shapes},
            "fixed": dict(self.fixed),
            "formula": [formula.text for formula in self.formulas.values()],
            "links": {name: link.name for name, link in self.links.items()},
            "design": {name: plain(value) for name, value in self.settings.items()},
            "resets": list(self.resets),
        }

    def cautions(self, table: Table) -> list[str]:
        """What is legal here, but probably a mistake."""
        found = []
        scaled = self.model.identified_up_to_scale
        if scaled and not self.fixed.keys() & set(scaled):
            found.append(
                f"{', '.join(scaled)} are not identified together: only priors set their scale. Fix one."
            )
        for name, effects in self.structure(table).effects.items():
            terms = effects.population
            if f"{name}_{INTERCEPT}" in effects.varying.names and not terms.main:
                centre = float(effects.link.under(1.0).to_natural(0.0))
                found.append(
                    f"the formula for {name} has no intercept, so subjects vary around {centre:g}. "
                    "Drop the '0 +'."
                )
            if terms.names and np.linalg.matrix_rank(terms.matrix) < len(terms.names):
                found.append(
                    f"the terms {', '.join(terms.names)} are not identified: the data cannot tell them apart."
                )
        return found


def plain(value: Any) -> Any:
    """A number as JSON can hold it, and the same whether it was typed as 5 or as 5.0."""
    if isinstance(value, bool | str):
        return value
    return float(value) if math.isfinite(value) else str(value)


def number(value: Any, constants: Mapping[str, Any]) -> Any:
    """A value that users gave as a number or as an expression."""
    result = Expression(value, constants)(constants) if isinstance(value, str) else value
    if not isinstance(result, int | float | np.number | np.bool_) or result != result:
        raise RecoupError(f"{value!r} is not a number")
    return result.item() if isinstance(result, np.generic) else result


def read_formulas(model: Model, texts: Sequence[str]) -> dict[str, Formula]:
    formulas: dict[str, Formula] = {}
    with located("formula"):
        for formula in map(Formula, texts):
            if model.parameter(formula.parameter).name in formulas:
                raise RecoupError(f"{formula.parameter} has two formulas")
            formulas[formula.parameter] = formula
        subject_column(formulas)
    return formulas


def read_links(model: Model, names: Mapping[str, str], formulas: Collection[str]) -> dict[str, Link]:
    links = {name: link_for(model.parameter(name)) for name in formulas}
    for name, link in names.items():
        with located(f"links.{name}"):
            chosen = link_for(model.parameter(name), link)
            if name in formulas:
                links[name] = chosen
    return links


def read_settings(model: Model, given: Mapping[str, Any], constants: Mapping[str, Any]) -> dict[str, Any]:
    settings = {}
    for name, value in given.items():
        with located(f"design.{name}"):
            require_known(f"design setting of {model.name}", name, model.all_settings)
            settings[name] = model.all_settings[name].checked(number(value, constants))
    return settings


def specify(
    model: Model,
    *,
    priors: Mapping[str, str] = {},
    fixed: Mapping[str, float | str] = {},
    formula: Sequence[str] = (),
    links: Mapping[str, str] = {},
    design: Mapping[str, Any] = {},
    resets: Sequence[str] = (),
    constants: Mapping[str, Any] = {},
) -> Specification:
    """Check what the user wrote, and fill in the model's defaults. Expressions may use the constants."""
    formulas = read_formulas(model, formula)
    held = {
        p.name: p.fixed
        for p in model.parameters
        if p.fixed is not None and p.name not in {*priors, *formulas}
    }
    for name, value in fixed.items():
        with located(f"fixed.{name}"):
            held[model.parameter(name).name] = float(number(value, constants))
            model.check_values(held)
            if name in priors or name in formulas:
                raise RecoupError(
                    f"{name} cannot be both fixed and given a {'prior' if name in priors else 'formula'}"
                )
    if len(held) == len(model.parameters):
        raise RecoupError("fixed: every parameter is fixed, which leaves nothing to estimate")

    distributions, shapes = {}, {}
    defaults = {p.name: p.prior for p in model.parameters if p.name not in held}
    for name, text in {**defaults, **priors}.items():
        with located(f"priors.{name}"):
            name = re.sub(r"\s", "", name)
            if not formulas:
                model.parameter(name)
            expression = Expression(text, constants)
            if others := sorted(expression.names & set(model.parameter_names)):
                raise RecoupError(
                    f"a prior cannot refer to a parameter ({others[0]}); constraints apply by themselves"
                )
            if name == "cor" or name.startswith("cor("):
                shapes[name] = _lkj_shape(expression, constants)
                continue
            distributions[name] = read_distribution(expression, constants)
            if name in defaults:
                distributions[name] = distributions[name].within(*_range(model, name, held))
    return Specification(
        model,
        distributions,
        shapes,
        held,
        formulas,
        read_links(model, links, formulas),
        read_settings(model, design, constants),
        tuple(resets),
    )


def _range(model: Model, name: str, fixed: Mapping[str, float]) -> tuple[float, float]:
    parameter = model.parameter(name)
    floors = [fixed[other.name] for other in model.parameters if other.below == name and other.name in fixed]
    return max([parameter.lower, *floors]), min(parameter.upper, fixed.get(parameter.below or "", math.inf))


def _lkj_shape(expression: Expression, constants: Mapping[str, Any]) -> float:
    shape = expression(constants, {"lkj": lambda eta: [eta]})
    if not isinstance(shape, list) or not 0 < shape[0] < math.inf:
        raise RecoupError("correlations take a prior such as lkj(2)")
    return float(shape[0])
