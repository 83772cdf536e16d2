import numpy as np
import pytest
from fitting import prepare

from recoup.estimators.bfgs import climb, curvature, laplace_factor
from recoup.models.catalogue import MODELS
from recoup.models.simulating import simulate


@pytest.fixture(scope="module")
def density():
    truth = {"gamma": 1.4, "beta": 0.6, "alpha": 10, "mu": 20}
    data = simulate(MODELS["bart_4par"], np.random.default_rng(0), {"trials": 300, "p_burst": 0.15}, truth)
    return prepare("bart_4par", data)[1].unbounded.density


def test_climbs_from_all_over_the_prior_end_at_one_stationary_point(density):
    positions, heights = climb(density, np.random.default_rng(1).standard_normal((10, 4)), 1e-10)
    assert np.ptp(heights) < 1e-6
    assert curvature(density, positions[0], 4)[0] == pytest.approx(np.zeros(4), abs=1e-3)


def test_the_laplace_factor_inverts_the_curvature(density):
    mode = climb(density, np.zeros((1, 4)), 1e-10)[0][0]
    expected = np.linalg.cholesky(np.linalg.inv(curvature(density, mode, 4)[1] + 0.1 * np.eye(4)))
    assert laplace_factor(density, mode, 4) == pytest.approx(expected)
