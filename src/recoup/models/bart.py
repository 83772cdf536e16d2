"""The Balloon Analogue Risk Task, after van Ravenzwaaij, Dutilh and Wagenmakers (2011).

All four models share one choice rule, and differ in the burst probability that the player believes in.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recoup.models.model import Column, Model, Parameter, Rule, Setting
from recoup.numerics import log, sigmoid, uniforms
from recoup.numerics.compile import compiled
from recoup.numerics.elementary import SOFTPLUS_RUN, sum_softplus

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Columns = tuple[Integers, Integers]

MAX_PUMPS = 100_000


def target_pumps(gamma: float, p_survive: float) -> float:
    """omega: the number of pumps at which pumping on and stopping are equally likely."""
    return -gamma / log(p_survive)


def learned_survival(alpha: float, mu: float, successes: float, pumps: float) -> float:
    """1 - p_belief after so many earlier pumps, of which so many did not burst."""
    return (alpha + successes) / (mu + pumps)


# Likelihoods


class Runs(NamedTuple):
    """Decisions in runs of at most SOFTPLUS_RUN. A long balloon takes several runs."""

    first: Floats  # the opportunity at which the run begins, counted from 1
    decisions: Floats
    stop: Floats  # 1 if its last decision is to cash in
    balloon: Integers


@compiled
def split_into_runs(pumps: Integers, burst: Integers) -> Runs:
    count = 0
    for balloon in range(len(pumps)):
        count += -(-(pumps[balloon] + 1 - burst[balloon]) // SOFTPLUS_RUN)
    count += -count % 16  # empty runs fill the last vector
    runs = Runs(np.ones(count), np.zeros(count), np.zeros(count), np.zeros(count, np.int64))
    run = 0
    for balloon in range(len(pumps)):
        decisions = pumps[balloon] + 1 - burst[balloon]
        for done in range(0, decisions, SOFTPLUS_RUN):
            runs.first[run] = done + 1
            runs.decisions[run] = min(decisions - done, SOFTPLUS_RUN)
            runs.stop[run] = done + SOFTPLUS_RUN >= decisions and not burst[balloon]
            runs.balloon[run] = balloon
            run += 1
    return runs


def log_choices(data: Any, run: int, omega: float, beta: float) -> float:
    """The choice rule. With x = beta (opportunity - omega), P(pump) = 1 / (1 + e^x) = 1 - P(stop)."""
    first_x = beta * (data.first[run] - omega)
    last_x = first_x + beta * (data.decisions[run] - 1)
    return data.stop[run] * last_x - sum_softplus(first_x, beta, data.decisions[run])  # type: ignore[no-any-return]


def with_history(data: Any) -> dict[str, Any]:
    """Runs, each with the experience that the player had before its balloon."""
    runs = split_into_runs(data.pumps, data.burst)
    earlier_pumps = data.pumps.cumsum() - data.pumps
    earlier_successes = earlier_pumps - (data.burst.cumsum() - data.burst)
    return {
        **runs._asdict(),
        "pumps": earlier_pumps[runs.balloon].astype(float),
        "successes": earlier_successes[runs.balloon].astype(float),
    }


def with_history_and_ratio(data: Any) -> dict[str, Any]:
    # The ratio sets the belief before the first balloon.
    return {**with_history(data), "alpha_ratio": float(np.ravel(data.alpha_ratio)[0])}


@compiled
def tally(pumps: Integers, burst: Integers, p_burst: Floats) -> Floats:
    """For each balloon that is the first of its kind, how many there are. Other balloons get 0."""
    repeats, earlier = np.zeros(len(pumps)), np.zeros(len(pumps), np.int64)
    latest = np.zeros(2 * pumps.max() + 2, np.int64) - 1  # by outcome; `earlier` continues each list
    for balloon in range(len(pumps)):
        outcome = 2 * pumps[balloon] + burst[balloon]
        first = latest[outcome]
        for _ in range(8):  # a longer search would not pay, where every p_burst differs
            if first >= 0 and p_burst[first] != p_burst[balloon]:
                first = earlier[first]
        if first < 0 or p_burst[first] != p_burst[balloon]:
            first, earlier[balloon], latest[outcome] = balloon, latest[outcome], balloon
        repeats[first] += 1
    return repeats


def distinct_balloons(data: Any) -> dict[str, Any]:
    """Without learning, equal balloons need one evaluation and a count."""
    p_burst = data.p_burst if "p_burst" in vars(data) else np.zeros(len(data.pumps))
    repeats = tally(data.pumps, data.burst, p_burst)
    firsts = repeats.nonzero()[0]
    runs = split_into_runs(data.pumps[firsts], data.burst[firsts])
    balloons = firsts[runs.balloon]
    return {**runs._asdict(), "repeats": repeats[balloons], "p_burst": p_burst[balloons]}


def log_likelihood_4par(data: Any, gamma: float, beta: float, alpha: float, mu: float) -> float:
    total = 0.0
    for run in range(len(data.first)):
        omega = target_pumps(gamma, learned_survival(alpha, mu, data.successes[run], data.pumps[run]))
        total += log_choices(data, run, omega, beta)
    return total


def log_likelihood_3update(data: Any, gamma: float, beta: float, mu: float) -> float:
    return log_likelihood_4par(data, gamma, beta, data.alpha_ratio * mu, mu)


def log_likelihood_3stationary(data: Any, gamma: float, beta: float, p_belief: float) -> float:
    omega = target_pumps(gamma, 1 - p_belief)
    total = 0.0
    for run in range(len(data.first)):
        total += data.repeats[run] * log_choices(data, run, omega, beta)
    return total


def log_likelihood_2par(data: Any, gamma: float, beta: float) -> float:
    total = 0.0
    for run in range(len(data.first)):
        total += data.repeats[run] * log_choices(data, run, target_pumps(gamma, 1 - data.p_burst[run]), beta)
    return total


# Simulators


def play(draws: Floats, pumps: Integers, burst: Integers, omega: float, beta: float, p_burst: float) -> None:
    """Balloons that are alike. Each gets as far as the chance of getting there exceeds its uniform draw."""
    intact, lowest = 1.0, draws.min()
    for opportunity in range(1, MAX_PUMPS + 1):
        pumped = intact * sigmoid(beta * (omega - opportunity))
        intact = pumped * (1 - p_burst)
        for balloon in range(len(draws)):
            pumps[balloon] += draws[balloon] < pumped
            burst[balloon] += (draws[balloon] < pumped) & (draws[balloon] >= intact)
        if intact <= lowest:
            return
    raise OverflowError("a simulated balloon passed 100,000 pumps")


def simulate_4par(
    rng: np.random.Generator, design: Any, gamma: float, beta: float, alpha: float, mu: float
) -> Columns:
    draws = uniforms(rng, design.trials)
    pumps, burst = np.zeros(design.trials, np.int64), np.zeros(design.trials, np.int64)
    all_pumps = successes = 0
    for balloon in range(design.trials):
        omega = target_pumps(gamma, learned_survival(alpha, mu, successes, all_pumps))
        one = slice(balloon, balloon + 1)
        play(draws[one], pumps[one], burst[one], omega, beta, design.p_burst[balloon])
        all_pumps += pumps[balloon]
        successes += pumps[balloon] - burst[balloon]
    return pumps, burst


def simulate_3update(rng: np.random.Generator, design: Any, gamma: float, beta: float, mu: float) -> Columns:
    return simulate_4par(rng, design, gamma, beta, design.alpha_ratio[0] * mu, mu)


def simulate_beliefs(
    rng: np.random.Generator, design: Any, gamma: float, beta: float, p_belief: Floats
) -> Columns:
    """The belief may change only where p_burst does."""
    draws, first = uniforms(rng, design.trials), 0
    pumps, burst = np.zeros(design.trials, np.int64), np.zeros(design.trials, np.int64)
    for end in range(1, design.trials + 1):
        if end == design.trials or design.p_burst[end] != design.p_burst[first] or end % 512 == 0:
            alike, omega = slice(first, end), target_pumps(gamma, 1 - p_belief[first])
            play(draws[alike], pumps[alike], burst[alike], omega, beta, design.p_burst[first])
            first = end
    return pumps, burst


def simulate_3stationary(
    rng: np.random.Generator, design: Any, gamma: float, beta: float, p_belief: float
) -> Columns:
    return simulate_beliefs(rng, design, gamma, beta, np.full(design.trials, p_belief))


def simulate_2par(rng: np.random.Generator, design: Any, gamma: float, beta: float) -> Columns:
    return simulate_beliefs(rng, design, gamma, beta, design.p_burst)


# The models

GAMMA = Parameter("gamma", "uniform(0, 10)", lower=0, description="propensity for risk")
BETA = Parameter("beta", "uniform(0, 10)", lower=0, description="consistency of choices")
ALPHA = Parameter(
    "alpha", "uniform(0, 40)", lower=0, below="mu", description="prior pumps that did not burst"
)
MU = Parameter("mu", "uniform(0, 40)", lower=0, description="prior pumps, the weight of the first belief")
P_BELIEF = Parameter(
    "p_belief", "uniform(0.05, 0.45)", lower=0, upper=1, description="believed burst probability"
)

ALPHA_RATIO = Setting(
    "alpha_ratio", "1 - p_burst", lower=0, upper=1, per_trial=True, description="alpha / mu"
)


def p_burst(*, fitted: bool) -> Setting:
    description = "the probability that a pump bursts the balloon"
    return Setting("p_burst", lower=0, upper=1, per_trial=True, fitted=fitted, description=description)


_SHARED = {"gamma": "gamma", "beta": "beta"}
_SAME_TASK = dict.fromkeys(("bart_2par", "bart_3update", "bart_3stationary", "bart_4par"), _SHARED)
BALLOONS: dict[str, Any] = {
    "columns": (
        Column(
            "pumps", "count", upper=MAX_PUMPS, description="pumps of this balloon, a bursting one included"
        ),
        Column("burst", "binary", description="1 if the balloon burst"),
    ),
    "rules": (
        Rule("burst", "a balloon cannot burst without a pump", lambda d: (d.burst == 1) & (d.pumps == 0)),
    ),
}
_TASK = {**BALLOONS, "check_bounds": False, "single_precision": True}

bart_2par = Model(
    "bart_2par",
    description="BART: the player knows the burst probability",
    parameters=(GAMMA, BETA),
    settings=(p_burst(fitted=True),),
    simulate=simulate_2par,
    prepare=distinct_balloons,
    log_likelihood=log_likelihood_2par,
    independent_trials=True,
    conversions=_SAME_TASK,
    **_TASK,
)

bart_3stationary = Model(
    "bart_3stationary",
    description="BART: the player holds a fixed belief about the burst probability",
    parameters=(replace(GAMMA, unit="-log(1 - p_belief)"), BETA, P_BELIEF),
    settings=(p_burst(fitted=False),),
    simulate=simulate_3stationary,
    prepare=distinct_balloons,
    log_likelihood=log_likelihood_3stationary,
    independent_trials=True,
    conversions={**_SAME_TASK, "bart_2par": {**_SHARED, "p_belief": "p_burst"}},
    **_TASK,
)

bart_3update = Model(
    "bart_3update",
    description="BART: the player learns from a known first belief",
    parameters=(GAMMA, BETA, MU),
    settings=(p_burst(fitted=False), ALPHA_RATIO),
    simulate=simulate_3update,
    prepare=with_history_and_ratio,
    log_likelihood=log_likelihood_3update,
    conversions={**_SAME_TASK, "bart_4par": {**_SHARED, "mu": "mu"}},
    **_TASK,
)

bart_4par = Model(
    "bart_4par",
    description="BART: the player learns the burst probability",
    parameters=(GAMMA, BETA, ALPHA, MU),
    settings=(p_burst(fitted=False),),
    simulate=simulate_4par,
    prepare=with_history,
    log_likelihood=log_likelihood_4par,
    conversions={**_SAME_TASK, "bart_3update": {**_SHARED, "alpha": "alpha_ratio * mu", "mu": "mu"}},
    **_TASK,
)
