"""One set of known posteriors, which every estimator must get right."""

from dataclasses import dataclass, field

import numpy as np
import pytest
from fitting import by_name, fit_record
from scipy import stats
from toy_models import normal_mean, ordered, shifted

from recoup.estimators.catalogue import methods

POINT_METHODS = ("mle", "map")
SAMPLERS = [name for name in methods() if name not in POINT_METHODS]
SETTINGS = {"slice": {"iterations": 40_000, "burn_in": 1000}, "pymc": {"chains": 2, "draws": 2000}}


@dataclass
class Case:
    model: object
    data: dict
    exact: dict
    """Each parameter's marginal posterior."""
    keys: dict = field(default_factory=dict)


def conjugate():
    y = np.random.default_rng(1).normal(1, 1, 12)
    variance = 1 / (12 + 1 / 4)
    return Case(normal_mean, {"y": y}, {"m": stats.norm(y.sum() * variance, variance**0.5)})


def at_a_bound():
    y = np.random.default_rng(2).normal(-0.2, 1, 25)
    limits = (np.array([0, 3]) - y.mean()) * 5
    exact = stats.truncnorm(*limits, y.mean(), 1 / 5)
    return Case(normal_mean, {"y": y}, {"m": exact}, {"priors": {"m": "uniform(0, 3)"}})


def constrained():
    # Flat on the triangle: high is Beta(2, 1) whatever the data say about low / high.
    return Case(ordered, {"hit": [1] * 6 + [0] * 4}, {"high": stats.beta(2, 1)})


def capped():
    t = 0.5 + np.random.default_rng(3).standard_exponential(10)
    grid = np.linspace(0, t.min(), 20_001)
    exact = stats.rv_histogram((np.exp(9 * grid[1:]), grid), density=True)
    return Case(shifted, {"t": t}, {"shift": exact})


def regression():
    rng = np.random.default_rng(4)
    x = rng.normal(3, 1, 15)
    y = 1 + 0.5 * x + rng.normal(size=15)
    design = np.column_stack([np.ones(15), x])
    # The prior of the intercept applies at the mean of x.
    centring = np.array([[1, x.mean()], [0, 1]])
    covariance = np.linalg.inv(design.T @ design + centring.T @ np.diag([1 / 4, 4]) @ centring)
    marginals = map(stats.norm, covariance @ design.T @ y, np.sqrt(covariance.diagonal()))
    return Case(
        normal_mean, {"y": y, "x": x}, dict(zip(["m_Intercept", "m_x"], marginals)), {"formula": "m ~ x"}
    )


def hierarchy(true_sd, trials):
    rng = np.random.default_rng(5)
    y = rng.normal(0.5, true_sd, (8, 1)) + rng.normal(size=(8, trials))
    edges_m, edges_sd = np.linspace(-4, 5, 1801), np.linspace(0, 5, 2001)
    m, sd = np.meshgrid(*((edges[1:] + edges[:-1]) / 2 for edges in (edges_m, edges_sd)), indexing="ij")
    variance, means = sd**2 + 1 / trials, y.mean(axis=1)
    squares = 8 * (means.var() + (m - means.mean()) ** 2)
    density = np.exp(-(m**2) / 8 - sd**2 / 2 - squares / variance / 2 - 4 * np.log(variance))
    exact = {
        "m_Intercept": stats.rv_histogram((density.sum(axis=1), edges_m), density=True),
        "sd(m_Intercept)": stats.rv_histogram((density.sum(axis=0), edges_sd), density=True),
    }
    data = {"y": y.ravel(), "id": np.repeat(list("abcdefgh"), trials)}
    return Case(normal_mean, data, exact, {"formula": "m ~ 1 + (1 | id)", "priors": {"sd": "halfnormal(1)"}})


CASES = {
    "conjugate": conjugate,
    "at_a_bound": at_a_bound,
    "constrained": constrained,
    "capped": capped,
    "regression": regression,
    "strong_hierarchy": lambda: hierarchy(1.0, 200),
    "funnel": lambda: hierarchy(0.0, 5),
}


@pytest.mark.parametrize("method", SAMPLERS)
@pytest.mark.parametrize("name", CASES)
def test_samplers_match_the_exact_posterior(name, method):
    case = CASES[name]()
    record = fit_record(case.model, case.data, method=method, **case.keys, **SETTINGS.get(method, {}))
    # A centred sampler, and one without our coordinates, may need longer in a funnel.
    assert record.status == "ok" or (name == "funnel" and method in ("slice", "pymc")), record.message
    for parameter, exact in case.exact.items():
        found = {
            key: by_name(record, key)[parameter] for key in ("estimate", "sd", "lower", "median", "upper")
        }
        kurtosis = stats.kurtosis(exact.ppf(np.arange(0.5, 5000) / 5000))
        # Chains can beat independent draws on the mean, but not on the spread or the tails.
        ess = min(by_name(record, "ess")[parameter], 400)
        assert found["estimate"] == pytest.approx(exact.mean(), abs=4 * exact.std() / ess**0.5)
        assert found["sd"] == pytest.approx(exact.std(), rel=4 * ((kurtosis + 2) / (4 * ess)) ** 0.5)
        for key, p in (("lower", 0.025), ("median", 0.5), ("upper", 0.975)):
            assert exact.cdf(found[key]) == pytest.approx(p, abs=4 * (p * (1 - p) / ess) ** 0.5)


@pytest.mark.parametrize("name", ["conjugate", "regression"])
def test_map_of_a_normal_posterior_is_its_mean_and_sd(name):
    case = CASES[name]()
    record = fit_record(case.model, case.data, method="map", **case.keys)
    for parameter, exact in case.exact.items():
        found = [by_name(record, key)[parameter] for key in ("estimate", "sd", "lower", "upper")]
        assert found == pytest.approx([exact.mean(), exact.std(), *exact.interval(0.95)], rel=1e-5)


def test_mle_is_the_sample_mean_with_its_standard_error():
    case = conjugate()
    y = case.data["y"]
    record = fit_record(case.model, case.data, method="mle")
    assert record.values["estimate"] == pytest.approx([y.mean()])
    assert record.values["sd"] == pytest.approx([12**-0.5], rel=1e-5)
    assert record.values["loglik"] == pytest.approx(-6 * y.var())
    assert record.values["bic"] == pytest.approx(np.log(12) + 12 * y.var())


def test_mle_on_a_cap_has_an_exponential_error():
    case = capped()
    fastest = case.data["t"].min()
    record = fit_record(case.model, case.data, method="mle")
    found = [record.values[key][0] for key in ("estimate", "sd", "lower", "upper")]
    assert record.status == "ok"
    assert found == pytest.approx([fastest, 1 / 10, fastest - np.log(20) / 10, fastest], rel=1e-12)


@pytest.mark.parametrize("method", POINT_METHODS)
@pytest.mark.parametrize(("name", "status"), [("at_a_bound", "boundary"), ("constrained", "singular")])
def test_a_maximum_without_standard_errors_is_flagged(method, name, status):
    case = CASES[name]()
    record = fit_record(case.model, case.data, method=method, **case.keys)
    assert record.status == status
    assert np.isnan(record.values["sd"]).all()


@pytest.mark.parametrize("method", ["auto", "nuts", "slice"])
def test_information_criteria_use_the_maximum_likelihood(method):
    case = conjugate()
    record = fit_record(case.model, case.data, method=method)
    assert record.values["loglik"] == pytest.approx(-6 * case.data["y"].var(), abs=1e-4)
