"""Fewer rows and single precision may change the speed of a fit, and not its answer."""

import numpy as np
import pytest
from fitting import fit_record, prepare
from model_tools import simulate
from normal_mean import normal_mean

from recoup.estimators.rough import MAX_GAP_SD
from recoup.execution.statistics import weights_of

DIFFUSION, BOUTS = {"drift": 0.8, "bound": 2, "ndt": 0.2, "zr": 0.5, "s": 1}, {"p": 0.7, "w": 5, "b": 0.1}
CASES = [
    ("wiener", DIFFUSION, {}),
    ("wiener", DIFFUSION, {"deadline": 1.2}),
    ("cswald_crisk", DIFFUSION, {}),
    ("cswald_simple", DIFFUSION, {"censoring_mean": 3.0}),
    ("biexponential", BOUTS, {}),
    ("berm", {**BOUTS, "delta": 0.15}, {}),
    ("berm", {**BOUTS, "delta": 0.15}, {"tick": 0.01}),
    ("bart_4par", {"gamma": 1.4, "beta": 0.6, "alpha": 10, "mu": 20}, {"p_burst": 0.15}),
    ("bart_2par", {"gamma": 3, "beta": 9}, {"p_burst": 0.05}),
]


@pytest.mark.parametrize("trials", [40, 300, 3000])
@pytest.mark.parametrize(("model", "truth", "design"), CASES)
def test_rough_likelihoods_pass_their_check_with_room_to_spare(model, truth, design, trials):
    fitted = {} if model in ("cswald_simple", "bart_4par") else design
    applied, posterior = prepare(model, simulate(model, truth, trials, **design), design=fitted)
    draws = applied.fit.estimate(posterior, np.random.default_rng(0))
    gaps = posterior.likelihood.values(posterior.structure.theta(draws.values))[0] - draws.log_likelihood
    assert draws.is_rough
    # At half the limit, about one check in a thousand would fail.
    assert np.sqrt(weights_of(draws) @ gaps**2) < MAX_GAP_SD / 2


def test_a_likelihood_beyond_the_range_of_singles_is_worked_out_in_doubles():
    posterior = prepare("bart_2par", {"pumps": [3, 90], "burst": [0, 0]}, design={"p_burst": 0.15})[1]
    theta = np.array([[[1.4], [0.6]]])
    assert posterior.rough.likelihood.is_single
    assert posterior.rough.likelihood.values(theta) == pytest.approx(posterior.likelihood.values(theta))


def shifted(data):
    return {"total": data.total + 30}


@pytest.mark.parametrize("method", ["auto", "nuts", "slice", "mle"])
def test_a_wrong_condense_step_does_not_change_the_answer(method):
    y = np.random.default_rng(0).normal(size=99)
    record = fit_record(normal_mean(condense=shifted), {"y": y}, method=method)
    # The posterior's SD is 0.1, and the wrong step would move its mean by 0.3.
    assert record.values["estimate"] == pytest.approx([y.sum() / 100], abs=4 * 0.1 / 400**0.5)
    assert record.values["loglik"] == pytest.approx(-99 / 2 * (y.var() + np.log(2 * np.pi)))


def lowered(data):
    return {"squares": data.squares + 30}


def test_a_constant_gap_stays_out_of_a_hierarchy_s_log_likelihood():
    data = {"y": np.random.default_rng(0).normal(size=60), "id": np.arange(60) // 20}
    rough, exact = (
        fit_record(model, data, formula=["mu ~ 1 + (1 | id)"]).values["loglik"]
        for model in (normal_mean(condense=lowered), normal_mean())
    )
    # The gap is 45. The log-likelihood has an SD of about 1.5, and each mean an ESS of 400.
    assert rough == pytest.approx(exact, abs=4 * 1.5 * (2 / 400) ** 0.5)
