"""Maximum likelihood for berm, against SciPy's L-BFGS-B with a derived gradient."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from benchmarks.cases import SINGLE_SUBJECTS, cost_of_replicate
from benchmarks.measuring import Table, duration, mean_seconds, ratio
from recoup.store.records import OK

SAME_HEIGHT = 1e-3
# The share of the shortest intervals that each start takes for the fast component.
SHARES = (0.5, 0.15, 0.85, 0.3, 0.7, 0.05, 0.95, 0.025)
_BERM = replace(SINGLE_SUBJECTS["berm"], fit={"method": "mle"}, data_sets=60)
CASES = {
    "distinct_rates": replace(_BERM, grid={"p": [0.3, 0.6, 0.9]}),
    "close_rates": replace(_BERM, grid={"p": [0.1, 0.5, 0.9], "w": [0.9]}),
}


def depth(point: Any, waits: Any) -> tuple[float, Any]:
    """The negative log-likelihood and its gradient in logit p, log w and log b."""
    p, (w, b) = expit(point[0]), np.exp(point[1:])
    fast, slow = p * w * np.exp(-w * waits), (1 - p) * b * np.exp(-b * waits)
    density = fast + slow + 1e-300
    share = fast / density
    count, time, n = share.sum(), share @ waits, len(waits)
    gradient = [count - n * p, count - w * time, n - count - b * (waits.sum() - time)]
    return -np.log(density).sum(), -np.array(gradient)


@np.errstate(all="ignore")
def climb(irt: Any, starts: int) -> list[float]:
    """The height reached from each start. The best delta is always the shortest interval."""
    waits, heights = np.sort(irt - irt.min()), []
    for share in SHARES[:starts]:
        rates = [1 / part.mean() for part in np.split(waits, [round(share * len(waits))])]
        start = [logit(share), *np.log(rates)]
        heights.append(-minimize(depth, start, (waits,), "L-BFGS-B", jac=True).fun)
    return heights


def measure(row: str, count: int | None) -> Iterator[Sequence[Any]]:
    replicates = CASES[row].replicates(count)
    ours, records = cost_of_replicate(replicates)
    data_sets = [simulated.data["irt"] for _, simulated in replicates]
    our_heights = np.array([record.values["loglik"] for record in records])
    gaps = (
        np.maximum.accumulate([climb(irt, len(SHARES)) for irt in data_sets], axis=1) - our_heights[:, None]
    )
    starts = 1 + int(
        (gaps > -SAME_HEIGHT).sum(axis=0).argmax()
    )  # the fewest that match as many as any number
    theirs = mean_seconds(lambda: [climb(irt, starts) for irt in data_sets]) / len(data_sets)
    higher, lower = ((sign * gaps[:, starts - 1] > SAME_HEIGHT).sum() for sign in (1, -1))
    flagged = f"{sum(record.status != OK for record in records)} of {len(records)}"
    yield row, duration(ours), duration(theirs), ratio(theirs, ours), starts, f"{higher}, {lower}", flagged


COLUMNS = ("berm", "recoup", "SciPy", "Ratio", "SciPy's starts", "Its maximum is higher, lower", "Flagged")
TABLE = Table("maxima", "Maximum likelihood", COLUMNS, CASES, measure)
