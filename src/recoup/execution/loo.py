"""Leave-one-trial-out cross-validation by Pareto-smoothed importance sampling (Vehtari et al. 2017).

Reweighting cannot reach values that the full data rule out, and Pareto k does not notice. So the trial that
caps a parameter, as the shortest interval does a refractory period, is left out by fitting again.
"""

import functools
import math
from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import logsumexp, softmax

from recoup.errors import RecoupError
from recoup.estimators.method import Draws, Result
from recoup.execution.statistics import weights_of
from recoup.posterior.pointwise import Pointwise
from recoup.posterior.posterior import Posterior
from recoup.posterior.priors import JointPrior
from recoup.posterior.table import Floats, Table

# Smoothing is slow, and changes nothing for a trial whose absence hardly moves the weights.
_HARMLESS_LOSS = 0.02  # of the effective sample size

Estimator = Callable[[Posterior, np.random.Generator], Result]


def psis_loo(posterior: Posterior, draws: Draws, estimate: Estimator) -> dict[str, float]:
    """The expected log predictive density of all trials, and the largest Pareto k."""
    pointwise, weights = Pointwise(posterior), weights_of(draws)
    efficiency = 1.0 if draws.weights is not None else float(np.clip(draws.ess.min() / len(weights), 0.05, 1))
    totals, parts, first = np.zeros(len(weights)), [], 0
    for log_likelihood in pointwise.chunks(draws.values):
        totals += pointwise.repeats[first : (first := first + len(log_likelihood))] @ log_likelihood
        parts.append(_reweighted(log_likelihood, weights, efficiency))
    some = slice(None, None, 1 + len(weights) // 20)
    whole = posterior.likelihood.values(posterior.structure.theta(draws.values[:, some])).sum(axis=0)
    if not np.allclose(totals[some], whole, rtol=1e-6, atol=1e-6):
        raise RecoupError(
            f"loo: the likelihoods of single trials do not add up to the whole, so {posterior.model.name} "
            "must not declare independent_trials"
        )
    elpd, shapes = np.concatenate(parts, axis=1)
    rng = np.random.default_rng(totals[:4].view(np.uint64))  # follows from the fit's own stream
    for trial in dict.fromkeys(_capping_trials(posterior, draws)):
        kind, again = pointwise.kind_of_unit[trial], estimate(_without(posterior, trial), rng)
        assert isinstance(again, Draws)
        with np.errstate(divide="ignore"):
            exact = logsumexp(pointwise.of_kinds(slice(kind, kind + 1), again.values)[0], b=weights_of(again))
        if np.isfinite(exact):
            elpd[kind], shapes[kind] = exact, np.nan
        else:  # no draw allows the trial: half a draw's worth is an upper limit, and counts as unreliable
            elpd[kind], shapes[kind] = elpd[kind] - math.log(2 * again.values.shape[1]), np.inf
    return {"elpd_loo": float(pointwise.repeats @ elpd), "pareto_k_max": float(np.fmax.reduce(shapes))}


def _reweighted(log_likelihood: Floats, weights: Floats, efficiency: float) -> Floats:
    """From log-likelihoods by (trial, draw), each trial's elpd and its k, which is blank if not smoothed."""
    from arviz_stats.base import array_stats

    log_ratios = np.log(weights) - log_likelihood  # draws may have importance weights of their own
    left_out, shapes = softmax(log_ratios, axis=1), np.full(len(log_ratios), np.nan)
    loss = 1 - 1 / (left_out**2 @ (1 / weights))
    smoothed = (loss > _HARMLESS_LOSS) | (loss == loss.max())
    for trial in np.flatnonzero(smoothed & (np.ptp(log_likelihood, axis=1) > 1e-9)):
        try:
            with np.errstate(all="ignore"):  # psislw negates its input
                log_weights, shape = array_stats.psislw(-log_ratios[trial], r_eff=efficiency)
        except ValueError:  # a tail of equal draws, as from a stuck chain
            shape = math.inf
        shapes[trial] = shape if np.isfinite(shape) else math.inf
        if np.isfinite(shape):
            left_out[trial] = np.exp(log_weights)
    return np.array([logsumexp(log_likelihood, b=left_out, axis=1), shapes])


def _capping_trials(posterior: Posterior, draws: Draws) -> Iterator[int]:
    """Those that alone set a cap against which the posterior presses."""
    structure, weights = posterior.structure, weights_of(draws)
    terms, deviations = structure.unpack(draws.values)
    for name in (name for name in structure.effects if name in posterior.caps):
        parameter, caps = posterior.model.parameter(name), posterior.caps[name]
        for block in np.flatnonzero(np.isfinite(caps)):
            values = structure.restricted(np.array([block])).natural(terms, deviations, [name])[name][:, 0]
            sd = np.sqrt(weights @ (values - weights @ values) ** 2)
            if weights @ (values >= caps[block] - sd) > 0.01:
                rows = np.arange(posterior.rows)[posterior.rows_of_blocks[block]]
                trial, cap, without = posterior.capping_trial(parameter, rows)
                if without > cap and posterior.rows > 1:
                    yield trial


def _without(posterior: Posterior, trial: int) -> Posterior:
    row = int(np.searchsorted(posterior.structure.table.weights.cumsum(), trial, side="right"))
    return Posterior(_one_fewer(posterior.prior, row), posterior.select(np.arange(posterior.rows) != trial))


@functools.lru_cache(maxsize=16)
def _one_fewer(prior: JointPrior, row: int) -> JointPrior:
    table = prior.structure.table
    weights = table.weights - (np.arange(len(table)) == row)
    return JointPrior(prior.specification, Table(table.columns, weights).select(weights > 0))
