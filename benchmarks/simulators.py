"""Each simulator against NumPy, which draws all data sets at once, or against ssm-simulators.

A peer returns the model's columns, each by (data set, trial).
"""

from collections.abc import Iterator, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy.special import expit

from benchmarks.cases import SINGLE_SUBJECTS
from benchmarks.measuring import Table, duration, mean_seconds, ratio
from recoup.models.simulating import simulate

DATA_SETS = 500
LONGEST_BALLOON = 40


def believer(rng, shape, at):
    """One table holds the chances of all ends: a stop or a burst at each opportunity."""
    omega = -at.gamma / np.log1p(-getattr(at, "p_belief", at.p_burst))
    pump = expit(at.beta * (omega - np.arange(1, LONGEST_BALLOON)))
    reached = np.cumprod([1, *(pump * (1 - at.p_burst))[:-1]])
    ends = np.column_stack([reached * (1 - pump), reached * pump * at.p_burst]).cumsum()
    before, burst = np.divmod(ends.searchsorted(rng.random(shape)), 2)
    return before + burst, burst


def learner(rng, shape, at):
    """Trials depend on each other, so the vectors run across data sets."""
    pumps, burst = np.empty(shape, int), np.empty(shape, bool)
    bursts_at = rng.geometric(at.p_burst, shape)
    successes = np.full(shape[0], getattr(at, "alpha", (1 - at.p_burst) * at.mu), float)
    total = np.full(shape[0], at.mu, float)
    for trial in range(shape[1]):
        omega = -at.gamma / np.log(successes / total)
        opportunities = np.arange(1, omega.max() + 8 / np.sqrt(at.beta))  # past these, all have stopped
        goes_on = (1 / (1 + np.exp(at.beta * (opportunities[:, None] - omega)))).cumprod(axis=0)
        intended = (goes_on > rng.random(shape[0])).sum(axis=0)
        pumps[:, trial] = np.minimum(intended, bursts_at[:, trial])
        burst[:, trial] = bursts_at[:, trial] <= intended
        total += pumps[:, trial]
        successes += pumps[:, trial] - burst[:, trial]
    return pumps, burst


def diffusion(rng, shape, at):
    """Euler steps of a millisecond, the package's default. Its bound is half the separation."""
    from ssms.basic_simulators.simulator import simulator

    theta = {"v": at.drift, "a": at.bound / 2, "z": 0.5, "t": at.ndt}
    drawn = simulator(theta, "ddm", shape[0] * shape[1], random_state=1)
    return drawn["rts"].reshape(shape), drawn["choices"].reshape(shape)


def race(rng, shape, at):
    b = at.bound / 2
    upper, lower = rng.wald(b / at.drift, b**2, shape), np.full(shape, np.inf)
    finishes = rng.random(shape) < np.exp(-2 * at.drift * b)
    lower[finishes] = rng.wald(b / at.drift, b**2, finishes.sum())
    return at.ndt + np.minimum(upper, lower), upper <= lower


def censored(rng, shape, at):
    rt = at.ndt + rng.wald(at.bound / at.drift, at.bound**2, shape)
    clock = rng.exponential(at.censoring_mean, shape)
    return np.minimum(rt, clock), rt <= clock


def bouts(rng, shape, at):
    means = np.where(rng.random(shape) < at.p, 1 / at.w, 1 / at.b)
    return (getattr(at, "delta", 0) + means * rng.standard_exponential(shape),)


PEERS = {
    **dict.fromkeys(("bart_4par", "bart_3update"), learner),
    **dict.fromkeys(("bart_3stationary", "bart_2par"), believer),
    "wiener": diffusion,
    "cswald_crisk": race,
    "cswald_simple": censored,
    "exponential": lambda rng, shape, at: (rng.exponential(1 / at.w, shape),),
    **dict.fromkeys(("biexponential", "berm"), bouts),
}


def measure(row: str, count: int | None) -> Iterator[Sequence[Any]]:
    case, rng = SINGLE_SUBJECTS[row], np.random.default_rng(0)
    cell = case.study().cells[0]
    model, trials, count = cell.generator.model, case.design["trials"], count or DATA_SETS
    given = {**case.truth, **cell.values}
    truth = {parameter.name: given.get(parameter.name, parameter.fixed) for parameter in model.parameters}

    def ours(calls: int, trials: int) -> list[Any]:
        return [simulate(model, rng, {**case.design, "trials": trials}, truth) for _ in range(calls)]

    theirs = partial(PEERS[row], rng, (count, trials), SimpleNamespace(**case.design, **given))
    runs = partial(ours, count, trials), partial(ours, 1, count * trials), theirs
    apart, together, peer = (mean_seconds(run) / count for run in runs)
    means = np.mean([data[model.columns[0].name] for data in ours(count, trials)]), theirs()[0].mean()
    name = "ssm-simulators" if PEERS[row] is diffusion else "NumPy"
    times = duration(apart), duration(peer), ratio(peer, apart), ratio(peer, together)
    yield row, name, *times, "{:.3f}, {:.3f}".format(*means)


COLUMNS = ("Model", "Peer", "recoup", "Peer's time", "Ratio", "Ratio in one call", "Mean: ours, peer's")
TABLE = Table("simulators", "Simulating 300 trials", COLUMNS, PEERS, measure)
