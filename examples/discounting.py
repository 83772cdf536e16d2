"""Hyperbolic discounting: a choice between a smaller amount now and 100 after a delay in days."""

import numpy as np

from recoup import Column, Model, Parameter
from recoup.numerics import log_sigmoid, sigmoid

DELAYS = [1, 7, 14, 30, 90, 180, 365]
LATER = 100


def log_odds_of_waiting(now, delay, k, beta):
    return beta * (LATER / (1 + k * delay) - now)


def simulate(rng, design, k, beta):
    now = rng.uniform(5, 95, design.trials)
    delay, waited = np.zeros(design.trials), np.zeros(design.trials)
    for trial in range(design.trials):
        delay[trial] = DELAYS[trial % len(DELAYS)]
        waited[trial] = rng.random() < sigmoid(log_odds_of_waiting(now[trial], delay[trial], k, beta))
    return now, delay, waited


def log_likelihood(data, k, beta):
    total = 0.0
    for now, delay, waited in zip(data.now, data.delay, data.waited):
        log_odds = log_odds_of_waiting(now, delay, k, beta)
        total += log_sigmoid(log_odds if waited else -log_odds)
    return total


discounting = Model(
    "discounting",
    parameters=[
        Parameter("k", "lognormal(-4, 1.5)", lower=0),
        Parameter("beta", "lognormal(-2, 1)", lower=0),
    ],
    columns=[Column("now"), Column("delay"), Column("waited", "binary")],
    simulate=simulate,
    log_likelihood=log_likelihood,
    independent_trials=True,
)
