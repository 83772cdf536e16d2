import numba
import numpy as np

from recoup.numerics.pointers import generator_address, generator_at


@numba.njit
def draw(address):
    rng = generator_at(address)
    return rng.random(), rng.standard_normal(), rng.integers(0, 1000)


def test_a_generator_passed_by_address_gives_its_own_numbers_and_moves_on():
    rng, twin = np.random.default_rng(3), np.random.default_rng(3)
    for _ in range(3):
        assert draw(generator_address(rng)) == (twin.random(), twin.standard_normal(), twin.integers(0, 1000))
    assert rng.random() == twin.random()
