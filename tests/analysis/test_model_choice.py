import json

import numpy as np
import pytest
import xarray as xr
from cubes import mark, normal_cube, with_scores
from scipy import stats

from recoup import analysis
from recoup.errors import RecoupError


def rivals(studies=1):
    grid = {"study": list(range(studies)), "generator": ["a", "b"]}
    return with_scores(normal_cube(grid, fits={"a": {}, "b": {}}))


@pytest.mark.parametrize("criterion", ["bic", "aic", "elpd_loo"])
def test_confusion_and_inversion_with_their_errors(criterion):
    cube = rivals(studies=500)
    cube[criterion] += xr.DataArray([0, -0.5 if criterion == "elpd_loo" else 0.5], dims="fit")
    found = analysis.model_recovery(cube, criterion).query("generator == 'a' and fit == 'a'")
    hit, false_alarm = stats.norm.cdf([1.5, -0.5])
    for name, expected in {"chosen": hit, "inversion": hit / (hit + false_alarm)}.items():
        assert found[name].mean() == pytest.approx(expected, abs=4 * stats.sem(found[name]))
        assert found[f"{name}_mcse"].mean() == pytest.approx(found[name].std(), rel=4 / 1000**0.5)


def test_a_failed_fit_hands_no_win_to_its_rival():
    found = analysis.model_recovery(mark(rivals(), "failed", fit=0, replicate=slice(50)))
    assert found["used"].tolist() == [150] * 4
    assert found["failed"].tolist() == [50, 0, 50, 0]
    assert found.groupby("generator")["chosen"].sum().tolist() == pytest.approx([1, 1])


def test_ties_are_shared():
    cube = rivals()
    assert analysis.model_recovery(cube.assign(bic=cube["bic"] * 0))["chosen"].tolist() == [0.5] * 4


def test_likelihoods_that_cannot_be_compared_are_refused():
    cube = rivals()
    kinds = {"a": {"fit": {"likelihood_kind": "density"}}, "b": {"fit": {"likelihood_kind": "censored"}}}
    with pytest.raises(RecoupError, match="a: density, b: censored"):
        analysis.model_recovery(cube.assign_attrs(fits=json.dumps(kinds)))
    study = {"generate": {"a": {"model": "a"}, "b": {"model": "b"}}, "fit": {"a": {"model": "a"}, "b": {}}}
    with pytest.raises(RecoupError, match="the fit b takes each generator's model"):
        analysis.model_recovery(cube.assign_attrs(study=json.dumps(study)))
    with pytest.raises(RecoupError, match="different trials"):
        analysis.model_recovery(cube.assign(rows=cube["bic"] * 0 + np.array([100, 97])))
    with pytest.raises(RecoupError, match="loo = true"):
        analysis.model_recovery(cube.drop_vars("elpd_loo"), "elpd_loo")
