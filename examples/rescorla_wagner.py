"""Rescorla-Wagner learning in a two-armed bandit, with a softmax choice."""

from recoup import Column, Model, Parameter, Setting
from recoup.numerics import full, log_sigmoid, sigmoid


def simulate(rng, design, rate, beta):
    value, choices, rewards = [0.5, 0.5], [], []
    for _ in range(design.trials):
        choice = int(rng.random() < sigmoid(beta * (value[1] - value[0])))
        reward = rng.random() < (design.p_second if choice else design.p_first)
        value[choice] += rate * (reward - value[choice])
        choices.append(choice)
        rewards.append(reward)
    return choices, rewards


def log_likelihood(data, rate, beta):
    value = full(2, 0.5, like=rate)
    total = 0.0
    for choice, reward in zip(data.choice, data.reward):
        total += log_sigmoid(beta * (value[choice] - value[1 - choice]))
        value[choice] += rate * (reward - value[choice])
    return total


rescorla_wagner = Model(
    "rescorla_wagner",
    parameters=[
        Parameter("rate", "uniform(0, 1)", lower=0, upper=1),
        Parameter("beta", "exponential(mean = 5)", lower=0),
    ],
    columns=[Column("choice", "binary"), Column("reward")],
    settings=[Setting("p_first", 0.2, fitted=False), Setting("p_second", 0.8, fitted=False)],
    simulate=simulate,
    log_likelihood=log_likelihood,
)
