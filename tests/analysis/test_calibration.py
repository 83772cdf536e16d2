import numpy as np
import pytest
from cubes import normal_cube
from scipy import stats

from recoup import analysis
from recoup.analysis.calibration import POINTS, band


def prior_cube(studies=1, replicates=500, parameters=("mu",), **fit):
    grid = {"study": list(range(studies)), "trials": [4]}
    fits = {"fit": {"prior_sd": 1} | fit}
    return normal_cube(grid, replicates=replicates, truth="prior", fits=fits, parameters=parameters)


@pytest.mark.parametrize("count", [100, 1000, 100_000])
def test_bands_hold_at_their_level(count):
    steps = np.random.default_rng(0).multinomial(count, np.diff([0, *POINTS, 1]), size=40_000)
    below, (lower, upper) = steps.cumsum(axis=1)[:, :-1], band(count, 0.05)
    left = ((below < lower) | (below > upper)).any(axis=1).mean()
    assert 0.04 < left < 0.05 + 4 * (0.05 * 0.95 / 40_000) ** 0.5  # counts are discrete, so a little under


@pytest.mark.parametrize("count", [1, 2, 5])
def test_bands_exist_for_the_smallest_studies(count):
    lower, upper = band(count, 0.01)
    assert ((lower <= count * POINTS) & (count * POINTS <= upper)).all()


@pytest.mark.parametrize("draws", [None, 100])
def test_correct_fits_fail_at_the_stated_rate(draws):
    cube = prior_cube(studies=1500, replicates=200, parameters=("a", "b", "c"))
    if draws:
        cube["rank"].values = np.random.default_rng(1).binomial(draws, cube["rank"]) / draws
        cube["ess"][:] = draws
    failed = 1 - analysis.calibration(cube)["fit_passed"].mean()
    assert failed == pytest.approx(0.05, abs=3 * (0.05 * 0.95 / 1500) ** 0.5)


@pytest.mark.parametrize("fault", [{"prior_sd": 0.5}, {"shift": 0.2}])
def test_a_wrong_prior_and_a_shifted_likelihood_fail(fault):
    assert not analysis.calibration(prior_cube(studies=5, **fault))["fit_passed"].any()


def test_a_stuck_sampler_fails_although_it_admits_its_low_ess():
    cube = prior_cube()
    cube["rank"].values = np.random.default_rng(1).binomial(1, cube["rank"]).astype(float)
    cube["ess"][:] = 1
    assert not analysis.calibration(cube)["fit_passed"].any()


def test_only_the_log_likelihood_catches_a_fit_that_ignores_the_data():
    cube = prior_cube()
    truths, observed = cube["truth"].to_numpy(), cube["estimate"].to_numpy() * 5 / 4
    cube["rank"].values = stats.norm.cdf(truths)
    distance = abs(truths - observed)
    worse = stats.norm.cdf(observed - distance) + stats.norm.sf(observed + distance)
    cube["loglik_rank"] = cube["status"].dims, worse[..., 0]
    found = analysis.calibration(cube)
    assert dict(zip(found["quantity"], found["passed"])) == {"mu": True, "log-likelihood": False}
    assert not found["fit_passed"].any()


def test_fixed_truths_are_not_tested():
    assert analysis.calibration(normal_cube()).empty
