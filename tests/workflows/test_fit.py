import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up import CHOICES, balloons, choices, estimates, refusal, trials
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import stats

import recoup
from recoup.workflows import predictions

pytestmark = pytest.mark.filterwarnings("ignore::recoup.RecoupWarning")

PAUSES = pd.DataFrame({"rat": np.repeat(list("abc"), 30), "irt": np.random.default_rng(1).exponential(2, 90)})


def test_each_group_has_its_own_conjugate_posterior():
    result = recoup.fit("exponential", PAUSES, by="rat", priors={"w": "gamma(2, rate = 1)"}, seed=1)
    table, exact = result.table(), stats.gamma(32, scale=1 / (1 + PAUSES.groupby("rat")["irt"].sum()))
    assert list(table["rat"]) == ["a", "b", "c"]
    assert np.all(np.abs(table["estimate"] - exact.mean()) < 0.15 * exact.std())
    assert_allclose(table["sd"], exact.std(), rtol=0.1)


@settings(max_examples=8)
@given(st.permutations("abc"), st.integers(1, 3))
def test_a_group_does_not_depend_on_the_others(order, count):
    whole = recoup.fit("exponential", PAUSES, by="rat", seed=5)
    some = pd.concat(PAUSES[PAUSES["rat"] == rat] for rat in order[:count])
    part = recoup.fit("exponential", some, by="rat", seed=5)
    assert_frame_equal(part[order[0]].table(), whole[order[0]].table(), check_exact=True)


def test_an_unseeded_fit_states_a_seed_that_repeats_it():
    first, second = (recoup.fit("exponential", PAUSES) for _ in range(2))
    assert first.seed != second.seed
    seed = int(re.search(r"Seed: (\d+)", str(first))[1])
    assert_frame_equal(recoup.fit("exponential", PAUSES, seed=seed).table(), first.table(), check_exact=True)


def test_a_failed_group_is_shown_and_the_rest_finish(tmp_path):
    data = choices(subjects=3)
    data.loc[150, "rt"] = 0.1
    with pytest.warns(recoup.RecoupWarning, match="id 2: failed: ndt is fixed at 0.25"):
        result = recoup.fit("wiener", data, by="id", fixed={"ndt": 0.25}, seed=1, out=tmp_path / "out.csv")
    table = pd.read_csv(tmp_path / "out.csv")
    assert list(table["status"]) == ["ok", "ok", "failed", "failed", "ok", "ok"]
    assert list(table["estimate"].isna()) == list(table["status"] == "failed")
    assert "2 ok, 1 failed" in str(result)
    assert "no group could be fitted" in refusal("wiener", data, by="id", fixed={"ndt": 2})


def test_a_flagged_fit_gives_its_reason():
    result = recoup.fit("exponential", PAUSES, method="slice", iterations=20, seed=1)
    assert result.status != "ok"
    assert re.search(rf"{result.status}: (ESS|R-hat) of w is", str(result))


def test_exclusions_are_judged_within_each_subject():
    result = recoup.fit("exponential", PAUSES, by="rat", exclude="irt > median(irt)", method="mle")
    shorter = PAUSES.sort_values("irt").groupby("rat").head(15)
    assert_allclose(result.table()["estimate"], 1 / shorter.groupby("rat")["irt"].mean(), rtol=1e-6)
    pooled = recoup.fit("exponential", PAUSES, exclude=["irt > median(irt)", "rat == 'b'"], method="mle")
    assert_allclose(estimates(pooled), 1 / shorter.query("rat != 'b'")["irt"].mean(), rtol=1e-6)
    assert "excluded 60 rows" in str(pooled) and "no row is left of 'rat b'" in str(pooled)
    assert "learns from every trial" in refusal("bart_4par", balloons(), exclude="burst == 1")


@pytest.mark.parametrize("formula", ["w ~ 1", "w ~ 1 + (1 | id)"])
def test_two_stages_are_a_t_test(formula, tmp_path):
    data = PAUSES.rename(columns={"rat": "id"})
    result = recoup.fit("exponential", data, formula=formula, method="mle", two_stage=True, report=tmp_path)
    interval = stats.ttest_1samp(-np.log(data.groupby("id")["irt"].mean()), 0).confidence_interval()
    assert_allclose(result.table().loc[0, ["lower", "upper"]].astype(float), interval, rtol=1e-5)


def test_loo_is_near_the_exact_value():
    irt = PAUSES["irt"]
    text = str(recoup.fit("exponential", PAUSES, priors={"w": "gamma(2, rate = 1)"}, loo=True, seed=1))
    exact = stats.lomax.logpdf(irt, 2 + len(irt) - 1, scale=1 + irt.sum() - irt).sum()
    assert abs(float(re.search(r"largest k\s+(\S+)", text)[1]) - exact) < 0.2


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"column": {"a": "b"}}, "Did you mean 'columns'?"),
        ({"by": "rat", "formula": "w ~ (1 | rat)"}, "two or more values of rat"),
        ({"by": "rat", "hypotheses": "ww > 1"}, "Did you mean 'w'?"),
    ],
)
def test_mistakes_are_named(keys, message):
    assert message in refusal("exponential", PAUSES, **keys)


class TestSequences:
    def test_subjects_are_not_joined_by_accident(self):
        data = balloons(subjects=2).rename(columns={"id": "Subject ID"})
        assert "--by Subject ID" in refusal("bart_4par", data).replace("'", "")
        assert recoup.fit("bart_2par", data, seed=1).status == "ok"

    def test_files_are_not_joined_by_accident(self, tmp_path):
        files = [tmp_path / "a.csv", tmp_path / "b.csv"]
        for seed, file in enumerate(files):
            balloons(seed=seed).to_csv(file, index=False)
        assert "--resets file" in refusal("bart_4par", files)
        assert "--resets file" in refusal("bart_4par", files, by="id")
        joined = recoup.fit("bart_4par", files, derive={"file": "1"}, seed=1)
        whole = recoup.fit("bart_4par", pd.concat(map(pd.read_csv, files)), seed=1)
        assert_allclose(estimates(joined), estimates(whole))

    def test_resets_start_each_subject_afresh(self):
        data, fixed = balloons(subjects=2), {"alpha": 10, "mu": 12}
        forwards, backwards = (
            recoup.fit("bart_4par", rows, resets="id", method="mle", fixed=fixed, seed=1)
            for rows in (data, data.sort_values("id", ascending=False, kind="stable"))
        )
        assert_allclose(estimates(forwards, "loglik"), estimates(backwards, "loglik"), atol=1e-6)

    def test_row_numbers_are_no_subjects(self):
        assert len(recoup.fit("bart_4par", balloons().assign(id=range(60)), seed=1).table()) == 4


class TestOutputs:
    def test_an_input_is_never_written_over(self, tmp_path):
        file, link = tmp_path / "parameters.csv", tmp_path / "link.csv"
        PAUSES.to_csv(file, index=False)
        link.hardlink_to(file)
        before = file.read_bytes()
        for output in ({"out": file}, {"out": link}, {"report": tmp_path}):
            assert "is an input file" in refusal("exponential", file, **output)
        assert "would write over" in refusal("exponential", PAUSES, report=tmp_path)
        assert file.read_bytes() == before

    def test_labels_stay_text(self, tmp_path):
        data = PAUSES.replace({"a": "=1+1", "b": "../<b>", "c": "007"}).rename(columns={"rat": "status"})
        result = recoup.fit("exponential", data, by="status", seed=1, report=tmp_path / "report")
        written = pd.read_csv(tmp_path / "report" / "parameters.csv", dtype=str)
        assert set(written["by_status"]) == {"'=1+1", "../<b>", "007"}
        assert "<b>" not in result._repr_html_()
        assert {file.parent.name for file in tmp_path.rglob("*.png")} == {"figures"}

    def test_a_report_replaces_an_earlier_one(self, tmp_path):
        recoup.fit("exponential", PAUSES, hypotheses="w > 0.1", seed=1, report=tmp_path)
        assert pd.read_csv(tmp_path / "hypotheses.csv")["accepted"].tolist() == [1]
        recoup.fit("exponential", PAUSES, seed=1, report=tmp_path)
        assert not (tmp_path / "hypotheses.csv").exists()


def test_errors_are_counted_by_subject_and_condition():
    data = choices(subjects=2, within={"level": ["easy", "hard"]}).assign(response=1)
    data.loc[370:, "response"] = 0
    with pytest.warns(recoup.RecoupWarning) as caught:
        recoup.fit("cswald_simple", data, formula="drift ~ level", seed=1)
    assert [str(warning.message)[:26] for warning in caught] == ["id 2, level hard: 30.0% of"]


class TestPredictions:
    def test_they_follow_each_rows_parameters_and_settings(self):
        slow, quick = (trials("exponential", {"w": w}, trials=200).assign(pace=str(w)) for w in (0.1, 10))
        data = pd.concat([slow, quick]).sample(frac=1, random_state=1)
        result = recoup.fit("exponential", data, formula="w ~ 0 + factor(pace)", seed=1)
        predicted = pd.Series(predictions.predict(result.fits[0])["irt"].mean(axis=0), data.index)
        by_pace = predicted.groupby(data["pace"].to_numpy()).mean()
        assert_allclose(by_pace, data.groupby("pace")["irt"].mean(), rtol=0.05)

    def test_a_wrong_model_is_marked(self):
        data = trials("biexponential", {"p": 0.7, "w": 5, "b": 0.1}, trials=400)
        assert re.search(r"irt median .* !", str(recoup.fit("exponential", data, formula="w ~ 1", seed=1)))

    def test_a_missing_setting_is_named(self):
        data, keys = balloons().drop(columns="p_burst"), {"formula": "gamma ~ 1", "seed": 1}
        assert re.search("No predictive check.*p_burst", str(recoup.fit("bart_4par", data, **keys)))
        given = recoup.fit("bart_4par", data, design={"p_burst": 0.15}, **keys).table("predictive")
        assert given["observed"].between(given["lower"], given["upper"]).all()

    def test_the_censoring_clock_is_used_when_given(self):
        data = trials("cswald_simple", CHOICES, trials=300, censoring_mean=10)
        keys = {"formula": "drift ~ 1", "seed": 1}
        assert "lack censoring_mean" in str(recoup.fit("cswald_simple", data, **keys))
        result = recoup.fit("cswald_simple", data, design={"censoring_mean": 10}, **keys)
        correct = result.table("predictive").set_index("statistic").loc["response mean"]
        assert correct["lower"] < correct["observed"] < correct["upper"] < 1

    def test_late_trials_are_recoded_as_the_simulator_has_them(self):
        data = choices()
        recoded = predictions.as_recorded(recoup.fit("wiener", data, design={"deadline": 0.7}).fits[0].group)
        assert_array_equal(recoded["rt"], data["rt"].clip(upper=0.7))
        assert_array_equal(recoded["response"], data["response"] * (data["rt"] < 0.7))


def test_two_models_share_the_log_survivor_plot():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"irt": 0.1 + rng.exponential(np.where(rng.random(200) < 0.8, 0.5, 20))})
    berm, biexponential = (recoup.fit(model, frame, seed=1) for model in ("berm", "biexponential"))
    legend = berm.against(biexponential).figures()["log_survivor"].legends[0]
    texts = " ".join(text.get_text() for text in legend.get_texts())
    assert "berm" in texts and "biexponential" in texts
    with pytest.raises(recoup.RecoupError, match="same data"):
        berm.against(recoup.fit("berm", frame[1:], seed=1))
