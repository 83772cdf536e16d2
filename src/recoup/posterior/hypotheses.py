"""Hypotheses as in brms: a comparison of two expressions, judged on draws of their difference."""

import ast
import math
from collections.abc import Callable, Collection, Mapping
from typing import Any, Literal

import numpy as np
from scipy import special

from recoup.errors import RecoupError
from recoup.expressions import Expression
from recoup.posterior.savage_dickey import density_at_zero, has_density_at_zero, is_one_sided
from recoup.posterior.table import Floats

Rule = Literal["probability", "interval", "rope", "bayes_factor"]

_RELATIONS = {ast.Gt: ">", ast.GtE: ">", ast.Lt: "<", ast.LtE: "<", ast.Eq: "=", ast.NotEq: "!="}
_DEFAULT_BAYES_FACTOR = 3.0


class Hypothesis:
    """`threshold` is a probability or an interval's level; `rope` is the largest negligible difference."""

    def __init__(
        self,
        text: str,
        names: Collection[str],
        *,
        threshold: float,
        rule: Rule | None = None,
        rope: float | None = None,
        bayes_factor: float | None = None,
    ) -> None:
        self.text, self.threshold, self.rope = text, threshold, rope or 0.0
        self.bayes_factor = bayes_factor or _DEFAULT_BAYES_FACTOR
        single_equals = text.count("=") == 1 and not any(sign in text for sign in "<>!")
        self.expression = Expression(text.replace("=", "==") if single_equals else text, names)
        tree = self.expression.tree
        if not isinstance(tree, ast.Compare) or len(tree.ops) != 1 or type(tree.ops[0]) not in _RELATIONS:
            raise RecoupError(f"'{text}' must compare two sides with >, <, = or !=")
        self.relation, self._sides = _RELATIONS[type(tree.ops[0])], (tree.left, tree.comparators[0])
        default = {"=": "bayes_factor", "!=": "interval"}.get(self.relation, "probability")
        self.rule = rule or ("rope" if rope else "bayes_factor" if bayes_factor else default)
        if (self.rule == "rope") != bool(rope):
            raise RecoupError("the rule 'rope', and no other, takes a width such as rope = 0.1")
        if bayes_factor and self.rule != "bayes_factor":
            raise RecoupError(f"the rule '{self.rule}' takes no bayes_factor")
        self._at_zero: tuple[float, bool] | None = None
        if self.relation == "=" and self.rule == "interval":
            raise RecoupError("an interval cannot show equality; give a rope or a bayes_factor")

    def difference(self, values: Mapping[str, Any]) -> Any:
        left, right = (self.expression.evaluate(side, values) for side in self._sides)
        return left - right

    def holds(self, difference: float) -> float:
        """1 if a true difference bears it out, 0 if not, and NaN if the difference is unknown."""
        margin = self.rope + 1e-9
        outcome = {">": difference > margin, "<": difference < -margin, "!=": abs(difference) > margin}
        return (
            math.nan
            if math.isnan(difference)
            else float(outcome.get(self.relation, abs(difference) <= margin))
        )

    @property
    def needs_prior(self) -> bool:
        """Whether its decision weighs the posterior against the prior."""
        return self.rule == "bayes_factor" or (self.rule == "probability" and self.relation not in "<>")

    def check_prior(self, prior_draws: Floats) -> None:
        if self.relation not in "<>" and not has_density_at_zero(prior_draws):
            raise RecoupError(
                "a Savage-Dickey Bayes factor needs a prior with some density where the two sides are equal"
            )
        if self.relation in "<>" and is_one_sided(prior_draws):
            raise RecoupError("a Bayes factor needs a prior that leaves room on both sides")

    def judge(self, draws: Floats, weights: Floats, prior_draws: Callable[[], Floats]) -> dict[str, float]:
        """From weighted draws of the difference. `prior_draws` gives more of them, from the prior."""
        mean = weights @ draws
        interval = np.quantile(draws, self._levels, weights=weights, method="inverted_cdf")
        ratio: Any
        with np.errstate(all="ignore"):
            if self.relation in "<>" or self.rope:
                holds = self._probability(1.0 * (draws < -self.rope), 1.0 * (draws > self.rope))
                ratio = (weights @ holds) / (weights @ (1 - holds))  # the weights' sum is only nearly 1
                probability = 1 / (1 + 1 / ratio)
                if self.rule == "bayes_factor":
                    prior = prior_draws()
                    prior_probability = self._probability(np.mean(prior < 0), np.mean(prior > 0))
                    ratio *= (1 - prior_probability) / prior_probability
            else:  # Savage and Dickey's ratio, and the probability that follows from even prior odds
                self._at_zero = self._at_zero or _prior_at_zero(prior_draws())
                density, at_edge = self._at_zero
                ratio = np.float64(density_at_zero(draws, weights, at_edge=at_edge)) / density
                ratio = ratio if self.relation == "=" else 1 / ratio
                probability = 1 / (1 + 1 / ratio)
        return self._decide(mean, np.sqrt(weights @ (draws - mean) ** 2), interval, probability, ratio)

    def test(self, estimate: float, error: float, freedom: float = math.inf) -> dict[str, float]:
        """From an estimate and its standard error. The probability is one minus the p-value."""
        with np.errstate(all="ignore"):
            below, above = special.stdtr(freedom, (np.array([-estimate, estimate]) - self.rope) / error)
            probability = self._probability(below, above)
            if self.relation == "!=" and not self.rope:
                probability = abs(above - below)
            interval = estimate + error * special.stdtrit(freedom, self._levels)
        return self._decide(estimate, error, interval, probability, math.nan)

    @property
    def _levels(self) -> list[float]:
        one_tailed = self.relation in "<>" and self.rule != "interval"
        tail = (1 - self.threshold) / (1 if one_tailed else 2)
        return [tail, 1 - tail]

    def _probability(self, below: Any, above: Any) -> Any:
        """From the probabilities of a difference below and above the rope."""
        by_relation = {"<": below, ">": above, "!=": below + above, "=": 1 - below - above}
        return np.clip(by_relation[self.relation], 0, 1)

    def _decide(
        self, mean: Any, sd: Any, interval: Floats, probability: float, ratio: float
    ) -> dict[str, float]:
        lower, upper = interval
        above, below = lower > self.rope, upper < -self.rope
        inside = -self.rope < lower and upper < self.rope
        by_interval = {">": above, "<": below, "!=": above or below, "=": inside}
        accepted = {"probability": probability > self.threshold, "bayes_factor": ratio > self.bayes_factor}
        return {
            "estimate": mean,
            "sd": sd,
            "lower": lower,
            "upper": upper,
            "probability": probability,
            "evidence_ratio": ratio,
            "accepted": float(accepted.get(self.rule, by_interval[self.relation])),
        }


def _prior_at_zero(draws: Floats) -> tuple[float, bool]:
    """The density, and whether zero is the edge of the prior's range."""
    at_edge, weights = is_one_sided(draws), np.full(len(draws), 1 / len(draws))
    return density_at_zero(draws, weights, at_edge=at_edge) if has_density_at_zero(
        draws
    ) else math.nan, at_edge
