"""What the models of a two-choice response time share: data, parameters and the deadline."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recoup.models.model import Column, Parameter, Rule, Setting
from recoup.numerics import fewer_rows
from recoup.numerics.compile import compiled

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Columns = tuple[Floats, Integers]
# A function of decision time t, drift v, separation a and relative start w, with unit noise.
Passage = Callable[[float, float, float, float], float]

LOWER, UPPER, CENSORED = range(3)


@compiled
def _group(rt: Floats, response: Integers, deadline: float) -> tuple[Floats, Floats, Integers, Floats]:
    times, counts = np.empty(len(rt) + 16), np.ones(len(rt) + 16)
    edges, fastest = np.zeros(4, np.int64), np.full(2, np.inf)
    row = answered = 0
    for group in range(2):
        for trial in range(len(rt)):
            times[row] = rt[trial]
            row += (response[trial] == group) & (rt[trial] < deadline)
        answered += row - edges[group]
        for member in range(edges[group], row):
            fastest[group] = min(fastest[group], times[member])
        while row % 8:  # rows that count for nothing fill the last vector
            times[row], counts[row] = times[row - 1], 0
            row += 1
        edges[group + 1] = row
    times[row], counts[row] = deadline, len(rt) - answered
    edges[3] = row + (answered < len(rt))
    return times[: edges[3]], counts[: edges[3]], edges, fastest


def group_trials(data: Any) -> dict[str, Any]:
    """The trials of each response side by side, then one row for all that missed the deadline."""
    rt, count, edges, fastest = _group(data.rt, data.response, float(data.deadline))
    return {"rt": rt, "count": count, "edges": edges, "fastest": fastest}


def trials_of(data: Any, group: int) -> tuple[Floats, Floats]:
    """The times in one group, and how often each counts."""
    start, stop = data.edges[group], data.edges[group + 1]
    return data.rt[start:stop], data.count[start:stop]


def condense_trials(data: Any, cap: float) -> dict[str, Any]:
    """A trial's log-likelihood is smooth in its time, from the cap on the non-decision time onwards."""
    groups = [
        fewer_rows(rt, count, cap, max(2 * len(rt).bit_length() - 5, 7))
        for rt, count in (trials_of(data, LOWER), trials_of(data, UPPER))
    ]
    times, counts = zip(*groups, trials_of(data, CENSORED))
    edges = [0, *itertools.accumulate(map(len, times))]
    return {"rt": np.concatenate(times), "count": np.concatenate(counts), "edges": edges}


def two_barrier_likelihood(log_density: Passage, log_survivor: Passage) -> Callable[..., float]:
    """The likelihood of a model, from its density at the lower barrier and its survivor function."""

    def log_likelihood(data: Any, drift: float, bound: float, ndt: float, zr: float, s: float) -> float:
        if ndt >= min(data.fastest[LOWER], data.fastest[UPPER]):
            return -math.inf
        v, a = drift / s, bound / s
        total = 0.0
        for response in range(2):
            # The upper barrier is the lower one of the mirrored process.
            mirror = 1 - 2 * response
            rt, count = trials_of(data, response)
            for row in range(len(rt)):
                total += count[row] * log_density(rt[row] - ndt, mirror * v, a, response + mirror * zr)
        rt, count = trials_of(data, CENSORED)
        if len(rt) and rt[0] > ndt:
            total += count[0] * log_survivor(rt[0] - ndt, v, a, zr)
        return total

    return log_likelihood


def recorded(rt: Floats, response: Integers, deadline: float) -> Columns:
    """Trials as an experiment with a deadline records them."""
    for trial in range(len(rt)):
        response[trial] *= rt[trial] < deadline
        rt[trial] = min(rt[trial], deadline)
    return rt, response


def cut_at_deadline(data: Any) -> dict[str, Any]:
    return dict(zip(("rt", "response"), recorded(data.rt.copy(), data.response.copy(), float(data.deadline))))


def fastest_response(data: Any) -> float:
    return float(data.rt.min(where=data.rt < data.deadline, initial=math.inf))


def non_decision_time(cap: Any) -> Parameter:
    description = "non-decision time in seconds"
    return Parameter(
        "ndt", "lognormal(-2, 0.3)", lower=0, closed=True, cap=cap, effect_sd=0.3, description=description
    )


def bound(description: str) -> Parameter:
    return Parameter("bound", "lognormal(0, 0.3)", lower=0, effect_sd=0.3, description=description)


def noise(prior: str) -> Parameter:
    return Parameter(
        "s", prior, lower=0, fixed=1.0, effect_sd=0.2, description="SD of the noise in one second"
    )


RT = Column("rt", "seconds", typical_max=50, description="response time in seconds")
DEADLINE = Setting(
    "deadline",
    math.inf,
    lower=0,
    clock="limit",
    description="the time in seconds at which a trial is cut off",
)

EVIDENCE_MODEL: dict[str, Any] = {
    "prepare": group_trials,
    "as_recorded": cut_at_deadline,
    "identified_up_to_scale": ("drift", "bound", "s"),
    "independent_trials": True,
    "check_bounds": False,
}

_SAME = {name: name for name in ("drift", "bound", "ndt", "zr", "s")}

TWO_BARRIERS: dict[str, Any] = {
    **EVIDENCE_MODEL,
    "condense": lambda data: condense_trials(data, data.fastest.min()),
    "parameters": (
        Parameter("drift", "normal(0, 1)", effect_sd=0.5, description="drift towards the upper barrier"),
        bound("the full separation of the two barriers"),
        non_decision_time(fastest_response),
        Parameter(
            "zr",
            "logitnormal(0, 0.3)",
            lower=0,
            upper=1,
            fixed=0.5,
            effect_sd=0.2,
            description="the start, as a share of the way from the lower barrier to the upper",
        ),
        noise("lognormal(0, 0.5)"),
    ),
    "columns": (RT, Column("response", "binary", description="1 for the upper barrier, 0 for the lower")),
    "settings": (DEADLINE,),
    "rules": (Rule("rt", "a response cannot take no time", lambda d: d.rt == 0),),
    "conversions": {
        "wiener": _SAME,
        "cswald_crisk": _SAME,
        "cswald_simple": {**_SAME, "bound": "2 * bound", "zr": "0.5"},
    },
}
