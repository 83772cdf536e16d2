"""The tables [solve] and [precision]: what a study asks of its measures."""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from recoup.errors import RecoupError, located, require_known
from recoup.expressions import Expression
from recoup.posterior.specification import number
from recoup.study.outputs import HYPOTHESIS_MEASURES, PARAMETER_MEASURES

MAX_REPLICATES = 10_000_000

# TOML reads 1e4 as a float.
Whole = Annotated[int, BeforeValidator(lambda v: int(v) if isinstance(v, float) and v.is_integer() else v)]

RATES = ("power", "coverage")
POSITIVE = ("empirical_se", "rmse", "mean_sd", "sd_ratio", "interval_width")
CORRELATIONS = ("correlation", "rank_correlation", "reliability", "contraction")
_SIGNED = ("bias", "relative_bias")


@dataclass(frozen=True)
class Quantity:
    """A measure of something, written as "rmse(gamma)", or as "subject_rmse(drift)" for subjects."""

    measure: str
    of: str
    by_subject: bool = False

    @classmethod
    def read(cls, text: str) -> "Quantity":
        match = re.fullmatch(r"\s*(subject_)?(\w+)\s*\((.+)\)\s*", text)
        if not match:
            raise RecoupError(f"cannot read '{text}'; write a measure as in rmse(gamma) or power(faster)")
        require_known("measure", match[2], (*PARAMETER_MEASURES, *(() if match[1] else HYPOTHESIS_MEASURES)))
        return cls(match[2], match[3].strip().strip("`"), bool(match[1]))

    def __str__(self) -> str:
        return f"{'subject_' * self.by_subject}{self.measure}({self.of})"

    def check(self, parameters: Collection[str], hypotheses: Collection[str]) -> None:
        is_test = self.measure in HYPOTHESIS_MEASURES
        require_known(
            "hypothesis" if is_test else "parameter", self.of, hypotheses if is_test else parameters
        )


@dataclass(frozen=True)
class Target:
    quantity: Quantity
    at_least: bool
    bound: float

    @classmethod
    def read(cls, text: str, constants: Mapping[str, Any]) -> "Target":
        match = re.fullmatch(r"([^<>]+\))\s*([<>])=?([^<>]+)", text.strip())
        if not match:
            raise RecoupError(f"cannot read '{text}'; write one target, such as \"rmse(gamma) <= 0.05\"")
        quantity = Quantity.read(re.sub(r"^abs\(\s*((?:\w+_)?bias\(.*\))\s*\)$", r"\1", match[1]))
        target = cls(quantity, match[2] == ">", float(number(match[3].strip(), constants)))
        measure = quantity.measure
        lowest = 0 if measure in (*RATES, *POSITIVE, *_SIGNED) else -math.inf
        highest = 1 if measure in (*RATES, *CORRELATIONS) else math.inf
        if not lowest < target.bound < highest:
            size = ", which counts by its size," * target.by_size
            raise RecoupError(f"a bound on {measure}{size} must lie between {lowest:g} and {highest:g}")
        return target

    @property
    def by_size(self) -> bool:
        """A large negative bias must not pass for a small one."""
        return self.quantity.measure in _SIGNED

    def __str__(self) -> str:
        measured = f"abs({self.quantity})" if self.by_size else self.quantity
        return f"{measured} {'>=' if self.at_least else '<='} {self.bound:g}"


class SolveTable(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    vary: dict[str, list[Whole]]
    target: str
    cost: str | None = None
    replicates: Whole | None = Field(default=None, ge=20, le=MAX_REPLICATES // 10)
    tolerance: float = Field(default=0.05, gt=0, lt=1)

    def check_ranges(self) -> None:
        if not 1 <= len(self.vary) <= 2:
            raise RecoupError("solve.vary: give one or two settings, as in { trials = [10, 1000] }")
        for name, ends in self.vary.items():
            if len(ends) != 2 or not 1 <= ends[0] < ends[1]:
                raise RecoupError(f"solve.vary.{name}: give the least and the most, from 1, as in [10, 1000]")
        if len(self.vary) == 2 and self.cost is None:
            raise RecoupError(f'solve.cost: two settings need a cost, such as "{" * ".join(self.vary)}"')

    def cost_of(self, values: Mapping[str, Any]) -> float:
        with located("solve.cost"):
            return float(number(self.cost, values))

    def check(
        self, values: Mapping[str, Any], parameters: Collection[str], hypotheses: Collection[str]
    ) -> None:
        """`values` are one cell's constants."""
        with located("solve.target"):
            known = {name: value for name, value in values.items() if name not in self.vary}
            Target.read(self.target, known).quantity.check(parameters, hypotheses)
        if self.cost is not None:
            least = {**values, **{name: ends[0] for name, ends in self.vary.items()}}
            for name, (_, most) in self.vary.items():
                if not self.cost_of(least) <= self.cost_of({**least, name: most}) < math.inf:
                    raise RecoupError(f"solve.cost: must be finite, and must not fall as {name} grows")
                if name not in Expression(self.cost).names:
                    raise RecoupError(f"solve.cost: must depend on {name}")


class PrecisionTable(BaseModel):
    """The study's `replicates` are the cap."""

    model_config = ConfigDict(extra="forbid", strict=True)

    mcse: dict[str, Annotated[float, Field(gt=0)]] = Field(min_length=1)
    min_replicates: Whole = Field(default=50, ge=10)

    @property
    def bounds(self) -> dict[Quantity, float]:
        return {Quantity.read(text): bound for text, bound in self.mcse.items()}

    def check(self, parameters: Collection[str], hypotheses: Collection[str]) -> None:
        with located("precision.mcse"):
            for quantity in self.bounds:
                quantity.check(parameters, hypotheses)
