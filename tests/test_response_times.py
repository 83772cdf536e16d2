import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.integrate import quad

from recoup.errors import RecoupError
from recoup.response_times import cdf, density, quantile, sample

TYPICAL = {"drift": 1.2, "bound": 1.5, "ndt": 0.3}


def test_wiener_reference_values(shared):
    rows = pd.read_csv(shared / "reference/cswald/wiener.csv")
    parameters = {name: rows[name] for name in ("drift", "bound", "ndt", "zr", "s")}
    np.testing.assert_allclose(density("wiener", rows.rt, rows.response, **parameters), rows.pdf, rtol=1e-10)
    np.testing.assert_allclose(cdf("wiener", rows.rt, rows.response, **parameters), rows.cdf, rtol=1e-10)


def test_simple_is_the_inverse_gaussian():
    law, rt = stats.invgauss(1 / (1.2 * 1.5), loc=0.3, scale=1.5**2), np.linspace(0, 9, 91)
    np.testing.assert_allclose(density("cswald_simple", rt, **TYPICAL), law.pdf(rt), rtol=1e-11)
    np.testing.assert_allclose(cdf("cswald_simple", rt, 1, **TYPICAL), law.cdf(rt), rtol=1e-11)
    p = [0, 1e-6, 0.5, 0.999, 1]
    np.testing.assert_allclose(quantile("cswald_simple", p, **TYPICAL), law.ppf(p), rtol=1e-9)
    assert density("cswald_simple", 1, 0, **TYPICAL) == cdf("cswald_simple", 1, 0, **TYPICAL) == 0
    assert np.isnan(quantile("cswald_simple", 0.5, 0, **TYPICAL))


@pytest.mark.parametrize("model", ["cswald_crisk", "wiener"])
@given(drift=st.floats(-15, 15), bound=st.floats(0.3, 5), zr=st.floats(0.05, 0.95), p=st.floats(0.001, 0.999))
def test_density_cdf_and_quantile_agree(model, drift, bound, zr, p):
    values = {"drift": drift, "bound": bound, "ndt": 0.2, "zr": zr}
    lower, upper = cdf(model, math.inf, [0, 1], **values)
    assert lower + upper == pytest.approx(1, abs=1e-11)
    rt = quantile(model, p, 1, **values)
    assert cdf(model, rt, 1, **values) == pytest.approx(p * upper, rel=1e-9, abs=0)
    nodes, weights = np.polynomial.legendre.leggauss(200)
    t = (rt - 0.2) * np.exp(8 * (nodes - 1))
    area = 8 * weights @ (t * density(model, 0.2 + t, 1, **values))
    assert area == pytest.approx(p * upper, rel=1e-8, abs=0)


@pytest.mark.parametrize("drift", [0, 1e-15, 1e-8, 1e-3])
def test_a_race_without_drift_still_ends(drift):
    bounds = np.geomspace(1e-3, 10, 30)
    np.testing.assert_allclose(cdf("cswald_crisk", math.inf, drift=drift, bound=bounds, ndt=0), 1, rtol=1e-9)


def test_wiener_closed_forms():
    assert cdf("wiener", math.inf, 0, zr=0.3, **TYPICAL) == pytest.approx(np.expm1(3.6 * 0.7) / np.expm1(3.6))
    mean = quad(lambda rt: rt * density("wiener", rt, **TYPICAL), 0.3, 30)[0]
    assert mean == pytest.approx(0.3 + 1.5 * np.tanh(0.9) / 2.4)


@pytest.mark.parametrize(
    ("model", "values"),
    [
        *(("cswald_simple", {"drift": drift, "bound": 0.8}) for drift in (1e-9, 2, 40)),
        *(
            (model, {"drift": drift, "bound": bound, "zr": zr, "s": s})
            for model in ("cswald_crisk", "wiener")
            for drift, bound, zr, s in [
                (0, 1, 0.5, 1),
                (2, 1.5, 0.5, 1),
                (2.2, 1.5, 0.5, 1),
                (-1, 2, 0.7, 1),
                (0.3, 0.12, 0.13, 0.1),
                (30, 3, 0.02, 1),
            ]
        ),
    ],
)
def test_samples_follow_the_distribution(model, values):
    rt, response = sample(model, 400_000, seed=3, ndt=0.25, **values)
    points = quantile(model, np.linspace(0.005, 0.995, 100), ndt=0.25, **values)
    for barrier in (0, 1):
        seen = np.searchsorted(np.sort(rt[response == barrier]), points) / len(rt)
        gap = np.abs(seen - cdf(model, points, barrier, ndt=0.25, **values)).max()
        assert gap < stats.kstwobign.isf(1e-4) / np.sqrt(len(rt))


@pytest.mark.parametrize("model", ["cswald_simple", "cswald_crisk", "wiener"])
def test_edges_and_shapes(model):
    rt = [-1, 0.3, math.inf, math.nan]
    np.testing.assert_equal(density(model, rt, **TYPICAL), [0, 0, 0, math.nan])
    np.testing.assert_allclose(cdf(model, rt, **TYPICAL), [0, 0, 1, math.nan])
    assert -math.inf < density(model, 0.3001, 1, log=True, **TYPICAL) < -2000
    drifts = {**TYPICAL, "drift": [[1], [2], [3]]}
    assert all(function(model, [0.4, 0.6], **drifts).shape == (3, 2) for function in (density, cdf, quantile))
    assert all(isinstance(function(model, 0.5, **TYPICAL), float) for function in (density, cdf, quantile))
    assert sample(model, 1000, deadline=0.6, **TYPICAL)[0].max() == 0.6
    assert sample(model, 1, **TYPICAL)[0] != sample(model, 1, **TYPICAL)[0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: density("weiner", 1, **TYPICAL), "Did you mean 'wiener'"),
        (lambda: density("wiener", 1, drift=1), "needs a value for bound, ndt"),
        (lambda: density("cswald_simple", 1, zr=0.5, **TYPICAL), "unknown parameter"),
        (lambda: cdf("wiener", 1, [1, 2], **TYPICAL), "response must be 0"),
        (lambda: cdf("wiener", 1, zr=[0.5, 1], **TYPICAL), "zr must lie between"),
        (lambda: quantile("wiener", 50, **TYPICAL), "p must lie"),
        (lambda: sample("wiener", 0, **TYPICAL), "trials: must lie"),
        (lambda: sample("wiener", 2, zr=[0.4, 0.5], **TYPICAL), "one number"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(RecoupError, match=message):
        call()
