"""The density of a difference at zero. Posterior over prior is Savage and Dickey's Bayes factor."""

import math

import numpy as np
from scipy import optimize

from recoup.posterior.table import Floats

_WIDTH = 0.6  # of the kernel, in SDs, at an effective sample size of 1,000
_LEAST_SHARE = 0.3  # of the draws within two widths of zero, at that size


def is_one_sided(draws: Floats) -> bool:
    return bool(draws.min() >= 0 or draws.max() <= 0)


def has_density_at_zero(prior_draws: Floats) -> bool:
    """Where draws only approach zero, a flat density brings the nearest tenth of them ten times closer."""
    nearest, near = np.quantile(abs(prior_draws), [0.005, 0.05])
    return not is_one_sided(prior_draws) or bool(0 < nearest < 0.25 * near)


def density_at_zero(draws: Floats, weights: Floats, *, at_edge: bool) -> float:
    """By local likelihood (Loader 1996): the log density is a parabola near zero.

    Unlike a kernel estimate, that is right for a normal far into its tail, and at the edge of a range.
    """

    def quantiles(values: Floats, *levels: float) -> Floats:
        return np.quantile(values, levels, weights=weights, method="inverted_cdf")

    low, high = quantiles(draws, 0.25, 0.75)
    scarcity = 1000 * float(weights @ weights)
    usual = _WIDTH * (high - low) / 1.349 * scarcity ** (1 / 9)
    width = max(usual, quantiles(abs(draws), min(_LEAST_SHARE * scarcity**0.4, 0.5))[0] / 2)
    if not (width > 0 and high > low):
        return math.nan
    z = (abs(draws) if at_edge else draws) / width
    kernel = weights * np.exp(-0.5 * z**2)
    mass = kernel.sum()
    mean = kernel @ z / mass
    variance = kernel @ (z - mean) ** 2 / mass
    if at_edge and mean**2 < 16 * variance:
        return float(mass * _half_line_density(mean, variance + mean**2) / width)
    return float(mass * np.exp(-0.5 * mean**2 / variance) / np.sqrt(2 * np.pi * variance) / width)


def _half_line_density(mean: float, mean_square: float) -> float:
    """At zero, for the density exp(a z + b z^2) on z > 0 that has these moments."""
    step = (mean + 8 * math.sqrt(mean_square)) / 2000
    z = (np.arange(2000) + 0.5) * step

    def log_total(shape: Floats) -> float:
        return float(np.logaddexp.reduce(shape[0] * z + shape[1] * z**2) + math.log(step))

    best = optimize.minimize(lambda shape: log_total(shape) - shape @ [mean, mean_square], [0.0, -0.5])
    return math.exp(-log_total(best.x))
