"""Lognormal response times: a simulator that calls SciPy, fitted by a PyMC model."""

from scipy import stats

from recoup import Column, Model, Parameter


def simulate(rng, design, median, sigma):
    return stats.lognorm(sigma, scale=median).rvs(design.trials, random_state=rng)


lognormal = Model(
    "lognormal",
    parameters=[
        Parameter("median", "lognormal(0, 1)", lower=0),
        Parameter("sigma", "exponential(mean = 1)", lower=0),
    ],
    columns=[Column("rt", "seconds")],
    simulate=simulate,
)


def with_pymc(data):
    import pymc as pm

    with pm.Model() as model:
        median = pm.LogNormal("median", 0, 1)
        sigma = pm.Exponential("sigma", 1)
        pm.LogNormal("rt", pm.math.log(median), sigma, observed=pm.Data("observed", data.rt))
    return model
