"""The search alone, on readings that are drawn from known curves."""

import numpy as np
import pytest
from scipy import stats

from recoup.analysis.crossing import Reading
from recoup.analysis.search import find_design
from recoup.study.goals import Target
from recoup.study.seeds import stream


def errors(rng, count, trials, floor=0.0):
    squares = (floor + rng.standard_normal(count) / np.sqrt(trials)) ** 2
    value = np.sqrt(squares.mean())
    return value, squares.std(ddof=1) / np.sqrt(count) / (2 * value)


def decisions(rng, count, subjects, trials=np.inf):
    """A one-sided test of an effect of 0.4, with SDs of 1 between subjects and 5 between trials."""
    rate = np.mean(rng.standard_normal(count) + 0.4 * np.sqrt(subjects / (1 + 25 / trials)) > 1.645)
    return rate, np.sqrt(rate * (1 - rate) / count)


def search(measure, target, ranges, seed, cost=None):
    running, found = find_design(Target.read(target, {}), {}, ranges, cost, 500, 0.05), None
    while True:
        try:
            probes = running.send(found)
        except StopIteration as finished:
            return finished.value
        found = {
            p: Reading(
                *measure(stream(seed, repr(p[:2])), p.replicates, **dict(p.values)), *[p.replicates] * 2, 0, 0
            )
            for p in probes
        }


SUBJECTS = ((1.645 + stats.norm.ppf(0.8)) / 0.4) ** 2


@pytest.mark.parametrize(
    ("measure", "target", "name", "exact"),
    [
        (errors, "rmse(x) <= 0.0501", "trials", 399),
        (lambda *first, trials: errors(*first, trials, 0.04), "rmse(x) <= 0.0501", "trials", 1099),
        (decisions, "power(h) >= 0.8", "subjects", np.ceil(SUBJECTS)),
    ],
)
def test_intervals_cover_the_exact_size_and_work_goes_near_it(measure, target, name, exact):
    found = [search(measure, target, {name: [2, 100_000]}, seed).best for seed in range(100)]
    covered = np.mean([best.interval[0] <= exact <= best.interval[1] for best in found])
    assert covered > 0.95 - 3 * np.sqrt(0.95 * 0.05 / 100)
    near = sum(
        r.planned for best in found for size, r in best.found.items() if exact / 2 <= size <= 2 * exact
    )
    assert near > 0.75 * sum(best.spent for best in found)


def test_a_floor_above_the_target_is_out_of_reach_and_costs_little():
    best = search(
        lambda *first, trials: errors(*first, trials, 0.1), "rmse(x) <= 0.05", {"trials": [2, 5000]}, 1
    ).best
    assert (best.answer, best.status) == (None, "out of reach")
    assert best.spent < 500


def test_a_target_that_the_least_size_meets():
    best = search(errors, "rmse(x) <= 0.5", {"trials": [50, 5000]}, 1).best
    assert (best.answer, best.interval, best.status) == (50, (50, 50), "confirmed")


@pytest.mark.parametrize("seed", range(5))
def test_the_cheapest_design_has_the_optimal_cost(seed):
    def cost(design):
        return design["subjects"] * (100 + design["trials"])

    ranges = {"trials": [2, 2000], "subjects": [5, 400]}
    best, curve = search(decisions, "power(h) >= 0.8", ranges, seed, cost)
    optimum = SUBJECTS * (1 + 25 / 50) * (100 + 50)  # at the root of 25 * 100 trials
    assert cost(best.design) == pytest.approx(optimum, rel=0.12)
    assert curve[0].status == "out of reach"


def test_an_answer_that_fresh_seeds_refute_is_not_confirmed():
    def measure(rng, count, trials):
        return errors(rng, count, trials, 0.1 * (count == 500))

    best = search(measure, "rmse(x) <= 0.05", {"trials": [2, 5000]}, 1).best
    assert (best.status, len(best.confirmations)) == ("unconfirmed", 2)
