"""Random numbers by the array, in loops that vectorise. A Generator hands them over one call at a time."""

import numpy as np
from numpy.typing import NDArray

from recoup.numerics.compile import internal

# SplitMix64 (Steele, Lea and Flood 2014): each number is a hash of its position.
_STEP = np.uint64(0x9E3779B97F4A7C15)
_MIXERS = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


@internal
def uniforms(rng: np.random.Generator, count: int) -> NDArray[np.float64]:
    """Uniform draws strictly between 0 and 1, from a stream that `rng` seeds."""
    state = (np.uint64(rng.random() * 2.0**53) << np.uint64(11)) ^ np.uint64(rng.random() * 2.0**11)
    draws = np.empty(count)
    for index in range(count):
        state += _STEP
        bits = (state ^ (state >> np.uint64(30))) * _MIXERS[0]
        bits = (bits ^ (bits >> np.uint64(27))) * _MIXERS[1]
        bits ^= bits >> np.uint64(31)
        draws[index] = (np.int64(bits >> np.uint64(12)) + 0.5) * 2.0**-52
    return draws
