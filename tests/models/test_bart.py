import model_equations
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from model_tools import as_data, likelihood, log_likelihood, simulate

from recoup.models.catalogue import MODELS

NAMES = ["bart_2par", "bart_3update", "bart_3stationary", "bart_4par"]
VALUES = {"gamma": 1.4, "beta": 0.6, "alpha": 15, "mu": 20, "p_belief": 0.2}


def expected(name, columns, values, **settings):
    own = {key: values[key] for key in MODELS[name].parameter_names}
    return getattr(model_equations, name)(as_data(name, columns, **settings), **own)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("pumps", "burst"),
    [([0, 0, 0, 4], [0, 0, 0, 1]), ([0], [0]), ([128, 7, 8, 9, 300, 16], [0, 0, 1, 1, 1, 0])],
    ids=["no pumps at first", "no pumps at all", "long balloons"],
)
def test_odd_balloons(name, pumps, burst):
    columns, p_burst = {"pumps": pumps, "burst": burst}, np.linspace(0.01, 0.3, len(pumps))
    value, gradient = likelihood(name, columns, p_burst=p_burst)(VALUES)
    assert value == pytest.approx(expected(name, columns, VALUES, p_burst=p_burst), rel=1e-11)
    assert np.isfinite(list(gradient.values())).all()


@pytest.mark.parametrize("name", NAMES)
@given(
    gamma=st.floats(0.01, 10), beta=st.floats(0.01, 10), mu=st.floats(0.1, 40), ratio=st.floats(0.02, 0.98)
)
def test_the_whole_prior_range(name, gamma, beta, mu, ratio):
    columns = {"pumps": [3, 0, 120, 11, 1, 8], "burst": [1, 0, 0, 1, 0, 0]}
    values = {"gamma": gamma, "beta": beta, "mu": mu, "alpha": ratio * mu, "p_belief": ratio}
    value, gradient = likelihood(name, columns, p_burst=0.1)(values)
    assert value == pytest.approx(expected(name, columns, values, p_burst=0.1), rel=1e-10)
    assert np.isfinite(list(gradient.values())).all()


def test_a_burst_probability_for_each_balloon():
    p_burst = np.tile([0.05, 0.3], 10_000)
    columns = simulate("bart_2par", VALUES, len(p_burst), p_burst=p_burst)
    for chance in (0.05, 0.3):
        pumps, bursts = (column[p_burst == chance].sum() for column in columns.values())
        assert abs(bursts - chance * pumps) < 4 * np.sqrt(pumps * chance * (1 - chance))
    assert log_likelihood("bart_2par", columns, VALUES, p_burst=p_burst) == pytest.approx(
        expected("bart_2par", columns, VALUES, p_burst=p_burst), rel=1e-11
    )
