"""Models whose posteriors are known in closed form or by one-dimensional quadrature."""

import numpy as np

from recoup import Column, Model, Parameter
from recoup.numerics import log


def normal_log_likelihood(data, m):
    return data.n * m * (data.mean - m / 2) - data.squares / 2


# Unit variance.
normal_mean = Model(
    "normal_mean",
    parameters=[Parameter("m", "normal(0, 2)")],
    columns=[Column("y")],
    simulate=lambda rng, design, m: m + rng.standard_normal(design.trials),
    prepare=lambda data: {"n": float(len(data.y)), "mean": data.y.mean(), "squares": data.y @ data.y},
    log_likelihood=normal_log_likelihood,
    independent_trials=True,
)


def ordered_log_likelihood(data, low, high):
    hits, misses = data.hits, data.n - data.hits
    return hits * log(low / high) + misses * log(1 - low / high)


# Only the ratio is identified, and the constraint cuts the prior.
ordered = Model(
    "ordered",
    parameters=[
        Parameter("low", "uniform(0, 1)", lower=0, below="high"),
        Parameter("high", "uniform(0, 1)", lower=0),
    ],
    columns=[Column("hit", "binary")],
    simulate=lambda rng, design, low, high: rng.random(design.trials) < low / high,
    prepare=lambda data: {"n": float(len(data.hit)), "hits": float(data.hit.sum())},
    log_likelihood=ordered_log_likelihood,
    independent_trials=True,
)


def shifted_log_likelihood(data, shift):
    return data.n * shift - data.total if shift <= data.fastest else -np.inf


# The likelihood rises up to a cap that the data set.
shifted = Model(
    "shifted",
    parameters=[Parameter("shift", "exponential(rate = 1)", lower=0, closed=True, cap=lambda d: d.t.min())],
    columns=[Column("t", "seconds")],
    simulate=lambda rng, design, shift: shift + rng.standard_exponential(design.trials),
    prepare=lambda data: {"n": float(len(data.t)), "total": data.t.sum(), "fastest": data.t.min()},
    log_likelihood=shifted_log_likelihood,
    independent_trials=True,
)
