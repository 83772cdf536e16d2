"""The censored shifted Wald models, after Miller, Scherbaum, Heck, Goschke and Enge (2018).

A process with drift v and unit noise first reaches a barrier at distance b at time t. With v < 0 it may
never do so; the formulas then describe that defective distribution.
"""

import math
from typing import Any

import numpy as np

from recoup.models.model import Column, Model, Parameter, Rule, Setting
from recoup.models.response_times import (
    CENSORED,
    DEADLINE,
    EVIDENCE_MODEL,
    LOWER,
    RT,
    TWO_BARRIERS,
    UPPER,
    Columns,
    Floats,
    bound,
    condense_trials,
    noise,
    non_decision_time,
    recorded,
    trials_of,
    two_barrier_likelihood,
)
from recoup.numerics import erfcx, exp, expm1, log, log_ndtr, logaddexp, sin_pi, sqrt, uniforms

MAX_ERROR_RATE = 0.2

_STEPS = np.arange(-208, 208) / 64
_NODES = 1 / (1 + np.exp(-np.pi * np.sinh(_STEPS)))
_WEIGHTS = np.pi / 64 * np.cosh(_STEPS) * _NODES * (1 - _NODES)


def log_scaled_density(t: float, v: float, b: float) -> float:
    """The log of the density times t^1.5."""
    miss = b - v * t
    return log(b) - 0.5 * math.log(2 * math.pi) - miss * miss * (0.5 / t)


def log_density(t: float, v: float, b: float) -> float:
    return log_scaled_density(t, v, b) - 1.5 * log(t)


def log_cdf(t: float, v: float, b: float) -> float:
    return logaddexp(log_ndtr((v * t - b) / sqrt(t)), 2 * v * b + log_ndtr(-(v * t + b) / sqrt(t)))


def survivor(t: float, v: float, b: float) -> tuple[float, float]:
    """Phi(x) - exp(2 v b) Phi(-y) as a factor and an exponent, which neither overflow nor round to 0."""
    scale = sqrt(0.5 / t)
    x, y = (b - v * t) * scale, (b + v * t) * scale  # both over the root of 2, as erfcx takes them
    tail_x, tail_y = erfcx(abs(x)), erfcx(abs(y))
    tails = 0.5 * ((tail_x if x < 0 else -tail_x) + (tail_y if y < 0 else -tail_y))
    never = -expm1(2 * v * b)
    early = (never if y < 0 else 1.0) + exp(-x * x) * tails
    return tails if x < 0 else early, -(min(x, 0.0) ** 2)  # a second branch stops the loop from vectorising


def log_survivor(t: float, v: float, b: float) -> float:
    factor, exponent = survivor(max(t, 1e-100), v, b)  # nothing finishes before it has begun
    return log(factor) + exponent


def race_log_density(t: float, v: float, a: float, w: float) -> float:
    """The lower racer finishes at t, and the upper one has not. One logarithm serves both."""
    factor, exponent = survivor(t, v, a * (1 - w))
    power = math.sqrt(8) * (0.5 / t) * sqrt(0.5 / t)  # t^-1.5, from the root that `survivor` takes
    return log_scaled_density(t, -v, a * w) + log(max(factor, 0.0) * power) + exponent


def race_log_survivor(t: float, v: float, a: float, w: float) -> float:
    return log_survivor(t, -v, a * w) + log_survivor(t, v, a * (1 - w))


def mode(v: float, b: float) -> float:
    return 2 * b * b / (3 + sqrt(9 + 4 * (v * b) ** 2))


def race_cdf(t: float, v: float, a: float, w: float) -> float:
    """It has no closed form. The tanh-sinh rule runs over log time, in pieces that meet at the two modes."""
    peaks = mode(v, a * w), mode(v, a * (1 - w))
    first, second = log(min(t, min(peaks))), log(min(t, max(peaks)))
    total = 0.0
    for start, stop in ((first - 7, first), (first, second), (second, log(t))):
        for node in range(len(_NODES) if stop > start else 0):
            log_t = start + (stop - start) * _NODES[node]
            total += (stop - start) * _WEIGHTS[node] * exp(log_t + race_log_density(exp(log_t), v, a, w))
    return total


# Likelihoods


def log_likelihood_simple(data: Any, drift: float, bound: float, ndt: float, s: float) -> float:
    if ndt >= data.fastest[UPPER]:
        return -math.inf
    v, b = drift / s, bound / s
    total = 0.0
    rt, count = trials_of(data, UPPER)
    for row in range(len(rt)):
        total += count[row] * log_density(rt[row] - ndt, v, b)
    for group in (LOWER, CENSORED):
        rt, count = trials_of(data, group)
        for row in range(len(rt)):
            total += count[row] * log_survivor(rt[row] - ndt, v, b)
    return total


log_likelihood_crisk = two_barrier_likelihood(race_log_density, race_log_survivor)


# Simulators


def passage_time(v: float, b: float, chi_square: float, uniform: float) -> float:
    """For v >= 0, by the method of Michael, Schucany and Haas (1976), in a form that holds at v = 0."""
    early = 2 * b * b / (2 * v * b + chi_square + sqrt(chi_square * (chi_square + 4 * v * b)))
    return early if uniform * (b + v * early) <= b else b * b / (v * v * early)


def finishing_times(rng: np.random.Generator, trials: int, v: float, b: float, ndt: float) -> Floats:
    """inf for a process that drifts away and never finishes."""
    times, angles, choices = uniforms(rng, trials), uniforms(rng, trials), uniforms(rng, trials)
    p_finish = exp(2 * min(v, 0.0) * b)
    for trial in range(trials):
        chi_square = -2 * log(times[trial]) * sin_pi(0.5 * angles[trial]) ** 2  # Box and Muller
        choice = choices[trial] / p_finish  # uniform again, given that it finishes
        times[trial] = ndt + passage_time(abs(v), b, chi_square, choice) if choice < 1 else math.inf
    return times


def race(upper: Floats, lower: Floats, deadline: float) -> Columns:
    response = np.empty(len(upper), np.int64)
    for trial in range(len(upper)):
        response[trial] = upper[trial] <= lower[trial]
        upper[trial] = min(upper[trial], lower[trial])
    return recorded(upper, response, deadline)


def simulate_simple(
    rng: np.random.Generator, design: Any, drift: float, bound: float, ndt: float, s: float
) -> Columns:
    rt = finishing_times(rng, design.trials, drift / s, bound / s, ndt)
    if design.censoring_mean == math.inf:
        return recorded(rt, np.ones(design.trials, np.int64), design.deadline)
    clock = uniforms(rng, design.trials)
    for trial in range(design.trials):
        clock[trial] = -design.censoring_mean * log(clock[trial])
    return race(rt, clock, design.deadline)


def simulate_crisk(
    rng: np.random.Generator, design: Any, drift: float, bound: float, ndt: float, zr: float, s: float
) -> Columns:
    upper = finishing_times(rng, design.trials, drift / s, bound * (1 - zr) / s, ndt)
    lower = finishing_times(rng, design.trials, -drift / s, bound * zr / s, ndt)
    return race(upper, lower, design.deadline)


# The models


def fastest_correct(data: Any) -> float:
    return float(data.rt.min(where=(data.response == 1) & (data.rt < data.deadline), initial=math.inf))


def too_many_errors(data: Any) -> str | None:
    responses = data.response[data.rt < data.deadline]
    errors = np.count_nonzero(responses == 0)
    if errors <= MAX_ERROR_RATE * len(responses):
        return None
    return (
        f"{errors / len(responses):.1%} of the responses are errors. Above {MAX_ERROR_RATE:.0%}, "
        "cswald_simple overstates the drift by half or more: use cswald_crisk or wiener"
    )


# A drift away from the correct barrier has no counterpart here; the logarithm leaves it undefined.
_UPPER_BARRIER = {"drift": "drift + 0 * log(drift)", "bound": "bound * (1 - zr)", "ndt": "ndt", "s": "s"}

cswald_simple = Model(
    "cswald_simple",
    description="Shifted Wald: one barrier, and errors count as censored correct responses",
    parameters=(
        Parameter(
            "drift", "lognormal(0, 1)", lower=0, effect_sd=0.3, description="drift towards the barrier"
        ),
        bound("the distance from the start to the correct barrier, half of a diffusion's separation"),
        non_decision_time(fastest_correct),
        noise("lognormal(0, 0.3)"),
    ),
    columns=(RT, Column("response", "binary", description="1 for a correct response, 0 for an error")),
    settings=(
        DEADLINE,
        Setting(
            "censoring_mean",
            math.inf,
            lower=0,
            fitted=False,
            description="the mean in seconds of an exponential clock that ends a trial as an error",
        ),
    ),
    simulate=simulate_simple,
    log_likelihood=log_likelihood_simple,
    condense=lambda data: condense_trials(data, data.fastest[UPPER]),
    likelihood_kind="censored",
    conversions={"wiener": _UPPER_BARRIER, "cswald_crisk": _UPPER_BARRIER},
    rules=(Rule("rt", "a correct response cannot take no time", lambda d: (d.rt == 0) & (d.response == 1)),),
    caution=too_many_errors,
    **EVIDENCE_MODEL,
)

cswald_crisk = Model(
    "cswald_crisk",
    description="Shifted Wald, competing risks: a race of two independent processes with opposite drifts",
    simulate=simulate_crisk,
    log_likelihood=log_likelihood_crisk,
    **TWO_BARRIERS,
)
