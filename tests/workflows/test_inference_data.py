import numpy as np
import pytest
import xarray as xr
from made_up import CHOICES, balloons, estimates, trials
from numpy.testing import assert_allclose
from scipy import stats

import recoup

arviz = pytest.importorskip("arviz")


def test_weighted_draws_are_resampled_with_their_log_likelihood():
    data = trials("exponential", {"w": 2}, trials=40)
    result = recoup.fit("exponential", data, seed=1)
    converted = result.to_arviz()
    w = converted.posterior["w"].to_numpy()
    assert abs(w.mean() - estimates(result)["w"]) < 0.15 * w.std()
    assert_allclose(w.std(), estimates(result, "sd")["w"], rtol=0.1)
    assert_allclose(converted.log_likelihood["irt"], stats.expon.logpdf(data["irt"], scale=1 / w[..., None]))
    assert_allclose((converted.posterior_predictive["irt"] * w[..., None]).mean(), 1, atol=0.03)
    assert arviz.rhat(converted)["w"] < 1.02
    assert arviz.loo(converted, pointwise=True).pareto_k.shape == (40,)


# Chains are passed on whole. Weighted draws are resampled, to at least 400.
@pytest.mark.parametrize(("method", "error"), [("nuts", 1e-3), ("auto", 4 / 400**0.5)])
def test_subjects_are_in_the_posterior(tmp_path, method, error):
    truth = {"drift_Intercept": 1.5, "sd(drift_Intercept)": 0.5, "bound": 1.4, "ndt": CHOICES["ndt"]}
    formula = ["drift ~ 1 + (1 | id)"]
    data = trials("cswald_crisk", truth, formula=formula, subjects=5, trials=40)
    result = recoup.fit("cswald_crisk", data, formula=formula, method=method, seed=1)
    converted = result.to_arviz()
    means = converted.posterior["subject_drift"].mean(["chain", "draw"])
    subjects = result.table("subjects")
    assert np.all(np.abs(means.to_numpy() - subjects["estimate"]) < error * subjects["sd"])
    totals = converted.log_likelihood["rt"].sum("trial")
    assert abs(totals.mean() - estimates(result, "loglik").iloc[0]) < error * totals.std()
    assert "sd(drift_Intercept)" in arviz.summary(converted).index
    converted.to_netcdf(str(tmp_path / "fit.nc"))
    assert xr.load_dataset(tmp_path / "fit.nc", group="observed_data").sizes["trial"] == 200
    assert result.to_arviz(100).posterior["bound"].size == 100


def test_a_model_that_learns_has_one_value_per_sequence():
    result = recoup.fit("bart_4par", balloons(subjects=3).drop(columns="p_burst"), resets="id", seed=1)
    with pytest.warns(recoup.RecoupWarning, match="p_burst"):
        pointwise = result.to_arviz().log_likelihood["pumps"]
    assert pointwise.sizes["sequence"] == 3
    assert np.all(pointwise.sum("sequence") <= estimates(result, "loglik").iloc[0] + 1e-6)


def test_what_cannot_be_converted_is_refused():
    data = trials("exponential", {"w": 2}, trials=40, subjects=2)
    with pytest.raises(recoup.RecoupError, match="no draws"):
        recoup.fit("exponential", data, method="mle").to_arviz()
    with pytest.raises(recoup.RecoupError, match="choose one"):
        recoup.fit("exponential", data, by="id").to_arviz()
