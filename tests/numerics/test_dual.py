import math

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recoup.numerics import logaddexp, value_of
from recoup.numerics.compile import OPTIONS, with_helpers
from recoup.numerics.dual import make_dual


def arithmetic(x, y):
    return (x + y, x + 2, 2.5 + y, x - y, x - 1.5, 3 - y, x * y, x * True, 2 * y, x / y, x / 3, 1 / y, -x, +x)


def powers(x, y):
    return (x**2, x**0, x**1, x**-2, abs(x) ** 0.7, abs(x) ** y, 2**y, 0.0 ** abs(y), np.abs(y))


def in_place(x, y):
    a = b = c = d = e = 1.5
    a += x
    b -= x
    c *= y
    d /= y
    e **= x
    return (a, b, c, d, e)


def choices(x, y):
    return (
        max(x, y),
        min(x, y),
        max(x, 0.0),
        min(1, y),
        np.maximum(x, y),
        np.minimum(x, 0.0),
        x if x < y else 0.5,
        x * (x <= y),
        x * (x > 0),
        x * (y <= 0),
        x * (x == y),
        x * (x != y),
        x * (value_of(y) > 0),
    )


def library_functions(x, y):
    size = abs(y)
    return (
        math.exp(x),
        np.exp(x),
        math.expm1(x),
        np.expm1(x),
        math.log(size),
        np.log(size),
        math.log1p(size),
        np.log1p(size),
        math.sqrt(size),
        np.sqrt(size),
        logaddexp(x, y),
    )


@pytest.fixture(scope="module", params=[arithmetic, powers, in_place, choices, library_functions])
def functions(request):
    inner = with_helpers(request.param, check_bounds=True)

    @numba.njit(**OPTIONS)
    def on_duals(x, y):
        results = inner(make_dual(x, (1.0, 0.0)), make_dual(y, (0.0, 1.0)))
        return [(result.value, *result.partials) for result in results]

    return request.param, on_duals


@given(x=st.sampled_from([-2.3, -0.4, 0.6, 1.7]), y=st.sampled_from([-1.1, 0.3, 2.2]))
def test_operators_give_the_value_and_both_partials(functions, x, y):
    plain, on_duals = functions
    step = 1e-6
    by_x = np.subtract(plain(x + step, y), plain(x - step, y)) / (2 * step)
    by_y = np.subtract(plain(x, y + step), plain(x, y - step)) / (2 * step)
    values, *partials = np.transpose(on_duals(x, y))
    np.testing.assert_allclose(values, plain(x, y), rtol=1e-14)
    np.testing.assert_allclose(partials, [by_x, by_y], rtol=1e-7, atol=1e-9)
