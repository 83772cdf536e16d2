"""python -m benchmarks.shares ROW: where one replicate's time goes, for a row of `fits` or `maxima`."""

import cProfile
import pstats
import sys

from benchmarks.__main__ import one_thread

if __name__ == "__main__":
    one_thread()
    from benchmarks import fits, maxima
    from benchmarks.cases import cost_of_replicate

    replicates = (fits.CASES | maxima.CASES)[sys.argv[1]].replicates()
    cost_of_replicate(replicates)  # compiles
    with cProfile.Profile() as profile:
        cost_of_replicate(replicates)
    pstats.Stats(profile).strip_dirs().sort_stats("cumulative").print_stats(40)
