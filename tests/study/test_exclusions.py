import numpy as np
import pytest
from normal_mean import NORMAL, generate, one_replicate

from recoup import RecoupError, Study

GROUP = {
    "model": NORMAL,
    "design": {"subjects": 8, "trials": 10, "within": {"side": ["l", "r"]}},
    "formula": "mu ~ 1 + (1 | id)",
    "truth": {"mu_Intercept": 0, "sd(mu_Intercept)": 1},
}
LEARNER = {
    "model": "bart_3update",
    "design": {"trials": 30, "p_burst": 0.15, "subjects": 4},
    "truth": {"gamma": 1.4, "beta": 0.6, "mu": 10},
}


def test_excluded_trials_are_left_out_and_counted():
    simulated, record = one_replicate(generate(trials=50), method="mle", exclude=["y < 0", "trial <= 5"])
    y = simulated.data["y"][5:]
    assert record.values["estimate"][0] == pytest.approx(y[y >= 0].mean(), abs=1e-5)
    assert (record.values["rows"], record.values["rows_excluded"]) == ((y >= 0).sum(), 5 + (y < 0).sum())


def test_summaries_are_within_subject_and_condition():
    rule = "abs(y - mean(y)) > 1.5 * sd(y) and side == 'l'"
    simulated, record = one_replicate(GROUP, method="mle", formula=[], exclude=rule)
    y = simulated.data["y"].reshape(8, 2, 10)[:, 0]
    far = abs(y - y.mean(axis=1, keepdims=True)) > 1.5 * y.std(axis=1, ddof=1, keepdims=True)
    assert record.values["rows_excluded"] == far.sum() > 0


@pytest.mark.parametrize("fit", [{}, {"two_stage": True, "method": "mle"}])
def test_subjects_that_remain_keep_their_own_truths(fit):
    simulated, record = one_replicate(GROUP, exclude="mean(y, by = id) < 0", **fit)
    kept = simulated.data["y"].reshape(8, 20).mean(axis=1) >= 0
    assert 1 < kept.sum() < 8
    assert record.labels["subject"] == tuple(str(number + 1) for number in np.flatnonzero(kept))
    assert record.values["subject_truth"][:, 0] == pytest.approx(
        simulated.truth.deviations["mu_Intercept"][kept]
    )
    assert list(record.values["truth"]) == [0, 1]


def test_a_model_that_learns_may_lose_whole_sequences_or_their_ends():
    rules = ["trial > 20", "mean(pumps) < median(mean(pumps), by = 1)"]
    assert one_replicate(LEARNER, method="map", exclude=rules)[1].values["rows"] == 40


@pytest.mark.parametrize(
    ("source", "rule", "message"),
    [
        (LEARNER, "pumps > 20", "learns from every trial"),
        (LEARNER, "trial <= 5", "learns from every trial"),
        (GROUP, "yy > 2", "Did you mean 'y'"),
        (GROUP, "y + 2", "true or false"),
        (GROUP, "side == 'left'", "level 'left'"),
        (GROUP, "id == 3", "cannot work out"),
        (GROUP, "y > quantile(y, 95)", "cannot summarise"),
        (generate(), "y > mu", "unknown name 'mu'"),
    ],
)
def test_bad_rules_are_refused_before_any_work(source, rule, message):
    with pytest.raises(RecoupError, match=message):
        Study(generate=source, grid={"mu": [9]} if "mu" in rule.split() else {}, fit={"a": {"exclude": rule}})
