"""Whatever a likelihood does with its parameters, lanes and duals agree with plain Python."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

from recoup import Column, Model, Parameter
from recoup.models import kernels
from recoup.numerics import full, log_ndtr, log_softmax


def arithmetic(data, a, b):
    total = 0
    for x in data.x:
        total += -((x - a) ** 2) / b + abs(a - x) * max(a, 0.5) - min(1, b) + b**a + 2**a + float(+a)
    return total


def functions(data, a, b):
    return math.exp(a) + np.log(b) + math.lgamma(a) + math.erf(b) + np.tanh(a * b) + log_ndtr(a - data.x[0])


def state(data, a, b):
    value, recent, total = full(3, 0.5, like=a), [a, b], 0.0
    for trial, x in enumerate(data.x):
        total += log_softmax(value, trial % 3, b) + recent[trial % 2]
        value[trial % 3] += a * (x - value[trial % 3])
        recent[trial % 2] *= a
    return total


def branch(data, a, b):
    return a * data.x[0] if a > b else b * b


def equality(data, a, b):
    return a if a == b else b


def float_state(data, a, b):
    value = np.zeros(2)
    value[0] = a
    return np.log(np.exp(b * value).sum())


def constant(data, a, b):
    return data.x.sum()


@pytest.mark.parametrize(
    ("function", "uses_lanes", "uses_differences"),
    [
        *((function, True, False) for function in (arithmetic, functions, state, constant)),
        *((function, False, False) for function in (branch, equality)),
        (float_state, False, True),
    ],
)
def test_compiled_values_and_slopes_match_plain_python(function, uses_lanes, uses_differences):
    parameters = [Parameter(name, "uniform(0, 1)") for name in "ab"]
    model = Model(
        "m",
        parameters=parameters,
        columns=[Column("x")],
        simulate=lambda rng, design, a, b: 0,
        log_likelihood=function,
    )
    rng = np.random.default_rng(0)
    data = SimpleNamespace(x=rng.random(7))
    bound = kernels.bind(model, [vars(data)])
    assert (bound.kernel.uses_lanes, bound.kernel.uses_differences) == (uses_lanes, uses_differences)
    for count in (1, 2, 8, 9, 21):
        theta = rng.uniform(0.1, 0.9, (2, count))
        np.testing.assert_allclose(
            bound.values([theta])[0], [function(data, *p) for p in theta.T], rtol=1e-11
        )
    point = theta[:, 0]
    slopes = [(function(data, *(point + h)) - function(data, *(point - h))) / 2e-6 for h in 1e-6 * np.eye(2)]
    np.testing.assert_allclose(bound.gradients([point])[1][0], slopes, rtol=1e-6, atol=1e-8)
