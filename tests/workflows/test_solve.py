import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from normal_mean import NORMAL, generate, normal_mean
from scipy import stats

import recoup
from recoup import RecoupError, Study

MLE = {"method": "mle", "starts": 1}
POWER = {
    "seed": 1,
    "replicates": 300,
    "generate": {"model": NORMAL},
    "grid": {"mu": [0, 0.4]},
    "fit": {"z": {**MLE, "hypotheses": {"above": "mu > 0"}}, "silent": MLE},
    "solve": {"vary": {"trials": [2, 300]}, "target": "power(above) >= 0.8"},
}


def asking(target, **keys):
    solve = {"vary": {"trials": [2, 1000]}, "target": target}
    return {"seed": 1, "replicates": 100, "generate": generate(), "fit": {"a": MLE}, "solve": solve, **keys}


@pytest.fixture(scope="module")
def solved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("solved")
    return recoup.solve(POWER, folder, workers=1), folder


def test_the_size_is_that_of_the_z_test(solved):
    table = pd.read_csv(solved[1] / "tables" / "solution.csv").set_index(["mu", "fit"])
    assert table["status"].tolist() == ["out of reach", "not applicable", "confirmed", "not applicable"]
    assert table["trials"].notna().tolist() == [False, False, True, False]
    assert "hypothesis is false" in table.loc[(0, "z"), "note"]
    row, exact = table.loc[(0.4, "z")], np.ceil(((1.645 + stats.norm.ppf(0.8)) / 0.4) ** 2)
    assert abs(row["trials"] - exact) <= row["trials_upper"] - row["trials_lower"] < 0.3 * exact
    assert abs(row["value"] - stats.norm.cdf(0.4 * np.sqrt(row["trials"]) - 1.645)) < 3 * row["mcse"]


def test_it_resumes_and_does_not_depend_on_the_workers(solved):
    first, folder = solved
    again = recoup.solve(POWER, folder, workers=1)
    assert first.computed > 0 == again.computed
    pd.testing.assert_frame_equal(again.probes, first.probes)
    for part in sorted((folder / "solve" / "parts").iterdir())[::2]:
        part.unlink()
    resumed = recoup.solve(POWER, folder, workers=2)
    assert 0 < resumed.computed < first.computed
    pd.testing.assert_frame_equal(resumed.probes, first.probes)


def test_a_run_shares_the_folder_but_not_the_seeds(solved):
    solution, folder = solved
    cube = recoup.run({**POWER, "grid": {"mu": [0.4], "trials": [2]}}, folder, replicates=40, workers=1)
    assert cube.sizes["trials"] == 1
    assert (folder / "tables" / "solution.csv").exists()
    study = Study(**POWER)
    point = {"mu": 0.4, "trials": 2}
    probed = study.probing("z", [(point, "search"), (point, "confirmation 1")], solution.seed).cells
    assert len({cell.identity for cell in (*probed, study.cell_at(point))}) == 3


def test_a_bias_that_does_not_shrink_is_out_of_reach_whatever_its_sign():
    solution = recoup.solve(asking("bias(mu) <= 0.05", fit={"a": {**MLE, "exclude": "y > 1.5"}}), workers=1)
    row = solution.table.iloc[0]
    assert row["status"] == "out of reach"
    assert pd.isna(row["trials"])
    assert abs(row["value"] + stats.norm.pdf(1) / stats.norm.cdf(1)) < 3 * row["mcse"]
    assert "out of reach: not met at trials = 1000" in repr(solution)


def test_two_settings_give_the_cheapest_design_and_a_curve(tmp_path):
    solve = {
        "vary": {"subjects": [2, 200], "trials": [1, 16]},
        "target": "mean_sd(mu) <= 0.1001",
        "cost": "subjects * (4 + trials + trials^2 / 4)",
        "replicates": 20,
    }
    solution = recoup.solve(asking("", solve=solve), tmp_path, workers=1)
    assert solution.table.loc[0, ["subjects", "trials", "cost"]].tolist() == [25, 4, 300]
    curve = pd.read_csv(tmp_path / "tables" / "solution.curve.csv")
    assert (curve["subjects"] == np.ceil(100 / curve["trials"])).all()
    assert (tmp_path / "figures" / "solution.curve.png").exists()


def test_fits_that_always_fail_are_an_error():
    def broken(data):
        raise ValueError("no such luck")

    with pytest.raises(RecoupError, match="no such luck"):
        recoup.solve(
            asking("rmse(mu) < 0.1", generate=generate(model=normal_mean(prepare=broken))), workers=1
        )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"target": "rmse(nu) <= 0.1"}, "Did you mean 'mu'"),
        ({"target": "rsme(mu) <= 0.1"}, "Did you mean 'rmse'"),
        ({"target": "rmse(mu) = 0.1"}, "cannot read"),
        ({"target": "coverage(mu) >= 90"}, "between 0 and 1"),
        ({"vary": {"trails": [2, 9]}}, "Did you mean 'trials'"),
        ({"vary": {"trials": [9, 2]}}, "the least and the most"),
        ({"vary": {"trials": [2, 10**9]}}, "at its most"),
        ({"vary": {"trials": [2, 9], "subjects": [2, 9]}}, "need a cost"),
        ({"cost": "1 / trials"}, "must not fall"),
    ],
)
def test_mistakes_are_refused_before_any_work(changes, message, tmp_path):
    study = asking("rmse(mu) <= 0.1")
    with pytest.raises(RecoupError, match=message):
        recoup.solve({**study, "solve": study["solve"] | changes}, tmp_path)
    assert not list(tmp_path.iterdir())


def test_the_command(tmp_path):
    spec = tmp_path / "rate.toml"
    spec.write_text(
        'generate = { model = "exponential", truth = { w = 2 } }\nseed = 1\nfit.a = { method = "mle" }\n'
        'solve = { vary = { trials = [10, 900] }, target = "mean_sd(w) <= 0.2", replicates = 50 }'
    )
    command = [sys.executable, "-m", "recoup", "solve", spec, "--out", tmp_path / "out", "--workers", "1"]
    assert "needs trials = " in subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert abs(pd.read_csv(tmp_path / "out" / "tables" / "solution.csv").loc[0, "trials"] - 102) < 8
