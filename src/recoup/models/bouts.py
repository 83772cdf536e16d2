"""Inter-response times (IRTs) as bouts and pauses, after Brackney and colleagues.

After a refractory period delta, an IRT is exponential: with probability p at the within-bout rate w, and
otherwise at the slower bout-initiation rate b.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recoup.models.model import Column, Model, Parameter, Rule, Setting
from recoup.numerics import exp, expm1, fewer_rows, log, uniforms

Floats = NDArray[np.float64]

MIN_FAST_IRTS = 5
SPIKE_WIDTHS = 10
TICK_TOLERANCE = 0.025  # in ticks; sixtieths of a second that were saved as milliseconds are off by 0.02


def on_ticks(data: Any) -> Floats:
    """The IRTs, without the rounding error that subtracting time stamps leaves."""
    irt: Floats = np.rint(data.irt / data.tick) * data.tick if data.tick else data.irt
    return irt


# Likelihoods


def totals(data: Any) -> dict[str, Any]:
    irt = on_ticks(data)
    positive = np.count_nonzero(irt)
    return {"positive": positive, "zeros": len(irt) - positive, "time": irt.sum(), "tick": float(data.tick)}


def counted(data: Any) -> dict[str, Any]:
    """IRTs with counts. A clock leaves few distinct ones, and those are sorted."""
    values, repeats = np.unique(on_ticks(data), return_counts=True) if data.tick else (data.irt, 1.0)
    rows = len(values) + -len(values) % 8  # rows that count for nothing fill the last vector
    irt, count = np.full(rows, values[-1], dtype=float), np.zeros(rows)
    irt[: len(values)], count[: len(values)] = values, repeats
    return {"irt": irt, "count": count, "shortest": irt.min(), "tick": float(data.tick)}


def condense(data: Any) -> dict[str, Any]:
    """Two ticks past the shortest IRT, no delta leaves an edge."""
    nodes = 6 * len(data.irt).bit_length() - 23
    irt, count = fewer_rows(data.irt, data.count, data.shortest + 2 * data.tick, max(nodes, 23))
    return {"irt": irt, "count": count}


def height(rate: float, tick: float) -> float:
    """One component's density at delta or, on a clock, its probability at one tick past delta."""
    if tick == 0:
        return rate
    return expm1(-rate * tick) ** 2 / (rate * tick)


def edge_probability(rate: float, y: float, tick: float) -> float:
    """One component's probability of a clock reading y past delta, where y is within a tick of 0."""
    outer, inner = rate * max(y + tick, 0.0), rate * max(y, 0.0)
    return ((expm1(-outer) + outer) - 2 * (expm1(-inner) + inner)) / (rate * tick)


def log_likelihood_exponential(data: Any, w: float) -> float:
    total: float = data.positive * log(height(w, data.tick)) - w * (data.time - data.positive * data.tick)
    if data.zeros:
        total += data.zeros * log(edge_probability(w, 0.0, data.tick) if data.tick else w)
    return total


def log_likelihood_berm(data: Any, p: float, w: float, b: float, delta: float) -> float:
    if delta > data.shortest + data.tick:
        return -math.inf
    fast, slow = p * height(w, data.tick), (1 - p) * height(b, data.tick)
    onset = delta + data.tick
    total = 0.0
    for row in range(len(data.irt)):
        past_onset = data.irt[row] >= onset
        y = data.irt[row] - onset if past_onset else 0.0
        # With the slow exponential taken out of the logarithm, no pause is long enough to underflow.
        total += data.count[row] * past_onset * (log(slow + fast * exp((b - w) * y)) - b * y)
    for row in range(len(data.irt)):
        if data.irt[row] >= onset or data.count[row] == 0:
            break
        y = data.irt[row] - delta
        mixture = p * edge_probability(w, y, data.tick) + (1 - p) * edge_probability(b, y, data.tick)
        total += data.count[row] * log(mixture)
    return total


def log_likelihood_biexponential(data: Any, p: float, w: float, b: float) -> float:
    return log_likelihood_berm(data, p, w, b, 0.0)


# Simulators


def read_clock(rng: np.random.Generator, irt: Floats, tick: float) -> Floats:
    """The differences between time stamps from a clock that runs on through the session."""
    if tick:
        phase = rng.random()
        for trial in range(len(irt)):
            elapsed = phase + irt[trial] / tick
            ticks = np.floor(elapsed)
            irt[trial], phase = ticks * tick, elapsed - ticks
    return irt


def simulate_exponential(rng: np.random.Generator, design: Any, w: float) -> Floats:
    irt = uniforms(rng, design.trials)
    for trial in range(design.trials):
        irt[trial] = -log(irt[trial]) / w
    return read_clock(rng, irt, design.tick)


def simulate_berm(
    rng: np.random.Generator, design: Any, p: float, w: float, b: float, delta: float
) -> Floats:
    irt = uniforms(rng, design.trials)
    fixed_count = np.rint(design.trials * p)
    for trial in range(design.trials):
        draw, within_bout = irt[trial], trial < fixed_count
        if not design.fixed_counts:  # given the component, the rescaled draw is uniform again
            within_bout = draw < p
            draw = draw / p if within_bout else (1 - draw) / (1 - p)
        irt[trial] = delta - log(draw) * (1 / w if within_bout else 1 / b)
    return read_clock(rng, irt, design.tick)


def simulate_biexponential(rng: np.random.Generator, design: Any, p: float, w: float, b: float) -> Floats:
    return simulate_berm(rng, design, p, w, b, 0.0)


# Maxima


def longest_delta(data: Any) -> float:
    """A clock can read an IRT up to one tick short."""
    return float(on_ticks(data).min() + data.tick)


def start_exponential(data: Any) -> list[dict[str, float]]:
    return [{"w": 1 / float(data.irt.mean() or data.tick or 1.0)}]


def splits(waits: Floats) -> list[dict[str, float]]:
    """Starts that give the shortest so many waits to the fast component, and the rest to the slow one."""
    n, sums = len(waits), np.sort(waits).cumsum()
    shares = (0.03, 0.1, 0.3, 0.6, 0.85, 0.96)
    starts = []
    for k in sorted({MIN_FAST_IRTS, n - 1, *(round(n * share) for share in shares)}):
        if 0 < k < n and sums[k - 1] > 1e-9 * sums[-1]:  # ties at 0 would start on the spike
            b = float((n - k) / (sums[-1] - sums[k - 1]))
            starts.append({"p": k / n, "w": max(float(k / sums[k - 1]), 2 * b), "b": b})
    rate = 1 / float(sums[-1] / n or 1.0)
    return [*starts, {"p": 0.3, "w": 1.3 * rate, "b": 0.9 * rate}]  # for data that are nearly one exponential


def starts_biexponential(data: Any) -> list[dict[str, float]]:
    return splits(data.irt + data.tick / 2)


def starts_berm(data: Any) -> list[dict[str, float]]:
    shortest = float(data.irt.min())
    delta = shortest + data.tick / 2 if data.tick else 0.99 * shortest
    waits = data.irt - shortest + data.tick / 2
    return [{**start, "delta": delta} for start in splits(waits if waits.any() else data.irt)]


def steps_between(irt: Floats) -> Floats:
    """The gaps between distinct IRTs. Those that differ only by rounding error are ties."""
    gaps: Floats = np.diff(np.sort(irt))
    return gaps[gaps > 1e-7 * float(irt.mean())]


def spike_or_cluster(data: Any, values: Mapping[str, float]) -> str | None:
    if len(data.irt) * values["p"] < MIN_FAST_IRTS:
        return f"the fast component holds fewer than {MIN_FAST_IRTS} IRTs"
    if not data.tick:
        gaps = steps_between(data.irt)
        if not len(gaps) or values["w"] * gaps[0] > SPIKE_WIDTHS:
            return "the fast component is a spike on the shortest IRT and its ties"
    return None


def undeclared_clock(data: Any) -> str | None:
    if data.tick:
        return None
    n, zeros = len(data.irt), np.count_nonzero(data.irt == 0)
    ties = n - 1 - len(steps_between(data.irt))
    if not zeros and ties <= max(0.1 * n, 2):
        return None
    return (
        f"of {n} IRTs, {ties} repeat another and {zeros} are 0, which continuous time does not allow and "
        "which biases the fit. If a clock rounded them, give its step in seconds as the setting tick"
    )


def off_ticks(data: Any) -> NDArray[np.bool_]:
    return np.abs(data.irt - on_ticks(data)) > TICK_TOLERANCE * data.tick  # type: ignore[no-any-return]


# The models

_RATE_PRIOR = "gamma(shape = 0.5, rate = 0.2)"
P = Parameter("p", "uniform(0, 1)", lower=0, upper=1, description="the share of IRTs that lie within a bout")
W = Parameter("w", _RATE_PRIOR, lower=0, description="within-bout rate, per second")
B = Parameter("b", _RATE_PRIOR, lower=0, below="w", description="bout-initiation rate, per second")
DELTA = Parameter(
    "delta",
    "exponential(mean = 0.5)",
    lower=0,
    closed=True,
    cap=longest_delta,
    description="refractory period in seconds",
)

TICK = Setting(
    "tick",
    0.0,
    lower=0,
    clock="step",
    description="the step of the clock in seconds, or 0 for continuous time",
)
FIXED_COUNTS = Setting(
    "fixed_counts",
    False,
    kind=bool,
    fitted=False,
    description="whether exactly round(trials * p) IRTs lie within bouts",
)


def bout_measures(delta: str) -> dict[str, str]:
    """`delta` is the text that adds the refractory period, if the model has one."""
    mean_irt = f"{delta}p / w + (1 - p) / b"
    return {
        "responses_per_bout": "1 / (1 - p)",
        "irts_per_bout": "p / (1 - p)",
        "mean_within_irt": f"{delta}1 / w",
        "mean_pause": f"{delta}1 / b",
        "bout_duration": f"p / (1 - p) * ({delta}1 / w)",
        "mean_irt": mean_irt,
        "bouts_per_second": f"(1 - p) / ({mean_irt})",
        "crossover_irt": f"{delta}max(log(p * w / ((1 - p) * b)), 0) / (w - b)",
    }


_WITHOUT_DELTA, _WITH_DELTA = bout_measures(""), bout_measures("delta + ")
_COMPONENTS = {"p": "p", "w": "w", "b": "b"}
_IRTS: dict[str, Any] = {
    "columns": (Column("irt", "seconds", description="the time since the last response, in seconds"),),
    "rules": (Rule("irt", "an IRT must be a whole number of ticks", off_ticks),),
    "caution": undeclared_clock,
    "independent_trials": True,
    "check_bounds": False,
}
_MIXTURE = {
    **_IRTS,
    "settings": (TICK, FIXED_COUNTS),
    "prepare": counted,
    "condense": condense,
    "spurious": spike_or_cluster,
}

exponential = Model(
    "exponential",
    description="IRTs: responses at one constant rate",
    parameters=(Parameter("w", _RATE_PRIOR, lower=0, description="overall response rate, per second"),),
    settings=(TICK,),
    simulate=simulate_exponential,
    prepare=totals,
    log_likelihood=log_likelihood_exponential,
    starts=start_exponential,
    derived={"mean_irt": "1 / w"},
    conversions={
        "biexponential": {"w": f"1 / ({_WITHOUT_DELTA['mean_irt']})"},
        "berm": {"w": f"1 / ({_WITH_DELTA['mean_irt']})"},
    },
    **_IRTS,
)

biexponential = Model(
    "biexponential",
    description="IRTs: fast responses within bouts, and pauses between them",
    parameters=(P, W, B),
    simulate=simulate_biexponential,
    log_likelihood=log_likelihood_biexponential,
    starts=starts_biexponential,
    derived=_WITHOUT_DELTA,
    conversions={"berm": _COMPONENTS},
    **_MIXTURE,
)

berm = Model(
    "berm",
    description="IRTs: bouts and pauses, after a refractory period",
    parameters=(P, W, B, DELTA),
    simulate=simulate_berm,
    log_likelihood=log_likelihood_berm,
    starts=starts_berm,
    derived=_WITH_DELTA,
    conversions={"biexponential": {**_COMPONENTS, "delta": "0"}, "exponential": {"delta": "0"}},
    **_MIXTURE,
)
