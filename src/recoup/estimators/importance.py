"""Adaptive importance sampling on Sobol points: the fast route of `auto`.

The first proposal sits on the modes. Each later one is a mixture fitted to all points so far, weighted as in
Cornuet et al. (2012). The answer rests on the last round alone: points that shaped a proposal look better
covered than they are, and reusing them makes SDs about 2% too small.
"""

from typing import NamedTuple

import numpy as np

from recoup.estimators import mixture as mixtures
from recoup.estimators.diagnostics import MIN_SUBJECT_ESS
from recoup.estimators.method import Draws, Problem, Start
from recoup.estimators.mixture import Mixture
from recoup.estimators.rough import require_close
from recoup.estimators.targets import GroupTarget, Target, outermost
from recoup.numerics import exp, log
from recoup.numerics.compile import compiled
from recoup.posterior.posterior import Posterior
from recoup.posterior.table import Floats

_ROUNDS = 12
_FIRST_POINTS = (704, 1024)  # for up to three coordinates, and for more
_SCOUTING_POINTS = 400
_READY_ESS = 300  # of all points so far, before a full round is worth trying
_POINTS_PER_ESS = 2.75
_GROWTH = 1.3

# A round passes if, besides its ESS,
_MAX_WEIGHT = 5.0  # no point outweighs this many of the required draws,
_MAX_SHIFT = 0.15  # no mean has moved by more SDs since the earlier rounds,
_MAX_SD_ERROR = 0.04  # and the SDs are this precise, which is waived for tails too heavy to allow it.
_ROUNDS_FOR_SDS = 7


class _Moments(NamedTuple):
    weights: Floats
    size: float
    """Kish's effective sample size."""
    means: Floats
    sds: Floats
    ess: Floats
    """For each parameter, the number of independent draws that would give its mean as precisely."""
    least_ess: float
    heaviest: float
    sd_error: float
    remoteness: Floats
    """Each point's largest squared distance from a mean, in SDs."""


def sample(posterior: Posterior, start: Start, rng: np.random.Generator, min_ess: float) -> Draws:
    names = len(posterior.structure.names)
    target = (GroupTarget if posterior.structure.varying_names else Target)(posterior, start, rng)
    proposal, history = target.first_proposal, _History()
    earlier, count = None, _FIRST_POINTS[proposal.centres.shape[1] > 3]
    for done in range(1, _ROUNDS + 1):
        proposal, points = mixtures.sample(proposal, count, rng)
        whole, log_density, log_likelihood, values = target.evaluate(points)
        coverage = mixtures.density(proposal, points)
        latest = _moments(log_density, coverage, values[:names])
        reliable = target.is_reliable(points, latest.weights)
        passed = (
            reliable
            and latest.least_ess >= min_ess
            and latest.heaviest <= _MAX_WEIGHT / min_ess
            and (
                earlier is None
                or np.all(np.abs(latest.means - earlier.means) <= _MAX_SHIFT * latest.sds + 1e-300)
            )
            and (latest.sd_error <= _MAX_SD_ERROR or done >= _ROUNDS_FOR_SDS)
            and (len(values) == names or _moments(log_density, coverage, values).least_ess >= MIN_SUBJECT_ESS)
        )
        if passed or not reliable or done == _ROUNDS:
            break
        earlier = history.add(proposal, points, log_density, values[:names], coverage)
        proposal = history.next_proposal(earlier, rng)
        if earlier.size < _READY_ESS:
            count = _SCOUTING_POINTS
        else:
            full = _POINTS_PER_ESS * min_ess
            count = int(min(max(count * _GROWTH, full * target.waste), 8 * full))
    problem = (
        None if passed else Problem("low_ess", f"importance sampling reached an ESS of {latest.size:.0f}")
    )
    require_close(posterior, target.space, whole, log_likelihood, latest.weights)
    weights, kept = latest.weights, latest.weights.nonzero()[0]
    values, log_likelihood = values.take(kept, axis=1), log_likelihood[kept]
    best = whole[:, kept[log_likelihood.argmax()]]
    return Draws(
        "importance", values, log_likelihood, latest.ess, weights=weights[kept], problem=problem, best=best
    )


@compiled
def _moments(log_density: Floats, coverage: Floats, values: Floats) -> _Moments:
    """`coverage` is the density of the proposal."""
    count, rows = len(coverage), len(values)
    weights, remoteness, summary = np.empty(count), np.zeros(count), np.zeros((3, rows))
    highest, total, squares, sd_error = -np.inf, 0.0, 0.0, 0.0
    for n in range(count):
        weights[n] = log_density[n] - log(coverage[n])
    for n in range(count):
        highest = max(highest, weights[n])
    for n in range(count):
        weights[n] = exp(weights[n] - highest) if weights[n] > highest - 40 else 0.0
        total += weights[n]
    for n in range(count):
        weights[n] /= total
        squares += weights[n] ** 2
    least_ess = 1 / squares
    for row in range(rows):
        mean = variance = mean_error = variance_error = 0.0
        own = values[row]
        for n in range(count):
            mean += weights[n] * (own[n] if weights[n] > 0 else 0.0)
        for n in range(count):
            variance += weights[n] * ((own[n] - mean) ** 2 if weights[n] > 0 else 0.0)
        for n in range(count):
            distance = (own[n] - mean) ** 2 * (1 / variance)
            distance = distance if (weights[n] > 0) & (variance > 0) else 1.0
            mean_error += weights[n] ** 2 * distance
            variance_error += (weights[n] * (distance - 1)) ** 2
            remoteness[n] = max(remoteness[n], distance)
        summary[0, row], summary[1, row], summary[2, row] = mean, np.sqrt(variance), 1 / mean_error
        sd_error = max(sd_error, np.sqrt(variance_error) / 2)
        least_ess = least_ess if least_ess < 1 / mean_error else 1 / mean_error
    means, sds, ess = summary[0], summary[1], summary[2]
    return _Moments(weights, 1 / squares, means, sds, ess, least_ess, 1 / total, sd_error, remoteness)


class _History:
    """All points so far, each with the density of all proposals so far."""

    def __init__(self) -> None:
        self.proposals: list[Mixture] = []
        self.columns: tuple[Floats, ...] = ()

    def add(
        self, proposal: Mixture, points: Floats, log_density: Floats, values: Floats, coverage: Floats
    ) -> _Moments:
        fresh = (
            points,
            log_density,
            values,
            sum((mixtures.density(p, points) for p in self.proposals), coverage),
        )
        if self.columns:
            self.columns[3][:] += mixtures.density(proposal, self.columns[0])
        self.columns = tuple(np.concatenate(pair, axis=-1) for pair in zip(self.columns, fresh)) or fresh
        self.proposals.append(proposal)
        return _moments(self.columns[1], self.columns[3], self.columns[2])

    def next_proposal(self, moments: _Moments, rng: np.random.Generator) -> Mixture:
        """Fit a flattened posterior with lifted tails, so that the proposal reaches beyond what is known."""
        points, log_density, _, coverage = self.columns
        lift = 0.7 * np.log1p(moments.remoteness / 4) if moments.size > 50 else 0.0
        # A power above 1 favours the points that were covered worst.
        fitted = mixtures.fit(points, 1.3 * (0.7 * log_density - np.log(coverage) + lift), rng)
        wide = Mixture(0.3 * fitted.shares, fitted.centres, 2 * fitted.factors)
        return Mixture(*map(np.concatenate, zip(fitted, wide, _arms(fitted, points, moments.weights))))


def _arms(fitted: Mixture, points: Floats, weights: Floats) -> Mixture:
    """Components that run outwards along each axis, from the outermost points that count.

    Where a ridge meets a bound, it turns in these coordinates and runs on to infinity along one axis. The
    fitted components point past that corner.
    """
    size, (tips, sds) = len(points), outermost(points, weights)
    # The spread along each axis with the others held, in the component nearest to each tip.
    whitening = np.linalg.inv(fitted.factors)
    distances = (np.einsum("kij,tkj->tki", whitening, tips[:, None] - fitted.centres) ** 2).sum(axis=2)
    scales = 1 / np.sqrt((whitening**2).sum(axis=1))[distances.argmin(axis=1)]
    along = np.vstack([-np.eye(size), np.eye(size)]) * sds * 0.7
    shares = np.full(2 * size, 0.15 * fitted.shares.sum() / (2 * size))
    return Mixture(shares, tips + along, np.maximum(scales, np.abs(along))[:, :, None] * np.eye(size))
