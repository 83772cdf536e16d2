"""The default fit against tuned samplers, at equal precision on the same data sets."""

from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from arviz_stats.base import array_stats

from benchmarks.cases import HIERARCHIES, SINGLE_SUBJECTS, cost_of_replicate, posterior_of
from benchmarks.measuring import Table, duration, ratio, set_aside_objects, timed
from recoup.estimators import nuts
from recoup.estimators.diagnostics import MIN_ESS
from recoup.execution.replicate import Simulated, fit_replicate
from recoup.posterior.posterior import Posterior
from recoup.store.records import OK

CASES = SINGLE_SUBJECTS | HIERARCHIES
REFERENCE = nuts.NutsSettings(draws=4000, target_accept=0.95)


def reference(posterior: Posterior) -> Any:
    """Posterior means and SDs, from a run with ten times the draws of a peer's."""
    draws = nuts.sample(posterior, REFERENCE, {}, np.random.default_rng(0))
    values = draws.values[: len(posterior.structure.names)]
    return values.mean(axis=1), values.std(axis=1)


def error(means: Sequence[Any], references: Sequence[Any]) -> str:
    exact, sds = np.swapaxes(references, 0, 1)
    return f"{np.sqrt(np.mean(((means - exact) / sds) ** 2)):.3f}"


def plain_data(simulated: Simulated) -> SimpleNamespace:
    table = simulated.truth.structure.table
    if "condition" not in table.columns:
        return SimpleNamespace(**simulated.data)
    subjects = table.factor("id")
    cells = table.factor("condition").codes * len(subjects.levels) + subjects.codes
    return SimpleNamespace(**simulated.data, cell=np.repeat(cells, table.weights.astype(int)))


def cost_of_peer(sample: Any, data_sets: Sequence[Any], names: Sequence[str]) -> tuple[float, list[Any]]:
    """The mean CPU seconds of the warm-up and of enough draws for our least ESS, and the posterior means."""
    from benchmarks.samplers import DRAWS

    set_aside_objects()
    costs, means = [], []
    for seed, data in enumerate(data_sets, start=1):
        warmup, _ = timed(sample, data, 1, seed)
        whole, draws = timed(sample, data, DRAWS, seed)
        values = np.array([draws[name] for name in names], float).reshape(len(names), 1, DRAWS)
        costs.append(warmup + (whole - warmup) * MIN_ESS / array_stats.ess(values, method="bulk").min())
        means.append(values.mean(axis=(1, 2)))
    return float(np.mean(costs)), means


def measure(row: str, count: int | None) -> Iterator[Sequence[Any]]:
    from benchmarks.samplers import numpyro_samplers, nutpie_samplers

    simulating, replicates = timed(CASES[row].replicates, count)
    our_compile = simulating + timed(fit_replicate, replicates[0][0], "timed", replicates[0][1])[0]
    ours, records = cost_of_replicate(replicates)
    names, flagged = records[0].labels["parameter"], sum(record.status != OK for record in records)
    references = [reference(posterior_of(*replicate)) for replicate in replicates]
    our_error = error([record.values["estimate"] for record in records], references)
    data_sets = [plain_data(simulated) for _, simulated in replicates]
    for peer in (nutpie_samplers, numpyro_samplers)[: 1 + (row == "bart_4par")]:
        their_compile, samplers = timed(dict, peer(row, data_sets, names))
        tried = [(*cost_of_peer(sample, data_sets, names), label) for label, sample in samplers.items()]
        theirs, means, label = min(tried, key=lambda result: result[0])
        yield (
            *(row, label, duration(ours), duration(theirs), ratio(theirs, ours)),
            *(f"{our_error}, {error(means, references)}", f"{flagged} of {len(records)}"),
            f"{duration(our_compile)}, {duration(their_compile)}",
        )


COLUMNS = (
    "Fit",
    "Peer",
    "recoup",
    "Peer's time",
    "Ratio",
    "Error: ours, peer's",
    "Flagged",
    "Compile: ours, peer's",
)
TABLE = Table("fits", "Default fits", COLUMNS, CASES, measure)
