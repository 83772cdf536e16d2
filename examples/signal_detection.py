"""Equal-variance signal detection in a yes-no task."""

import numpy as np

from recoup import Column, Model, Parameter, Setting
from recoup.numerics import log_ndtr


def simulate(rng, design, d_prime, criterion):
    signal = rng.random(design.trials) < design.p_signal
    evidence = rng.normal(0, 1, design.trials) + d_prime * (signal - 0.5)
    return signal, evidence > criterion


def count_outcomes(data):
    rejections, alarms, misses, hits = np.bincount(2 * data.signal + data.yes, minlength=4)
    return {"hits": hits, "misses": misses, "alarms": alarms, "rejections": rejections}


def log_likelihood(data, d_prime, criterion):
    z_hit, z_alarm = d_prime / 2 - criterion, -d_prime / 2 - criterion
    on_signal = data.hits * log_ndtr(z_hit) + data.misses * log_ndtr(-z_hit)
    return on_signal + data.alarms * log_ndtr(z_alarm) + data.rejections * log_ndtr(-z_alarm)


signal_detection = Model(
    "signal_detection",
    parameters=[Parameter("d_prime", "normal(1, 1)"), Parameter("criterion", "normal(0, 0.5)")],
    columns=[Column("signal", "binary"), Column("yes", "binary")],
    settings=[Setting("p_signal", 0.5, lower=0, upper=1, fitted=False)],
    simulate=simulate,
    prepare=count_outcomes,
    log_likelihood=log_likelihood,
    independent_trials=True,
)
