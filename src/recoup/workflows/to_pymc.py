"""A fit as a PyMC model, for users to sample and to extend."""

import warnings
from typing import Any

import numpy as np

from recoup.errors import RecoupError, RecoupWarning
from recoup.estimators.pymc import as_pymc_model
from recoup.models.model import Model
from recoup.workflows.cautions import cautions
from recoup.workflows.observed import Source, observe


def to_pymc(model: str | Model, data: Source, **keys: Any) -> Any:
    """The posterior that `recoup.fit` would sample with these arguments, as a `pymc.Model`.

    Each parameter, term, SD and correlation is a variable under its usual name, and subjects' deviations
    from the group are `deviation(TERM)`. A method and its settings have no effect.
    """
    if keys.get("by"):
        raise RecoupError("by: a PyMC model is one fit. Select one group's rows, or write a formula")
    keys.pop("seed", None)  # PyMC's sampler takes its own
    group = observe(model, data, **keys).groups[0]
    for doubt in cautions(group):
        warnings.warn(doubt, RecoupWarning, 2)
    return as_pymc_model(group.posterior, group.fit.start, np.random.default_rng(0))
