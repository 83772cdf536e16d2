"""Fits that pass every check, and still deserve a warning."""

import re

import numpy as np
import pytest
from made_up import CHOICES, choices, estimates, refusal

import recoup

pytestmark = pytest.mark.filterwarnings("error::recoup.RecoupWarning")


@pytest.mark.parametrize("time", [0.003, 40])
def test_a_stray_time_comes_with_a_rule_that_removes_it(time):
    data = choices(trials=300)
    clean = recoup.fit("wiener", data.drop(7), seed=1)
    data.loc[7, "rt"] = time
    with pytest.warns(recoup.RecoupWarning, match="in 1 row, first at row 7") as caught:
        recoup.fit("wiener", data, seed=1)
    rules = re.findall('--exclude "(.*)"', str(caught[0].message))
    assert estimates(recoup.fit("wiener", data, seed=1, exclude=rules)).equals(estimates(clean))


@pytest.mark.parametrize("formula", [[], ["bound ~ 1"]])
@pytest.mark.parametrize(("prior", "side"), [("uniform(0.5, 1.2)", "upper"), ("uniform(1.6, 3)", "lower")])
def test_a_prior_that_cuts_the_posterior_off(prior, side, formula):
    data = choices(trials=300)
    assert CHOICES["bound"] == 1.4
    recoup.fit("wiener", data, priors={"bound": "uniform(0.5, 3)"}, formula=formula, seed=1)
    with pytest.warns(recoup.RecoupWarning, match=f"bound presses against the {side} limit"):
        recoup.fit("wiener", data, priors={"bound": prior}, formula=formula, seed=1)


def test_conditions_that_are_coded_as_numbers():
    data = choices().assign(level=np.arange(100) % 2 + 1, dummy=np.arange(100) % 2)
    with pytest.warns(recoup.RecoupWarning, match=r"write factor\(level\)"):
        recoup.fit("wiener", data, formula="drift ~ 0 + level", seed=1)
    for formula in ("drift ~ 0 + factor(level)", "drift ~ dummy", "drift ~ center(level)"):
        assert recoup.fit("wiener", data, formula=formula, seed=1).status == "ok"


@pytest.mark.parametrize("rule", ["rt > 3000", "200 > rt", "rt < 0.2 or rt >= 3000"])
def test_an_exclusion_in_milliseconds_is_refused(rule):
    data = choices().eval("rt = 1000 * rt")
    assert "rules see seconds" in refusal("wiener", data, milliseconds=True, exclude=rule)
    assert (
        recoup.fit("wiener", data, milliseconds=True, exclude="rt > 3 or trial > 90", seed=1).status == "ok"
    )
