"""Adaptive multiple importance sampling (Cornuet et al. 2012) on Sobol points: the fast route of `auto`.

The first proposal sits on the modes. Each later one is a mixture fitted to all the weighted points so far,
with extra weight on those that the earlier proposals covered badly. A point's weight is the posterior over the
mixture of all proposals, so no likelihood evaluation is wasted.
"""

import numpy as np

from recoup.estimators import mixture as mixtures
from recoup.estimators.method import Draws, Problem, Start
from recoup.estimators.mixture import Mixture
from recoup.estimators.starts import find_maxima, laplace_factor, starting_points
from recoup.posterior.posterior import Posterior, Space
from recoup.posterior.table import Floats

MAX_COORDINATES = 12

P = dict(
    first=640,
    later=512,
    rounds=10,
    K=6,
    power=1.0,
    iters=5,
    wide=2.5,
    wideshare=0.2,
    maxw=0.006,
    inflate=1.0,
    floor=1.0,
    miness=30,
    kish=1.25,
    temper=1.0,
    starts=3,
)


def sample(posterior: Posterior, start: Start, rng: np.random.Generator, min_ess: float) -> Draws:
    space = posterior.unbounded
    proposals = [_around_modes(space, starting_points(posterior, space, start, rng, P["starts"]))]
    parts: list[tuple[Floats, ...]] = []
    coverage = np.empty(0)
    count = P["first"]
    for done in range(1, P["rounds"] + 1):
        proposal, fresh = _draw(proposals.pop(), count, rng)
        earlier = sum(mixtures.density(old, fresh) for old in proposals) + np.zeros(fresh.shape[1])
        proposals.append(proposal)
        parts.append((fresh, *space.evaluate(fresh)))
        points, log_density, log_likelihood, values = (np.concatenate(part, axis=-1) for part in zip(*parts))
        coverage = np.concatenate([coverage, earlier]) + mixtures.density(proposal, points)
        log_weights = log_density - np.log(coverage)
        weights = np.exp(log_weights - log_weights.max())
        weights /= weights.sum()
        size = 1 / (weights @ weights)
        ess = _mean_ess(values, weights, size)
        if (
            size >= P["kish"] * min_ess
            and ess.min() >= min_ess
            and weights.max() <= P["maxw"] * 400 / min_ess
        ):
            problem = None
            break
        problem = Problem("low_ess", f"importance sampling reached an ESS of {ess.min():.0f}")
        proposals.append(_refit(points, log_weights - (1 - P["temper"]) * log_density, rng))
        count = int(P["later"] * min(min_ess / 400, 8) * (1 if done < 5 else 2))
    P["n"] = len(weights)
    kept = weights > 1e-9
    return Draws(
        "importance",
        values[:, kept],
        log_likelihood[kept],
        ess,
        weights=weights[kept] / weights[kept].sum(),
        problem=problem,
    )


def _around_modes(space: Space, starts: Floats) -> Mixture:
    modes, heights = find_maxima(space, starts, 1e-2)
    centres, factors, log_masses = [], [], []
    for mode, height in zip(modes, heights):
        if height < heights[0] - 20 or any(
            np.sum(np.linalg.solve(f, mode - c) ** 2) < 2 for c, f in zip(centres, factors)
        ):
            continue
        root = laplace_factor(space, mode)
        centres.append(mode)
        factors.append(np.linalg.cholesky(root @ root.T))
        log_masses.append(height + np.log(factors[-1].diagonal()).sum())
    shares = np.exp((np.array(log_masses) - max(log_masses)) / 2)
    narrow = np.array(factors)
    return Mixture(
        np.concatenate([shares, shares * P["wideshare"]]),
        np.array(centres * 2),
        np.concatenate([narrow, P["wide"] * narrow]),
    )


def _draw(proposal: Mixture, count: int, rng: np.random.Generator) -> tuple[Mixture, Floats]:
    """Points, and the proposal with the numbers of points as its shares."""
    counts = 16 * np.ceil(proposal.shares * (count / 16 / proposal.shares.sum()) - 0.3).astype(np.int64)
    standard = mixtures.standard_points(proposal.centres.shape[1])
    offset = 512 * int(rng.random() * ((standard.shape[1] - counts.sum()) // 512))
    points = mixtures.draw(proposal, counts, standard, offset, rng.standard_normal(proposal.factors.shape))
    return proposal._replace(shares=counts.astype(float)), points


def _mean_ess(values: Floats, weights: Floats, size: float) -> Floats:
    """For each parameter, the number of independent draws that would give its mean as precisely."""
    squares = np.where(weights > 0, values - np.where(weights > 0, values, 0) @ weights[:, None], 0) ** 2
    error = squares @ weights**2
    return np.divide(squares @ weights, error, out=np.full(len(values), size), where=error > 0)


def _refit(points: Floats, log_weights: Floats, rng: np.random.Generator) -> Mixture:
    exponent = P["power"]
    while True:  # flatten the weights until enough points count
        weights = np.exp(exponent * (log_weights - log_weights.max()))
        size = weights.sum() ** 2 / (weights @ weights)
        if size >= P["miness"] or exponent < 0.01:
            break
        exponent *= 0.7
    weights *= size / weights.sum()
    relevant = weights > 1e-3
    points, weights = np.ascontiguousarray(points[:, relevant]), weights[relevant]
    centred = points - points @ weights[:, None] / size
    spread = (centred * weights) @ centred.T / size + 1e-12 * np.eye(len(points))
    factor = np.linalg.cholesky(spread)
    components = int(min(P["K"], 1 + size // 12))
    seeds = np.searchsorted(weights.cumsum(), rng.random(components) * weights.sum())
    seeds[0] = weights.argmax()
    mixture = Mixture(
        np.ones(components), np.ascontiguousarray(points[:, seeds].T), np.array([0.7 * factor] * components)
    )
    mixtures.refine(mixture, points, weights, P["floor"] * spread, P["iters"])
    return mixture._replace(
        factors=mixture.factors * P["inflate"], shares=mixture.shares ** P.get("flat", 1.0)
    )
