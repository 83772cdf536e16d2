"""The exponential-weight mean-variance model of the Balloon Analogue Risk Task (Park et al. 2021)."""

from typing import Any

import numpy as np

from recoup.models.bart import BALLOONS, MAX_PUMPS, Columns, p_burst
from recoup.models.model import Model, Parameter
from recoup.numerics import exp, log_sigmoid, sigmoid


def believed_burst(phi: float, eta: float, pumps: int, bursts: int) -> float:
    """The first belief gives way to the observed rate as the pumps add up."""
    weight = exp(-eta * pumps)
    return weight * phi + (1 - weight) * (bursts / max(pumps, 1))


def utility(p: float, rho: float, lam: float, banked: int) -> float:
    """Of one more pump, when so many are at stake: its mean, plus rho times its variance."""
    loss = lam * banked
    return (1 - p) - p * loss + rho * p * (1 - p) * (1 + loss) * (1 + loss)


def log_likelihood(data: Any, phi: float, eta: float, rho: float, tau: float, lam: float) -> float:
    total, all_pumps, bursts = 0.0, 0, 0
    for pumps, burst in zip(data.pumps, data.burst):
        p = believed_burst(phi, eta, all_pumps, bursts)
        for banked in range(pumps):
            total += log_sigmoid(tau * utility(p, rho, lam, banked))
        if not burst:
            total += log_sigmoid(-tau * utility(p, rho, lam, pumps))
        all_pumps, bursts = all_pumps + pumps, bursts + burst
    return total


def simulate(
    rng: np.random.Generator, design: Any, phi: float, eta: float, rho: float, tau: float, lam: float
) -> Columns:
    pumps, burst = np.zeros(design.trials, np.int64), np.zeros(design.trials, np.int64)
    all_pumps = bursts = 0
    for balloon in range(design.trials):
        p = believed_burst(phi, eta, all_pumps, bursts)
        while not burst[balloon] and rng.random() < sigmoid(tau * utility(p, rho, lam, pumps[balloon])):
            pumps[balloon] += 1
            burst[balloon] = rng.random() < design.p_burst[balloon]
            if pumps[balloon] > MAX_PUMPS:
                raise OverflowError("a simulated balloon passed 100,000 pumps")
        all_pumps, bursts = all_pumps + pumps[balloon], bursts + burst[balloon]
    return pumps, burst


bart_ewmv = Model(
    "bart_ewmv",
    description="BART: the player weighs the mean and the variance of each pump",
    parameters=(
        Parameter("phi", "uniform(0, 1)", lower=0, upper=1, description="first belief in a burst"),
        Parameter("eta", "uniform(0, 1)", lower=0, upper=1, description="rate of updating, per pump"),
        Parameter("rho", "uniform(-0.5, 0.5)", lower=-0.5, upper=0.5, description="liking for variance"),
        Parameter("tau", "lognormal(0, 1)", lower=0, description="consistency of choices"),
        Parameter("lam", "lognormal(0, 1)", lower=0, description="loss aversion, lambda in the paper"),
    ),
    settings=(p_burst(fitted=False),),
    simulate=simulate,
    log_likelihood=log_likelihood,
    **BALLOONS,
)
