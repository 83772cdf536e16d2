"""A user's function as a method: from data to estimates, to draws, or to a PyMC model."""

import functools
import inspect
import pickle
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from pydantic import create_model

from recoup.errors import RecoupError, located
from recoup.estimators.diagnostics import judge_chains
from recoup.estimators.method import Method, Point, Result, Settings, Start
from recoup.models import user_code
from recoup.models.mistakes import CodeError, Fields, slips_explained
from recoup.posterior.formulas import INTERCEPT
from recoup.posterior.posterior import Posterior
from recoup.posterior.table import Factor, Floats

_SUPPLIED = ("design", "rng")

_unpack = functools.lru_cache(maxsize=64)(pickle.loads)


def own_method(name: str, function: Callable[..., Any], fingerprint: str) -> Method:
    """Its arguments, other than the data and those that recoup supplies, are its keys in a [fit] table."""
    arguments = list(inspect.signature(function).parameters.values())
    with located(name):
        if not arguments:
            raise RecoupError("it must take the data as its first argument")
        run = functools.partial(_run, name, user_code.pack(function))
    keys: dict[str, Any] = {
        a.name: (Any, ... if a.default is a.empty else None)
        for a in arguments[1:]
        if a.kind not in (a.VAR_POSITIONAL, a.VAR_KEYWORD) and a.name not in _SUPPLIED and a.name[0] != "_"
    }
    settings = create_model("OwnSettings", __base__=Settings, **keys)
    # Its draws do not come from recoup's priors and likelihood, as Bayes factors and LOO would assume.
    return Method(name, "a function of the user's", settings, run, gives_draws=False, fingerprint=fingerprint)


def _frame(posterior: Posterior) -> Any:
    """A row for each trial. It is a copy, as other fits share these data."""
    import pandas

    table = posterior.structure.table
    rows = np.repeat(np.arange(len(table)), table.weights.astype(int))
    variables = {
        name: pandas.Categorical.from_codes(column.codes[rows], column.levels)
        if isinstance(column, Factor)
        else column[rows]
        for name, column in table.columns.items()
    }
    columns = {name: value for name, value in posterior.data.items() if isinstance(value, np.ndarray)}
    return pandas.DataFrame({**variables, **columns}, copy=True)


def _run(
    name: str, packed: bytes, posterior: Posterior, settings: Settings, start: Start, rng: np.random.Generator
) -> Result:
    function = _unpack(packed)
    design = Fields(**posterior.prior.specification.settings, **posterior.structure.fixed)
    takes = inspect.signature(function).parameters
    supplied = {key: value for key, value in zip(_SUPPLIED, (design, rng)) if key in takes}
    with user_code.global_generators_seeded(int(rng.integers(2**31))), slips_explained(name):
        found = function(_frame(posterior), **supplied, **settings.model_dump(exclude_unset=True))
    if "pymc" in sys.modules and isinstance(found, sys.modules["pymc"].Model):
        from recoup.estimators.own_pymc import sample_model

        found = sample_model(found, rng)
    return _as_result(name, posterior, found)


def _as_result(method: str, posterior: Posterior, found: Any) -> Result:
    structure, divergences = posterior.structure, None
    if hasattr(found, "posterior"):  # a trace in ArviZ's form
        if "diverging" in getattr(found, "sample_stats", ()):
            divergences = int(found.sample_stats["diverging"].sum())
        found = found.posterior
    given = {str(name): values for name, values in found.items()} if hasattr(found, "items") else {}
    for name, effects in structure.effects.items():
        # As when each subject is fitted alone, by a function that knows nothing of formulas.
        term = f"{name}_{INTERCEPT}"
        if (
            effects.population.names == (term,)
            and not effects.parameter.below
            and name in given
            and term not in given
        ):
            with np.errstate(all="ignore"):
                given[term] = effects.link.from_natural(np.asarray(given[name], dtype=float))
    if missing := [name for name in structure.names if name not in given]:
        raise CodeError(
            f"{method} must return an estimate or draws for each of {', '.join(structure.names)}, by name, "
            f"but gave none for {missing[0]}. It returned {', '.join(given) or type(found).__name__}. "
            "List what it does not estimate under `fixed`"
        )
    arrays = [np.asarray(given[name], dtype=float) for name in structure.names]
    if len(shapes := {array.shape for array in arrays}) > 1 or arrays[0].ndim > 2:
        raise CodeError(
            f"{method} must return only numbers, or draws of one shape, (draw,) or (chain, draw), "
            f"not {' and '.join(map(str, sorted(shapes)))}"
        )
    for name, array in zip(structure.names, arrays):
        if not np.isfinite(array).all():
            raise RecoupError(f"{method} returned {name} = {array[~np.isfinite(array)][0]}")
    if arrays[0].size == 1:
        loglik = float(given["loglik"]) if "loglik" in given else np.nan
        estimates = np.reshape(arrays, (-1, 1))

        def values_at(offsets: Floats) -> Floats:
            return np.repeat(estimates, offsets.shape[1], axis=1)

        return Point(method, values_at, 1, loglik, has_errors=False)
    values = np.stack([np.atleast_2d(array) for array in arrays])
    draws = judge_chains(method, posterior, values, np.full(values.shape[1:], np.nan), divergences)
    subjects = len(structure.varying_names) * len(structure.subjects.levels)
    draws.values = np.vstack([draws.values, np.full((subjects, draws.values.shape[1]), np.nan)])
    draws.is_own = True
    return draws
