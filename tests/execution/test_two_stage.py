import numpy as np
import pytest
from normal_mean import NORMAL, normal_mean, one_replicate, totals
from scipy import stats

from recoup import RecoupError, Study

TWO_STAGE = {"two_stage": True, "method": "mle"}
ONE_GROUP = {
    "model": NORMAL,
    "design": {"subjects": 8, "trials": 10},
    "formula": "mu ~ 1 + (1 | id)",
    "truth": {"mu_Intercept": 0.3, "sd(mu_Intercept)": 0.5},
}
MIXED = {
    "model": NORMAL,
    "design": {"subjects": {"a": 4, "b": 9}, "trials": 10, "within": {"side": ["l", "r"]}},
    "formula": "mu ~ group * side + (side | id)",
    "truth": {
        **dict.fromkeys(["mu_Intercept", "mu_groupb", "mu_sider", "mu_groupb:sider"], 0.3),
        **dict.fromkeys(["sd(mu_Intercept)", "sd(mu_sider)"], 0.5),
    },
}


def means(simulated):
    return simulated.data["y"].reshape(-1, 10).mean(axis=1)


def assert_same_test(record, index, test):
    found = [record.values[f"hypothesis_{name}"][index] for name in ("probability", "lower", "upper")]
    assert found == pytest.approx([1 - test.pvalue, *test.confidence_interval()], abs=1e-5)
    assert record.values["hypothesis_accepted"][index] == (test.pvalue < 0.05)


def test_one_sample():
    asked = {"differs": "mu_Intercept != 0.1", "above": "mu > 0"}
    simulated, record = one_replicate(ONE_GROUP, hypotheses=asked, **TWO_STAGE)
    own = means(simulated)
    assert_same_test(record, 0, stats.ttest_1samp(own - 0.1, 0))
    one_sided = stats.ttest_1samp(own, 0, alternative="greater")
    assert record.values["hypothesis_probability"][1] == pytest.approx(1 - one_sided.pvalue, abs=1e-5)
    assert record.values["estimate"] == pytest.approx([own.mean(), own.std(ddof=1)], abs=1e-5)
    assert record.values["subject_estimate"][:, 0] == pytest.approx(own, abs=1e-5)
    assert record.values["subject_sd"][:, 0] == pytest.approx(10**-0.5, abs=1e-4)
    assert (record.status, list(record.values["truth"])) == ("ok", [0.3, 0.5])


def test_paired():
    formula = "mu ~ 0 + side + (0 + side | id)"
    asked = {"h": "mu_sider != mu_sidel"}
    simulated, record = one_replicate(MIXED, formula=formula, hypotheses=asked, **TWO_STAGE)
    left, right = means(simulated).reshape(-1, 2).T
    assert_same_test(record, 0, stats.ttest_rel(right, left))
    assert record.values["estimate"][-1] == pytest.approx(np.corrcoef(left, right)[0, 1], abs=1e-5)


def test_welch_between_groups_and_on_differences():
    asked = {"group": "mu_groupb != 0", "both": "mu_groupb:sider != 0", "first": "mu_sider != 0"}
    simulated, record = one_replicate(MIXED, hypotheses=asked, **TWO_STAGE)
    left, right = means(simulated).reshape(-1, 2).T
    for index, own in enumerate([left, right - left]):
        assert_same_test(record, index, stats.ttest_ind(own[4:], own[:4], equal_var=False))
    assert_same_test(record, 2, stats.ttest_rel(right[:4], left[:4]))
    np.testing.assert_allclose(record.values["subject_estimate"], np.c_[left, right], atol=1e-5)


def test_it_pairs_with_the_hierarchical_fit_and_takes_any_method():
    simulated, alone = one_replicate(ONE_GROUP, two_stage=True, ess=4000)
    _, together = one_replicate(ONE_GROUP)
    assert alone.labels == together.labels
    np.testing.assert_array_equal(alone.values["subject_truth"], together.values["subject_truth"])
    shrunk = means(simulated) * 10 / 11
    assert alone.values["subject_estimate"][:, 0] == pytest.approx(shrunk, abs=4 / np.sqrt(11 * 4000))


def test_subjects_whose_fit_fails_are_counted():
    def fragile(data):
        if data.y[0] > 1:
            raise ValueError("too high")
        return totals(data)

    simulated, record = one_replicate({**ONE_GROUP, "model": normal_mean(prepare=fragile)}, **TWO_STAGE)
    failed = simulated.data["y"][::10] > 1
    assert 0 < failed.sum() == record.values["subjects_failed"]
    assert record.status == "failed_subjects"
    assert f"{failed.sum()} of 8 subjects failed" in record.message
    assert record.values["estimate"][0] == pytest.approx(means(simulated)[~failed].mean(), abs=1e-5)
    np.testing.assert_array_equal(np.isnan(record.values["subject_estimate"][:, 0]), failed)


@pytest.mark.parametrize(
    ("fit", "message"),
    [
        ({"hypotheses": {"h": "sd(mu_Intercept) > 0.1"}}, "no test of SDs"),
        ({"hypotheses": {"h": "mu_Intercept = 0"}}, "needs a posterior"),
        ({"formula": "mu ~ 1 + (side | id)"}, "include its subject terms"),
    ],
)
def test_what_a_t_test_cannot_answer_is_refused(fit, message):
    with pytest.raises(RecoupError, match=message):
        Study(generate=MIXED, fit={"t": {**TWO_STAGE, **fit}})
