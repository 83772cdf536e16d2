"""The two censored shifted Wald models and the Wiener diffusion."""

import math

import model_equations
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from model_tools import as_data, block, climb, likelihood, log_likelihood, simulate

from recoup.expressions import Expression
from recoup.models import kernels
from recoup.models.catalogue import MODELS

NAMES = ["cswald_simple", "cswald_crisk", "wiener"]
TRUTH = {"drift": 1.5, "bound": 1.5, "ndt": 0.3, "zr": 0.5, "s": 1.0}


def row_by_row(name, rows):
    blocks = [block(name, row) for row in rows.to_dict("records")]
    bound, theta = kernels.bind(MODELS[name], blocks), rows[list(MODELS[name].parameter_names)].to_numpy()
    values, slopes = bound.gradients(theta)
    assert np.isfinite(slopes).all()
    return values, bound.values(theta[:, :, None])[:, 0]


def maximum(name, columns, cap=None, **settings):
    cap = cap or MODELS[name].parameter("ndt").cap(as_data(name, columns, **settings))
    limits = {"drift": (0.05, 10), "bound": (0.2, 5), "ndt": (0, cap - 1e-6)}
    start = {**TRUTH, "drift": 1, "bound": 1, "ndt": cap / 2}
    return climb(likelihood(name, columns, **settings), start, limits)[0]


@pytest.mark.parametrize("version", ["simple", "crisk"])
def test_wald_reference_values(shared, version):
    rows = pd.read_csv(shared / "reference/cswald/loglik.csv").query("version == @version")
    for values in row_by_row(f"cswald_{version}", rows):
        assert values == pytest.approx(rows.loglik.to_numpy(), rel=1e-10, abs=1e-10)


def test_wiener_reference_values(shared):
    rows = pd.read_csv(shared / "reference/cswald/wiener.csv")
    for values in row_by_row("wiener", rows):
        assert values == pytest.approx(np.log(rows.pdf).to_numpy(), rel=1e-10, abs=1e-10)


@pytest.mark.parametrize("drift", [0.5, 1.0, 1.8, 2.5, 3.0, 4.0])
def test_wald_fits_to_wiener_data_reach_their_known_limits(shared, drift):
    limits = pd.read_csv(shared / "reference/cswald/pseudo_true.csv").query("true_drift == @drift")
    columns = simulate("wiener", {**TRUTH, "drift": drift}, 200_000)
    for row in limits.itertuples():
        assert 1 - columns["response"].mean() == pytest.approx(row.error_rate, abs=0.004)
        # Infinite data cap ndt at its true value, but the fastest of these trials is some 0.02 s slower.
        found = maximum(f"cswald_{row.version}", columns, cap=TRUTH["ndt"])
        # About four standard errors at the highest drift.
        assert [found["drift"], found["bound"]] == pytest.approx([row.drift, row.bound], rel=0.015)
        assert found["ndt"] == pytest.approx(row.ndt, abs=0.002)


@pytest.mark.parametrize("name", NAMES)
def test_a_declared_deadline_recovers_the_truth(name):
    deadline = np.quantile(simulate(name, TRUTH, 10_000, seed=2)["rt"], 0.85)
    columns = simulate(name, TRUTH, 100_000, deadline=deadline)
    cut_off = columns["rt"] == deadline
    assert cut_off.mean() == pytest.approx(0.15, abs=0.015)
    assert columns["rt"].max() == deadline and not columns["response"][cut_off].any()
    assert maximum(name, columns, deadline=deadline) == pytest.approx(TRUTH, rel=0.03)
    dropped = {key: column[~cut_off] for key, column in columns.items()}
    assert maximum(name, dropped)["drift"] > 1.15 * TRUTH["drift"]


@pytest.mark.parametrize("name", NAMES)
def test_past_the_deadline_time_and_response_do_not_matter(name):
    def value(rt, response, deadline=1.0):
        return log_likelihood(name, {"rt": rt, "response": response}, TRUTH, deadline=deadline)

    assert value(1.0, 0) == value(1.0, 1) == value(7.0, 1) < 0
    assert value(0.2, 0, deadline=0.2) == 0


@given(drift=st.floats(-12, 12), bound=st.floats(0.4, 4), zr=st.floats(0.03, 0.97), u=st.floats(0.02, 1.5))
def test_wiener_on_both_sides_of_the_switch_between_series(drift, bound, zr, u):
    values, t = {"drift": drift, "bound": bound, "ndt": 0, "zr": zr, "s": 1}, u * bound**2
    trial = {"rt": t, "response": 0}
    density = model_equations.wiener_density(t, drift, bound, zr)
    survivor = model_equations.wiener_survivor(t, drift, bound, zr)
    if min(density, survivor) > 1e-300:
        assert log_likelihood("wiener", trial, values) == pytest.approx(np.log(density), abs=1e-10)
        assert log_likelihood("wiener", trial, values, deadline=t) == pytest.approx(
            np.log(survivor), abs=1e-9
        )


@pytest.mark.parametrize("name", NAMES)
@given(
    drift=st.floats(-50, 50),
    bound=st.floats(0.01, 30),
    zr=st.floats(0.01, 0.99),
    deadline=st.floats(0.31, 2000),
)
def test_far_tails_stay_finite(name, drift, bound, zr, deadline):
    columns = {"rt": [0.300001, 0.300001, 0.6, 0.6, 1000, 1000], "response": [0, 1] * 3}
    values = {**TRUTH, "drift": drift, "bound": bound, "zr": zr}
    value, gradient = likelihood(name, columns, deadline=deadline)(values)
    assert np.isfinite([value, *gradient.values()]).all()


@pytest.mark.parametrize("name", NAMES)
def test_the_likelihood_has_no_floor(name):
    columns = simulate(name, {**TRUTH, "ndt": 0.4}, 201)
    columns["rt"][77], columns["response"][77] = 0.06, 1
    at = likelihood(name, columns)
    assert MODELS[name].parameter("ndt").cap(as_data(name, columns)) == 0.06
    assert at({**TRUTH, "ndt": 0.06})[0] == at({**TRUTH, "ndt": 0.3})[0] == -math.inf
    assert -math.inf < at({**TRUTH, "ndt": 0.06 - 1e-7})[0] < -1e6


def test_which_trials_cap_the_non_decision_time():
    def cap(name, response, **settings):
        data = as_data(name, {"rt": [0.2, 0.5], "response": response}, **settings)
        return MODELS[name].parameter("ndt").cap(data)

    assert cap("cswald_simple", [0, 1]) == 0.5
    assert cap("cswald_crisk", [0, 1]) == cap("wiener", [0, 1]) == 0.2
    assert cap("cswald_simple", [0, 0]) == cap("cswald_simple", [0, 1], deadline=0.5) == math.inf
    assert cap("wiener", [1, 1], deadline=0.2) == math.inf


def test_simple_cautions_above_a_fifth_of_errors():
    def caution(errors, **settings):
        columns = {"rt": np.linspace(2, 0.4, 100), "response": np.arange(100) >= errors}
        return MODELS["cswald_simple"].caution(as_data("cswald_simple", columns, **settings))

    assert caution(20) is None
    assert "21.0%" in caution(21) and "cswald_crisk" in caution(21)
    assert caution(30, deadline=1.6) is None  # missing the deadline is no error
    assert caution(100, deadline=0.1) is None


@pytest.mark.parametrize("name", NAMES)
def test_only_the_ratios_to_the_noise_matter(name):
    at = likelihood(name, simulate("wiener", TRUTH, 50))
    scaled = {key: 0.1 * TRUTH[key] for key in MODELS[name].identified_up_to_scale}
    assert at({**TRUTH, **scaled})[0] == pytest.approx(at(TRUTH)[0], rel=1e-12)


def test_conversions():
    def convert(source, target, values):
        return {key: Expression(text)(values) for key, text in MODELS[target].conversions[source].items()}

    for name in ("wiener", "cswald_crisk"):
        simple = convert(name, "cswald_simple", TRUTH)
        assert simple == {"drift": 1.5, "bound": 0.75, "ndt": 0.3, "s": 1.0}
        assert convert("cswald_simple", name, simple) == convert("wiener", name, TRUTH) == TRUTH
        assert convert(name, "cswald_simple", {**TRUTH, "zr": 0.8})["bound"] == pytest.approx(0.3)
        assert np.isnan(convert(name, "cswald_simple", {**TRUTH, "drift": -1.0})["drift"])
