"""Pilots and layouts."""

import numpy as np
import pandas as pd
import pytest
from normal_mean import NORMAL

import recoup
from recoup import RecoupError, RecoupWarning, Study
from recoup.execution.replicate import fit_replicate, simulate_replicate

MLE = {"method": "mle"}


@pytest.fixture
def pilot(tmp_path, monkeypatch):
    """Five subjects in two groups, with unequal counts and interleaved conditions."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(1)
    subject = rng.integers(5, size=200)
    frame = pd.DataFrame(
        {"id": subject + 11, "side": rng.choice(["l", "r"], 200), "x": rng.integers(3, size=200)}
    )
    frame["group"] = np.where(subject < 2, "a", "b")
    frame["y"] = (1 + 2 * (frame["side"] == "r") + rng.normal(size=200)).round(3)
    frame["p_burst"] = np.where(np.arange(200) % 2, 0.1, 0.3)
    frame.to_csv("pilot.csv", index=False)
    return frame


def from_pilot(**keys):
    design = {"trials": 5, "within": {"side": ["r", "l"]}}
    return {
        "model": NORMAL,
        "design": design,
        "formula": "mu ~ side",
        "pilot": {"file": "pilot.csv", "fit": MLE},
        **keys,
    }


def truths(study, cell=0, replicate=1):
    return {n: float(v) for n, v in simulate_replicate(study.cells[cell], 1, replicate).truth.terms.items()}


def test_truths_are_the_pilots_estimates_for_the_designs_reference_level(pilot):
    left, right = pilot.groupby("side")["y"].mean()
    study = Study(generate=from_pilot(truth="pilot"))
    assert truths(study) == pytest.approx({"mu_Intercept": right, "mu_sidel": left - right}, abs=1e-5)
    assert f"mu_Intercept = {right:.4g}" in study.notes[0]
    scaled = Study(generate=from_pilot(truth={"mu_sidel": "share * pilot"}), grid={"share": [0, 0.5]})
    assert truths(scaled, 1) == pytest.approx(
        {"mu_Intercept": right, "mu_sidel": (left - right) / 2}, abs=1e-5
    )


def test_uncertain_truths_follow_the_pilots_posterior(pilot):
    study = Study(
        generate={
            "model": NORMAL,
            "design": {"trials": 5},
            "pilot": {"file": "pilot.csv", "uncertainty": True},
        }
    )
    drawn = np.array([truths(study, replicate=n)["mu"] for n in range(400)])
    error = np.sqrt(2 / 400)  # of these draws and of the pilot's, in SDs
    assert drawn.mean() == pytest.approx(pilot["y"].sum() / 201, abs=4 * error * 201**-0.5)
    assert drawn.std() == pytest.approx(201**-0.5, rel=3 * error)


def laid_out(**design):
    terms = dict.fromkeys(["mu_Intercept", "mu_sider", "mu_groupb", "mu_x"], 1)
    generate = {
        "model": NORMAL,
        "design": {"layout": "pilot.csv", **design},
        "formula": "mu ~ side + group + x",
        "truth": terms,
    }
    return recoup.simulate({"generate": generate, "replicates": 1}, truths=True)


def test_a_layout_keeps_subjects_conditions_and_the_order_of_trials(pilot):
    pilot.drop(columns="y").to_csv("pilot.csv", index=False)
    found, expected = laid_out(), pilot.sort_values(["id", "side"], kind="stable")
    for name in ("id", "side", "group", "x"):
        assert found[name].astype(expected[name].dtype).tolist() == expected[name].tolist()
    assert (found["true_mu"] == 1 + (found["side"] == "r") + (found["group"] == "b") + found["x"]).all()


def test_a_layout_grows_by_repeating_itself(pilot):
    found = laid_out(subjects={"a": 3, "b": 1}, trials=50)
    assert found.groupby("group")["id"].nunique().tolist() == [3, 1]
    assert found.groupby(["id", "side"]).size().tolist() == [50] * 8
    first = pilot.query("id == 11 and side == 'l'")["x"]
    assert found.query("id == '3' and side == 'l'")["x"].tolist() == np.resize(first, 50).tolist()


def test_per_trial_settings_reach_the_simulator_and_the_fit(pilot):
    design = {"layout": "pilot.csv", "trials": 2000}
    generate = {"model": "bart_2par", "design": design, "truth": {"gamma": 1.4, "beta": 0.6}}
    cell = Study(generate=generate, fit={"knows": MLE, "errs": {**MLE, "design": {"p_burst": 0.1}}}).cells[0]
    simulated = simulate_replicate(cell, 1, 1)
    for risk in (0.1, 0.3):
        pumps, bursts = (
            simulated.data[name][simulated.data["p_burst"] == risk].sum() for name in ("pumps", "burst")
        )
        assert bursts / pumps == pytest.approx(risk, abs=4 * np.sqrt(risk / pumps))
    knows, errs = (fit_replicate(cell, name, simulated).values for name in cell.fits)
    assert (abs(knows["estimate"] - [1.4, 0.6]) < 4 * knows["sd"]).all()
    assert (abs(errs["estimate"] - [1.4, 0.6]) > 4 * errs["sd"]).any()


def test_a_changed_file_is_named_and_workers_need_none(pilot, tmp_path):
    (tmp_path / "plan").mkdir()
    spec, file = tmp_path / "plan" / "study.toml", tmp_path / "plan" / "times.csv"
    spec.write_text(
        'seed = 1\nreplicates = 2\n[generate]\nmodel = "exponential"\n'
        'pilot = "times.csv"\ndesign.layout = "pilot"'
    )
    times = pilot[["id"]].assign(irt=pilot["y"].abs())
    times.to_csv(file, index=False)
    study = Study.from_file(spec)
    file.unlink()
    assert (recoup.run(study, "out", workers=1)["rows"] == 200).all()

    times.assign(unused=1).to_csv(file, index=False, sep=";", lineterminator="\r\n", encoding="utf-8-sig")
    assert Study.from_file(spec).cells[0].describe("default") == study.cells[0].describe("default")
    times[1:].to_csv(file, index=False)
    with pytest.warns(RecoupWarning, match=r"pilot times\.csv.*layout times\.csv"):
        assert (recoup.run(spec, "out", workers=1)["rows"] == 199).all()


def test_mistakes_are_named(pilot):
    learner = {
        "model": "bart_3update",
        "design": {"layout": "pilot.csv"},
        "truth": {"gamma": 1, "beta": 1, "mu": 9},
    }
    pilot.rename(columns={"id": "subject"}).to_csv("renamed.csv", index=False)
    for generate, message in [
        (from_pilot(pilot="absent.csv"), "absent.csv"),
        (from_pilot(pilot=None, truth="pilot"), "needs its data"),
        (
            from_pilot(design={"trials": 5, "within": {"side": ["l", "m"]}}),
            "l, r in the file, and l, m in the design",
        ),
        (from_pilot(pilot={"file": "pilot.csv", "fit": {"formula": "mu ~ 1"}}), "mu_sidel has no value"),
        (from_pilot(design={"layout": "pilot", "between": ["side"]}), "changes within a subject"),
        ({**learner, "design": {"layout": "renamed.csv"}}, "If subject tells its subjects apart"),
        ({**learner, "design": {"layout": "pilot.csv", "covariates": ["side"]}}, r'within = \["side"\]'),
    ]:
        with pytest.raises(RecoupError, match=message):
            Study(generate=generate)
    mended = {"file": "renamed.csv", "derive": {"id": "text(`subject`)"}}
    study = Study(generate={**learner, "design": {"layout": mended, "within": ["side"]}})
    assert simulate_replicate(study.cells[0], 1, 1).truth.structure.block_count == 10
