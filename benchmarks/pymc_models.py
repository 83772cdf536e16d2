"""Each model as a practised user of PyMC would write it, with its own likelihood and recoup's default priors.

A peer has two functions: `reduce` turns a data set into arrays, and `build` makes the model from them.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt


class Peer(NamedTuple):
    reduce: Callable[[Any], dict[str, Any]]
    build: Callable[[Any], None]
    options: tuple[dict[str, Any], ...] = ({"adaptation": "diag"}, {"adaptation": "low_rank"})
    """Settings of nutpie, of which the fastest counts."""


def below(name, ceiling, prior):
    """A parameter under a ceiling, sampled as its share of it."""
    value = pm.Deterministic(name, ceiling * pm.Uniform(f"{name}_share"))
    pm.Potential(f"{name}_prior", pm.logp(prior, value) + pt.log(ceiling))
    return value


# Balloons


def decisions(data):
    counts = data.pumps + 1 - data.burst
    balloon = np.repeat(np.arange(len(counts)), counts)
    opportunity = np.arange(len(balloon)) - (counts.cumsum() - counts)[balloon] + 1.0
    earlier = data.pumps.cumsum() - data.pumps * 1.0
    return {
        "balloon": balloon,
        "opportunity": opportunity,
        "stop": 1.0 * (opportunity > data.pumps[balloon]),
        "pumps": earlier,
        "successes": earlier - (data.burst.cumsum() - data.burst),
    }


def decision_counts(data):
    rows = decisions(data)
    index = rows["opportunity"].astype(int) - 1
    stops, totals = np.bincount(index, rows["stop"]), np.bincount(index) * 1.0
    return {"opportunity": np.arange(len(totals)) + 1.0, "stop": stops, "total": totals}


def choices(data, omega, total=1):
    x = pm.Uniform("beta", 0, 10, initval=1) * (data.opportunity - omega)
    pm.Potential("choices", (data.stop * x - total * pt.softplus(x)).sum())


def learner(data, ratio=None):
    if ratio is None:  # uniform over 0 < alpha < mu < 40
        mu, ratio = pm.Deterministic("mu", 40 * pm.Beta("mu_share", 2, 1)), pm.Uniform("ratio")
        pm.Deterministic("alpha", ratio * mu)
    else:
        mu = pm.Uniform("mu", 0, 40)
    omega = -pm.Uniform("gamma", 0, 10, initval=1) / pt.log((ratio * mu + data.successes) / (mu + data.pumps))
    choices(data, omega[data.balloon])


def informed(data, p_burst):
    choices(data, -pm.Uniform("gamma", 0, 10, initval=1) / np.log1p(-p_burst), data.total)


def believer(data):
    """The data fix only omega, so sampling it in place of gamma removes a curved ridge."""
    omega, slope = pm.HalfFlat("omega", initval=5), -pt.log1p(-pm.Uniform("p_belief", 0.05, 0.45))
    gamma = pm.Deterministic("gamma", omega * slope)
    pm.Potential("gamma_prior", pm.logp(pm.Uniform.dist(0, 10), gamma) + pt.log(slope))
    choices(data, omega, data.total)


# Response times


def signed_times(data):
    return {"rt": data.rt, "sign": 2.0 * data.response - 1, "fastest": data.rt.min()}


def wald_survivor(t, v, b):
    scale = pt.sqrt(0.5 / t)
    return 0.5 * (pt.erfc((v * t - b) * scale) - pt.exp(2 * v * b) * pt.erfc((v * t + b) * scale))


def two_barriers(data, log_density):
    drift, bound = pm.Normal("drift"), pm.LogNormal("bound", 0, 0.3)
    t = data.rt - below("ndt", data.fastest, pm.LogNormal.dist(-2, 0.3))
    pm.Potential("times", log_density(t, data.sign * drift, bound).sum())


def race_density(t, v, a):
    b = a / 2
    return pt.log(b) - 1.5 * pt.log(t) - (b - v * t) ** 2 / (2 * t) + pt.log(wald_survivor(t, -v, b))


def wiener_density(t, v, a):
    """From a start midway, the series for short and for long times have one form, and three terms do."""
    u = t / a**2
    short = u < 1 / (2 * np.pi)
    q = pt.exp(-pt.switch(short, 1 / u, 4 * np.pi**2 * u))
    first = pt.switch(
        short, -0.5 * np.log(8 * np.pi) - 1.5 * pt.log(u) - 1 / (8 * u), np.log(np.pi) - np.pi**2 * u / 2
    )
    return v * a / 2 - v**2 * t / 2 - 2 * pt.log(a) + first + pt.log1p(5 * q**3 - 3 * q)


def correct_and_errors(data):
    """The drift meets correct responses only through each cell's count and sum."""
    cell, correct = getattr(data, "cell", np.zeros(len(data.rt), int)), data.response == 1
    return {
        "rt": data.rt[correct],
        "fastest": data.rt[correct].min(),
        "counts": np.bincount(cell, correct),
        "sums": np.bincount(cell, correct * data.rt),
        "error_rt": data.rt[~correct],
        **({"error_cell": cell[~correct]} if cell.any() else {}),
    }


def censored_wald(data, drift, drift_of_errors):
    b = pm.LogNormal("bound", 0, 0.3)
    ndt = below("ndt", data.fastest, pm.LogNormal.dist(-2, 0.3))
    t = data.rt - ndt
    by_cell = data.counts * (pt.log(b) + b * drift) - drift**2 * (data.sums - data.counts * ndt) / 2
    errors = pt.log(wald_survivor(pt.maximum(data.error_rt - ndt, 1e-9), drift_of_errors, b))
    pm.Potential("times", by_cell.sum() - (1.5 * pt.log(t) + b**2 / (2 * t)).sum() + errors.sum())
    return b, ndt


def one_subject(data):
    drift = pm.LogNormal("drift")
    censored_wald(data, drift, drift)


def hierarchy(data, subjects):
    """With 200 trials in a cell, the centred form is the faster one."""
    names = ("drift_conditionA", "drift_conditionB")
    mean_a, mean_b = (pm.Normal(name) for name in names)
    sd_a, sd_b = (pm.HalfStudentT(f"sd({name})", nu=3, sigma=2.5, initval=0.3) for name in names)
    rho = pm.Uniform(f"cor({','.join(names)})", -1, 1)  # LKJ(1) for two terms
    own_a = pm.Normal("own_a", mean_a, sd_a, shape=subjects)
    given_a = mean_b + rho * sd_b / sd_a * (own_a - mean_a)
    own_b = pm.Normal("own_b", given_a, sd_b * pt.sqrt(1 - rho**2))
    drift = pt.exp(pt.concatenate([own_a, own_b]))
    for name, value in zip(("bound", "ndt"), censored_wald(data, drift, drift[data.error_cell])):
        pm.Deterministic(f"{name}_Intercept", pt.log(value))


# Inter-response times


def one_rate(data):
    w = pm.Gamma("w", 0.5, 0.2, initval=1)
    pm.Potential("times", data.count * pt.log(w) - w * data.total)


def bouts(data, refractory):
    p, w = pm.Uniform("p"), pm.Gamma("w", 0.5, 0.2, initval=3)
    b, y = below("b", w, pm.Gamma.dist(0.5, 0.2)), data.irt
    if refractory:
        y = y - below("delta", data.shortest, pm.Exponential.dist(scale=0.5))
    pm.Potential("times", (pt.log((1 - p) * b + p * w * pt.exp((b - w) * y)) - b * y).sum())


def intervals(data):
    return {"irt": data.irt, "shortest": data.irt.min()}


# Learning


def bandit(data):
    rate, beta = pm.Uniform("rate"), pm.Exponential("beta", scale=5)

    def learn(second, reward, one, other, rate):
        return one + (1 - second) * rate * (reward - one), other + second * rate * (reward - other)

    start = pt.constant(0.5, dtype="float64")
    values = pytensor.scan(learn, [data.choice, data.reward], [start, start], [rate], return_updates=False)
    advantage = (2 * data.choice[1:] - 1) * (values[1] - values[0])[:-1]  # the first choice is a coin toss
    pm.Potential("choices", -pt.softplus(-beta * advantage).sum())


_CAREFUL = tuple({"adaptation": kind, "target_accept": 0.9} for kind in ("diag", "low_rank"))

PEERS = {
    "bart_4par": Peer(decisions, learner),
    "bart_3update": Peer(decisions, partial(learner, ratio=0.85)),
    "bart_3stationary": Peer(decision_counts, believer),
    "bart_2par": Peer(decision_counts, partial(informed, p_burst=0.15)),
    "wiener": Peer(signed_times, partial(two_barriers, log_density=wiener_density)),
    "cswald_crisk": Peer(signed_times, partial(two_barriers, log_density=race_density)),
    "cswald_simple": Peer(correct_and_errors, one_subject),
    "exponential": Peer(lambda data: {"count": 1.0 * len(data.irt), "total": data.irt.sum()}, one_rate),
    "biexponential": Peer(lambda data: {"irt": data.irt}, partial(bouts, refractory=False)),
    "berm": Peer(intervals, partial(bouts, refractory=True)),
    "rescorla_wagner": Peer(lambda data: {"choice": 1.0 * data.choice, "reward": data.reward}, bandit),
    "vignette": Peer(correct_and_errors, partial(hierarchy, subjects=5), _CAREFUL),
    "40_subjects": Peer(correct_and_errors, partial(hierarchy, subjects=40)),
}
