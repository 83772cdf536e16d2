"""The normal-mean model: its cells are independent repeats of one study, whose spread checks the errors."""

import numpy as np
import pytest
from cubes import Z, mark, normal_cube
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from recoup import analysis
from recoup.errors import RecoupError
from recoup.study.outputs import HYPOTHESIS_MEASURES, PARAMETER_MEASURES

STUDIES, REPLICATES = 400, 400
REPEATS = {"study": list(range(STUDIES))}

# 25 trials and a normal(0, 0.4) prior: the posterior mean is 0.8 of the sample mean.
BIAS, SE, SD = -0.1, 0.16, 0.032**0.5
FIXED = {
    "mean": 0.4,
    "median": 0.4,
    "bias": BIAS,
    "relative_bias": -0.2,
    "empirical_se": SE,
    "rmse": np.hypot(BIAS, SE),
    "sd_ratio": SD / SE,
    "coverage": np.diff(stats.norm.cdf([-Z * SD, Z * SD], BIAS, SE))[0],
    "mean_lower": 0.4 - Z * SD,
    "mean_upper": 0.4 + Z * SD,
    "sampler_noise": SD**2 / 1000 / SE**2,
    "power": stats.norm.sf(stats.norm.ppf(0.95) * SD, 0.4, SE),
}
# Standard normal truths, and one trial with a flat prior.
SAMPLED = {
    "bias": 0,
    "empirical_se": 1,
    "rmse": 1,
    "truth_sd": 1,
    "correlation": 0.5**0.5,
    "rank_correlation": 6 / np.pi * np.arcsin(0.5**0.5 / 2),
    "reliability": 0.5,
    "slope": 0.5,
}


@pytest.fixture(scope="module")
def fixed():
    return normal_cube(REPEATS, replicates=REPLICATES, fits={"shrunk": {"prior_sd": 0.4}})


@pytest.fixture(scope="module")
def sampled():
    return normal_cube(REPEATS | {"trials": [1]}, replicates=REPLICATES, truth="prior")


def assert_agrees(values, errors, expected):
    """Ratios and roots are biased by about 1 / REPLICATES of their size."""
    spread = values.std()
    assert values.mean() == pytest.approx(
        expected, abs=4 * spread / len(values) ** 0.5 + abs(expected) / REPLICATES
    )
    assert (errors**2).mean() ** 0.5 == pytest.approx(spread, rel=4 / (2 * len(values)) ** 0.5)


def test_the_study_file_knows_every_measure():
    assert set(analysis.MEASURES) == {*PARAMETER_MEASURES, *HYPOTHESIS_MEASURES}


@pytest.mark.parametrize("name", FIXED)
def test_measures_and_their_errors_with_fixed_truths(fixed, name):
    found = analysis.measure(fixed, name)
    assert_agrees(found["value"], found["mcse"], FIXED[name])


@pytest.mark.parametrize("name", SAMPLED)
def test_measures_and_their_errors_with_sampled_truths(sampled, name):
    found = analysis.measure(sampled, name, "mu")
    assert_agrees(found["value"], found["mcse"], SAMPLED[name])


def test_constant_measures_are_exact_and_undefined_ones_blank(fixed, sampled):
    row = analysis.recovery(fixed.isel(study=[0])).iloc[0]
    assert row[["truth", "mean_sd", "interval_width", "contraction"]].tolist() == pytest.approx(
        [0.5, SD, 2 * Z * SD, 0.8]
    )
    assert row[["correlation", "rank_correlation", "slope", "truth_sd"]].isna().all()
    assert analysis.measure(sampled, "relative_bias")["value"].isna().all()


def test_errors_equal_the_closed_forms(fixed):
    row = analysis.recovery(fixed).mean(numeric_only=True)
    mse_variance = 2 * SE**4 + 4 * BIAS**2 * SE**2
    assert row["bias_mcse"] == pytest.approx(SE / REPLICATES**0.5, rel=0.01)
    assert row["empirical_se_mcse"] == pytest.approx(SE / (2 * REPLICATES) ** 0.5, rel=0.02)
    assert row["rmse_mcse"] == pytest.approx((mse_variance / REPLICATES) ** 0.5 / 2 / FIXED["rmse"], rel=0.02)


@given(st.integers(1, 60), st.floats(0, 1))
def test_rates_have_wilson_intervals(count, share):
    cube, accepted = normal_cube(replicates=count), round(count * share)
    cube["hypothesis_accepted"].values[:, 0, 0] = np.arange(count) < accepted
    row = analysis.measure(cube, "power", "positive").iloc[0]
    wilson = stats.binomtest(accepted, count).proportion_ci(method="wilson")
    assert (row["lower"], row["upper"]) == pytest.approx(tuple(wilson))


@given(st.integers(0, 100), st.sets(st.integers(0, 19), max_size=16))
def test_failed_fits_are_counted_and_flagged_ones_used(seed, failed):
    cube = normal_cube(replicates=20, truth="prior", seed=seed)
    kept = cube.drop_isel(replicate=np.array(list(failed), int)).squeeze()
    mark(mark(cube, "low_ess"), "failed", replicate=np.array(list(failed), int))
    row = analysis.recovery(cube).iloc[0]
    error = (kept["estimate"] - kept["truth"]).to_numpy()
    assert row[["planned", "failed", "flagged", "used"]].tolist() == [20, len(failed), len(error), len(error)]
    assert row[["bias", "bias_mcse"]].tolist() == pytest.approx([error.mean(), stats.sem(error)])
    assert row["median"] == pytest.approx(np.median(kept["estimate"]))
    assert row["correlation"] == pytest.approx(stats.pearsonr(kept["truth"], kept["estimate"])[0])
    assert row["rank_correlation"] == pytest.approx(stats.spearmanr(kept["truth"], kept["estimate"])[0])


def test_paired_differences_have_the_error_of_the_pairs():
    cube = normal_cube(REPEATS, replicates=REPLICATES, fits={"flat": {}, "shrunk": {"prior_sd": 0.4}})
    found = analysis.paired_differences(cube).query("parameter == 'mu'")
    assert (found["fit"].iloc[0], found["minus"].iloc[0]) == ("shrunk", "flat")
    assert_agrees(found["bias"], found["bias_mcse"], BIAS)
    assert_agrees(found["rmse"], found["rmse_mcse"], FIXED["rmse"] - 0.2)
    assert found["bias_mcse"].mean() == pytest.approx(0.04 / REPLICATES**0.5, rel=0.01)


def test_pairs_need_both_results_and_one_truth():
    cube = normal_cube(fits={"a": {}, "b": {"shift": 1}, "doubled": {}})
    cube["truth"].loc[{"fit": "doubled"}] *= 2
    found = analysis.paired_differences(mark(cube, "failed", fit=0, replicate=slice(50))).query(
        "parameter == 'mu'"
    )
    assert found[["fit", "used"]].to_numpy().tolist() == [["b", 150]]
    assert found["bias"].item() == pytest.approx(1)


def test_subjects_of_one_replicate_count_as_dependent():
    cube = normal_cube(REPEATS, replicates=40, subjects=30)
    shared = np.random.default_rng(1).normal(0, 0.5, (STUDIES, 40, 1, 1, 1))
    cube["subject_estimate"] += shared
    found = analysis.recovery(cube).query("level == 'subject'")
    assert_agrees(found["bias"], found["bias_mcse"], 0)
    # A shift of all subjects leaves their order alone. A correlation of 30 is low by r (1 - r^2) / 58.
    assert_agrees(found["correlation"], found["correlation_mcse"], 0.5**0.5 * (1 - 0.5 / 58))
    first = cube.isel(study=0, fit=0, subject_parameter=0)
    orders = [stats.spearmanr(a, b)[0] for a, b in zip(first["subject_truth"], first["subject_estimate"])]
    assert found["rank_correlation"].iloc[0] == pytest.approx(np.mean(orders))


def test_reliability_predicts_a_second_session():
    cube = normal_cube(replicates=400, subjects=100)
    truths, first = (cube[name].squeeze().to_numpy() for name in ("subject_truth", "subject_estimate"))
    second = truths + np.random.default_rng(2).normal(0, 0.2, truths.shape)
    retest = stats.pearsonr(first, second, axis=1)[0]
    row = analysis.recovery(cube).iloc[-1]
    assert row["reliability"] == pytest.approx(
        retest.mean(), abs=4 * np.hypot(stats.sem(retest), row["reliability_mcse"])
    )


def test_the_power_curve_and_its_false_positives():
    cube = normal_cube({"trials": [10, 40, 160], "effect": [0, 0.2]}, replicates=4000)
    found = analysis.power(cube)
    exact = stats.norm.sf(stats.norm.ppf(0.95) - found["effect"] * found["trials"] ** 0.5)
    assert found["meaning"].tolist() == ["false positives", "power"] * 3
    assert (abs(found["rate"] - exact) < 4 * found["rate_mcse"]).all()
    assert found["rate_mcse"].tolist() == pytest.approx(np.sqrt(found["rate"] * (1 - found["rate"]) / 4000))


def test_power_leaves_out_replicates_in_which_the_hypothesis_is_false():
    cube = normal_cube(truth="prior")
    holds = cube["hypothesis_holds"] == 1
    expected = float(cube["hypothesis_accepted"].where(holds).mean())
    assert analysis.measure(cube, "power")["value"].item() == pytest.approx(expected)
    assert analysis.power(cube)["used"].tolist() == [int(holds.sum()), int((~holds).sum())]


def test_a_grid_name_cannot_overwrite_a_measure():
    found = analysis.recovery(normal_cube({"bias": [0.1, 0.9]}))
    assert found["grid_bias"].tolist() == [0.1, 0.9]
    assert (abs(found["bias"]) < 0.05).all()


def test_a_slice_of_the_cube_gives_the_same_numbers():
    cube = normal_cube({"trials": [10, 40], "b, a": [[1, 2], [3, 4]]}, fits={"x": {}, "y": {"shift": 1}})
    whole = analysis.recovery(cube).query("trials == 40 and fit == 'y'")
    part = analysis.recovery(cube.sel(trials=40, fit="y"))
    assert list(part.columns[:3]) == ["b", "a", "fit"]
    assert part["rmse"].tolist() == pytest.approx(whole["rmse"].tolist())


def test_unknown_names_get_the_nearest_valid_one(fixed):
    with pytest.raises(RecoupError, match="Did you mean 'rmse'"):
        analysis.measure(fixed, "rsme")
    with pytest.raises(RecoupError, match="unknown hypothesis 'positiv'"):
        analysis.measure(fixed, "power", "positiv")
