"""The bandit, EWMV and EZ studies, against results that were worked out without recoup."""

from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit, log_expit, xlogy

from recoup import Study
from recoup.execution.replicate import fit_replicate, simulate_replicate

STUDIES = Path(__file__).parents[1] / "studies"


def fitted(study, fits, replicates, **where):
    (cell,) = (cell for cell in study.cells if where.items() <= cell.values.items())
    data_sets = [simulate_replicate(cell, study.seed, number + 1) for number in range(replicates)]
    return {fit: [fit_replicate(cell, fit, data).values for data in data_sets] for fit in fits}


def share_in_which_the_kernel_beats_a_fixed_preference(count, trials=1000):
    """By plain NumPy, with a grid search for the maximum."""
    rng = np.random.default_rng(0)
    rate, beta = rng.random(count), rng.exponential(1, count)
    rates, betas = np.linspace(0.1, 1, 10)[:, None] ** 2, np.geomspace(0.1, 6, 14)[:, None, None]
    habit, habits, seconds, grid = np.zeros(count), np.zeros((10, count)), np.zeros(count), 0
    for _ in range(trials):
        side = np.where(rng.random(count) < expit(beta * habit), 1, -1)
        grid += log_expit(betas * habits * side)
        habit, habits, seconds = (
            habit + rate * (side - habit),
            habits + rates * (side - habits),
            seconds + (side > 0),
        )
    fixed = xlogy(seconds, seconds / trials) + xlogy(trials - seconds, 1 - seconds / trials)
    return np.mean(2 * (grid.max(axis=(0, 1)) - fixed) > np.log(trials))


def test_the_choice_kernel_is_found_as_often_as_by_a_grid_search():
    study = Study.from_file(STUDIES / "wilson_collins.toml")
    fits = fitted(study, ["random", "kernel"], 400, generator="kernel", least_beta=0)
    ours = np.mean([kernel["bic"] < random["bic"] for random, kernel in zip(*fits.values())])
    plain = share_in_which_the_kernel_beats_a_fixed_preference(400)
    assert ours == pytest.approx(plain, abs=3 * np.sqrt(2 * plain * (1 - plain) / 400))


def test_ewmv_intervals_cover_truths_from_the_prior():
    (records,) = fitted(Study.from_file(STUDIES / "bart_ewmv.toml"), ["default"], 60, trials=30).values()
    covered = np.mean([(r["lower"] < r["truth"]) & (r["truth"] < r["upper"]) for r in records], axis=0)
    assert covered.min() > 0.95 - 4 * np.sqrt(0.95 * 0.05 / 60)


def test_ez_diffusion_is_unbiased_with_many_trials():
    (records,) = fitted(Study.from_file(STUDIES / "ez_diffusion.toml"), ["ez"], 100, trials=800).values()
    errors = np.array([r["estimate"] - r["truth"] for r in records])
    assert (np.abs(errors.mean(axis=0)) < 4 * errors.std(axis=0) / 10).all()
    assert (errors.std(axis=0) < [0.15, 0.1, 0.03]).all()
