"""`mle` and `map`: the best of several local maxima, with standard errors from the curvature."""

import functools
import math
from types import SimpleNamespace

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from recoup.estimators.bfgs import climb, curvature
from recoup.estimators.method import Draws, Method, Point, Problem, Settings, Start
from recoup.estimators.starts import find_maxima, starting_points
from recoup.posterior.coordinates import is_bound
from recoup.posterior.posterior import Posterior, Space
from recoup.posterior.table import Floats, Integers

_TOLERANCE = 1e-8
_AT_BOUND = 37.0  # the logistic function is 1 from here on
_NEAR_BOUND = 4.0


class OptimumSettings(Settings):
    starts: int = Field(default=8, ge=1, le=10_000, description="climbs, unless the model has its own starts")


def maximise(
    posterior: Posterior, settings: OptimumSettings, start: Start, rng: np.random.Generator, *, method: str
) -> Point:
    """Both methods stay within the range of the priors; `map` also counts their density."""
    space = posterior.unbounded.weighted(prior=method == "map")
    points = starting_points(posterior, space, start, rng, settings.starts)
    if posterior.model.condense:  # most starts lead to the same place, which the fewer rows can tell
        points = _distinct(find_maxima(space.on(posterior.rough.likelihood), points, _TOLERANCE)[0])
    positions, _ = find_maxima(space, points, _TOLERANCE)
    position, problem = _first_genuine(posterior, space, positions)
    on_bound = _move_to_bounds(space, position)
    free = np.flatnonzero(~on_bound)
    factor, trouble = _polish(space, position, free)

    def values_at(offsets: Floats) -> Floats:
        points = np.repeat(position[:, None], offsets.shape[1], axis=1)
        points[free] += factor @ offsets
        return space.values(points)

    _, log_likelihood, values = space.evaluate(position[:, None])
    held = [placed.name for placed, bound in zip(space.recording.placed, on_bound) if bound]
    edges = {name: _edge(posterior, name, values[:, 0]) for name in (*held, *posterior.pinned)}
    if stuck := [name for name in held if math.isnan(edges[name][0])]:
        trouble = trouble or Problem(
            "boundary", f"{', '.join(stuck)} reached a bound, where standard errors do not apply"
        )
    return Point(
        method,
        values_at,
        len(free),
        float(log_likelihood[0]),
        edges,
        bool(factor.any() or not free.size),
        problem or trouble,
    )


def _distinct(positions: Floats) -> Floats:
    return np.array(list({place.tobytes(): at for place, at in zip(positions.round(2), positions)}.values()))


def _spurious(posterior: Posterior, values: Floats) -> str | None:
    structure, judge = posterior.structure, posterior.model.spurious
    if judge is None or not structure.is_plain:
        return None
    return judge(SimpleNamespace(**posterior.data), {**structure.fixed, **dict(zip(structure.names, values))})


def _first_genuine(posterior: Posterior, space: Space, positions: Floats) -> tuple[Floats, Problem | None]:
    reasons = []
    for position, values in zip(positions, space.values(positions.T).T):
        reasons.append(_spurious(posterior, values))
        if reasons[-1] is None:
            return position, None
    return positions[-1], Problem("spurious", str(reasons[-1]))


def _move_to_bounds(space: Space, position: Floats) -> NDArray[np.bool_]:
    """A climb only approaches a bound. Put each coordinate exactly on it if that is no worse."""
    on_bound = np.zeros(len(position), bool)
    for index, placed in enumerate(space.recording.placed):
        free = placed.centre + placed.scale * position[index]
        two_sided = is_bound(placed.lower) and is_bound(placed.upper)
        one_sided = is_bound(placed.lower) != is_bound(placed.upper)
        if (two_sided and abs(free) > _NEAR_BOUND) or (one_sided and free < -_NEAR_BOUND):
            pair = np.repeat(position[:, None], 2, axis=1)
            pair[index, 1] = (math.copysign(max(_AT_BOUND, abs(free)), free) - placed.centre) / placed.scale
            here, there = space.evaluate(pair)[0]
            if there >= here - _TOLERANCE:
                position[index], on_bound[index] = pair[index, 1], True
    return on_bound


def _polish(space: Space, position: Floats, free: Integers) -> tuple[Floats, Problem | None]:
    """Finish with Newton steps. Returns a square root of the free coordinates' covariance."""
    for _ in range(8):
        gradient, precision = curvature(space.density, position, len(position))
        precisions, directions = np.linalg.eigh(precision[free][:, free])
        if not np.all(precisions > max(1e-9 * precisions.max(initial=0), 1e-4)):
            message = "the likelihood is flat in some direction, so the data do not identify these values"
            return np.zeros_like(directions), Problem("singular", message)
        factor = directions / np.sqrt(precisions)
        standardised = factor.T @ gradient[free]
        if standardised @ standardised > 0.1:
            break
        position[free] += factor @ standardised
        if standardised @ standardised < 1e-12:
            return factor, None
    return factor, Problem("no_maximum", "the search stopped where the likelihood was still rising")


def _edge(posterior: Posterior, name: str, values: Floats) -> tuple[float, float, float]:
    """Where the likelihood rises up to a cap, the error is exponential, with that slope as its rate."""
    structure, model = posterior.structure, posterior.model
    value = float(values[structure.names.index(name)])
    if name in posterior.pinned:
        return 0.0, value, value
    if name not in posterior.caps or not math.isclose(value, posterior.caps[name].min(), rel_tol=1e-12):
        return math.nan, math.nan, math.nan
    natural = structure.natural(dict(zip(structure.names, values)))
    slopes = posterior.likelihood.gradients(
        np.column_stack([natural[other] for other in model.parameter_names])
    )[1]
    rate = float(slopes[:, model.parameter_names.index(name)].sum())
    return 1 / rate, max(value - math.log(20) / rate, model.parameter(name).lower), value


def highest_log_likelihood(posterior: Posterior, draws: Draws) -> float:
    """The maximum nearest to the best draw, for information criteria."""
    space, point = draws.source(posterior).unbounded.weighted(prior=False), draws.best
    if point is None:
        best = dict(zip(posterior.structure.names, draws.values[:, draws.log_likelihood.argmax()]))
        point = space.locate(best, np.zeros((space.dimension, 1)))[:, 0]
    top = climb(space.density, np.array([point]), 1e-5)[0][0]
    _, heights, values = space.on(posterior.likelihood).evaluate(np.array([point, top]).T)
    if not heights[0] > -math.inf:  # the draw lies on a bound
        return float(draws.log_likelihood.max())
    return float(heights[0] if _spurious(posterior, values[:, 1]) else heights.max())


MLE = Method(
    "mle",
    "maximum likelihood",
    OptimumSettings,
    functools.partial(maximise, method="mle"),
    hierarchical=False,
    gives_draws=False,
)
MAP = Method(
    "map",
    "the posterior's mode",
    OptimumSettings,
    functools.partial(maximise, method="map"),
    hierarchical=False,
    gives_draws=False,
)
