"""What importance sampling aims at: the posterior, in the coordinates that its proposals cover."""

import numpy as np

from recoup.estimators.bfgs import laplace_factor
from recoup.estimators.guiding import first_guided_space, guided_around
from recoup.estimators.method import Start
from recoup.estimators.mixture import Mixture
from recoup.estimators.starts import find_maxima, starting_points
from recoup.estimators.triangles import squared_distance
from recoup.numerics.compile import compiled
from recoup.posterior.density import Density
from recoup.posterior.posterior import Posterior
from recoup.posterior.structure import Structure
from recoup.posterior.table import Floats

MAX_COORDINATES = 12
MAX_GUIDED_COORDINATES = 400

_POINTS_AROUND_MODE = 10
_DEGREES = 8
_PROBES = 24
_MAX_GUIDE_ERROR = 1.5  # the SD of the log weights at one value of the SDs and correlations


def suits(structure: Structure) -> bool:
    if not structure.varying_names:
        return len(structure.names) <= MAX_COORDINATES
    spreads = sum(len(effects.spread_names) for effects in structure.effects.values())
    others = len(structure.names) - spreads + len(structure.varying_names) * len(structure.subjects.levels)
    return spreads <= MAX_COORDINATES and others <= MAX_GUIDED_COORDINATES


class Target:
    """A fit without subject terms, where the proposals cover every coordinate."""

    waste = 1.0
    """The factor by which it needs more points than its proposals alone would."""

    def __init__(self, posterior: Posterior, start: Start, rng: np.random.Generator) -> None:
        self.space = space = posterior.unbounded
        modes, heights = find_maxima(space, starting_points(posterior, space, start, rng, 3), 1e-2)
        self.first_proposal = _around_modes(space.density, modes, heights, modes.shape[1])

    def evaluate(self, points: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """The points in all coordinates, with their log densities, log-likelihoods and values."""
        return points, *self.space.evaluate(points)

    def is_reliable(self, points: Floats, weights: Floats) -> bool:
        return True


class GroupTarget(Target):
    """A hierarchy. Proposals cover its SDs and correlations. Given those, the guide foretells the rest."""

    def __init__(self, posterior: Posterior, start: Start, rng: np.random.Generator) -> None:
        self._rng = rng
        space, mode = first_guided_space(posterior, start, rng)
        size = len(space.recording.placed)
        self._terms = len(posterior.structure.names) - len(posterior.pinned) - size
        noise = rng.standard_normal((_POINTS_AROUND_MODE // 2, len(mode)))
        noise[:, :size] = 0
        self.space, mode = guided_around(posterior, space, np.vstack([mode + noise, mode - noise]))
        self.first_proposal = _around_modes(self.space.density, np.array([mode]), np.zeros(1), size)

    def evaluate(self, points: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Each density is over that of its draw of the rest, which integrates the rest out on average."""
        rest = self._rng.standard_normal((self.space.dimension - len(points), points.shape[1]))
        terms, deviations = rest[: self._terms], rest[self._terms :]
        # Population terms gather the skew of all subjects, so they get the tails of a t.
        terms /= np.sqrt(self._rng.chisquare(_DEGREES, terms.shape) / _DEGREES)
        rarity = (_DEGREES + 1) * np.log1p(terms**2 / _DEGREES).sum(axis=0) + (deviations**2).sum(axis=0)
        whole, log_density, log_likelihood, values = super().evaluate(np.vstack([points, rest]))
        return whole, log_density + rarity / 2, log_likelihood, values

    def is_reliable(self, points: Floats, weights: Floats) -> bool:
        """Where the guide is poor, nearly all weights come out too low, and the posterior seems to end.

        So the guide must still hold at the outermost points that count.
        """
        tips = outermost(points, weights)[0].T.repeat(_PROBES, axis=1)
        rest = self._rng.standard_normal((self.space.dimension - len(tips), tips.shape[1]))
        gaps = self.space.evaluate(np.vstack([tips, rest]))[0] + (rest**2).sum(axis=0) / 2
        with np.errstate(invalid="ignore", over="ignore"):
            errors = gaps.reshape(-1, _PROBES).std(axis=1, ddof=1)
            self.waste = float(np.exp(np.median(errors) ** 2))
        return bool(errors.max() <= _MAX_GUIDE_ERROR)


def outermost(points: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Of the points that count: the lowest and then the highest on each axis, and the SD along it."""
    counted = points.compress(weights > 0.03 * weights.max(), axis=1)
    return counted.T[np.concatenate([counted.argmin(axis=1), counted.argmax(axis=1)])], counted.std(axis=1)


@compiled
def _around_modes(density: Density, modes: Floats, heights: Floats, size: int) -> Mixture:
    """A narrow and a wide component on each distinct mode, highest first, and one that spans the prior."""
    most = 2 * len(modes) + 1
    shares, centres, factors = np.zeros(most), np.zeros((most, size)), np.zeros((most, size, size))
    found, total = 0, 0.0
    for index in range(len(modes)):
        distinct = heights[index] > heights[0] - 20
        for earlier in range(0, found, 2):
            distinct &= squared_distance(factors[earlier], centres[earlier], modes[index, :size]) > 2
        if distinct:
            factor, mass = laplace_factor(density, modes[index], size), np.exp(heights[index] - heights[0])
            for i in range(size):
                mass *= factor[i, i]
                centres[found, i] = centres[found + 1, i] = modes[index, i]
                for j in range(size):
                    factors[found, i, j], factors[found + 1, i, j] = factor[i, j], 2.5 * factor[i, j]
            shares[found], shares[found + 1] = np.sqrt(mass), 0.2 * np.sqrt(mass)
            found, total = found + 2, total + np.sqrt(mass)
    shares[found] = 0.12 * total
    for i in range(size):
        factors[found, i, i] = 1.0
    return Mixture(shares[: found + 1], centres[: found + 1], factors[: found + 1])
