"""Leave-one-trial-out cross-validation by Pareto-smoothed importance sampling (Vehtari et al. 2017)."""

import math

import numpy as np
from scipy.special import logsumexp, softmax

from recoup.errors import RecoupError
from recoup.estimators.method import Draws
from recoup.execution.statistics import weights_of
from recoup.posterior.pointwise import Pointwise
from recoup.posterior.posterior import Posterior

# Smoothing is slow, and changes nothing for a trial whose absence hardly moves the weights.
_HARMLESS_LOSS = 0.02  # of the effective sample size


def psis_loo(posterior: Posterior, draws: Draws) -> dict[str, float]:
    """The expected log predictive density of all trials, and the largest Pareto k."""
    from arviz_stats.base import array_stats

    pointwise, weights = Pointwise(posterior), weights_of(draws)
    efficiency = 1.0 if draws.weights is not None else float(np.clip(draws.ess.min() / len(weights), 0.05, 1))
    elpd, totals, shapes, first = 0.0, np.zeros(len(weights)), [], 0
    for log_likelihood in pointwise.chunks(draws.values):
        repeats = pointwise.repeats[first : (first := first + len(log_likelihood))]
        totals += repeats @ log_likelihood
        log_ratios = np.log(weights) - log_likelihood  # draws may have importance weights of their own
        left_out = softmax(log_ratios, axis=1)
        loss = 1 - 1 / (left_out**2 @ (1 / weights))
        smoothed = (loss > _HARMLESS_LOSS) | (loss == loss.max())
        for trial in np.flatnonzero(smoothed & (np.ptp(log_likelihood, axis=1) > 1e-9)):
            try:
                with np.errstate(all="ignore"):  # psislw negates its input
                    log_weights, shape = array_stats.psislw(-log_ratios[trial], r_eff=efficiency)
            except ValueError:  # a tail of equal draws, as from a stuck chain
                log_weights, shape = None, math.inf
            shapes.append(float(shape) if np.isfinite(shape) else math.inf)
            if np.isfinite(shape):
                left_out[trial] = np.exp(log_weights)
        elpd += repeats @ logsumexp(log_likelihood, b=left_out, axis=1)
    if not np.allclose(totals, draws.log_likelihood, rtol=1e-6, atol=1e-6):
        raise RecoupError(
            f"loo: the likelihoods of single trials do not add up to the whole, so {posterior.model.name} "
            "must not declare independent_trials"
        )
    return {"elpd_loo": float(elpd), "pareto_k_max": max(shapes, default=math.nan)}
