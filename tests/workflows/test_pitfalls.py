"""Faults that users of similar tools have reported, each with made-up data."""

import re

import numpy as np
import pandas as pd
import pytest
from made_up import BALLOONS, CHOICES, balloons, choices, estimates, refusal, trials
from numpy.testing import assert_allclose

import recoup
from recoup.estimators.catalogue import methods
from recoup.models.catalogue import MODELS
from recoup.workflows.observed import observe

pytestmark = pytest.mark.filterwarnings("ignore::recoup.RecoupWarning")

TYPICAL = {**BALLOONS, **CHOICES, "p_belief": 0.15, "p": 0.7, "w": 2, "b": 0.1, "delta": 0.1}
EWMV = {"phi": 0.1, "eta": 0.05, "rho": -0.01, "tau": 5, "lam": 2}


def saved(folder, text):
    (folder / "data.csv").write_text(text)
    return folder / "data.csv"


@pytest.mark.parametrize("model", [name for name in MODELS if name.startswith("bart")])
def test_first_balloons_without_pumps(model):
    data = balloons()
    data.loc[:4, ["pumps", "burst"]] = 0
    likelihood = observe(model, data).groups[0].posterior.likelihood
    value, gradient = likelihood.gradients(
        [[(TYPICAL | EWMV)[name] for name in MODELS[model].parameter_names]]
    )
    assert np.isfinite(value).all() and np.isfinite(gradient).all()


@pytest.mark.parametrize("keys", [{"by": "id"}, {"formula": "gamma ~ 1 + (1 | id)"}])
def test_unequal_trial_counts(keys):
    result = recoup.fit("bart_2par", balloons(subjects=3, trials=[40, 37, 12]), seed=1, **keys)
    assert re.findall(r"id \d +(\d+) rows", str(result)) == ["40", "37", "12"]
    assert result.status == "ok"


def test_a_blank_cell(tmp_path):
    file = saved(tmp_path, "rt,response\n" + "0.5,1\n" * 5 + ",1\n0.7,0\n")
    assert re.search(r'line 7, column rt.*--where "present\(rt\)"', refusal("wiener", file))
    assert "6 rows used" in str(recoup.fit("wiener", file, where="present(rt)"))


def test_a_missing_column(tmp_path):
    message = refusal("bart_4par", saved(tmp_path, "Pumps ,popped,trial\n3,0,1\n"))
    assert (
        "no column 'burst'. Its columns are 'Pumps', 'popped', 'trial'" in message and "--column" in message
    )


# PyMC compiles anew for each model, and reaches all through one Op, so one of each family will do.
BY_PYMC = ("bart_4par", "cswald_crisk", "berm", "bandit_rw")


@pytest.mark.parametrize(
    ("name", "method"), [(n, m) for n in MODELS for m in methods() if m != "pymc" or n in BY_PYMC]
)
def test_every_model_by_every_method(name, method):
    model = MODELS[name]
    known = all(p.name in TYPICAL for p in model.parameters if p.fixed is None)
    truth = {p.name: TYPICAL[p.name] for p in model.parameters if p.fixed is None} if known else "prior"
    design = {"p_burst": 0.15} if "p_burst" in model.all_settings else {}
    table = recoup.fit(name, trials(name, truth, trials=150, **design), method=method, seed=1).table()
    assert list(table["parameter"]) == [p.name for p in model.parameters if p.fixed is None]
    assert np.isfinite(table[["estimate", "loglik"]]).all(axis=None)
    assert method != "auto" or set(table["status"]) == {"ok"}


def test_responses_coded_1_and_2():
    message = refusal("wiener", pd.DataFrame({"rt": [0.5, 0.6], "response": [1, 2]}))
    assert "Found: '1', '2'. Allowed: 1/0" in message


def test_milliseconds():
    data = pd.DataFrame({"rt": [480, 615, 702], "response": [1, 0, 1]})
    assert "--milliseconds" in refusal("wiener", data)


@pytest.mark.parametrize("model", ["wiener", "cswald_crisk", "cswald_simple"])
def test_trials_past_a_deadline(model):
    data = trials(model, CHOICES, trials=3000)
    deadline = data["rt"].quantile(0.85)
    data.loc[data["rt"] >= deadline, ["rt", "response"]] = deadline, 0
    result = recoup.fit(model, data, design={"deadline": deadline}, seed=1)
    assert np.all(np.abs(estimates(result) - pd.Series(CHOICES)) < 3.5 * estimates(result, "sd"))


def test_one_fast_guess(tmp_path):
    data = trials("wiener", {**CHOICES, "ndt": 0.4}, trials=201)
    data.loc[120, "rt"] = 0.06
    result = recoup.fit("wiener", saved(tmp_path, data.to_csv(index=False)), seed=1)
    assert "ndt is capped at 0.06 by data.csv, line 122" in str(result)
    assert estimates(result, "upper")["ndt"] < 0.06


@pytest.mark.parametrize("seed", range(20))
def test_subjects_whose_fastest_responses_differ_widely(seed):
    parts = [
        trials("cswald_simple", {"drift": 4, "bound": 0.6, "ndt": ndt}, seed=number, trials=30).assign(
            id=number
        )
        for number, ndt in enumerate([0.1, 0.2, 0.3, 0.45, 0.55])
    ]
    data = pd.concat(parts)
    result = recoup.fit("cswald_simple", data, formula="ndt ~ 1 + (1 | id)", seed=seed)
    own = result.table("subjects")
    assert result.status == "ok" and np.all(own["sd"] > 1e-3)
    assert np.all(own["upper"].to_numpy() < data.groupby("id")["rt"].min().to_numpy())


def test_parameters_that_are_not_identified():
    data = choices()
    assert "drift, bound, s are not identified" in str(
        recoup.fit("wiener", data, priors={"s": "lognormal(0, 0.5)"}, seed=1)
    )
    assert "unknown parameter of cswald_simple 'zr'" in refusal("cswald_simple", data, formula="zr ~ 1")


def test_a_missing_intercept():
    with pytest.warns(recoup.RecoupWarning, match="bound has no intercept"):
        recoup.fit("cswald_crisk", choices(subjects=4, trials=30), formula="bound ~ 0 + (1 | id)", seed=1)


@pytest.mark.parametrize(("model", "meaning"), [("wiener", "full separation"), ("cswald_simple", "half of")])
def test_a_fit_with_no_options_says_what_it_assumes(model, meaning):
    text = str(recoup.fit(model, choices()))
    assert re.search(r"\bs +fixed at 1", text) and re.search(f"bound +natural scale .*{meaning}", text)
    assert re.search(r"bound +lognormal\(0, 0.3\)", text)


def test_starts_are_used_and_checked():
    data, keys = balloons(trials=300), {"method": "slice", "iterations": 8, "burn_in": 0, "seed": 1}
    low, high = (
        estimates(recoup.fit("bart_4par", data, start={"alpha": 0.85 * mu, "mu": mu}, **keys))["mu"]
        for mu in (3, 35)
    )
    assert low < 15 < high
    assert "Did you mean 'gamma'?" in refusal("bart_4par", data, start={"gama": 1})


def test_a_truth_that_can_leave_the_model():
    with pytest.raises(recoup.RecoupError, match=r"normal\(0.3, 1, lower = 0\)"):
        trials("wiener", {**CHOICES, "bound": "normal(0.3, 1)"}, trials=10)


def test_truths_from_a_very_wide_prior():
    study = {
        "seed": 1,
        "generate": {"model": "bart_2par", "design": {"trials": 30, "p_burst": 1e-9}, "truth": "prior"},
        "fit": {"wide": {"priors": {"gamma": "lognormal(-12, 6)"}}},
    }
    cube = recoup.run(study, replicates=12, workers=1, timeout=5)
    status = cube["status"].to_numpy().ravel()
    assert "pending" not in status and "ok" in status and "failed" in status
    assert all(cube["message"].to_numpy().ravel()[status != "ok"])


def test_unseeded_simulations_differ_and_can_be_repeated():
    study = recoup.Study(generate={"model": "exponential", "design": {"trials": 3}, "truth": {"w": 1}})
    frames = [recoup.simulate(study, replicates=1) for _ in range(50)]
    assert len({frame["irt"][0] for frame in frames}) == len({frame["seed"][0] for frame in frames}) == 50
    assert_allclose(recoup.simulate(study, replicates=1, seed=frames[7]["seed"][0])["irt"], frames[7]["irt"])
