"""The Wiener diffusion between two barriers.

t is the decision time, v the drift, a the separation and w the relative start, all for unit noise. Each
function has one series for short times and one for long times (Navarro and Fuss 2009). Their lengths are
fixed, and reach double precision on either side of the switch.
"""

import math
from typing import Any

import numpy as np

from recoup.models import wald
from recoup.models.model import Model
from recoup.models.response_times import TWO_BARRIERS, Columns, recorded, two_barrier_likelihood
from recoup.numerics import exp, log, log1p, log_ndtr, logaddexp, sigmoid, sin_pi, sqrt

SWITCH = 0.5  # in t / a^2
IMAGES = 3  # pairs of mirror images on each side, at short times
MODES = 4  # sine waves, at long times


def log_density(t: float, v: float, a: float, w: float) -> float:
    """At the lower barrier. Both series are divided by their first exponential, and share the others."""
    u = t * (1 / (a * a))
    inverse = 1 / u
    is_short = u < SWITCH
    decay = -0.5 * math.pi**2 * u
    far, near = exp(-2 * (1 - w) * inverse if is_short else decay), exp(-2 * w * inverse)

    # The sum over k of (w + 2k) exp(-2k (k + w) / u), nested in the order k = 0, -1, 1, -2, 2, -3, 3.
    near_2, far_2 = near * near, far * far
    images = (w - 6) + (w + 6) * (near_2 * near_2 * near_2)
    images = (w + 4) + images * (far_2 * far_2 * far)
    images = (w - 4) + images * (near_2 * near_2)
    images = (w + 2) + images * (far_2 * far)
    images = w + far * ((w - 2) + images * near_2)

    # The sum over k of k sin(k pi w) exp(-(k^2 - 1) pi^2 u / 2).
    modes = sin_pi(w) + far_2 * far * (2 * sin_pi(2 * w) + far_2 * far_2 * far * (3 * sin_pi(3 * w)))

    series = images * inverse * sqrt(inverse * (0.5 / math.pi)) if is_short else math.pi * modes
    leading = -0.5 * w * w * inverse if is_short else decay
    return log(series) + leading - 0.5 * v * v * t - (v * a * w + 2 * log(a))


def log_later(t: float, v: float, a: float, w: float) -> float:
    """The probability of reaching the lower barrier after t, for long times."""
    total = 0.0
    for k in range(1, MODES + 1):
        fading = exp(-0.5 * (k * k - 1) * math.pi**2 * t / (a * a))
        total += 2 * math.pi * k * sin_pi(k * w) * fading / (v * v * a * a + (k * math.pi) ** 2)
    return log(total) - v * a * w - 0.5 * (v * v + math.pi**2 / (a * a)) * t


def cdf(t: float, v: float, a: float, w: float) -> float:
    """The probability of having reached the lower barrier by t."""
    switch = SWITCH * a * a
    total = 0.0
    for k in range(-IMAGES, IMAGES + 1):
        distance = a * abs(w + 2 * k)
        log_image = wald.log_cdf(min(t, switch), abs(v), distance) - abs(v) * distance - v * a * w
        total += math.copysign(exp(log_image), w + 2 * k)
    if t > switch:
        total += exp(log_later(switch, v, a, w)) - exp(log_later(t, v, a, w))
    return total


def log_between(t: float, v: float, a: float, start: float) -> float:
    """The probability that a process without barriers lies between 0 and a at time t."""
    offset, radius = abs(start + v * t - 0.5 * a) / sqrt(t), 0.5 * a / sqrt(t)
    inner = log_ndtr(radius - offset)
    return inner + log1p(-exp(log_ndtr(-radius - offset) - inner))


def log_survivor(t: float, v: float, a: float, w: float) -> float:
    """The probability of having reached neither barrier, summed directly because 1 - CDF would cancel."""
    if t >= SWITCH * a * a:
        return logaddexp(log_later(t, v, a, w), log_later(t, -v, a, 1 - w))
    free = log_between(t, v, a, a * w)
    total = 0.0
    for image in range(-2 * IMAGES, 2 * IMAGES + 2):
        sign = 1 - 2 * (image & 1)
        start = a * (image + (image & 1) + sign * w)
        total += sign * exp(v * (start - a * w) + log_between(t, v, a, start) - free)
    return free + log(total)


# The simulator

CUT = 0.64  # where the two proposals for an exit time meet


def short_proposal(rng: np.random.Generator, c: float) -> float:
    """A one-barrier passage time over distance 1 at drift c, given that it is below CUT."""
    while True:
        if c * CUT >= 1:
            time = wald.passage_time(c, 1.0, rng.standard_normal() ** 2, rng.random())
            if time < CUT:
                return time
        else:  # 1 / Z^2 from the normal tail, tilted by the drift
            excess = rng.standard_exponential()
            time = CUT / (1 + CUT * excess) ** 2
            if 2 * rng.standard_exponential() >= CUT * excess**2 + c * c * time:
                return time


def exit_time(rng: np.random.Generator, c: float, rate: float, p_long: float) -> float:
    """The time to leave (-1, 1) at drift c, by Devroye's (2009) alternating series."""
    while True:
        is_long = rng.random() < p_long
        time = CUT + rng.standard_exponential() / rate if is_long else short_proposal(rng, c)
        draw = rng.random()
        if draw < 0.994:  # the series below is never smaller
            return time
        q = exp(-(math.pi**2) * time if is_long else -4 / time)
        if draw < 1 - 3 * q + 5 * q**3 - 7 * q**6:
            return time


def simulate(
    rng: np.random.Generator, design: Any, drift: float, bound: float, ndt: float, zr: float, s: float
) -> Columns:
    """Exact: cross the widest interval that is centred on the position, until its end is a barrier.

    All trials that are still under way stand at the same position, so they take each step together.
    """
    rt, response = np.full(design.trials, ndt), np.empty(design.trials, np.int64)
    under_way, remaining, w = np.arange(design.trials), design.trials, zr
    while remaining:
        radius = min(w, 1 - w) * bound / s
        p_up, c = sigmoid(2 * radius * drift / s), abs(radius * drift / s)
        rate = math.pi**2 / 8 + c * c / 2
        p_long = sigmoid(log(math.pi / (4 * rate)) - rate * CUT + c - wald.log_cdf(CUT, c, 1.0))
        stepping, remaining = remaining, 0
        for trial in under_way[:stepping]:
            rt[trial] += radius * radius * exit_time(rng, c, rate, p_long)
            response[trial] = up = rng.random() < p_up
            under_way[remaining] = trial
            remaining += (up & (w < 0.5)) | ((not up) & (w > 0.5))
        w = 2 * w if w < 0.5 else 2 * w - 1
    return recorded(rt, response, design.deadline)


wiener = Model(
    "wiener",
    description="Wiener diffusion: one process between two barriers",
    simulate=simulate,
    log_likelihood=two_barrier_likelihood(log_density, log_survivor),
    **TWO_BARRIERS,
)
