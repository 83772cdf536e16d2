"""Where estimators begin. They see the priors, the data and the user's starts, and never the truth."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from recoup.errors import RecoupError
from recoup.estimators.bfgs import climb
from recoup.estimators.method import Start
from recoup.posterior.posterior import Posterior, Space
from recoup.posterior.structure import Structure
from recoup.posterior.table import Floats

_CANDIDATES_PER_START = 16


def as_terms(structure: Structure, start: Mapping[str, Any]) -> dict[str, Any]:
    """A parameter's start becomes that of its main terms, with its other terms at zero."""
    terms: dict[str, Any] = {}
    for name, effects in structure.effects.items():
        ceiling = {**structure.fixed, **start}.get(effects.parameter.below or "")
        if name in start and (effects.link.name != "fraction" or ceiling is not None):
            value = effects.link.under(ceiling).from_natural(np.asarray(start[name], dtype=float))
            population = effects.population
            terms |= {
                term: value * (column in population.main) for column, term in enumerate(population.names)
            }
    return terms | {name: value for name, value in start.items() if name not in structure.effects}


def given_point(posterior: Posterior, start: Start) -> Floats:
    """The user's start by (coordinate, 1), with the other parameters at the middle of their priors."""
    space = posterior.unbounded
    point = space.locate(as_terms(posterior.structure, start), np.zeros((space.dimension, 1)))
    if start and not (np.isfinite(point).all() and np.isfinite(space.evaluate(point)[0][0])):
        listed = ", ".join(f"{name} = {value:g}" for name, value in start.items())
        raise RecoupError(f"the start ({listed}) is impossible under the priors and these data")
    return point


def suggested_points(posterior: Posterior) -> Floats:
    """The model's own starts, by (coordinate, point)."""
    space, suggest = posterior.unbounded, posterior.model.starts
    listed = suggest(SimpleNamespace(**posterior.data)) if suggest else ()
    if not listed:
        return np.empty((space.dimension, 0))
    values = as_terms(posterior.structure, {name: [start[name] for start in listed] for name in listed[0]})
    points = space.locate(values, np.zeros((space.dimension, len(listed))))
    # A start on or past a bound begins just inside it.
    return np.where(np.isfinite(points), points, np.where(points < 0, -3.0, 3.0))


def starting_points(
    posterior: Posterior, space: Space, start: Start, rng: np.random.Generator, count: int
) -> Floats:
    """By (point, coordinate): the user's start, then the model's, or else the best of many draws."""
    given = given_point(posterior, start) if start else np.empty((space.dimension, 0))
    points = suggested_points(posterior)
    if not points.size:
        candidates = rng.standard_normal((space.dimension, _CANDIDATES_PER_START * count))
        points = candidates[:, (-space.evaluate(candidates)[0]).argsort()[: count - bool(start)]]
    return np.concatenate([given.T, points.T]).copy()


def find_maxima(space: Space, points: Floats, tolerance: float) -> tuple[Floats, Floats]:
    """Positions and heights, from the highest down."""
    positions, heights = climb(space.density, points, tolerance)
    order = (-heights).argsort(kind="stable")[: np.count_nonzero(heights > -np.inf)]
    if not order.size:
        raise RecoupError("the likelihood is zero, or its gradient not finite, at every starting point")
    return positions[order], heights[order]
