"""The prior of every group-level parameter of a structure, and draws from all of them together."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from recoup.errors import RecoupError, located, require_known
from recoup.posterior.distributions import Distribution, distribution
from recoup.posterior.formulas import INTERCEPT
from recoup.posterior.links import IDENTITY, Link
from recoup.posterior.specification import Specification
from recoup.posterior.structure import Covariance, Effects, violations
from recoup.posterior.table import Floats, Table
from recoup.posterior.tape import sqrt

# The defaults of brms.
DEFAULT_SD_PRIOR = distribution("student_t", 3, 0, 2.5, lower=0)
DEFAULT_LKJ_SHAPE = 1.0

QUARTILES = np.array([0.25, 0.5, 0.75])


@dataclass(frozen=True, eq=False)
class TermPrior:
    """link.to_natural(term + centring . other terms) follows the distribution."""

    distribution: Distribution
    link: Link = IDENTITY
    centring: Floats | None = None

    def __str__(self) -> str:
        return str(self.distribution) + ("" if self.link == IDENTITY else " on the natural scale")

    @property
    def limits(self) -> tuple[float, float]:
        if self.link.name == "fraction":
            return -math.inf, math.inf
        return self.link.limit(self.distribution.lower), self.link.limit(self.distribution.upper)

    @functools.cached_property
    def quartiles(self) -> Floats:
        """Roughly where the term lies, for scaling and starting samplers."""
        if self.link.name == "fraction":
            return np.log([1 / 3, 1.0, 3.0])
        return self.link.from_natural(self.distribution.quantile(QUARTILES))  # type: ignore[no-any-return]


class JointPrior:
    """A specification applied to a table. Whatever does not depend on the responses is worked out once."""

    def __init__(self, specification: Specification, table: Table) -> None:
        self.specification = specification
        self.structure = specification.structure(table)
        self.terms: dict[str, TermPrior] = {}
        self.lkj_shapes: dict[Covariance, float] = {}
        self.programs: dict[Any, Any] = {}
        """Recorded programs, which posteriors share."""
        for effects in self.structure.effects.values():
            self._add_population(effects)
            for covariance in effects.covariances:
                self._add_spread(effects, covariance)

    @functools.cached_property
    def pooled(self) -> "JointPrior":
        return JointPrior(self.specification.pooled(), self.structure.table)

    def check_names(self) -> None:
        """Refuse priors that apply to nothing."""
        valid = [
            *self.structure.effects,
            *(name for name in self.structure.names if not name.startswith("cor(")),
        ]
        for effects in self.structure.effects.values():
            valid += ["sd", f"sd({effects.name})"] * bool(effects.covariances)
            valid += ["cor", f"cor({effects.name})"] * any(c.pairs for c in effects.covariances)
        for name in (*self.specification.priors, *self.specification.correlation_priors):
            with located(f"priors.{name}"):
                require_known("parameter or term", name, dict.fromkeys(valid))

    def _add_population(self, effects: Effects) -> None:
        given, terms, link = self.specification.priors, effects.population, effects.link
        for column, name in enumerate(terms.names):
            if effects.formula and name in given:
                self.terms[name] = TermPrior(given[name])
            elif column not in terms.main:
                self.terms[name] = TermPrior(distribution("normal", 0, effects.parameter.effect_sd))
            else:
                centring = None
                if name == f"{effects.name}_{INTERCEPT}" and len(terms.names) > 1:  # as in brms
                    centring = np.average(terms.matrix, axis=0, weights=self.structure.weights)
                    centring[column] = 0
                with located(f"priors.{effects.name}"):
                    natural = given[effects.name].within(
                        max(link.floor, self._floor(effects.name)), link.ceiling
                    )
                self.terms[name] = TermPrior(natural, link, centring)

    def _floor(self, name: str) -> float:
        """No value is possible below the whole prior of a parameter that must stay below this one."""
        given = self.specification.priors
        below = [p.name for p in self.structure.model.parameters if p.below == name and p.name in given]
        return max((float(given[other].lower) for other in below), default=-math.inf)

    def _add_spread(self, effects: Effects, covariance: Covariance) -> None:
        given, shapes = self.specification.priors, self.specification.correlation_priors
        general = given.get(f"sd({effects.name})", given.get("sd", DEFAULT_SD_PRIOR))
        for name in covariance.sd_names:
            with located(f"priors.{name}"):
                self.terms[name] = TermPrior(given.get(name, general).within(0, math.inf))
        self.lkj_shapes[covariance] = shapes.get(f"cor({effects.name})", shapes.get("cor", DEFAULT_LKJ_SHAPE))

    def partial_correlation_shapes(self, covariance: Covariance) -> list[float]:
        """Under an LKJ prior, the partial correlations are independent Beta(shape, shape) on (-1, 1)."""
        size = len(covariance.names)
        return [self.lkj_shapes[covariance] + (size - 2 - first) / 2 for first, _ in covariance.pairs]

    def describe(self) -> dict[str, str]:
        """The prior of each group-level parameter, in words."""
        texts = {name: str(prior) for name, prior in self.terms.items()}
        for covariance, shape in self.lkj_shapes.items():
            texts |= dict.fromkeys(covariance.correlation_names, f"lkj({shape:g})")
        return {name: texts[name] for name in self.structure.names}

    def draw(self, rng: np.random.Generator, size: int) -> dict[str, Floats]:
        """Draws from the product of the priors, cut by the model's constraints."""
        kept: list[Floats] = []
        for _ in range(1000):
            draws = self._draw_uncut(rng, max(size, 8))
            with np.errstate(all="ignore"):
                outside = violations(self.structure.model, self.structure.natural(draws))
            valid = ~functools.reduce(np.logical_or, (where.any(axis=-1) for where in outside.values()))
            kept.append(np.array([draws[name][valid] for name in self.structure.names]))
            if sum(part.shape[1] for part in kept) >= size:
                return dict(zip(self.structure.names, np.hstack(kept)[:, :size]))
        raise RecoupError("the priors leave almost no room for values that meet the model's constraints")

    def _draw_uncut(self, rng: np.random.Generator, size: int) -> dict[str, Floats]:
        draws = {name: prior.distribution.draw(rng, size) for name, prior in self.terms.items()}
        typical: dict[str, Any] = {
            n: np.full((size, self.structure.block_count), v) for n, v in self.structure.fixed.items()
        }
        for effects in self.structure.effects.values():
            terms, ceiling = effects.population, typical.get(effects.parameter.below or "")
            for column in terms.main:
                name = terms.names[column]
                prior, block = self.terms[name], int(terms.matrix[:, column].argmax())
                draws[name] = prior.link.under(None if ceiling is None else ceiling[..., block]).from_natural(
                    draws[name]
                )
                if prior.centring is not None:
                    draws[name] = draws[name] - prior.centring @ np.array(
                        [draws[other] for other in terms.names]
                    )
            with np.errstate(all="ignore"):
                typical[effects.name] = effects.to_natural(
                    self.structure.predictor(effects.name, draws), typical
                )
            for covariance in effects.covariances:
                partials = [
                    2 * rng.beta(shape, shape, size) - 1
                    for shape in self.partial_correlation_shapes(covariance)
                ]
                draws |= correlations(covariance, cholesky_rows(covariance, partials))
        return draws

    @functools.cached_property
    def sds(self) -> Floats:
        """Each parameter's prior SD, from a fixed sample."""
        size = max(200, min(20_000, 2_000_000 // self.structure.block_count))
        draws = self.draw(np.random.default_rng(0), size if self.structure.is_plain else size // 10)
        return np.array([draws[name].std() for name in self.structure.names])


def cholesky_rows(covariance: Covariance, partials: Sequence[Any]) -> list[list[Any]]:
    """The lower triangle of a correlation matrix's Cholesky factor, from its partial correlations."""
    by_pair = dict(zip(covariance.pairs, partials))
    rows = []
    for second in range(len(covariance.names)):
        row, unexplained = [], 1.0
        for first in range(second):
            partial = by_pair[first, second]
            row.append(partial * unexplained)
            unexplained = sqrt(1 - partial * partial) * unexplained
        rows.append([*row, unexplained])
    return rows


def correlations(covariance: Covariance, rows: list[list[Any]]) -> Mapping[str, Any]:
    products = (sum(a * b for a, b in zip(rows[first], rows[second])) for first, second in covariance.pairs)
    return dict(zip(covariance.correlation_names, products))
