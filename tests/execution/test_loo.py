import numpy as np
import pytest
from normal_mean import generate, normal_mean, one_replicate
from scipy import stats

from recoup import Column, Model, Parameter, RecoupError, Study
from recoup.execution import loo

LEARNER = {
    "model": "bart_3update",
    "design": {"trials": 9, "p_burst": 0.15},
    "truth": {"gamma": 1, "beta": 1, "mu": 9},
}


@pytest.mark.parametrize("fit", [{"ess": 4000}, {"method": "nuts"}])
def test_loo_equals_refitting_without_each_trial(fit):
    simulated, record = one_replicate(generate(trials=12), loo=True, **fit)
    y = simulated.data["y"]
    exact = stats.norm.logpdf(y, (y.sum() - y) / 12, np.sqrt(1 + 1 / 12)).sum()
    assert record.values["elpd_loo"] == pytest.approx(exact, abs=4 / np.sqrt(record.values["ess"][0]))
    assert record.values["pareto_k_max"] < 0.7


def test_smoothing_every_trial_changes_nothing(monkeypatch):
    quick = one_replicate(generate(trials=200), loo=True)[1].values["elpd_loo"]
    monkeypatch.setattr(loo, "_HARMLESS_LOSS", -1)
    assert one_replicate(generate(trials=200), loo=True)[1].values["elpd_loo"] == pytest.approx(
        quick, abs=0.03
    )


def test_a_trial_that_carries_the_posterior_has_a_high_k():
    _, record = one_replicate(generate(trials=1), loo=True, method="nuts", priors={"mu": "normal(0, 100)"})
    assert record.values["pareto_k_max"] > 0.6  # 1 in theory


def test_a_likelihood_that_is_no_product_is_caught():
    def centred(data):
        return {"count": float(len(data.y)), "total": data.y.sum(), "squares": data.y.var()}

    with pytest.raises(RecoupError, match="do not add up"):
        one_replicate(generate(model=normal_mean(prepare=centred)), loo=True)


@pytest.mark.parametrize(
    ("source", "fit", "message"), [(LEARNER, {}, "learns"), (generate(), {"method": "mle"}, "needs draws")]
)
def test_loo_is_refused_before_any_work(source, fit, message):
    with pytest.raises(RecoupError, match=message):
        Study(generate=source, fit={"a": {"loo": True, **fit}})


def test_clocks_and_exclusions_change_the_kind_of_likelihood():
    def kinds(source, *fits):
        cell = Study(generate=source, fit={f"f{n}": fit for n, fit in enumerate(fits)}).cells[0]
        return [fit.describe()["likelihood_kind"] for fit in cell.fits.values()]

    irts = {"model": "exponential", "design": {"trials": 9, "tick": 0.1}, "truth": {"w": 1}}
    rules = ({"exclude": rule} for rule in ("irt<0.2", "irt < 0.20", "irt < 0.3"))
    found = kinds(irts, {}, {"model": "berm"}, {"design": {"tick": 0}}, *rules)
    assert [found.index(kind) for kind in found] == [0, 0, 2, 3, 3, 5]
    rts = {"model": "wiener", "design": {"trials": 9}, "truth": {"drift": 1, "bound": 1, "ndt": 0.2}}
    assert kinds(rts, {"model": "cswald_crisk"}, {"design": {"deadline": 2}}) == [
        "density",
        "density with deadline = 2",
    ]


def simulate_shifted(rng, design, shift):
    return shift + rng.exponential(1.0, design.trials)


def shifted_log_likelihood(data, shift):
    return np.sum(shift - data.y) if shift <= data.y.min() else -np.inf


@pytest.mark.parametrize("replicate", [1, 2, 3])
def test_the_trial_that_caps_a_parameter_is_left_out_in_earnest(replicate):
    model = Model(
        "shifted",
        parameters=[Parameter("shift", "uniform(0, 5)", lower=0, cap=lambda data: data.y.min())],
        columns=[Column("y")],
        simulate=simulate_shifted,
        log_likelihood=shifted_log_likelihood,
        independent_trials=True,
    )
    source = {"model": model, "design": {"trials": 20}, "truth": {"shift": 1}}
    simulated, record = one_replicate(source, replicate, loo=True, ess=10_000)

    def log_evidence(y):
        return np.log(np.expm1(len(y) * y.min()) / len(y)) - y.sum()

    y = np.sort(simulated.data["y"])
    exact = sum(log_evidence(y) - log_evidence(np.delete(y, trial)) for trial in range(20))
    allowed = np.exp(-19 * (y[1] - y[0]))  # the share of the refit that reweighting would see
    assert record.values["elpd_loo"] == pytest.approx(exact, abs=4 / np.sqrt(10_000 * allowed))
