"""What an estimator is, and what it returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict

from recoup.posterior.posterior import Posterior
from recoup.posterior.table import Floats

# Starting values that the user gave: parameters on their natural scale, terms and SDs on the link scale.
Start = Mapping[str, float]


class Problem(NamedTuple):
    """A check that a result did not pass."""

    status: str
    message: str


@dataclass
class Draws:
    method: str
    values: Floats
    """By (name, draw), chain after chain: the structure's names, then the subjects' deviations."""
    log_likelihood: Floats
    ess: Floats
    """This and the next two are for the structure's names."""
    ess_tail: Floats | None = None
    rhat: Floats | None = None
    weights: Floats | None = None
    """Importance weights, which sum to 1."""
    chains: int = 1
    divergences: int | None = None
    problem: Problem | None = None
    is_own: bool = False
    """Whether a user's function made them, so that recoup's priors and likelihood played no part."""
    is_rough: bool = False
    """Whether they and their log-likelihoods come from the posterior's `rough` form."""
    best: Floats | None = None
    """The most likely draw in unbounded coordinates, if the method has them at hand."""

    def source(self, posterior: Posterior) -> Posterior:
        return posterior.rough if self.is_rough else posterior

    def resampled(self, rng: np.random.Generator, count: int) -> Floats:
        """Equally weighted values, by (name, draw)."""
        total = self.values.shape[1]
        cumulative = np.arange(1, total + 1) / total if self.weights is None else self.weights.cumsum()
        chosen = np.searchsorted(cumulative, (np.arange(count) + rng.random()) / count * cumulative[-1])
        return self.values[:, rng.permutation(chosen)]


@dataclass
class Point:
    """A maximum, with a normal approximation around it."""

    method: str
    values_at: Callable[[Floats], Floats]
    """From offsets by (direction, point), in standard errors, the values by (name, point)."""
    directions: int
    log_likelihood: float
    edges: Mapping[str, tuple[float, float, float]] = field(default_factory=dict)
    """The standard error and interval of parameters that lie on a bound, where the approximation fails."""
    has_errors: bool = True
    problem: Problem | None = None

    def resampled(self, rng: np.random.Generator, count: int) -> Floats:
        return self.values_at(rng.standard_normal((self.directions, count)))


Result = Draws | Point


class Settings(BaseModel):
    """A method's own keys in a [fit] table."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


@dataclass(frozen=True)
class Method:
    name: str
    description: str
    settings: type[Settings]
    run: Callable[[Posterior, Any, Start, np.random.Generator], Result]
    hierarchical: bool = True
    """Whether it can fit subject terms."""
    gives_draws: bool = True
    fingerprint: str = ""
    """Of the code, if it is a user's."""
