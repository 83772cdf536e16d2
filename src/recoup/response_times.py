"""Density, distribution function, quantiles and draws of the three response-time models.

Each function takes the model's name and its parameters by keyword. Times, responses and parameters
broadcast against each other. `cswald_simple` here is the shifted Wald itself, whose response is always 1.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from recoup.errors import RecoupError, located, require_known
from recoup.models import simulating, templates, wald, wiener
from recoup.models.catalogue import MODELS
from recoup.models.response_times import Columns, Passage
from recoup.numerics import exp
from recoup.numerics.compile import with_helpers

__all__ = ["cdf", "density", "quantile", "sample"]

Floats = NDArray[np.float64]

_SHORTEST, _LONGEST = 1e-60, 1e30  # decision times that stand in for 0 and for never


def _lone_log_density(t: float, v: float, a: float, w: float) -> float:
    return wald.log_density(t, -v, a) if w else -math.inf


def _lone_cdf(t: float, v: float, a: float, w: float) -> float:
    return exp(wald.log_cdf(t, -v, a)) if w else 0.0


# The log density and the distribution function at the lower barrier.
_LAWS: dict[str, tuple[Passage, Passage]] = {
    "cswald_simple": (_lone_log_density, _lone_cdf),
    "cswald_crisk": (wald.race_log_density, wald.race_cdf),
    "wiener": (wiener.log_density, wiener.cdf),
}


def density(
    model: str,
    rt: ArrayLike,
    response: ArrayLike | None = None,
    *,
    log: bool = False,
    **parameters: ArrayLike,
) -> Any:
    """The density of `rt` jointly with `response`, or with either response if that is None."""
    ndt, *process = _standardised(model, parameters)
    t = np.asarray(rt, dtype=float) - ndt
    parts = [_at_barrier(_LAWS[model][0], t, barrier, *process) for barrier in _barriers(response)]
    with np.errstate(invalid="ignore"):  # a missing time stays missing
        result = np.where((t <= 0) | (t == math.inf), -math.inf, functools.reduce(np.logaddexp, parts))
    return result[()] if log else np.exp(result)


def cdf(model: str, rt: ArrayLike, response: ArrayLike | None = None, **parameters: ArrayLike) -> Any:
    """The probability of `response`, or of either, by time `rt`. At inf, it is the response's probability."""
    ndt, *process = _standardised(model, parameters)
    t = np.asarray(rt, dtype=float) - ndt
    total = sum(_at_barrier(_LAWS[model][1], t, barrier, *process) for barrier in _barriers(response))
    return np.where(t <= 0, 0.0, np.clip(total, 0, 1))[()]


def quantile(model: str, p: ArrayLike, response: ArrayLike | None = None, **parameters: ArrayLike) -> Any:
    """The time by which a share `p` of the trials with that response, or of all trials, has ended."""
    from scipy.optimize.elementwise import find_root

    ndt, *process = _standardised(model, parameters)
    p = np.asarray(p, dtype=float)
    if np.any((p < 0) | (p > 1)):
        raise RecoupError("p must lie between 0 and 1")
    barriers = _barriers(response)

    def mass(t: Any, v: Floats, a: Floats, w: Floats, *barriers: Floats) -> Any:
        return sum(_at_barrier(_LAWS[model][1], t, barrier, v, a, w) for barrier in barriers)

    total = mass(_LONGEST, *process, *barriers)
    root = find_root(
        lambda log_t, target, *rest: mass(np.exp(log_t), *rest) - target,
        (math.log(_SHORTEST), math.log(_LONGEST)),
        args=(p * total, *process, *barriers),
        tolerances={"xatol": 1e-14},
    )
    t = np.select([total == 0, p == 0, p == 1], [math.nan, 0.0, math.inf], np.exp(root.x))
    return ndt + t


def sample(
    model: str,
    trials: int,
    *,
    seed: int | np.random.Generator | None = None,
    deadline: float = math.inf,
    **parameters: float,
) -> Columns:
    """Exact draws of (rt, response). Trials that reach the deadline have that time and response 0."""
    values = _completed(model, parameters)
    if any(value.ndim for value in values.values()):
        raise RecoupError("sample takes one number for each parameter")
    design = {"trials": trials, "deadline": deadline}
    for name, value in design.items():
        with located(name):
            design[name] = MODELS[model].all_settings[name].checked(value)
    numbers = {name: float(value) for name, value in values.items()}
    columns = simulating.simulate(MODELS[model], np.random.default_rng(seed), design, numbers)
    return columns["rt"], columns["response"]


def _completed(model: str, given: dict[str, Any]) -> dict[str, Floats]:
    require_known("response-time model", model, _LAWS)
    defaults = {parameter.name: parameter.fixed for parameter in MODELS[model].parameters}
    values = {}
    for name, value in {**defaults, **given}.items():
        parameter = MODELS[model].parameter(name)
        values[name] = np.asarray(value, dtype=float)
        if value is not None and values[name].size:
            parameter.check(values[name].min())
            parameter.check(values[name].max())
    if missing := [name for name, value in {**defaults, **given}.items() if value is None]:
        raise RecoupError(f"{model} needs a value for {', '.join(missing)}")
    return values


def _standardised(model: str, given: dict[str, Any]) -> list[Floats]:
    """ndt, then v, a and w for unit noise. A lone barrier lies the whole bound above the start."""
    values = _completed(model, given)
    start = values.get("zr", np.zeros(()))
    return [values["ndt"], values["drift"] / values["s"], values["bound"] / values["s"], start]


def _barriers(response: ArrayLike | None) -> list[Floats]:
    if response is None:
        return [np.zeros(()), np.ones(())]
    if not np.isin(response, (0, 1)).all():
        raise RecoupError("response must be 0 (lower barrier) or 1 (upper barrier)")
    return [np.asarray(response, dtype=float)]


def _at_barrier(function: Passage, t: Any, upper: Floats, v: Floats, a: Floats, w: Floats) -> Floats:
    mirror = 1 - 2 * upper
    arrays = np.broadcast_arrays(np.clip(t, _SHORTEST, _LONGEST), mirror * v, a, upper + mirror * w)
    result = _over_arrays(function)(*(array.flatten() for array in arrays))
    return np.where(np.isnan(t), math.nan, result.reshape(arrays[0].shape))


@functools.cache
def _over_arrays(function: Passage) -> Callable[..., Floats]:
    at_one_point = with_helpers(function, check_bounds=False)

    def at_each_point(t: Floats, v: Floats, a: Floats, w: Floats) -> Floats:
        result = np.empty(len(t))
        for index in range(len(t)):
            result[index] = at_one_point(t[index], v[index], a[index], w[index])
        return result

    return templates.compile_generated(at_each_point)  # type: ignore[no-any-return]
