import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from recoup.estimators import mixing


@given(st.integers(2, 4), st.integers(40, 500), st.floats(-0.9, 0.999), st.floats(0, 2), st.booleans())
def test_the_diagnostics_are_those_of_arviz(chains, length, correlation, offset, tied):
    noise = np.random.default_rng(length).standard_t(3, (3, chains, length))
    values = lfilter([1], [1, -correlation], noise) + offset * np.arange(chains)[:, None]
    values = values.round() if tied else values
    with np.errstate(all="ignore"):
        (bulk, rhat), tail = mixing.bulk_ess_and_rhat(values), mixing.tail_ess(values)
    assert_allclose(rhat, array_stats.rhat(values), rtol=1e-9)
    # arviz-stats keeps a last negative autocorrelation if the chains end before it cuts them off.
    assert_allclose(bulk, array_stats.ess(values, method="bulk"), rtol=0.02)
    assert_allclose(tail, array_stats.ess(values, method="tail", prob=(0.05, 0.95)), rtol=0.02)


@pytest.mark.parametrize("function", [mixing.bulk_ess_and_rhat, mixing.tail_ess])
def test_many_names_are_taken_in_parts(function, monkeypatch):
    values = np.random.default_rng(0).normal(size=(7, 2, 50))
    whole = function(values)
    monkeypatch.setattr(mixing, "_NUMBERS_AT_ONCE", 1)
    assert_allclose(function(values), whole)
