"""Finds the guide for a hierarchy's coordinates: first by optimising, and then from warm-up draws."""

import numpy as np

from recoup.errors import RecoupError
from recoup.estimators.method import Start
from recoup.estimators.starts import find_maxima, starting_points
from recoup.posterior.density import value_and_gradient
from recoup.posterior.expansion import expand
from recoup.posterior.posterior import Posterior, Space
from recoup.posterior.table import Floats

_ROUNDS = 6
_POINTS_TO_AVERAGE = 10
_MAX_DENSE = 200  # coordinates, for a climb that keeps a full matrix


def first_guided_space(posterior: Posterior, start: Start, rng: np.random.Generator) -> tuple[Space, Floats]:
    """Begin at the fit for identical subjects; then climb, and expand the likelihood anew, in turn."""
    structure, pooled = posterior.structure, posterior.pooled
    mode = find_maxima(pooled.unbounded, starting_points(pooled, pooled.unbounded, start, rng, 4), 1e-3)[0][0]
    terms = dict(zip(pooled.structure.names, pooled.unbounded.values(mode[:, None])))
    deviations = dict.fromkeys(structure.varying_names, np.zeros((1, len(structure.subjects.levels))))
    sds = [name for name in structure.names if name.startswith("sd(")]
    terms |= {
        name: np.full(1, start.get(name, min(0.1, posterior.prior.terms[name].quartiles[1]))) for name in sds
    }
    for _ in range(_ROUNDS):
        space = posterior.guided(expand(posterior, terms, deviations))
        position = space.locate({name: terms[name] for name in sds}, np.zeros((space.dimension, 1)))[:, 0]
        position = _climb(space, np.nan_to_num(position))
        terms, deviations = structure.unpack(space.values(position[:, None]))
        if np.abs(position[len(space.recording.placed) :]).max() < 1.5:  # the guide foretold the maximum
            break
    return space, position


def guided_around(posterior: Posterior, space: Space, positions: Floats) -> tuple[Space, Floats]:
    """Better coordinates from draws by (draw, coordinate), with a central position in them."""
    chosen = positions[np.linspace(0, len(positions) - 1, _POINTS_TO_AVERAGE).astype(int)]
    better = posterior.guided(expand(posterior, *posterior.structure.unpack(space.values(chosen.T))))
    centre, spreads = np.zeros(space.dimension), len(space.recording.placed)
    centre[:spreads] = positions[:, :spreads].mean(axis=0)
    return better, _climb(better, centre)


def _climb(space: Space, position: Floats) -> Floats:
    def depth(point: Floats) -> tuple[float, Floats]:
        height, gradient = value_and_gradient(space.density, point)
        return (top - height, -gradient) if height > -np.inf else (1e10, np.zeros_like(point))

    top = value_and_gradient(space.density, position)[0]
    if top == -np.inf:
        raise RecoupError("no start meets every subject's constraints; give each formula an intercept")
    if len(position) <= _MAX_DENSE:
        return find_maxima(space, position[None].copy(), 1e-3)[0][0]  # type: ignore[no-any-return]
    from scipy.optimize import minimize

    options = {"maxiter": 40, "gtol": 0.05, "ftol": 1e-5}
    return minimize(depth, position, jac=True, method="L-BFGS-B", options=options).x  # type: ignore[no-any-return]
