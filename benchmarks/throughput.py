"""What scheduling and storing cost in a BART study, and how well a second worker pays.

python benchmarks/throughput.py [--replicates 500] [--repeats 3]
"""

import argparse
import multiprocessing
import os
import statistics
import tempfile
import time
import warnings
from unittest import mock

from recoup import RecoupWarning, Study
from recoup.execution import backlog
from recoup.execution.replicate import fit_replicate, simulate_replicate
from recoup.execution.resources import Resources
from recoup.execution.runner import Runner
from recoup.execution.supervisor import ONE_THREAD

SEED = 2011


def bart(replicates):
    return Study(
        seed=SEED,
        replicates=replicates,
        generate={
            "model": "bart_4par",
            "design": {"trials": 300, "p_burst": 0.15},
            "truth": {"gamma": 1.4, "beta": 0.6},
        },
        grid={"alpha, mu": [[5, 10], [7.5, 15], [10, 20], [7.5, 10], [7.5, 20], [5, 15]]},
    )


def plain_loop(study, replicates):
    """The fits alone: no batches, no processes, nothing kept."""
    for cell in study.cells:
        for replicate in replicates:
            fit_replicate(cell, study.fit_names[0], simulate_replicate(cell, SEED, replicate))


def plain_share(count, share, of, ready):
    study = bart(count)
    plain_loop(study, range(count + 1, count + 21))
    ready.wait()
    plain_loop(study, range(share + 1, count + 1, of))
    ready.wait()


def plain_seconds(count, processes):
    """With two processes, this is the most that the machine's second CPU can give."""
    context = multiprocessing.get_context("spawn")
    ready = context.Barrier(processes + 1)
    for share in range(processes):
        context.Process(target=plain_share, args=(count, share, processes, ready)).start()
    ready.wait()
    start = time.perf_counter()
    ready.wait()
    return time.perf_counter() - start


def timed_run(study, workers):
    """Seconds to start, seconds to run and store the study, and this process's CPU seconds for that."""
    with tempfile.TemporaryDirectory() as out, Runner(out, Resources(workers)) as runner:
        start = time.perf_counter()
        runner.compute(study.replace(seed=SEED + 1, replicates=20))  # starts the workers
        warm, cpu = time.perf_counter(), time.process_time()
        runner.compute(study)
        return warm - start, time.perf_counter() - warm, time.process_time() - cpu


def seconds_per_batch():
    """The CPU time of client, scheduler and store. The local Dask worker is in it too, so it errs high."""
    study = bart(150)
    with mock.patch.object(backlog, "_MOST_REPLICATES", 1):
        return timed_run(study, workers=2)[2] / (study.replicates * len(study.cells))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=500)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    warnings.simplefilter("ignore", RecoupWarning)  # the warm-up leaves another study in the folder
    os.environ.update(ONE_THREAD)  # for the plain processes, as for the workers
    study = bart(options.replicates)
    fits = study.replicates * len(study.cells)
    plain_loop(study, range(1, 3))  # fills the compile cache

    rounds = [
        {
            workers: (plain_seconds(study.replicates, workers), *timed_run(study, workers))
            for workers in (1, 2)
        }
        for _ in range(options.repeats)
    ]
    print(f"{fits:,} default fits of bart_4par with 300 trials; medians of {options.repeats} rounds")
    print("workers  plain fits/s  recoup fits/s  time lost  client CPU  start-up")
    medians = {}
    for workers in (1, 2):
        medians[workers] = [statistics.median(column) for column in zip(*(r[workers] for r in rounds))]
        plain, start_up, seconds, cpu = medians[workers]
        print(
            f"{workers:7}  {fits / plain:12.0f}  {fits / seconds:13.0f}  {1 - plain / seconds:9.1%}"
            f"  {cpu / (workers * seconds):10.1%}  {start_up:6.1f} s"
        )
    plain_gain, _, gain, _ = (one / two for one, two in zip(medians[1], medians[2]))
    print(f"Two workers give {gain:.2f} times one; two plain processes give {plain_gain:.2f}.")
    cost = seconds_per_batch()
    print(f"A batch costs the scheduler {1000 * cost:.1f} ms: {1 / cost:.0f} batches a second on one core.")


if __name__ == "__main__":
    main()
