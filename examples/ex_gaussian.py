"""Response times as the sum of a normal and an exponential part."""

from recoup import Column, Model, Parameter
from recoup.numerics import log, log_ndtr


def simulate(rng, design, mu, sigma, tau):
    return rng.normal(mu, sigma, design.trials) + rng.exponential(tau, design.trials)


def log_likelihood(data, mu, sigma, tau):
    total = -len(data.rt) * log(tau)
    for rt in data.rt:
        total += (mu - rt) / tau + 0.5 * (sigma / tau) ** 2 + log_ndtr((rt - mu) / sigma - sigma / tau)
    return total


ex_gaussian = Model(
    "ex_gaussian",
    parameters=[
        Parameter("mu", "lognormal(-0.8, 0.4)", lower=0),
        Parameter("sigma", "lognormal(-3, 0.5)", lower=0),
        Parameter("tau", "lognormal(-2, 0.6)", lower=0),
    ],
    columns=[Column("rt")],  # not "seconds", as the normal part can make a time negative
    simulate=simulate,
    log_likelihood=log_likelihood,
    derived={"mean_rt": "mu + tau", "sd_rt": "sqrt(sigma ** 2 + tau ** 2)"},
    independent_trials=True,
)
