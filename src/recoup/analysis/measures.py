"""The measures of recovery, after Morris, White and Crowther (2019), Statistics in Medicine 38, 2074-2102.

Errors replace estimates in their formulas, so that truths may differ between replicates. Monte Carlo errors
do not assume normal estimates, as their formula for the error of the empirical SE does.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from recoup.analysis import monte_carlo as mc
from recoup.analysis.cube import Array
from recoup.analysis.monte_carlo import Estimate
from recoup.analysis.samples import ESTIMATED, Sample
from recoup.errors import require_known
from recoup.study.outputs import HYPOTHESIS_MEASURES

Measure = Callable[[Sample], Estimate]
MEASURES: dict[str, Measure] = {}


def _measure(function: Measure) -> Measure:
    MEASURES[function.__name__] = mc.blank_if_undefined(function)
    return MEASURES[function.__name__]


def truth(sample: Sample) -> Array:
    """The true value in each cell; the mean, if it is sampled."""
    truths = sample["truth"]
    return np.where(mc.varies(truths), mc.mean(truths).value, np.fmax.reduce(truths, axis=(1, 2)))


@_measure
def mean(sample: Sample) -> Estimate:
    return mc.mean(sample["estimate"])


@_measure
def median(sample: Sample) -> Estimate:
    return mc.median(sample["estimate"])


@_measure
def bias(sample: Sample) -> Estimate:
    return mc.mean(sample.error)


@_measure
def relative_bias(sample: Sample) -> Estimate:
    """Blank where the truths reach or cross zero."""
    error, truths = mc.jointly(sample.error, sample["truth"])
    one_sign = ~(truths <= 0).any(axis=(1, 2)) | ~(truths >= 0).any(axis=(1, 2))
    return (mc.mean(error) / mc.mean(truths)).only(np.asarray(one_sign))


@_measure
def empirical_se(sample: Sample) -> Estimate:
    return mc.variance(sample.deviation) ** 0.5


@_measure
def rmse(sample: Sample) -> Estimate:
    return mc.mean(sample.error**2) ** 0.5


@_measure
def mean_sd(sample: Sample) -> Estimate:
    return mc.mean(sample["sd"])


@_measure
def sd_ratio(sample: Sample) -> Estimate:
    """The uncertainty that the fits claim over the actual spread. Below 1 they are too sure."""
    sd, deviation = mc.jointly(sample["sd"], sample.deviation)
    return (mc.mean(sd**2) / mc.variance(deviation)) ** 0.5


@_measure
def coverage(sample: Sample) -> Estimate:
    lower, truths, upper = sample["lower"], sample["truth"], sample["upper"]
    known = ~(np.isnan(lower) | np.isnan(truths) | np.isnan(upper))  # an endless interval still covers
    return mc.rate((lower <= truths) & (truths <= upper), known)


@_measure
def interval_width(sample: Sample) -> Estimate:
    return mc.mean(sample["upper"] - sample["lower"])


@_measure
def mean_lower(sample: Sample) -> Estimate:
    return mc.mean(sample["lower"])


@_measure
def mean_upper(sample: Sample) -> Estimate:
    return mc.mean(sample["upper"])


@_measure
def truth_sd(sample: Sample) -> Estimate:
    truths = sample["truth"]
    return (mc.variance(truths) ** 0.5).only(mc.varies(truths))


def _association(sample: Sample, correlate: Callable[[Array, Array], Estimate]) -> Estimate:
    """Between replicates; for subjects, the mean over replicates of the correlation within each."""
    truths, estimates = sample["truth"], sample["estimate"]
    if not mc.varies(truths).any():
        return mc.mean(np.full_like(truths, np.nan))
    if sample.level != "subject":
        return correlate(truths, estimates)
    cells, replicates, subjects = truths.shape
    within = correlate(truths.reshape(-1, subjects, 1), estimates.reshape(-1, subjects, 1))
    return mc.mean(within.value.reshape(cells, replicates, 1))


@_measure
def correlation(sample: Sample) -> Estimate:
    return _association(sample, mc.pearson)


@_measure
def rank_correlation(sample: Sample) -> Estimate:
    return _association(sample, mc.spearman)


@_measure
def reliability(sample: Sample) -> Estimate:
    """The correlation of two independent sessions' estimates, if an estimate is linear in its truth."""
    return correlation(sample) ** 2


@_measure
def slope(sample: Sample) -> Estimate:
    """Of truth on estimate. It is 1 when estimates can be taken at face value."""
    truths, estimates = mc.jointly(sample["truth"], sample["estimate"])
    return (mc.covariance(truths, estimates) / mc.variance(estimates)).only(
        mc.varies(truths) & mc.varies(estimates)
    )


@_measure
def contraction(sample: Sample) -> Estimate:
    sd, prior_sd = mc.jointly(sample["sd"], sample["prior_sd"])
    return mc.mean(1 - (sd / prior_sd) ** 2)


@_measure
def sampler_noise(sample: Sample) -> Estimate:
    """The share of the variance between replicates that fitting the same data again would also show."""
    noise, deviation = mc.jointly(sample["sd"] ** 2 / sample["ess"], sample.deviation)
    share = mc.mean(noise) / mc.variance(deviation)
    return replace(share, value=np.minimum(share.value, 1))


@_measure
def power(sample: Sample) -> Estimate:
    """How often a hypothesis is accepted where it holds. In a cell where it never does: false positives."""
    holds = sample["holds"] == 1
    return mc.rate(sample["accepted"], holds | ~holds.any(axis=1, keepdims=True))


def levels_of(name: str) -> tuple[str, ...]:
    """The kinds of quantity to which a measure applies."""
    require_known("measure", name, MEASURES)
    return ("hypothesis",) if name in HYPOTHESIS_MEASURES else ESTIMATED
