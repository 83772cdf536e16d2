"""Users' functions as methods."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import recoup
from recoup import RecoupError, Study, response_times
from recoup.estimators import own_pymc
from recoup.execution.replicate import fit_replicate, simulate_replicate

EXAMPLES = Path(__file__).parents[2] / "examples"
COIN = {"model": "bandit_random", "design": {"trials": 40}, "truth": {"b": 0.3}}


def fit_once(method, generate=COIN, replicate=1, **keys):
    (cell,) = Study(generate=generate, fit={"own": {"method": method, **keys}}).cells
    simulated = simulate_replicate(cell, 1, replicate)
    return fit_replicate(cell, "own", simulated), simulated.data


def share(data, extra=0):
    return {"b": ((data.choice == 0).sum() + extra) / len(data), "loglik": -20}


def conjugate(data, rng):
    return {"b": rng.beta(1 + (data.choice == 0).sum(), 1 + data.choice.sum(), (4, 1000))}


def test_numbers_are_estimates_without_intervals():
    record, data = fit_once(share, extra=2)
    assert (record.status, record.method) == ("ok", "share")
    assert record.values["estimate"] == ((data["choice"] == 0).sum() + 2) / 40
    assert record.values["bic"] == pytest.approx(np.log(40) + 40)
    assert np.isnan([record.values[name] for name in ("sd", "lower", "upper", "rank")]).all()


def test_draws_are_summarised_and_judged():
    record, data = fit_once(conjugate, hypotheses={"low": "b < 0.4"})
    exact = stats.beta(1 + (data["choice"] == 0).sum(), 1 + data["choice"].sum())
    assert record.status == "ok" and "bic" not in record.values
    assert record.values["estimate"] == pytest.approx(exact.mean(), abs=4 * exact.std() / np.sqrt(4000))
    assert record.values["hypothesis_probability"] == pytest.approx(
        exact.cdf(0.4), abs=4 * 0.5 / np.sqrt(4000)
    )
    assert fit_once(lambda data: {"b": np.linspace(0.2, 0.4, 500)})[0].status == "high_rhat"


def test_it_sees_data_and_design_only_and_cannot_change_them():
    def meddler(data, design):
        assert list(data) == ["id", "cue", "rt", "response"]
        assert vars(design) == {"deadline": 3, "zr": 0.5, "s": 1}
        assert list(data.cue) == ["valid"] * 5 + ["invalid"] * 5
        data.loc[:, "rt"] = 0.0
        return pd.Series({"drift": 1, "bound": 1, "ndt": 0.1})

    design = {"trials": 5, "deadline": 3, "within": {"cue": ["valid", "invalid"]}}
    generate = {"model": "wiener", "design": design, "truth": {"drift": 1, "bound": 1.5, "ndt": 0.3}}
    assert fit_once(meddler, generate)[1]["rt"].min() > 0.3


def test_it_serves_subjects_one_by_one_or_all_at_once():
    truth = {"b_Intercept": 0, "sd(b_Intercept)": 0.5}
    generate = {**COIN, "design": {"trials": 40, "subjects": 6}, "formula": "b ~ (1 | id)", "truth": truth}

    def pooled(data, rng):
        return dict(zip(truth, rng.random((2, 2000))))

    record, data = fit_once(lambda data: {"b": 1 - data.choice.mean()}, generate, two_stage=True)
    np.testing.assert_allclose(
        record.values["subject_estimate"][:, 0], 1 - data["choice"].reshape(6, 40).mean(1)
    )
    record, _ = fit_once(pooled, generate)
    assert np.isfinite(record.values["estimate"]).all() and np.isnan(record.values["subject_estimate"]).all()


@pytest.mark.parametrize(
    ("method", "keys", "message"),
    [
        (lambda data: {"p": 0.5}, {}, "gave none for b. It returned p"),
        (lambda data: 0.5, {}, "It returned float"),
        (lambda data: {"b": np.nan}, {}, "returned b = nan"),
        (lambda data: {"b": data.chose.mean()}, {}, r"test_own.py, line \d+: AttributeError"),
        (lambda: 0, {}, "must take the data"),
        (lambda data, truth: truth, {}, "truth: is required"),
        (share, {"exrta": 1}, "Did you mean 'extra'"),
        (share, {"start": {"b": 0.5}}, "chooses its own start"),
        (share, {"hypotheses": {"low": "b < 0.4"}}, "need draws"),
        (conjugate, {"loo": True}, "loo"),
    ],
)
def test_a_misuse_is_explained(method, keys, message):
    with pytest.raises(RecoupError, match=message):
        fit_once(method, **keys)


def test_a_callable_reaches_the_workers_and_its_source_counts(tmp_path):
    offset = 0.0

    def mle(data):
        return {"b": 1 - data.choice.mean() + offset}

    keys = {
        "seed": 1,
        "replicates": 4,
        "generate": COIN,
        "fit": {"own": {"method": mle}, "ours": {"method": "mle"}},
    }
    study = Study(**keys)
    cube = recoup.run(study, tmp_path, workers=1)
    np.testing.assert_allclose(*cube["estimate"].transpose("fit", ...), atol=1e-5)
    assert "mle (own)" in (tmp_path / "report.html").read_text("utf-8")
    offset = 0.1
    assert Study(**keys).cells[0].describe("own") != study.cells[0].describe("own")


def test_real_data_take_a_method_from_a_file():
    rt, response = response_times.sample("wiener", 20_000, seed=1, drift=1, bound=1.5, ndt=0.3)
    result = recoup.fit(
        "wiener", pd.DataFrame({"rt": rt, "response": response}), method=f"{EXAMPLES}/ez_diffusion.py"
    )
    assert "ez" in str(result) and "Priors" not in str(result)
    np.testing.assert_allclose(result.table("parameters").estimate, [1, 1.5, 0.3], atol=0.05)


def test_a_pymc_model_is_compiled_once_and_gets_each_data_set():
    pytest.importorskip("nutpie")
    file = EXAMPLES / "pymc_lognormal.py"
    generate = {
        "model": str(file),
        "design": {"trials": 400},
        "truth": {"median": "uniform(0.3, 2)", "sigma": 0.3},
    }
    for replicate in (1, 2):
        record, data = fit_once(f"{file}:with_pymc", generate, replicate)
        logs = np.log(data["rt"])
        np.testing.assert_allclose(record.values["estimate"], [np.exp(logs.mean()), logs.std()], rtol=0.01)
        assert record.status == "ok" and len(own_pymc._compiled) == 1


def test_a_pymc_model_may_hold_data_that_it_does_not_use(monkeypatch):
    pytest.importorskip("nutpie")
    pm = pytest.importorskip("pymc")
    monkeypatch.setattr(own_pymc, "_compiled", [])
    for centre in (0.0, 5.0):
        with pm.Model() as model:
            pm.Data("unused", np.zeros(3))
            pm.Normal("x", pm.Data("centre", centre))
        draws = own_pymc.sample_model(model, np.random.default_rng(1)).posterior["x"]
        assert float(draws.mean()) == pytest.approx(centre, abs=4 / 400**0.5)
    assert len(own_pymc._compiled) == 1


def test_a_pymc_model_with_its_data_built_in_is_not_reused():
    pm = pytest.importorskip("pymc")

    def graph(observed, wrap=lambda name, value: value):
        with pm.Model() as model:
            pm.Normal("x", pm.Normal("mean"), observed=wrap("data", np.array(observed)))
        return own_pymc._Graph(model)

    assert graph([1.0, 2.0], pm.Data).equals(graph([1.0, 3.0], pm.Data))
    assert not graph([1.0, 2.0]).equals(graph([1.0, 3.0]))
    assert not graph([1.0] * 3000 + [2.0]).equals(graph([1.0] * 3000 + [2.0 + 1e-9]))
