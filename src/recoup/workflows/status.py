"""How far a study has come, read one part at a time."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recoup.errors import RecoupError
from recoup.store.folder import Folder
from recoup.store.inventory import FAILURE, FLAGGED, GOOD, PENDING, Inventory, states_of
from recoup.workflows.paths import PathLike


class Series(NamedTuple):
    """The replicates of one fit in one cell."""

    cell: str
    fit: str
    ok: int
    flagged: int
    failed: int
    pending: int
    gaps: str
    """The pending replicates, such as "17-32, 90"."""


class Problem(NamedTuple):
    cell: str
    fit: str
    replicate: int
    status: str
    message: str


@dataclass
class Status:
    title: str
    seed: int
    series: list[Series] = field(default_factory=list)
    failures: list[Problem] = field(default_factory=list)
    """The first few of each series."""
    flags: Counter[str] = field(default_factory=Counter)
    """How often each check was not passed."""
    other_results: int = 0
    """Fits that are kept from earlier versions of the study."""

    def total(self, count: str) -> int:
        return sum(getattr(series, count) for series in self.series)


_FAILURES_KEPT, _GAPS_SHOWN = 20, 6


def status(folder: PathLike) -> Status:
    """Counts, gaps and failures of a results folder, even while its study runs."""
    if Folder(folder).has_only_cube():
        raise RecoupError(f"{folder} has a cube but no parts, so use `recoup report` or `recoup export`")
    plan, parts = Folder(folder).plan(), Folder(folder).parts()
    inventory = Inventory(parts)
    found = Status(plan.title, plan.seed, other_results=inventory.count_outside(plan.descriptions))

    unexplained = {key: inventory.states(key, plan.replicates).copy() for key in plan.descriptions}
    counts = [plan.planned(cell) for cell in range(len(plan.keys)) for _ in plan.fits]
    for (*_, key), count in zip(plan.entries(), counts):
        unexplained[key][count:] = PENDING
    flags: dict[str, Counter[str]] = {key: Counter() for key in plan.descriptions}
    failures: dict[str, list[tuple[int, str, str]]] = {key: [] for key in plan.descriptions}
    for block in parts:
        if block.key not in unexplained:
            continue
        states = states_of(block)
        for row in np.flatnonzero((states != GOOD) & (block.replicates <= plan.replicates)):
            replicate, outcome = int(block.replicates[row]), block.outcomes[block.outcome_of_row[row]]
            if unexplained[block.key][replicate - 1] == states[row]:  # else superseded, or seen already
                unexplained[block.key][replicate - 1] = PENDING
                if states[row] == FAILURE:
                    failures[block.key].append((replicate, outcome.status, outcome.message))
                else:
                    flags[block.key][outcome.status] += 1
        failures[block.key] = sorted(failures[block.key])[:_FAILURES_KEPT]

    for (cell, fit, key), count in zip(plan.entries(), counts):
        states = inventory.states(key, count)
        ok, flagged, failed, pending = np.bincount(states, minlength=4)[
            [GOOD, FLAGGED, FAILURE, PENDING]
        ].tolist()
        found.series.append(Series(cell, fit, ok, flagged, failed, pending, _ranges(states == PENDING)))
        found.failures += [Problem(cell, fit, *failure) for failure in failures[key]]
        found.flags += flags[key]
    return found


def _ranges(missing: NDArray[np.bool_]) -> str:
    edges = np.flatnonzero(np.diff(missing, prepend=False, append=False)).reshape(-1, 2)
    shown = [f"{start + 1}-{end}" if end > start + 1 else str(end) for start, end in edges[:_GAPS_SHOWN]]
    return ", ".join(shown) + (f" and {len(edges) - _GAPS_SHOWN:,} more" if len(edges) > _GAPS_SHOWN else "")
