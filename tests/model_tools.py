"""Short ways to simulate and evaluate a model, with nothing but the kernels."""

from types import SimpleNamespace

import numpy as np

from recoup.models import kernels, simulating
from recoup.models.catalogue import find_model


def block(model, columns, **settings):
    """Columns with the settings that the likelihood reads."""
    model = find_model(model)
    arrays = {column.name: np.array(columns[column.name], column.dtype, ndmin=1) for column in model.columns}
    rows = len(next(iter(arrays.values())))
    return {**arrays, **model.spread(model.complete_settings(settings, for_fit=True), rows)}


def as_data(model, columns, **settings):
    return SimpleNamespace(**block(model, columns, **settings))


def simulate(model, values, trials, seed=1, **settings):
    return simulating.simulate(
        find_model(model), np.random.default_rng(seed), {"trials": trials, **settings}, values
    )


def likelihood(model, columns, **settings):
    """A function from parameter values to the log-likelihood and its gradient, both from the duals."""
    model = find_model(model)
    bound = kernels.bind(model, [block(model, columns, **settings)])

    def at(values):
        theta = np.array([[values[name] for name in model.parameter_names]], dtype=float)
        (value,), (gradient,) = bound.gradients(theta)
        np.testing.assert_allclose(bound.values(theta[:, :, None])[0, 0], value, rtol=1e-9, atol=1e-9)
        return value, dict(zip(model.parameter_names, gradient))

    return at


def log_likelihood(model, columns, values, **settings):
    return likelihood(model, columns, **settings)(values)[0]


def climb(at, start, limits):
    """A local maximum over the parameters in `limits`, by L-BFGS-B: the values and the log-likelihood."""
    from scipy.optimize import minimize

    def downhill(point):
        value, gradient = at({**start, **dict(zip(limits, point))})
        return -value, [-gradient[name] for name in limits]

    result = minimize(
        downhill,
        [start[name] for name in limits],
        jac=True,
        method="L-BFGS-B",
        bounds=list(limits.values()),
        options={"ftol": 1e-14, "maxiter": 1000},
    )
    return {**start, **dict(zip(limits, result.x))}, -result.fun
