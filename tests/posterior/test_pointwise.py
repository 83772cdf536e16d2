import numpy as np
import pytest
from scipy import stats

from recoup.execution.replicate import estimate_replicate, simulate_replicate
from recoup.posterior import pointwise
from recoup.posterior.pointwise import pointwise_log_likelihood
from recoup.study import Study

HIERARCHY = {
    "model": "wiener",
    "design": {"subjects": 3, "trials": 20, "within": {"side": ["a", "b"]}, "deadline": 0.9},
    "formula": ["drift ~ side + (1 | id)"],
    "truth": {"drift_Intercept": 1, "drift_sideb": 0.5, "sd(drift_Intercept)": 0.3, "bound": 1.5, "ndt": 0.2},
}
BALLOONS = {"trials": 30, "p_burst": 0.15}
REPEATS = {"model": "bart_2par", "design": BALLOONS, "truth": {"gamma": 1.4, "beta": 0.6}}
LEARNING = {
    "model": "bart_4par",
    "design": {**BALLOONS, "subjects": 3},
    "truth": {"gamma": 1.4, "beta": 0.6, "alpha": 8, "mu": 10},
}


def fitted(generate):
    cell = Study(generate=generate).cells[0]
    return estimate_replicate(cell, "default", simulate_replicate(cell, 1, 1))[1:]


@pytest.mark.parametrize(("generate", "units"), [(HIERARCHY, 120), (REPEATS, 30), (LEARNING, 3)])
def test_units_sum_to_the_likelihood(generate, units, monkeypatch):
    posterior, draws = fitted(generate)
    monkeypatch.setattr(pointwise, "_CHUNK", 2 * draws.values.shape[1])
    by_unit = pointwise_log_likelihood(posterior, draws.values)
    assert len(by_unit) == units
    whole = posterior.likelihood.values(posterior.structure.theta(draws.values)).sum(axis=0)
    np.testing.assert_allclose(by_unit.sum(axis=0), whole, rtol=1e-8)


def test_trials_keep_their_order():
    posterior, draws = fitted({"model": "exponential", "design": {"trials": 9}, "truth": {"w": 2}})
    expected = stats.expon.logpdf(posterior.data["irt"][:, None], scale=1 / draws.values[0])
    np.testing.assert_allclose(pointwise_log_likelihood(posterior, draws.values), expected, atol=1e-9)
