"""Fits of outside files, against values that were computed without recoup."""

import numpy as np
import pandas as pd
import pytest
from made_up import command, estimates, refusal
from numpy.testing import assert_allclose

import recoup

pytestmark = pytest.mark.filterwarnings("ignore::recoup.RecoupWarning")

VARIANTS = {
    "berm_fixed_delta": ("berm", {"fixed": {"delta": 0.03}}),
    "berm_ticks_0.1": ("berm", {"design": {"tick": 0.1}}),
}


def rms(values):
    return np.sqrt(np.mean(values**2))


def irt_file(shared, name):
    return shared / ("field-files" if name.startswith("real") else "reference/berm") / f"{name}.csv"


def test_bart_posteriors(shared, capsys, tmp_path):
    folder, out = shared / "reference/bart", tmp_path / "out.csv"
    command(capsys, "fit", "bart_4par", folder / "datasets.csv", "--by", "id", "--seed", 1, "--out", out)
    both = pd.read_csv(out).merge(pd.read_csv(folder / "posteriors.csv"), on=["id", "parameter"])
    assert list(both["status"]) == ["ok"] * 24
    assert rms((both["estimate"] - both["mean"]) / both["sd_y"]) < 0.07
    assert rms(both["sd_x"] / both["sd_y"] - 1) < 0.1


@pytest.mark.parametrize("number", range(16))
def test_irt_maxima(shared, number):
    row = pd.read_csv(shared / "reference/berm/fits.csv").iloc[number]
    model, keys = VARIANTS.get(row["model"], (row["model"], {}))
    result = recoup.fit(model, irt_file(shared, row["dataset"]), method="mle", seed=1, **keys)
    assert result.status == "ok"
    assert abs(estimates(result, "loglik").iloc[0] - row["loglik"]) < 1e-4
    for name, found in result.table().set_index("parameter").iterrows():
        assert_allclose(found["estimate"], row[name], rtol=1e-4, atol=1e-9)
        if np.isfinite(error := row.get(f"se_{name}", np.nan)):
            assert_allclose(found["sd"], error, rtol=1e-3)


@pytest.mark.parametrize("unit", [1000, 1 / 60])
@pytest.mark.parametrize("name", ["vignette_1", "vignette_2", "real_m333", "real_r_times"])
def test_irt_maxima_scale_with_the_unit_of_time(shared, name, unit):
    data = pd.read_csv(irt_file(shared, name))
    plain, scaled = (recoup.fit("berm", data * factor, method="mle", seed=1) for factor in (1, unit))
    for column in ("estimate", "sd"):
        expected = estimates(plain, column) * [1, 1 / unit, 1 / unit, unit]
        assert_allclose(estimates(scaled, column), expected, rtol=1e-6 if column == "estimate" else 1e-4)
    assert_allclose(estimates(scaled, "loglik"), estimates(plain, "loglik") - len(data) * np.log(unit))


def test_the_cswald_vignette(shared):
    folder, difference = shared / "reference/cswald", "drift_conditionA - drift_conditionB"
    formulas = ["drift ~ 0 + condition + (0 + condition | id)", "bound ~ 1", "ndt ~ 1"]
    test = difference.replace("-", ">")
    result = recoup.fit("cswald_simple", folder / "vignette.csv", formula=formulas, hypotheses=test, seed=1)
    judged = result.table("hypotheses").iloc[0]
    found = pd.Series({**estimates(result), difference: judged["estimate"], test: judged["probability"]})
    exact = pd.read_csv(folder / "vignette_posterior.csv", index_col="parameter")
    assert result.status == "ok"
    assert np.all(np.abs(found - exact["mean"]) / exact["sd"] < 0.2)
    printed = pd.read_csv(folder / "vignette_truth.csv")["vignette_est_drift"]
    assert_allclose(result.table("subjects")["estimate"], printed, atol=0.06)


class TestFieldFiles:
    @pytest.fixture
    def files(self, shared):
        return shared / "field-files"

    def test_conditions_in_file_names(self, files):
        paths, derive = sorted(files.glob("George*")), {"burst": "cash == 0", "p_burst": "prob. / 100"}
        assert "no column 'burst'" in refusal("bart_2par", paths)
        result = recoup.fit("bart_2par", paths, derive=derive, by="file", seed=1)
        gamma = result.table().query("parameter == 'gamma'").set_index("file")["estimate"]
        assert result.status == "ok" and gamma["GeorgeDrunk"] > gamma["GeorgeSober"]

    def test_long_balloons(self, files):
        path, columns = files / "bart_exampleData.txt", {"burst": "explosion"}
        assert "--by subjID" in refusal("bart_4par", path, columns=columns)
        assert recoup.fit("bart_4par", path, columns=columns, by="subjID", seed=1).status == "ok"

    def test_malformed_rows(self, files):
        assert "line 2: the row has" in refusal("bart_4par", files / "bart-11111.csv")

    def test_milliseconds(self, files):
        path, columns = files / "pebl_simon_example-data.csv", {"response": "corr"}
        assert "--milliseconds" in refusal("wiener", path, columns=columns)
        result = recoup.fit("wiener", path, columns=columns, milliseconds=True, seed=1)
        assert result.status == "ok" and 0.1 < estimates(result)["ndt"] < 0.4

    @pytest.mark.parametrize("name", ["real_m333", "real_r_times"])
    def test_irts_on_a_clock(self, shared, name):
        assert "setting tick" in str(recoup.fit("berm", irt_file(shared, name), seed=1))
        result = recoup.fit("berm", irt_file(shared, name), design={"tick": 0.1}, seed=1)
        assert result.status == "ok" and "Warnings" not in str(result)

    @pytest.mark.parametrize("terms", ["stim", "stim + theta"])
    def test_fourteen_subjects(self, files, terms):
        formulas = [f"drift ~ {terms} + (1 | subj_idx)", "bound ~ (1 | subj_idx)", "ndt ~ (1 | subj_idx)"]
        result = recoup.fit("wiener", files / "cavanagh_theta_nn.csv", formula=formulas, seed=1)
        assert result.status == "ok" and result.table("subjects")["subject"].nunique() == 14

    def test_three_subjects_with_many_trials(self, files):
        path = files / "rr98.csv"
        assert "Found: '1', '2'" in refusal("wiener", path, columns={"response": "response_num"})
        formulas = ["drift ~ (1 | id)", "bound ~ instruction + (1 | id)", "ndt ~ (1 | id)"]
        result = recoup.fit(
            "wiener", path, columns={"response": "correct"}, where="not outlier", formula=formulas, seed=1
        )
        assert result.status == "ok" and estimates(result, "upper")["bound_instructionspeed"] < 0
