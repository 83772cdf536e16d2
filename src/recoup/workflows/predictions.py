"""Data sets simulated from a fit, and a few statistics of the real data beside theirs."""

import math
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recoup.errors import RecoupError
from recoup.estimators.method import Draws
from recoup.models import simulating
from recoup.models.model import Column
from recoup.posterior.table import Floats
from recoup.study.seeds import stream
from recoup.workflows.group_fit import GroupFit, Row
from recoup.workflows.observed import Group, named

Columns = dict[str, NDArray[Any]]

DATA_SETS, FEWEST_DATA_SETS = 200, 40
# Big data, and covariates that make each trial a block, get fewer data sets.
_MOST_TRIALS, _MOST_BLOCKS = 2_000_000, 50_000
_MOST_CONDITIONS = 12


def settings_of(group: Group) -> dict[str, Any]:
    """What the user gave, as flags or as columns."""
    model = group.fit.model
    columns = {
        s.name: group.columns[s.name] for s in model.settings if s.per_trial and s.name in group.columns
    }
    return {**group.fit.specification.settings, **columns}


def missing_setting(group: Group) -> str | None:
    """Why there can be no predictions. The simulator may need more than the likelihood does."""
    try:
        group.fit.model.complete_settings({**settings_of(group), "trials": 1})
    except RecoupError as error:
        return f"to predict data, {error}. Give it with --design NAME=VALUE"
    return None


def assumed_settings(group: Group) -> list[str]:
    """Processes that the fit ignores, and that the simulator leaves out until it is told of them."""
    return [
        f"The predictions lack {s.name} ({s.description}). Give it with --design {s.name}=VALUE."
        for s in group.fit.model.settings
        if not s.fitted and s.default == math.inf and s.name not in settings_of(group)
    ]


def as_recorded(group: Group) -> Columns:
    model = group.fit.model
    columns = {column.name: group.columns[column.name] for column in model.columns}
    return columns | dict(
        model.as_recorded(SimpleNamespace(**group.posterior.data)) if model.as_recorded else {}
    )


def predict(fitted: GroupFit, values: Floats | None = None) -> Columns:
    """Each column by (data set, row), from values by (name, draw), or from some of the fit's own."""
    group, model, posterior = fitted.group, fitted.group.fit.model, fitted.group.posterior
    if missing := missing_setting(group):
        raise RecoupError(missing)
    rng = stream(fitted.seed, *group.label.values(), "predictions")
    values = _some_values(fitted, rng) if values is None else values
    structure, count, settings = posterior.structure, values.shape[1], settings_of(group)
    natural = structure.natural(*structure.unpack(values))
    natural = {name: np.broadcast_to(v, (count, structure.block_count)) for name, v in natural.items()}
    predicted: Columns = {
        column.name: np.empty((count, len(group)), column.dtype) for column in model.columns
    }
    for block, rows in enumerate(posterior.rows_of_blocks):
        design = {name: v[rows] if isinstance(v, np.ndarray) else v for name, v in settings.items()}
        design["trials"] = int(structure.weights[block])
        for draw in range(count):
            own = {name: v[draw, block] for name, v in natural.items()}
            for name, simulated in simulating.simulate(model, rng, design, own).items():
                predicted[name][draw, rows] = simulated
    return predicted


def _some_values(fitted: GroupFit, rng: np.random.Generator) -> Floats:
    """Draws from the posterior, or the maximum over and over."""
    blocks, result = fitted.group.posterior.structure.block_count, fitted.result
    count = max(FEWEST_DATA_SETS, min(DATA_SETS, _MOST_TRIALS // len(fitted.group), _MOST_BLOCKS // blocks))
    assert result is not None
    if isinstance(result, Draws):
        return result.resampled(rng, count)
    return result.values_at(np.zeros((result.directions, count)))


def predictive_check(group: Group, predicted: Mapping[str, NDArray[Any]]) -> Iterator[Row]:
    """For each condition, with the subjects pooled."""
    observed, conditions = as_recorded(group), list(group.conditions)
    while len(cells := group.split(conditions)) > _MOST_CONDITIONS:
        conditions.pop()
    for label, rows in cells:
        for column in group.fit.model.columns:
            both = np.vstack([observed[column.name][rows], predicted[column.name][:, rows]])
            for statistic, (seen, *expected) in _statistics(column, both).items():
                lower, median, upper = np.quantile(expected, [0.025, 0.5, 0.975]).tolist()
                yield {
                    "condition": named(label),
                    "statistic": f"{column.name} {statistic}",
                    "observed": float(seen),
                    "predicted": median,
                    "lower": lower,
                    "upper": upper,
                }


def _statistics(column: Column, data_sets: NDArray[Any]) -> dict[str, Floats]:
    if column.kind == "binary":
        return {"mean": data_sets.mean(axis=1)}
    if column.dtype is int:
        return {"mean": data_sets.mean(axis=1), "SD": data_sets.std(axis=1)}
    return dict(zip(("10%", "median", "90%"), np.quantile(data_sets, [0.1, 0.5, 0.9], axis=1)))
