"""Models as users write them."""

import math

import numpy as np
import pytest
from model_tools import block, likelihood, simulate

from recoup.errors import RecoupError
from recoup.models import kernels
from recoup.models.model import Column, Model, Parameter
from recoup.numerics import full, log_sigmoid

TRIALS = {"choice": [0, 1, 1, 0, 1, 0, 0], "reward": [1, 0, 1, 1, 0, 0.5, 1]}
VALUES = {"rate": 0.3, "beta": 2.0}


def with_full(data, rate, beta):
    value = full(2, 0.5, like=rate)
    total = 0.0
    for choice, reward in zip(data.choice, data.reward):
        total += log_sigmoid(beta * (value[choice] - value[1 - choice]))
        value[choice] += rate * (reward - value[choice])
    return total


def log_choice(difference):
    return -math.log(1 + math.exp(-difference))


def with_zeros(data, rate, beta):
    value = np.zeros(2) + 0.5
    total = 0.0
    for choice, reward in zip(data.choice, data.reward):
        total += log_choice(beta * (value[choice] - value[1 - choice]))
        value[choice] += rate * (reward - value[choice])
    return total


def too_few_columns(rng, design, rate, beta):
    return np.zeros(design.trials)


def learner(log_likelihood):
    return Model(
        "learner",
        parameters=[Parameter("rate", "uniform(0, 1)"), Parameter("beta", "uniform(0, 9)")],
        columns=[Column("choice", "count"), Column("reward")],
        simulate=too_few_columns,
        log_likelihood=log_likelihood,
    )


@pytest.mark.parametrize(("function", "uses_differences"), [(with_full, False), (with_zeros, True)])
def test_a_learning_model_gets_its_gradient(function, uses_differences):
    model = learner(function)
    assert kernels.bind(model, [block(model, TRIALS)]).kernel.uses_differences == uses_differences
    value, gradient = likelihood(model, TRIALS)(VALUES)
    data = type("Data", (), TRIALS)
    assert value == pytest.approx(with_zeros(data, **VALUES), rel=1e-13)
    for name, slope in gradient.items():
        above, below = (with_zeros(data, **{**VALUES, name: VALUES[name] + step}) for step in (1e-5, -1e-5))
        assert slope == pytest.approx((above - below) / 2e-5, rel=1e-7)


@pytest.mark.parametrize("function", [with_full, with_zeros])
def test_choices_coded_one_and_two_raise_an_index_error(function):
    model = learner(function)
    bound = kernels.bind(model, [block(model, {"choice": [1, 2], "reward": [0, 1]})])
    with pytest.raises(IndexError):
        bound.gradients([[0.3, 2.0]])
    with pytest.raises(IndexError):
        bound.values([[[0.3], [2.0]]])


def test_blocks_of_unequal_length_keep_their_own_data_and_values():
    model = learner(with_full)
    parts = [{name: column[:rows] for name, column in TRIALS.items()} for rows in (7, 2, 5)]
    theta = np.random.default_rng(0).uniform(size=(3, 2, 11))
    found = kernels.bind(model, [block(model, part) for part in parts]).values(theta)
    expected = [
        [with_zeros(type("Data", (), part), *point) for point in points.T]
        for part, points in zip(parts, theta)
    ]
    np.testing.assert_allclose(found, expected, rtol=1e-13)


def test_a_simulator_must_return_every_column():
    with pytest.raises(RecoupError, match="must return choice, reward"):
        simulate(learner(with_full), VALUES, 5)
