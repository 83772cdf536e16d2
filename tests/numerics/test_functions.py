import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from recoup import numerics
from recoup.numerics.compile import OPTIONS
from recoup.numerics.dual import make_dual
from recoup.numerics.elementary import SOFTPLUS_RUN, sum_softplus

POSITIVE = np.geomspace(1e-300, 1e300, 4001)
SMALL = np.concatenate([-np.geomspace(1e-20, 0.99, 999), np.geomspace(1e-20, 3, 999)])
WIDE = np.concatenate([np.linspace(-700, 700, 4001), np.linspace(-9, 9, 4001), SMALL])

# Each function's reference, the reference's derivative, and where to compare.
FUNCTIONS = {
    "exp": (np.exp, np.exp, WIDE),
    "expm1": (np.expm1, np.exp, WIDE),
    "log": (np.log, np.reciprocal, np.concatenate([POSITIVE, 1 + SMALL])),
    "log1p": (np.log1p, lambda x: 1 / (1 + x), np.concatenate([POSITIVE, SMALL])),
    "sqrt": (np.sqrt, lambda x: 0.5 / np.sqrt(x), POSITIVE),
    "sigmoid": (special.expit, stats.logistic.pdf, WIDE),
    "softplus": (lambda x: np.logaddexp(0, x), special.expit, WIDE),
    "log_sigmoid": (special.log_expit, lambda x: special.expit(-x), WIDE),
    "sin_pi": (
        lambda x: special.sindg(180 * x),
        lambda x: np.pi * np.cos(np.pi * x),
        np.arange(-4096, 4097) / 1024,
    ),
    "erfcx": (
        special.erfcx,
        lambda x: 2 * x * special.erfcx(x) - 2 / np.sqrt(np.pi),
        np.concatenate([WIDE[WIDE > -9], POSITIVE]),
    ),
    "log_ndtr": (special.log_ndtr, lambda x: np.exp(stats.norm.logpdf(x) - special.log_ndtr(x)), WIDE),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_and_slopes_in_a_vectorised_loop(name):
    function, (reference, derivative, x) = getattr(numerics, name), FUNCTIONS[name]

    @numba.njit(**OPTIONS)
    def loop(x, values, slopes):
        for index in range(len(x)):
            result = function(make_dual(x[index], (1.0,)))
            values[index], slopes[index] = result.value, result.partials[0]

    values, slopes = np.empty_like(x), np.empty_like(x)
    loop(x, values, slopes)
    # Rounding x * x costs the normal tails a few digits, in SciPy too.
    tolerance = {"erfcx": 3e-14, "log_ndtr": 1e-12}.get(name, 3e-15)
    np.testing.assert_allclose(values, reference(x), rtol=tolerance, atol=1e-300)
    np.testing.assert_allclose(slopes, derivative(x), rtol=1e-9, atol=1e-14)


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if name != "sin_pi"])
def test_special_values(name):
    x = np.array([0.0, -1.0, -1e4, 1e4, np.inf, -np.inf, np.nan])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(
            [getattr(numerics, name)(one) for one in x], FUNCTIONS[name][0](x), rtol=1e-14
        )


@given(*[st.floats(-1e4, 1e4) | st.just(-np.inf)] * 2)
def test_logaddexp(x, y):
    assert numerics.logaddexp(x, y) == pytest.approx(np.logaddexp(x, y), rel=1e-14, abs=1e-15)


@given(start=st.floats(-800, 800), step=st.floats(0, 14), count=st.integers(0, SOFTPLUS_RUN))
def test_sum_softplus(start, step, count):
    expected = np.logaddexp(0, start + step * np.arange(count)).sum()
    assert sum_softplus(start, step, float(count)) == pytest.approx(expected, rel=1e-13, abs=1e-14)


def test_uniforms_are_uniform_and_independent_within_and_between_calls():
    draw, rng = numba.njit(lambda rng, count: numerics.uniforms(rng, count)), np.random.default_rng(0)
    first, second = draw(rng, 300_000), draw(rng, 300_000)
    assert first.min() > 0 and first.max() < 1
    assert stats.kstest(first, "uniform").pvalue > 1e-3
    for pair in ((first, second), (first[::2], first[1::2])):
        assert stats.chisquare(np.histogram2d(*pair, bins=30, range=[(0, 1)] * 2)[0].ravel()).pvalue > 1e-3
