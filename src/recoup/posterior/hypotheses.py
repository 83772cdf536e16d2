"""Hypotheses as in brms: a comparison of two expressions, judged on draws of their difference."""

import ast
import math
from collections.abc import Callable, Collection, Mapping
from typing import Any, Literal

import numpy as np

from recoup.errors import RecoupError
from recoup.expressions import Expression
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

    def judge(
        self, draws: Floats, weights: Floats, prior_draws: Callable[[], Floats] | None
    ) -> dict[str, float]:
        """From draws of the difference. `prior_draws` gives more of them, if the method used the priors."""
        one_sided = self.relation in "<>"
        tail = 1 - self.threshold if one_sided and self.rule != "interval" else (1 - self.threshold) / 2
        lower, upper = np.quantile(draws, [tail, 1 - tail], weights=weights, method="inverted_cdf")
        sign = -1 if self.relation == "<" else 1
        mean = weights @ draws
        ratio: Any
        with np.errstate(all="ignore"):
            if one_sided or self.rope:
                beyond = weights @ ((sign * draws if one_sided else np.abs(draws)) > self.rope)
                probability = np.clip(1 - beyond if self.relation == "=" else beyond, 0, 1)
                ratio = probability / (1 - probability)
                if self.rule == "bayes_factor" and prior_draws:
                    prior_probability = np.mean(sign * prior_draws() > 0)
                    ratio = ratio * (1 - prior_probability) / prior_probability
            else:  # Savage and Dickey's ratio of the densities at zero
                ratio = np.float64(np.nan)
                if prior_draws:
                    prior = prior_draws()
                    ratio = _density_at_zero(draws, weights) / _density_at_zero(
                        prior, np.full(len(prior), 1 / len(prior))
                    )
                ratio = ratio if self.relation == "=" else 1 / ratio
                probability = 1 / (1 + 1 / ratio)
        above, below = lower > self.rope, upper < -self.rope
        by_interval = {
            ">": above,
            "<": below,
            "!=": above or below,
            "=": -self.rope < lower and upper < self.rope,
        }
        accepted = {"probability": probability > self.threshold, "bayes_factor": ratio > self.bayes_factor}
        return {
            "estimate": mean,
            "sd": np.sqrt(weights @ (draws - mean) ** 2),
            "lower": lower,
            "upper": upper,
            "probability": probability,
            "evidence_ratio": ratio,
            "accepted": float(accepted.get(self.rule, by_interval[self.relation])),
        }


def _density_at_zero(draws: Floats, weights: Floats) -> Any:
    """A kernel estimate. The draws are shrunk to offset the kernel, so that a normal stays as it is."""
    low, middle, high = np.quantile(draws, [0.25, 0.5, 0.75], weights=weights, method="inverted_cdf")
    relative = 0.9 * (weights @ weights) ** 0.2
    width, shrunk = relative * (high - low) / 1.349, middle + (draws - middle) * math.sqrt(1 - relative**2)
    return weights @ np.exp(-0.5 * (shrunk / width) ** 2) / (width * math.sqrt(2 * math.pi))
