import math

import numba
import numpy as np
import pytest

from recoup.numerics import exp, log, log_sigmoid
from recoup.numerics.compile import OPTIONS
from recoup.numerics.single import float32_of, make_single


def in_singles(function, points):
    inner = numba.njit(function, **OPTIONS)

    @numba.njit(**OPTIONS)
    def each(points):
        out = np.empty(len(points))
        for index in range(len(points)):
            out[index] = float32_of(inner(make_single(points[index])))
        return out

    return each(points)


def test_exp_and_log_are_good_to_a_few_units_in_the_last_place():
    x = np.linspace(-85, 85, 4001).astype(np.float32).astype(float)
    assert in_singles(lambda x: exp(x), x) == pytest.approx(np.exp(x), rel=1e-6, abs=0)
    y = np.exp(x).astype(np.float32).astype(float)
    assert in_singles(lambda y: log(y), y) == pytest.approx(np.log(y), rel=5e-7, abs=0)


def test_results_beyond_the_range_are_not_finite():
    assert not np.isfinite(in_singles(lambda x: log(exp(x)), np.array([-100, 100, np.nan]))).any()


def test_constants_branches_and_other_functions_mix_with_singles():
    def function(x):
        total = 0.0
        for step in range(3):
            total += (x - step) ** 2 / 3 if x > step else -abs(x) * math.tanh(x)
        return max(total, -1) + log_sigmoid(2 * x) + (x != 1)

    x = np.linspace(-3, 3, 25)
    assert in_singles(function, x) == pytest.approx([function(value) for value in x], abs=1e-5)
