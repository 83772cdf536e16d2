"""Rank-normalised R-hat and effective sample sizes (Vehtari et al. 2021), of values by (name, chain, draw).

arviz-stats takes one name at a time, and so can cost more than the sampling. R-hat equals its own, and the
ESS is within 2%.
"""

import numpy as np
from scipy import fft, special

from recoup.posterior.table import Floats

FEWEST_DRAWS = 4
_NUMBERS_AT_ONCE = 2**18


def bulk_ess_and_rhat(values: Floats) -> Floats:
    """By (measure, name)."""

    def measure(chains: Floats) -> Floats:
        scores, folded = _normal_scores(chains), abs(chains - np.median(chains, axis=(1, 2), keepdims=True))
        variances = _variances(scores)
        rhat = np.fmax(_rhat(*variances), _rhat(*_variances(_normal_scores(folded))))
        return np.array([_ess(scores, *variances), rhat])

    return np.hstack([measure(_halves(part)) for part in _parts(values)])


def tail_ess(values: Floats) -> Floats:
    """The smaller of the effective sample sizes of the 5% and the 95% quantile."""

    def measure(chains: Floats) -> Floats:
        limits = np.quantile(chains, (0.05, 0.95), axis=(1, 2), keepdims=True)
        below = (_halves(1.0 * (chains <= limit)) for limit in limits)
        return np.minimum(*(_ess(halves, *_variances(halves)) for halves in below))

    return np.hstack([measure(part) for part in _parts(values)])


def _parts(values: Floats) -> list[Floats]:
    return np.array_split(values, min(len(values), 1 + values.size // _NUMBERS_AT_ONCE))


def _halves(chains: Floats) -> Floats:
    half = chains.shape[2] // 2
    return np.concatenate([chains[..., :half], chains[..., -half:]], axis=1)


def _normal_scores(chains: Floats) -> Floats:
    from scipy.stats import rankdata

    ranks = rankdata(chains.reshape(len(chains), -1), axis=1)
    return np.asarray(special.ndtri((ranks - 3 / 8) / (ranks.shape[1] + 1 / 4))).reshape(chains.shape)


def _variances(chains: Floats) -> tuple[Floats, Floats]:
    """The variance within chains, and the estimate of the posterior's, which adds that between them."""
    within = chains.var(axis=2, ddof=1).mean(axis=1)
    return within, within * (1 - 1 / chains.shape[2]) + chains.mean(axis=2).var(axis=1, ddof=1)


def _rhat(within: Floats, total: Floats) -> Floats:
    return np.sqrt(total / within)


def _ess(chains: Floats, within: Floats, total: Floats) -> Floats:
    """Autocorrelations count in pairs, made to fall, until a pair is not positive (Geyer 1992)."""
    names, count, length = chains.shape
    padded = fft.next_fast_len(2 * length, real=True)
    spectra = abs(fft.rfft(chains - chains.mean(axis=2, keepdims=True), padded)) ** 2
    covariances = fft.irfft(spectra.mean(axis=1), padded)[:, : 2 * max(1, (length - 1) // 2)] / length
    correlations = 1 - (within[:, None] - covariances) / total[:, None]
    correlations[:, 0] = 1
    falling = np.minimum.accumulate(correlations[:, ::2] + correlations[:, 1::2], axis=1)[:, :-1]
    following = correlations[np.arange(names), 2 * np.count_nonzero(falling > 0, axis=1)]
    time = 2 * np.maximum(falling, 0).sum(axis=1) - 1 + np.maximum(following, 0)
    draws = count * length
    return np.asarray(np.where(total > 0, draws / np.maximum(time, 1 / np.log10(draws)), draws))
