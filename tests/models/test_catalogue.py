"""What must hold for every built-in model."""

import model_equations
import numpy as np
import pytest
from model_tools import as_data, block, likelihood, log_likelihood, simulate

from recoup.expressions import Expression
from recoup.models import kernels, simulating
from recoup.models.catalogue import MODELS

BALLOONS = {"gamma": 1.4, "beta": 0.6, "alpha": 15, "mu": 20, "p_belief": 0.2}
CHOICES = {"drift": 1.2, "bound": 1.4, "ndt": 0.3, "zr": 0.4, "s": 1.1}
BOUTS = {"p": 0.7, "w": 3, "b": 0.3, "delta": 0.17}
RISKS = {"phi": 0.1, "eta": 0.01, "rho": 0.01, "tau": 4, "lam": 1.5}
ARMS = {"b": 0.3, "eps": 0.4, "rate": 0.3, "beta": 3, "rate_c": 0.2, "beta_c": 0.8}

CASES = [
    *((name, ARMS, {}) for name in MODELS if name.startswith("bandit")),
    *((name, BALLOONS | RISKS, {"p_burst": 0.15}) for name in MODELS if name.startswith("bart")),
    ("cswald_simple", CHOICES, {"censoring_mean": 3.0}),
    ("cswald_simple", CHOICES, {"censoring_mean": 3.0, "deadline": 1.5}),
    *(
        (name, CHOICES, settings)
        for name in ("cswald_crisk", "wiener")
        for settings in ({}, {"deadline": 0.7}, {"deadline": 1.3})
    ),
    *(
        (name, BOUTS, settings)
        for name in ("exponential", "biexponential", "berm")
        for settings in ({}, {"tick": 0.1})
    ),
]
each_case = pytest.mark.parametrize(
    ("name", "truth", "settings"),
    [
        pytest.param(
            name, {key: values[key] for key in MODELS[name].parameter_names}, settings, id=f"{name}{settings}"
        )
        for name, values, settings in CASES
    ],
)


def test_no_model_is_left_out():
    assert {name for name, *_ in CASES} == set(MODELS)


@each_case
@pytest.mark.parametrize("trials", [1, 8, 203])
def test_the_likelihood_follows_its_equations(name, truth, settings, trials):
    columns = simulate(name, truth, trials, **settings)
    expected = getattr(model_equations, name)(as_data(name, columns, **settings), **truth)
    assert log_likelihood(name, columns, truth, **settings) == pytest.approx(expected, rel=1e-10)


@each_case
def test_gradients_are_exact(name, truth, settings):
    columns = simulate(name, truth, 100, **settings)
    assert not kernels.bind(MODELS[name], [block(name, columns, **settings)]).kernel.uses_differences
    at = likelihood(name, columns, **settings)
    for key, slope in at(truth)[1].items():
        step = 1e-6 * truth[key]
        above, below = (at({**truth, key: truth[key] + change})[0] for change in (step, -step))
        assert slope == pytest.approx((above - below) / (2 * step), rel=1e-5, abs=1e-5)


@each_case
def test_the_simulator_draws_from_the_likelihood(name, truth, settings):
    """The likelihood ratio of nearby values to the truth averages 1 over the model's own data."""
    model, rng = MODELS[name], np.random.default_rng(5)
    if model.independent_trials:
        columns = simulate(name, truth, 200_000, **settings)
        sets = [
            {key: column[row : row + 200] for key, column in columns.items()}
            for row in range(0, 200_000, 200)
        ]
    else:
        sets = [simulating.simulate(model, rng, {"trials": 200, **settings}, truth) for _ in range(1000)]
    bound = kernels.bind(model, [block(name, columns, **settings) for columns in sets])
    theta = np.tile([float(value) for value in truth.values()], (len(sets), 1))
    for index, key in enumerate(truth):
        nearby = theta.copy()
        nearby[:, index] *= 1.005  # upwards, so that a moved edge admits no data that the truth excludes
        ratios = np.exp(np.diff(bound.values(np.stack([theta, nearby], axis=2))))
        assert abs(ratios.mean() - 1) < 4 * ratios.std() / np.sqrt(len(sets)), key


@each_case
def test_a_seed_fixes_the_data(name, truth, settings):
    first, again, other = (simulate(name, truth, 50, seed, **settings) for seed in (1, 1, 2))
    np.testing.assert_equal(first, again)
    assert any((first[key] != other[key]).any() for key in first)


@each_case
def test_simulated_data_break_no_rule_and_no_cap(name, truth, settings):
    data = as_data(name, simulate(name, truth, 5000, **settings), **settings)
    assert not any(rule.broken(data).any() for rule in MODELS[name].rules)
    assert all(truth[p.name] < p.cap(data) for p in MODELS[name].parameters if p.cap)


@each_case
def test_independent_trials_add_up(name, truth, settings):
    model, columns = MODELS[name], simulate(name, truth, 60, **settings)
    rows = [
        block(name, {key: column[row] for key, column in columns.items()}, **settings) for row in range(60)
    ]
    by_row = kernels.bind(model, rows).gradients([list(truth.values())] * 60)[0].sum()
    whole = log_likelihood(name, columns, truth, **settings)
    assert (by_row == pytest.approx(whole, rel=1e-11)) == model.independent_trials


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_expressions_use_names_that_exist(model):
    for source, conversions in model.conversions.items():
        assert conversions.keys() <= set(model.parameter_names)
        known = {*MODELS[source].parameter_names, *MODELS[source].all_settings}
        assert all(Expression(text).names <= known for text in conversions.values())
    assert all(Expression(text).names <= set(model.parameter_names) for text in model.derived.values())
    assert set(model.identified_up_to_scale) <= set(model.parameter_names)
