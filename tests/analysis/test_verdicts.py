import numpy as np
import pytest
from cubes import mark, normal_cube

from recoup import analysis


def verdict(cube):
    return analysis.verdicts(cube)["verdict"].iloc[0]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, "recovered"),
        ({"truth": 0}, "recovered"),
        ({"truth": "prior"}, "recovered"),
        ({"fits": {"f": {"shift": 0.2}}}, "biased upwards"),
        ({"fits": {"f": {"rho": -0.95}}, "parameters": ["a", "b", "c"]}, "traded off against b, c"),
        ({"fits": {"f": {"prior_sd": 0.05}}, "truth": 0}, "uninformed by the data"),
        ({"fits": {"f": {"prior_sd": 0.05}}}, "uninformed by the data; biased downwards"),
        ({"grid": {"trials": [0.2]}, "truth": "prior"}, "uninformed by the data"),
        ({"fits": {"f": {"rho": 0.95}}, "parameters": ["a", "b"], "truth": 10}, "recovered"),
        ({"fits": {"f": {"shift": 0.13}}, "truth": 10}, "recovered"),
        ({"fits": {"f": {"shift": 0.4}}, "truth": 10}, "biased upwards"),
        ({"grid": {"trials": [1]}}, "uninformed by the data"),
        ({"fits": {"f": {"prior_sd": 0.3}}, "truth": "prior"}, "overconfident"),
        ({"replicates": 5}, "too few replicates"),
    ],
)
def test_each_rule(settings, expected):
    assert verdict(normal_cube(**settings)) == expected


def test_sampler_noise_and_missing_truths():
    cube = normal_cube()
    assert verdict(cube.assign(ess=cube["ess"] / 1000)) == "dominated by sampler noise"
    assert verdict(cube.assign(truth=cube["truth"] * np.nan)) == "no truth to compare with"
    assert verdict(mark(cube, "failed")) == "no result"


def test_a_cell_that_has_not_run_is_not_called_recovered():
    cube = mark(normal_cube({"trials": [25, 50]}), "pending", trials=1)
    cube["fitted"][{"trials": 1}] = False
    found = analysis.overall_verdicts(cube)["verdict"].item()
    assert found == "recovered where trials = 25; no result where trials = 50"


def test_a_wide_prior_does_not_excuse_a_vague_positive_parameter():
    cube = normal_cube(truth=0.25, fits={"f": {"prior_sd": 100}})
    assert verdict(cube) == "recovered"  # it may be a log or a contrast, whose size says nothing
    assert verdict(cube.assign(lower=cube["lower"].clip(min=0.01))) == "uninformed by the data"


@pytest.mark.parametrize("truth", [10, "prior"])
def test_estimates_that_follow_the_data_need_not_contract(truth):
    cube = normal_cube(truth=truth)
    assert verdict(cube.assign(prior_sd=1.1 * cube["sd"])) == "recovered"


def test_the_study_can_change_the_rules():
    assert (
        verdict(normal_cube(fits={"f": {"shift": 0.15}}, study={"verdicts": {"max_bias": 1}})) == "recovered"
    )


def test_overall_verdicts_say_where():
    cube = normal_cube({"trials": [16, 25, 36, 10**5]}, fits={"f": {"shift": 0.02}})
    found = analysis.overall_verdicts(cube)["verdict"].item()
    assert found == "recovered in 3 of 4 cells; biased upwards where trials = 100000"
