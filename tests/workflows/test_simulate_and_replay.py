import numpy as np
import pandas as pd
import pytest
import xarray as xr
from made_up import BALLOONS, CHOICES, command
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import recoup

STUDY = {
    "seed": 3,
    "replicates": 3,
    "generate": {"model": "exponential", "design": {"trials": 30}},
    "grid": {"w": [0.5, 2]},
    "fit": {
        "bayes": {},
        "chains": {"method": "nuts"},
        "best": {"method": "mle"},
        "trimmed": {"exclude": "irt < 0.1"},
    },
}

OWN_MODEL = """
import numpy as np
from recoup import Column, Model, Parameter

own = Model(
    "own",
    parameters=[Parameter("mean", "normal(0, 1)")],
    columns=[Column("y")],
    simulate=lambda rng, design, mean: rng.normal(mean, 1.0, design.trials),
    log_likelihood=log_likelihood,
)
"""
OWN_LIKELIHOOD = """
def log_likelihood(data, mean):
    total = 0.0
    for y in data.y:
        total -= {} * (y - mean) ** 2
    return total
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("study")
    recoup.run(STUDY, path, workers=1)
    return path


def test_simulated_data_are_those_that_run_fits(folder, tmp_path):
    recoup.simulate(STUDY, tmp_path / "data.csv")
    written = pd.read_csv(tmp_path / "data.csv", dtype={"id": str})
    assert_frame_equal(written, recoup.simulate(STUDY), check_dtype=False, rtol=1e-12)
    again = recoup.fit("exponential", tmp_path / "data.csv", by="dataset", method="mle").table()
    stored = recoup.load(folder)["estimate"].sel(fit="best", parameter="w")
    assert_allclose(again["estimate"], stored.to_numpy().ravel(), rtol=1e-6)


def test_generators_share_one_table_with_their_truths(tmp_path):
    generate = {
        "design": {"trials": 5, "subjects": 2, "within": {"cue": ["-x", "y"]}},
        "choices": {"model": "wiener", "truth": {**CHOICES, "drift": "uniform(1, 2)"}},
        "balloons": {"model": "bart_4par", "truth": BALLOONS, "design": {"p_burst": 0.2}},
    }
    recoup.simulate({"generate": generate}, tmp_path / "data.csv", replicates=2, truths=True)
    data = pd.read_csv(tmp_path / "data.csv")
    assert data.groupby(["dataset", "id", "cue"]).size().tolist() == [5] * 16
    assert set(data["cue"]) == {"'-x", "y"}
    assert data["rt"].isna().tolist() == data["p_burst"].notna().tolist() == [False] * 40 + [True] * 40
    assert data.groupby("dataset")["true_drift"].nunique().tolist() == [1, 1, 0, 0]


def test_too_much_for_memory_is_refused_at_once():
    with pytest.raises(recoup.RecoupError, match="out="):
        recoup.simulate(STUDY, replicates=1_000_000)


def test_the_simulate_command_says_how_to_fit_its_file(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "s.toml").write_text(
        '[generate]\nmodel = "wiener"\ndesign = { trials = 9, deadline = 1.5 }\n'
        "truth = { drift = 1, bound = 1, ndt = 0.2 }"
    )
    code, text = command(capsys, "simulate", "s.toml", "--replicates", 2)
    assert code == 0 and "s-data.csv --by dataset --design deadline=1.5" in text
    assert f"Seed: {pd.read_csv('s-data.csv')['seed'][0]}" in text
    assert "s-data.csv exists" in command(capsys, "simulate", "s.toml")[1]


@pytest.mark.filterwarnings("error::recoup.RecoupWarning")
@pytest.mark.parametrize("fit", STUDY["fit"])
def test_a_replay_has_the_stored_numbers(folder, fit):
    result = recoup.replay(folder, {"w": 2}, replicate=3, fit=fit)
    stored = recoup.load(folder)["estimate"].sel(w=2, replicate=3, fit=fit)
    assert result.table()["estimate"].tolist() == stored.to_numpy().tolist()
    assert "equal the stored" in str(result)


@pytest.mark.parametrize(("fit", "group"), [("bayes", "importance_sample"), ("chains", "posterior")])
def test_the_replay_command_saves_all_draws(capsys, folder, fit, group):
    code, text = command(capsys, "replay", folder, "--cell", "w=0.5", "--replicate", 2, "--fit", fit)
    out = folder / "replays" / text.split("replays")[-1].strip()[1:]
    draws = xr.load_dataset(out / "draws.nc", group=group)
    mean = np.average(draws["w"], axis=1, weights=draws.get("weight")).mean()
    assert code == 0 and (out / "figures" / "fit_traces.png").exists()
    assert_allclose(mean, recoup.load(folder)["estimate"].sel(w=0.5, replicate=2, fit=fit))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"fit": "best"}, "--cell w=VALUE"),
        ({"cell": {"w": 1}, "fit": "best"}, "0.5, 2"),
        ({"cell": {"w": 2}}, "--fit NAME"),
        ({"cell": {"w": 2}, "fit": "best", "replicate": 4}, "from 1 to 3"),
    ],
)
def test_an_unclear_choice_is_refused(folder, keys, message):
    with pytest.raises(recoup.RecoupError, match=message):
        recoup.replay(folder, **keys)


def test_a_fit_in_two_stages_is_replayed(tmp_path):
    generate = {"model": "exponential", "design": {"trials": 30, "subjects": 4}, "truth": {"w": 1}}
    study = {"generate": generate, "fit": {"tests": {"method": "mle", "two_stage": True}}}
    recoup.run(study, tmp_path, replicates=1, workers=1)
    assert "equal the stored" in str(recoup.replay(tmp_path, out=tmp_path / "again"))


def test_a_changed_model_is_reported(tmp_path):
    model, spec = tmp_path / "own.py", tmp_path / "study.toml"
    model.write_text(OWN_LIKELIHOOD.format(0.5) + OWN_MODEL)
    spec.write_text('[generate]\nmodel = "own.py:own"\ndesign = { trials = 20 }\ntruth = { mean = 1 }')
    recoup.run(spec, tmp_path / "out", replicates=1, workers=1)
    with pytest.raises(recoup.RecoupError, match="--study"):
        recoup.replay(tmp_path / "out")
    assert not recoup.replay(tmp_path / "out", study=spec).differences
    model.write_text(OWN_LIKELIHOOD.format(0.125) + OWN_MODEL)
    with pytest.warns(recoup.RecoupWarning):
        numbers, source = recoup.replay(tmp_path / "out", study=spec).differences
    assert "estimate" in numbers and "model's source has changed" in source


def test_no_output_replaces_a_file_that_the_study_reads(tmp_path):
    (pilot := tmp_path / "pilot.csv").write_text(text := "irt\n1\n2\n4\n")
    generate = {"model": "exponential", "design": {"trials": 5}, "pilot": {"file": str(pilot)}}
    study = {"replicates": 1, "generate": generate}
    with pytest.raises(recoup.RecoupError, match=r"the study reads pilot\.csv"):
        recoup.simulate(study, pilot)
    with pytest.raises(recoup.RecoupError, match=r"the study reads pilot\.csv"):
        recoup.export(recoup.run(study, workers=1), pilot)
    assert pilot.read_text() == text
