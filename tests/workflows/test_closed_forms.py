"""Whole studies of a normal mean, against their closed forms."""

import numpy as np
import pytest
from normal_mean import NORMAL, generate, log_likelihood, normal_mean, simulate
from scipy import stats

import recoup
from recoup import Parameter, analysis
from recoup.study.outputs import PARAMETER_MEASURES

REPLICATES, TRIALS = 2000, 4
SHRINK = TRIALS / (TRIALS + 1)
SD, SE, BIAS = (TRIALS + 1) ** -0.5, SHRINK / TRIALS**0.5, 2 * (SHRINK - 1)  # at a true mean of 2
HALF = 1.96 * SD
COVERAGE = stats.norm(BIAS, SE).cdf(HALF) - stats.norm(BIAS, SE).cdf(-HALF)

# Each measure's value, and its Monte Carlo error for one replicate.
FIXED = {
    "mean": (2 + BIAS, SE),
    "median": (2 + BIAS, SE * np.sqrt(np.pi / 2)),
    "bias": (BIAS, SE),
    "relative_bias": (BIAS / 2, SE / 2),
    "empirical_se": (SE, SE / np.sqrt(2)),
    "rmse": (np.hypot(BIAS, SE), SE * np.sqrt(SE**2 / 2 + BIAS**2) / np.hypot(BIAS, SE)),
    "sd_ratio": (SD / SE, SD / SE / np.sqrt(2)),
    "coverage": (COVERAGE, np.sqrt(COVERAGE * (1 - COVERAGE))),
    "mean_lower": (2 + BIAS - HALF, SE),
    "mean_upper": (2 + BIAS + HALF, SE),
}
SAMPLED = {
    "bias": (0, SD),
    "rmse": (SD, SD / np.sqrt(2)),
    "coverage": (0.95, np.sqrt(0.95 * 0.05)),
    "truth_sd": (1, 1 / np.sqrt(2)),
    "correlation": (np.sqrt(SHRINK), 1 - SHRINK),
    "reliability": (SHRINK, 2 * np.sqrt(SHRINK) * (1 - SHRINK)),
    "slope": (1, np.sqrt((1 - SHRINK) / SHRINK)),
}
# The same in every replicate, but for the sampler's error.
CONSTANT = {"mean_sd": SD, "interval_width": 2 * HALF, "contraction": SHRINK}


def run(source, replicates, **keys):
    return recoup.run({"seed": 1, "replicates": replicates, "generate": source, **keys}, workers=1)


@pytest.fixture(scope="module")
def cube():
    return run(generate(TRIALS), REPLICATES, grid={"mu": [2, "prior"]})


@pytest.mark.parametrize(("cell", "name"), [*((0, name) for name in FIXED), *((1, name) for name in SAMPLED)])
def test_a_measure_and_its_error(cube, cell, name):
    value, error = (FIXED, SAMPLED)[cell][name]
    found = analysis.measure(cube, name).iloc[cell]
    assert found["value"] == pytest.approx(value, abs=4 * error / np.sqrt(REPLICATES))
    assert found["mcse"] == pytest.approx(error / np.sqrt(REPLICATES), rel=0.2)


def test_the_other_measures(cube):
    fixed, sampled = (row for _, row in analysis.recovery(cube).iterrows())
    for name, value in CONSTANT.items():
        assert fixed[name] == pytest.approx(value, rel=0.01)
    spearman = 6 / np.pi * np.arcsin(np.sqrt(SHRINK) / 2)
    assert sampled["rank_correlation"] == pytest.approx(spearman, abs=4 * sampled["rank_correlation_mcse"])
    assert 0 < fixed["sampler_noise"] < (SD / SE) ** 2 / 400
    assert {*FIXED, *SAMPLED, *CONSTANT, "rank_correlation", "sampler_noise"} == set(PARAMETER_MEASURES)


def test_the_power_curve_of_each_decision_rule():
    asked = {
        "probability": "mu > 0",
        "interval": "mu != 0",
        "rope": {"test": "mu = 0", "rope": 0.6},
        "bayes_factor": {"test": "mu != 0", "bayes_factor": 3},
    }
    grid = {"mu": [0, 0.3], "trials": [10, 40, 160]}
    table = analysis.power(run(generate(), 400, grid=grid, fit={"a": {"hypotheses": asked}}))
    assert len(table) == 24
    for row in table.itertuples():
        # The posterior's mean, in its own SDs.
        z = stats.norm(row.mu * row.trials / np.sqrt(row.trials + 1), np.sqrt(row.trials / (row.trials + 1)))
        inside = max(0.6 * np.sqrt(row.trials + 1) - 1.96, 0)
        evident = np.sqrt(np.log(9 * (row.trials + 1)))
        exact = {
            "probability": z.sf(1.645),
            "interval": z.sf(1.96) + z.cdf(-1.96),
            "rope": z.cdf(inside) - z.cdf(-inside),
            "bayes_factor": z.sf(evident) + z.cdf(-evident),
        }[row.hypothesis]
        assert stats.binomtest(round(row.rate * 400), 400, exact).pvalue > 0.01 / 24, row
        assert (row.meaning == "power") == (row.mu > 0 or row.hypothesis == "rope")


def test_the_power_of_the_two_stage_fit_is_that_of_the_t_test():
    source = {
        "model": NORMAL,
        "design": {"subjects": 4, "trials": 2},
        "formula": "mu ~ 1 + (1 | id)",
        "truth": {"sd(mu_Intercept)": 0.5**0.5},
    }
    fit = {"two_stage": True, "method": "mle", "starts": 1, "hypotheses": {"h": "mu_Intercept > 0"}}
    for row in analysis.power(run(source, 600, grid={"mu_Intercept": [0, 1]}, fit={"t": fit})).itertuples():
        exact = stats.nct.sf(stats.t.ppf(0.95, 3), 3, 2 * row.mu_Intercept)
        assert stats.binomtest(round(row.rate * 600), 600, exact).pvalue > 0.001


def passed(cube):
    return analysis.calibration(cube).groupby("fit")["fit_passed"].all().to_dict()


def test_calibration_passes_a_correct_model_at_its_stated_rate():
    table = analysis.calibration(run(generate(truth="prior"), 50, grid={"trials": range(1, 101)}))
    alarms = (~table.groupby("trials")["fit_passed"].all()).sum()
    assert stats.binomtest(alarms, 100, 0.05, alternative="greater").pvalue > 0.01


def shifted_log_likelihood(data, mu):
    return log_likelihood(data, mu - 0.2)


def test_calibration_fails_a_wrong_prior_and_a_shifted_likelihood():
    shifted = normal_mean("shifted", log_likelihood=shifted_log_likelihood)
    fits = {
        "right": {},
        "wrong_prior": {"priors": {"mu": "normal(0, 0.4)"}},
        "shifted": {"model": shifted, "targets": {"mu": "mu"}},
    }
    found = passed(run(generate(TRIALS, truth="prior"), 400, fit=fits))
    assert found == {"right": True, "wrong_prior": False, "shifted": False}


def simulate_sum(rng, design, a, b):
    return simulate(rng, design, a + b)


def log_likelihood_of_sum(data, a, b):
    return log_likelihood(data, a + b)


def test_calibration_fails_a_sampler_that_is_stuck_on_a_ridge():
    parts = [Parameter(name, "normal(0, 1)") for name in "ab"]
    ridge = normal_mean(
        "ridge", parameters=parts, simulate=simulate_sum, log_likelihood=log_likelihood_of_sum
    )
    stuck = {"method": "slice", "iterations": 200, "burn_in": 100, "start": {"a": 0, "b": 0}}
    source = generate(5000, model=ridge, truth="prior")
    assert passed(run(source, 200, fit={"auto": {}, "stuck": stuck})) == {"auto": True, "stuck": False}
