import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recoup.numerics import fewer_rows


def test_a_fine_uniform_rule_shrinks_to_that_of_gauss_and_legendre():
    points, weights = np.polynomial.legendre.leggauss(100)
    values, counts = fewer_rows(1 + np.exp(points), weights, 1.0, 16)
    order, expected = values.argsort(), np.polynomial.legendre.leggauss(16)
    assert np.log(values[order] - 1) == pytest.approx(expected[0], abs=1e-9)
    assert counts[order] == pytest.approx(expected[1], abs=1e-8)


@given(st.integers(0, 2**32), st.integers(1, 400), st.integers(1, 40), st.sampled_from([0, 1, 2, 12]))
def test_sums_of_smooth_functions_stay_and_rows_up_to_the_floor_are_kept(seed, rows, nodes, decimals):
    rng = np.random.default_rng(seed)
    values, counts = rng.exponential(size=rows).round(decimals), rng.integers(0, 3, rows).astype(float)
    floor = float(rng.choice([values.min(), -0.1, 0.1, 100]))
    fewer, weights = fewer_rows(values, counts, floor, nodes)
    assert len(fewer) <= rows
    assert weights.min() >= 0
    assert fewer[fewer <= floor].tolist() == values[values <= floor].tolist()

    def moments(values, counts):
        logs, counts = np.log(values[values > floor] - floor), counts[values > floor]
        return [counts @ logs**power for power in range(min(2 * nodes, 6))]

    assert moments(fewer, weights) == pytest.approx(moments(values, counts), rel=1e-6, abs=1e-5)
