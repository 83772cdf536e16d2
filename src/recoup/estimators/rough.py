"""Samplers first run on a model's rough likelihood, and again on the exact one if the two differ.

If the gap between two log-likelihoods has an SD of s over the posterior, then to first order no posterior
mean moves by more than s of its own SD.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recoup.estimators.method import Draws
from recoup.posterior.posterior import Posterior, Space
from recoup.posterior.table import Floats

MAX_GAP_SD = 0.02
_PLACES = (np.arange(6) + 0.5) / 6


class _TooRoughError(Exception):
    pass


def rough_first(sample: Callable[..., Draws]) -> Callable[..., Draws]:
    """For a sampler that calls `require_close` on its draws."""

    @functools.wraps(sample)
    def run(posterior: Posterior, *arguments: Any) -> Draws:
        with contextlib.suppress(_TooRoughError):
            draws = sample(posterior.rough, *arguments)
            draws.is_rough = True
            return draws
        return sample(posterior, *arguments)

    return run


def require_close(
    posterior: Posterior, space: Space, points: Floats, log_likelihood: Floats, weights: Floats | None = None
) -> None:
    """Compare the likelihoods at a few of the draws, which are by (coordinate, draw)."""
    if posterior.exact_likelihood is None:
        return
    chosen = _few(len(log_likelihood), weights)
    gaps = (
        space.on(posterior.exact_likelihood).evaluate(points.take(chosen, axis=1))[1] - log_likelihood[chosen]
    )
    steps = gaps[1:] - gaps[:-1]
    if not steps @ steps <= 2 * len(steps) * MAX_GAP_SD**2:
        raise _TooRoughError


def mean_log_likelihood(posterior: Posterior, draws: Draws) -> float:
    """The check allows any gap that is constant, so a rough mean is moved by it."""
    mean = float(np.average(draws.log_likelihood, weights=draws.weights))
    if not draws.is_rough:
        return mean
    chosen = _few(len(draws.log_likelihood), draws.weights)
    exact = posterior.likelihood.values(posterior.structure.theta(draws.values[:, chosen])).sum(axis=0)
    return mean + float(np.mean(exact - draws.log_likelihood[chosen]))


def _few(count: int, weights: Floats | None) -> NDArray[np.intp]:
    return (_PLACES * count).astype(np.intp) if weights is None else weights.cumsum().searchsorted(_PLACES)
