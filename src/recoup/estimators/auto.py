"""`auto`: the fastest route that passes its checks, with more effort on the same data until one does."""

import numpy as np
from pydantic import Field

from recoup.estimators import importance, targets
from recoup.estimators.diagnostics import MIN_ESS
from recoup.estimators.method import Draws, Method, Settings, Start
from recoup.estimators.nuts import NutsSettings, Sampler
from recoup.estimators.rough import rough_first
from recoup.posterior.posterior import Posterior

_CHAINS = 2
_WARMUP = 100
_FIRST_SHARE = 0.75
_TARGET_ACCEPTS = (0.8, 0.95, 0.99)
_MAX_EFFORT = 24  # times the first length


class AutoSettings(Settings):
    ess: int = Field(
        default=MIN_ESS, ge=MIN_ESS, le=100_000, description="the least effective sample size of each mean"
    )


@rough_first
def sample(posterior: Posterior, settings: AutoSettings, start: Start, rng: np.random.Generator) -> Draws:
    if targets.suits(posterior.structure):
        draws = importance.sample(posterior, start, rng, settings.ess)
        if draws.problem is None:
            return draws
    return _by_nuts(posterior, settings.ess, start, rng)


def _by_nuts(posterior: Posterior, min_ess: int, start: Start, rng: np.random.Generator) -> Draws:
    sampler = Sampler(
        posterior, NutsSettings(chains=_CHAINS, warmup=_WARMUP, target_accept=_TARGET_ACCEPTS[0]), start, rng
    )
    stricter, first = list(_TARGET_ACCEPTS[1:]), min_ess
    # Well-mixing chains give more than half an effective draw each, so they often need less than `first`.
    draws = sampler.sample(int(_FIRST_SHARE * first))
    while draws.problem or draws.ess.min() < min_ess:
        length, lacking = draws.values.shape[1] // _CHAINS, min_ess / max(draws.ess.min(), 1)
        diverged = draws.problem is not None and draws.problem.status == "divergences"
        hopeless = length >= 4 * first and length * lacking > 2 * _MAX_EFFORT * first
        if stricter and (diverged or lacking > 8):
            sampler.adapt(3 * _WARMUP, stricter.pop(0))
            draws = sampler.sample(first)
        elif length < _MAX_EFFORT * first and not hopeless:
            draws = sampler.sample(
                min(int(length * np.clip(1.1 * lacking - 1, 0.25, 2)), _MAX_EFFORT * first - length)
            )
        else:
            break
    return draws


AUTO = Method("auto", "the fastest route that passes its checks", AutoSettings, sample)
