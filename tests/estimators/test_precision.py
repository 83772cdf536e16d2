"""`auto` against quadrature where it is most likely to miss a region: few trials, bounds and thin ridges."""

import numpy as np
import pytest
from fitting import prepare

from recoup.execution.summary import summarise
from recoup.models.catalogue import MODELS
from recoup.models.kernels import simulate

BART = {"p_burst": 0.15}
CASES = {
    "few trials": ("bart_2par", {**BART, "trials": 10}, {"gamma": 1.4, "beta": 0.6}),
    "near a bound": ("bart_2par", {**BART, "trials": 60}, {"gamma": 0.4, "beta": 9.5}),
    "ridge": ("bart_3stationary", {**BART, "trials": 90}, {"gamma": 1.4, "beta": 0.6, "p_belief": 0.2}),
    "flat": ("bart_3update", {**BART, "trials": 30}, {"gamma": 1.4, "beta": 0.6, "mu": 6}),
    "cap": ("wiener", {"trials": 15}, {"drift": 1, "bound": 1, "ndt": 0.2, "zr": 0.5, "s": 1}),
    "mixture": ("biexponential", {"trials": 60}, {"p": 0.7, "w": 3, "b": 0.1}),
}
DATA_SETS = 5


def by_quadrature(posterior, points):
    """Means, SDs and 95% limits on a grid that closes in on the posterior, from likelihood and priors."""
    model, specification = posterior.model, posterior.prior.specification
    names = posterior.structure.names
    ranges = [specification.priors[name].quantile(np.array([1e-9, 1 - 1e-7])) for name in names]
    for count in (40, 40, points):
        # Even in the logarithm where a parameter is positive.
        edges = [
            (np.geomspace if low > 0 and high > 50 * low else np.linspace)(low, high, count + 1)
            for low, high in ranges
        ]
        axes = [(edge[1:] + edge[:-1]) / 2 for edge in edges]
        values = {**specification.fixed, **dict(zip(names, np.meshgrid(*axes, indexing="ij")))}
        theta = np.array(np.broadcast_arrays(*(values[name] for name in model.parameter_names)))
        log_density = posterior.likelihood.values(theta.reshape(1, len(theta), -1)).reshape(theta.shape[1:])
        for name, widths in zip(names, np.meshgrid(*map(np.diff, edges), indexing="ij")):
            log_density += specification.priors[name].log_density(values[name]) + np.log(widths)
            if below := model.parameter(name).below:
                log_density[values[name] >= values[below]] = -np.inf
        mass = np.exp(np.nan_to_num(log_density - np.nanmax(log_density), nan=-np.inf))
        marginals = [
            mass.sum(axis=tuple(set(range(len(names))) - {i})) / mass.sum() for i in range(len(names))
        ]
        spans = [np.flatnonzero(marginal > 1e-9)[[0, -1]] for marginal in marginals]
        ranges = [
            (edge[max(first - 2, 0)], edge[min(last + 3, count)]) for edge, (first, last) in zip(edges, spans)
        ]
    means = np.array([marginal @ axis for marginal, axis in zip(marginals, axes)])
    sds = np.array(
        [np.sqrt(marginal @ (axis - mean) ** 2) for marginal, axis, mean in zip(marginals, axes, means)]
    )
    limits = [
        np.interp([0.025, 0.975], [0, *marginal.cumsum()], edge) for marginal, edge in zip(marginals, edges)
    ]
    return means, sds, np.transpose(limits)


@pytest.mark.parametrize("case", CASES)
def test_default_fit_is_as_precise_as_promised(case):
    name, design, truth = CASES[case]
    known = {key: value for key, value in design.items() if key != "trials"}
    errors = []
    for seed in range(DATA_SETS):
        rng = np.random.default_rng(seed)
        applied, posterior = prepare(name, simulate(MODELS[name], rng, design, truth), design=known)
        means, sds, limits = by_quadrature(posterior, 400 if len(applied.structure.names) == 2 else 130)
        for _ in range(4):
            record = summarise(applied, posterior, applied.fit.estimate(posterior, rng))
            assert record.status == "ok"
            found = [record.values[key] for key in ("estimate", "sd", "lower", "upper")]
            errors.append((np.array(found) - [means, sds, *limits]) / sds)
    mean, sd, lower, upper = np.sqrt(np.mean(np.square(errors), axis=(0, 2)))
    assert mean < 0.07
    assert np.abs(errors)[:, 0].max() < 0.25
    assert sd < 0.1
    assert max(lower, upper) < 0.2
