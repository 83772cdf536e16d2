import pytest

from benchmarks.precision import CASES, errors_of


@pytest.mark.parametrize("case", CASES)
def test_default_fit_is_as_precise_as_promised(case):
    errors = errors_of(CASES[case], data_sets=2 if CASES[case].formula else 5)
    assert errors.flagged == 0
    assert errors.mean < 0.07
    assert errors.worst_mean < 0.25
    assert errors.sd < 0.1
    assert errors.limits < 0.2
