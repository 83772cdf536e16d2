"""Five ways to play a two-armed bandit, after Wilson and Collins (2019).

The last model holds the two before it: each is the case in which the other's weight is 0.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recoup.models.model import Column, Model, Parameter, Setting
from recoup.numerics import full, log, log_sigmoid, sigmoid

Columns = tuple[NDArray[np.int64], NDArray[np.float64]]


def repeats_or_shifts(choice: int, reward: float) -> int:
    """The arm that win-stay-lose-shift takes next."""
    return choice if reward > 0 else 1 - choice


def learn_value(value: Any, choice: int, reward: float, rate: float) -> None:
    value[choice] += rate * (reward - value[choice])


def learn_habit(habit: float, choice: int, rate_c: float) -> float:
    """The second arm's choice kernel less the first's. Both decay, and the chosen one moves towards 1."""
    return habit + rate_c * (2 * choice - 1 - habit)


def log_choice(choice: int, log_odds_of_second: float) -> float:
    return log_sigmoid((2 * choice - 1) * log_odds_of_second)


# Likelihoods


def log_binary(count: int, total: int, p: float) -> float:
    """Stays finite at p = 0 or 1 where the data allow it."""
    return (count * log(p) if count else 0.0) + ((total - count) * log(1 - p) if count < total else 0.0)


def log_likelihood_random(data: Any, b: float) -> float:
    return log_binary(len(data.choice) - data.choice.sum(), len(data.choice), b)


def log_likelihood_wsls(data: Any, eps: float) -> float:
    lapses = 0
    for trial in range(1, len(data.choice)):
        lapses += data.choice[trial] != repeats_or_shifts(data.choice[trial - 1], data.reward[trial - 1])
    return log(0.5) + log_binary(lapses, len(data.choice) - 1, eps / 2)


def log_likelihood_rw(data: Any, rate: float, beta: float) -> float:
    value, total = full(2, 0.5, like=rate), 0.0
    for choice, reward in zip(data.choice, data.reward):
        total += log_choice(choice, beta * (value[1] - value[0]))
        learn_value(value, choice, reward, rate)
    return total


def log_likelihood_kernel(data: Any, rate_c: float, beta_c: float) -> float:
    habit = total = 0.0
    for choice in data.choice:
        total += log_choice(choice, beta_c * habit)
        habit = learn_habit(habit, choice, rate_c)
    return total


def log_likelihood_rw_kernel(data: Any, rate: float, beta: float, rate_c: float, beta_c: float) -> float:
    value, habit, total = full(2, 0.5, like=rate), 0.0, 0.0
    for choice, reward in zip(data.choice, data.reward):
        total += log_choice(choice, beta * (value[1] - value[0]) + beta_c * habit)
        learn_value(value, choice, reward, rate)
        habit = learn_habit(habit, choice, rate_c)
    return total


# Simulators


def pull(rng: np.random.Generator, design: Any, p_choose_second: float) -> tuple[int, float]:
    choice = int(rng.random() < p_choose_second)
    return choice, 1.0 * (rng.random() < (design.p_second if choice else design.p_first))


def simulate_random(rng: np.random.Generator, design: Any, b: float) -> Columns:
    choice, reward = np.empty(design.trials, np.int64), np.empty(design.trials)
    for trial in range(design.trials):
        choice[trial], reward[trial] = pull(rng, design, 1 - b)
    return choice, reward


def simulate_wsls(rng: np.random.Generator, design: Any, eps: float) -> Columns:
    choice, reward = np.empty(design.trials, np.int64), np.empty(design.trials)
    p_choose_second = 0.5
    for trial in range(design.trials):
        choice[trial], reward[trial] = pull(rng, design, p_choose_second)
        p_choose_second = 1 - eps / 2 if repeats_or_shifts(choice[trial], reward[trial]) else eps / 2
    return choice, reward


def simulate_rw_kernel(
    rng: np.random.Generator, design: Any, rate: float, beta: float, rate_c: float, beta_c: float
) -> Columns:
    choice, reward = np.empty(design.trials, np.int64), np.empty(design.trials)
    value, habit = np.full(2, 0.5), 0.0
    for trial in range(design.trials):
        choice[trial], reward[trial] = pull(
            rng, design, sigmoid(beta * (value[1] - value[0]) + beta_c * habit)
        )
        learn_value(value, choice[trial], reward[trial], rate)
        habit = learn_habit(habit, choice[trial], rate_c)
    return choice, reward


def simulate_rw(rng: np.random.Generator, design: Any, rate: float, beta: float) -> Columns:
    return simulate_rw_kernel(rng, design, rate, beta, 0.0, 0.0)


def simulate_kernel(rng: np.random.Generator, design: Any, rate_c: float, beta_c: float) -> Columns:
    return simulate_rw_kernel(rng, design, 0.0, 0.0, rate_c, beta_c)


# The models


def share(name: str, description: str) -> Parameter:
    return Parameter(name, "uniform(0, 1)", lower=0, upper=1, closed=True, description=description)


def weight(name: str, description: str) -> Parameter:
    return Parameter(name, "exponential(mean = 5)", lower=0, closed=True, description=description)


def payoff(arm: str, default: float) -> Setting:
    description = f"the probability that the {arm} arm pays 1"
    return Setting(f"p_{arm}", default, lower=0, upper=1, closed=True, fitted=False, description=description)


VALUES = share("rate", "learning rate of the values"), weight("beta", "weight of the values")
KERNELS = (
    share("rate_c", "learning rate of the choice kernel"),
    weight("beta_c", "weight of the choice kernel"),
)

_SAME_VALUES = {"rate": "rate", "beta": "beta"}
_SAME_KERNELS = {"rate_c": "rate_c", "beta_c": "beta_c"}
_TASK: dict[str, Any] = {
    "columns": (
        Column("choice", "binary", description="0 for the first arm, 1 for the second"),
        Column("reward", description="what the chosen arm paid"),
    ),
    "settings": (payoff("first", 0.2), payoff("second", 0.8)),
}

bandit_random = Model(
    "bandit_random",
    description="Bandit: a fixed preference for one arm",
    parameters=(share("b", "the probability of choosing the first arm"),),
    simulate=simulate_random,
    log_likelihood=log_likelihood_random,
    independent_trials=True,
    **_TASK,
)

bandit_wsls = Model(
    "bandit_wsls",
    description="Bandit: noisy win-stay-lose-shift",
    parameters=(share("eps", "the share of choices made at random"),),
    simulate=simulate_wsls,
    log_likelihood=log_likelihood_wsls,
    **_TASK,
)

bandit_rw = Model(
    "bandit_rw",
    description="Bandit: Rescorla-Wagner learning of values",
    parameters=VALUES,
    simulate=simulate_rw,
    log_likelihood=log_likelihood_rw,
    conversions={"bandit_rw_kernel": _SAME_VALUES},
    **_TASK,
)

bandit_kernel = Model(
    "bandit_kernel",
    description="Bandit: a tendency to repeat recent choices",
    parameters=KERNELS,
    simulate=simulate_kernel,
    log_likelihood=log_likelihood_kernel,
    conversions={"bandit_rw_kernel": _SAME_KERNELS},
    **_TASK,
)

bandit_rw_kernel = Model(
    "bandit_rw_kernel",
    description="Bandit: Rescorla-Wagner learning with a choice kernel",
    parameters=(*VALUES, *KERNELS),
    simulate=simulate_rw_kernel,
    log_likelihood=log_likelihood_rw_kernel,
    conversions={
        "bandit_rw": {**_SAME_VALUES, "beta_c": "0"},
        "bandit_kernel": {**_SAME_KERNELS, "beta": "0"},
    },
    **_TASK,
)
