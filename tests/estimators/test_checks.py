import numpy as np
import pytest
from fitting import by_name, fit_record, prepare
from toy_models import normal_mean, shifted

from recoup import RecoupError
from recoup.estimators import importance
from recoup.estimators.diagnostics import judge_chains

Y = {"y": np.random.default_rng(0).normal(size=20)}


def autoregressive(correlation, chains=4, length=1000):
    noise = np.random.default_rng(1).standard_normal((1, chains, length))
    for step in range(1, length):
        noise[..., step] = correlation * noise[..., step - 1] + (1 - correlation**2) ** 0.5 * noise[..., step]
    return noise


@pytest.mark.parametrize(
    ("values", "divergences", "status"),
    [
        (autoregressive(0), 0, None),
        (autoregressive(0, chains=1, length=4000), 0, None),
        (autoregressive(0), 100, "divergences"),
        (autoregressive(0) + np.arange(4)[:, None], 0, "high_rhat"),
        (autoregressive(0, length=60), 0, "low_ess"),
        (np.ones((1, 4, 1000)), 0, "high_rhat"),
    ],
    ids=["fine", "one chain", "divergent", "apart", "short", "frozen"],
)
def test_chains_are_judged(values, divergences, status):
    draws = judge_chains("test", prepare(normal_mean, Y)[1], values, values[0], divergences)
    assert (draws.problem and draws.problem.status) == status


def test_ess_of_an_autoregressive_chain():
    values = autoregressive(0.5, length=5000)
    ess = judge_chains("test", prepare(normal_mean, Y)[1], values, values[0]).ess
    assert ess == pytest.approx([20_000 / 3], rel=0.15)


def test_auto_turns_to_nuts_when_importance_sampling_fails(monkeypatch):
    assert fit_record(normal_mean, Y).method == "importance"
    monkeypatch.setattr(importance, "_MAX_WEIGHT", 0)
    record = fit_record(normal_mean, Y)
    assert (record.method, record.status) == ("nuts", "ok")
    assert record.values["ess"].min() >= 400


@pytest.mark.parametrize("formula", [[], ["m ~ 1 + (1 | id)"]])
def test_auto_reaches_a_higher_ess_on_request(formula):
    record = fit_record(normal_mean, {**Y, "id": np.arange(20) % 4}, formula=formula, ess=5000)
    assert record.status == "ok"
    assert record.values["ess"].min() >= 5000


def test_slice_begins_at_the_start_and_keeps_subjects_there():
    data = {"y": np.zeros(400), "id": np.arange(400)}
    keys = {"formula": "m ~ 1 + (1 | id)", "method": "slice", "iterations": 10, "burn_in": 0}
    for start in (-3, 3):
        record = fit_record(normal_mean, data, start={"m": start, "sd(m_Intercept)": 0.001}, **keys)
        assert by_name(record, "estimate")["m_Intercept"] == pytest.approx(start, abs=0.01)
        assert record.status != "ok"


@pytest.mark.parametrize("method", ["auto", "nuts", "slice", "mle"])
def test_a_start_that_the_data_rule_out_is_named(method):
    with pytest.raises(RecoupError, match=r"shift = 2\) is impossible"):
        fit_record(shifted, {"t": [1.0, 3.0]}, method=method, start={"shift": 2})


@pytest.mark.parametrize("method", ["auto", "nuts", "slice", "mle", "map"])
def test_a_zero_interval_pins_the_refractory_period(method):
    rng = np.random.default_rng(2)
    irt = np.concatenate([[0], rng.exponential(0.5, 150), rng.exponential(20, 50)])
    record = fit_record("berm", {"irt": irt}, method=method)
    assert [by_name(record, key)["delta"] for key in ("estimate", "sd", "upper")] == [0, 0, 0]
    assert by_name(record, "estimate")["p"] == pytest.approx(0.75, abs=0.1)


def test_auto_leaves_a_hierarchy_to_nuts_where_its_guide_is_poor():
    """Two balloons leave each subject's likelihood far from a Gaussian. A normal mean's is one exactly."""
    rng, subjects = np.random.default_rng(3), np.arange(60) // 2
    balloons = {"pumps": rng.integers(1, 25, 30).repeat(2), "burst": np.zeros(60, int), "id": subjects}
    keys = {"formula": ["gamma ~ (1 | id)", "beta ~ (1 | id)"], "design": {"p_burst": 0.1}}
    assert fit_record("bart_2par", balloons, **keys).method == "nuts"
    normal = {"y": rng.normal(size=60), "id": subjects}
    assert fit_record(normal_mean, normal, formula="m ~ (1 | id)").method == "importance"


def test_a_hierarchy_of_one_subject_fits():
    record = fit_record(normal_mean, {**Y, "id": np.zeros(20)}, formula="m ~ 1 + (1 | id)")
    assert record.values["subject_estimate"][0, 0] == pytest.approx(
        Y["y"].mean(), abs=4 * 20**-0.5 / 20 + 0.01
    )
