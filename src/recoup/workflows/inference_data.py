"""A fit's draws in ArviZ's layout. Building them takes only xarray."""

import importlib.metadata
import importlib.util
import warnings
from typing import Any

import numpy as np
import xarray as xr

from recoup.errors import RecoupError, RecoupWarning
from recoup.estimators.method import Draws
from recoup.posterior.pointwise import pointwise_log_likelihood
from recoup.posterior.quantities import by_subject
from recoup.posterior.table import Floats
from recoup.study.seeds import stream
from recoup.workflows import predictions
from recoup.workflows.group_fit import GroupFit
from recoup.workflows.observed import Group

_DRAW = ("chain", "draw")
# By default, draws are thinned so that no array has more numbers than this.
_MOST_NUMBERS, _MOST_SIMULATIONS, _FEWEST_DRAWS = 25_000_000, 1_000_000, 400
_MOST_RESAMPLED = 4000


def to_arviz(fitted: GroupFit, draws: int | None = None) -> Any:
    """An InferenceData for ArviZ 0.x, and else the DataTree that took its place."""
    datasets = inference_groups(fitted, draws)
    if importlib.util.find_spec("arviz") and importlib.metadata.version("arviz").startswith("0."):
        import arviz

        return arviz.InferenceData(**datasets)
    return xr.DataTree.from_dict(datasets)


def inference_groups(fitted: GroupFit, draws: int | None = None) -> dict[str, xr.Dataset]:
    group, model, posterior = fitted.group, fitted.group.fit.model, fitted.group.posterior
    if draws is None:
        affordable = min(_MOST_NUMBERS // len(group), _MOST_SIMULATIONS // posterior.structure.block_count)
        values = chosen_draws(fitted, max(affordable, _FEWEST_DRAWS), exactly=False)
    else:
        values = chosen_draws(fitted, draws, exactly=True)
    shape, flat = values.shape[1:], values.reshape(len(values), -1)
    coordinates = dict(zip(_DRAW, map(np.arange, shape)))

    unit = "trial" if model.independent_trials else "sequence"
    pointwise = pointwise_log_likelihood(posterior, flat).T.reshape(*shape, -1)
    datasets = {
        "posterior": posterior_dataset(fitted, values),
        "log_likelihood": xr.Dataset(
            {model.columns[0].name: ((*_DRAW, unit), pointwise)},
            {**coordinates, unit: np.arange(pointwise.shape[-1])},
        ),
        **data_groups(group),
    }
    if missing := predictions.missing_setting(group):
        warnings.warn(f"there is no posterior_predictive: {missing}", RecoupWarning, 4)
        return datasets
    for note in predictions.assumed_settings(group):
        warnings.warn(note, RecoupWarning, 4)
    predicted = predictions.predict(fitted, flat)
    datasets["posterior_predictive"] = xr.Dataset(
        {name: ((*_DRAW, "trial"), v.reshape(*shape, -1)) for name, v in predicted.items()},
        coordinates | {"trial": np.arange(len(group))},
    )
    return datasets


def data_groups(group: Group) -> dict[str, xr.Dataset]:
    observed = predictions.as_recorded(group)
    others = {name: values for name, values in group.columns.items() if name not in (*observed, "trial")}
    return {
        title: xr.Dataset(
            {_legal(n): ("trial", v) for n, v in columns.items()}, {"trial": np.arange(len(group))}
        )
        for title, columns in (("observed_data", observed), ("constant_data", others))
        if columns
    }


def chosen_draws(fitted: GroupFit, count: int | None = None, *, exactly: bool = False) -> Floats:
    """Equally weighted values by (name, chain, draw): thinned chains, or a resample of weighted draws."""
    draws = fitted.result
    if not isinstance(draws, Draws):
        route = "two_stage" if fitted.group.fit.table.two_stage else fitted.group.fit.method
        raise RecoupError(f"{route} gives no draws from one posterior, as the default fit does")
    if count is not None and count < draws.chains:
        raise RecoupError(f"draws: must be at least {draws.chains}, not {count}")
    if draws.weights is None:
        chains = draws.values.reshape(len(draws.values), draws.chains, -1)
        length = chains.shape[2]
        kept = length if count is None else min(length, count // draws.chains)
        return chains[:, :, np.arange(kept) * length // kept]
    # No more than the weights are worth, as ArviZ cannot tell repeats from new draws.
    worth = min(int(1 / (draws.weights @ draws.weights)), _MOST_RESAMPLED)
    size = count if exactly and count else min(max(worth, _FEWEST_DRAWS), count or _MOST_RESAMPLED)
    values = draws.resampled(
        stream(fitted.seed, *fitted.group.label.values(), "resample"), size - size % 2 or 2
    )
    return values.reshape(len(values), 2, -1)  # R-hat needs two chains


def posterior_dataset(fitted: GroupFit, values: Floats) -> xr.Dataset:
    """The parameters and derived quantities, then each subject's values on the natural scale."""
    applied, shape = fitted.group.applied, values.shape[1:]
    structure = applied.structure
    terms, deviations = structure.unpack(values.reshape(len(values), -1))
    known = applied.named_values(terms)
    variables: dict[str, Any] = {
        name: (_DRAW, (known[name] + np.zeros(np.prod(shape))).reshape(shape))
        for name in (*structure.names, *applied.derived_names)
    }
    coordinates: dict[str, Any] = dict(zip(_DRAW, map(np.arange, shape)))
    if applied.subjects:
        coordinates["subject"] = list(structure.subjects.levels)
        own = by_subject(
            applied.subjects, (reading.values(terms, deviations) for reading in applied.subjects)
        )
        for index, label in enumerate(fitted.record.labels["subject_parameter"]):
            variables[f"subject_{label}"] = ((*_DRAW, "subject"), own[..., index].reshape(*shape, -1))
    record = fitted.record
    attributes = {"inference_library": "recoup", "model": structure.model.name, "method": record.method}
    attributes |= {"status": record.status, "seed": str(fitted.seed)}
    return xr.Dataset({_legal(name): v for name, v in variables.items()}, coordinates, attributes)


def _legal(name: str) -> str:
    """In a DataTree and in netCDF, a slash starts a subgroup."""
    return name.replace("/", "∕")
