"""Data that a model has simulated at typical values, on which its likelihood is tested."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from recoup.errors import RecoupError
from recoup.models import kernels, simulating
from recoup.models.model import Model
from recoup.posterior.priors import JointPrior
from recoup.posterior.specification import specify
from recoup.posterior.table import Floats, Table

Values = dict[str, float]

_TRIALS_IN_ALL = 200_000
_PRIOR_DRAWS = 400


def prior_sample(model: Model) -> list[Values]:
    """A fixed sample from the default priors, without its extremes."""
    specification = specify(model)
    draws = JointPrior(specification, Table({}, np.ones(1))).draw(np.random.default_rng(0), _PRIOR_DRAWS)
    ranks = np.array(list(draws.values())).argsort(axis=1).argsort(axis=1) / _PRIOR_DRAWS
    extremity = np.abs(ranks - 0.5).max(axis=0)
    central = np.flatnonzero(extremity <= np.quantile(extremity, 0.6))
    # The first few lie far apart, as a mistake may show at one end of a range only.
    order = [central[extremity[central].argmin()]]
    for _ in range(8):
        distances = np.linalg.norm(ranks[:, central, None] - ranks[:, None, order], axis=0)
        order.append(central[distances.min(axis=1).argmax()])
    return [
        {
            name: float(draws[name][index] if name in draws else specification.fixed[name])
            for name in model.parameter_names
        }
        for index in dict.fromkeys([*order, *central])
    ]


def guessed_settings(model: Model, given: Mapping[str, Any]) -> dict[str, Any]:
    """Something valid for each setting that has neither a default nor a given value."""

    def guess(kind: type, lower: float, upper: float) -> Any:
        usual = 0.25 if kind is float else 2
        if usual <= lower:
            return kind(min(lower + 1, (lower + upper) / 2))
        return kind(usual if usual < upper else max(upper - 1, (lower + upper) / 2))

    return {
        s.name: guess(s.kind, s.lower, s.upper)
        for s in model.settings
        if s.default is None and s.name not in given
    }


class Probe:
    def __init__(self, model: Model, design: Mapping[str, Any], values: Values, seed: int) -> None:
        self.model, self.design, self.values, self._seed = model, design, values, seed
        self.free = [parameter.name for parameter in model.parameters if parameter.fixed is None]

    def __str__(self) -> str:
        return ", ".join(f"{name} = {self.values[name]:.3g}" for name in self.free)

    def simulate(self, replicate: int = 0) -> dict[str, Any]:
        rng = np.random.default_rng([self._seed, replicate])
        return simulating.simulate(self.model, rng, self.design, self.values)

    def with_settings(self, columns: Mapping[str, Any]) -> dict[str, Any]:
        settings, rows = (
            self.model.complete_settings(self.design, for_fit=True),
            len(next(iter(columns.values()))),
        )
        return {**columns, **self.model.spread(settings, rows)}

    @functools.cached_property
    def data_sets(self) -> list[dict[str, Any]]:
        most = 1000 if simulating.compiled_simulator(self.model) else 200
        count = min(max(_TRIALS_IN_ALL // self.design["trials"], 200), most)
        return [self.simulate(replicate) for replicate in range(count)]

    def bind(self, data_sets: list[dict[str, Any]]) -> kernels.Likelihood:
        return kernels.bind(self.model, [self.with_settings(columns) for columns in data_sets])

    @functools.cached_property
    def likelihood(self) -> kernels.Likelihood:
        return self.bind(self.data_sets)

    def log_likelihoods(self, of: kernels.Likelihood | None = None, **changes: float) -> Floats:
        likelihood = of or self.likelihood
        theta = np.tile(list((self.values | changes).values()), (len(likelihood.spans), 1))
        return likelihood.values(theta[:, :, None])[:, 0]

    @functools.cached_property
    def scores(self) -> dict[str, Floats]:
        """The slope of each data set's log-likelihood at the truth."""
        slopes = self.likelihood.gradients(np.tile(list(self.values.values()), (len(self.data_sets), 1)))[1]
        return {name: slopes[:, self.model.parameter_names.index(name)] for name in self.free}

    def allows(self, **changes: float) -> bool:
        try:
            self.model.check_values(self.values | changes)
        except RecoupError:
            return False
        return True
