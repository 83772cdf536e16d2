import math

import numpy as np
import pytest
from scipy import special

from recoup.numerics import full, log_softmax
from recoup.numerics.compile import compiled
from recoup.numerics.dual import make_dual


@compiled
def with_slopes(point):
    x = make_dual(point, (1.0,))
    results = [math.tanh(x), np.tanh(x), math.sinh(x), math.cosh(x), math.sin(x), np.cos(x), math.atan(x)]
    results += [math.erf(x), math.erfc(x), math.lgamma(x), math.gamma(x), math.fabs(x), np.square(x)]
    results += [math.log2(x * x), np.log10(x * x), float(x), math.pow(2.0, x), np.power(x, 3)]
    results += [np.logaddexp(x, 1.0), x * math.isfinite(x)]
    return [(result.value, result.partials[0]) for result in results]


def plainly(x):
    results = [np.tanh(x), np.tanh(x), np.sinh(x), np.cosh(x), np.sin(x), np.cos(x), np.arctan(x)]
    results += [special.erf(x), special.erfc(x), special.gammaln(x), special.gamma(x), abs(x), x * x]
    return np.array([*results, np.log2(x * x), np.log10(x * x), x, 2**x, x**3, np.logaddexp(x, 1), x])


@pytest.mark.parametrize("x", [-1.3, 0.2, 2.5, 12.0])
def test_math_functions_carry_their_slopes(x):
    values, slopes = np.transpose(with_slopes(x))
    np.testing.assert_allclose(values, plainly(x), rtol=1e-12)
    np.testing.assert_allclose(slopes, (plainly(x + 1e-6) - plainly(x - 1e-6)) / 2e-6, rtol=1e-7, atol=1e-9)


@compiled
def softmax_slope(values, choice, point):
    beta = make_dual(point, (1.0,))
    state = full(len(values), 0.0, like=beta)
    for option in range(len(values)):
        state[option] += values[option]
    return log_softmax(state, choice, beta).partials[0]


@pytest.mark.parametrize("beta", [-2.0, 0.5, 2000.0])
def test_log_softmax_and_its_slope(beta):
    values = np.array([0.2, 0.9, -0.4])
    assert log_softmax(values, 2, beta) == pytest.approx(special.log_softmax(beta * values)[2])
    assert softmax_slope(values, 2, beta) == pytest.approx(
        values[2] - special.softmax(beta * values) @ values
    )
    with pytest.raises(IndexError):
        log_softmax(values, 3, beta)
