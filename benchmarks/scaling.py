"""How the cost of a replicate grows with its trials."""

from collections.abc import Iterator, Sequence
from typing import Any

from benchmarks.cases import SINGLE_SUBJECTS, cost_of_replicate
from benchmarks.measuring import Table, duration, ratio
from recoup.store.records import OK

DATA_SETS_BY_TRIALS = {50: 12, 500: 12, 50_000: 2}


def measure(row: str, count: int | None) -> Iterator[Sequence[Any]]:
    costs, records = [], []
    for trials, usual in DATA_SETS_BY_TRIALS.items():
        cost, more = cost_of_replicate(SINGLE_SUBJECTS[row].with_trials(trials).replicates(count or usual))
        costs.append(cost)
        records += more
    flagged = f"{sum(record.status != OK for record in records)} of {len(records)}"
    yield row, *map(duration, costs), ratio(costs[1], costs[0]), ratio(costs[2], costs[1]), flagged


COLUMNS = ("Model", "50 trials", "500", "50,000", "For 10× the data", "For 100× the data", "Flagged")
TABLE = Table("scaling", "Default fits by number of trials", COLUMNS, SINGLE_SUBJECTS, measure)
