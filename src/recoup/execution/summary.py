"""An estimator's result as a record. This is the first place where it meets the truth."""

import math
from typing import Any

import numpy as np

from recoup.estimators.method import Draws, Point, Result
from recoup.estimators.optimum import highest_log_likelihood
from recoup.estimators.rough import mean_log_likelihood
from recoup.execution import statistics
from recoup.execution.loo import psis_loo
from recoup.posterior.hypotheses import Hypothesis
from recoup.posterior.posterior import Posterior
from recoup.posterior.quantities import by_subject
from recoup.posterior.table import Floats
from recoup.store.records import FAILED, OK, Record
from recoup.study.fit import AppliedFit
from recoup.study.matching import Matched


def empty_record(applied: AppliedFit, truth: Matched | None, message: str = "") -> Record:
    """A failed fit's record, which has labels and truths."""
    structure = applied.structure
    labels = {
        "parameter": structure.names,
        "other_parameter": structure.names,
        "derived": applied.derived_names,
        "subject": applied.subjects[0].cells.subjects.levels if applied.subjects else (),
        "subject_parameter": tuple(label for reading in applied.subjects for label in reading.labels),
        "hypothesis": tuple(applied.hypotheses),
    }
    values: dict[str, Any] = {}
    if truth is not None:
        values["truth"] = truth.parameters
        if applied.derived_names:
            values["derived_truth"] = truth.derived
        if applied.subjects:
            values["subject_truth"] = truth.subjects
        if applied.hypotheses:
            values |= {"hypothesis_truth": truth.hypotheses, "hypothesis_holds": truth.holds}
    return Record(
        FAILED, message, applied.fit.method, {name: found for name, found in labels.items() if found}, values
    )


def summarise(
    applied: AppliedFit, posterior: Posterior, result: Result, truth: Matched | None = None
) -> Record:
    record, structure = empty_record(applied, truth), applied.structure
    record.method, (record.status, record.message) = result.method, result.problem or (OK, "")
    out, names, count = record.values, structure.names, len(structure.names)

    def named(values: Floats) -> dict[str, Any]:
        return applied.named_values(dict(zip(names, values)))

    def add(prefix: str, quantities: statistics.Quantities, size: int) -> None:
        truths = out.setdefault(f"{prefix}truth", np.full(size, np.nan))
        out.update(
            zip((prefix + name for name in statistics.NAMES), statistics.describe(result, quantities, truths))
        )

    def derived(values: Floats) -> Floats:
        known = named(values)
        return np.array([known[name] + np.zeros(values.shape[1]) for name in applied.derived_names])

    add("", lambda values: values[:count], count)
    out["correlation"], out["rows"] = statistics.correlations(result, count), posterior.rows
    if applied.derived_names:
        add("derived_", derived, len(applied.derived_names))
    if isinstance(result, Point):
        _add_edges(record, result)
    else:
        _add_diagnostics(record, posterior, result, truth)
        if applied.subjects:
            _add_subjects(record, applied, result)
    if isinstance(result, Point) or not result.is_own:
        _add_criteria(record, posterior, result)

    if applied.fit.table.loo and isinstance(result, Draws):
        out |= psis_loo(posterior, result, applied.fit.estimate)

    def judge(hypothesis: Hypothesis) -> dict[str, float]:
        def difference(values: Floats) -> Any:
            return hypothesis.difference(named(values)) + np.zeros((1, values.shape[1]))

        if isinstance(result, Point):
            found = dict(zip(statistics.NAMES, statistics.describe(result, difference, np.empty(0))[:, 0]))
            return hypothesis.test(found["estimate"], found["sd"])
        draws, weights = difference(result.values)[0], statistics.weights_of(result)
        return hypothesis.judge(draws, weights, lambda: applied.prior_difference(hypothesis))

    add_hypotheses(record, [judge(hypothesis) for hypothesis in applied.hypotheses.values()])
    return record


def add_hypotheses(record: Record, judged: list[dict[str, float]]) -> None:
    for name in judged[0] if judged else ():
        record.values[f"hypothesis_{name}"] = np.array([row[name] for row in judged])


def _add_edges(record: Record, point: Point) -> None:
    for name, figures in point.edges.items():
        for statistic, figure in zip(("sd", "lower", "upper"), figures):
            record.values[statistic][record.labels["parameter"].index(name)] = figure


def _add_diagnostics(record: Record, posterior: Posterior, draws: Draws, truth: Matched | None) -> None:
    found = {
        "ess": draws.ess,
        "ess_tail": draws.ess_tail,
        "rhat": draws.rhat,
        "divergences": draws.divergences,
    }
    record.values |= {name: value for name, value in found.items() if value is not None}
    if draws.is_own:
        return
    record.values["prior_sd"] = posterior.prior.sds
    if truth is not None and not np.isnan(truth.theta).any():
        at_truth = draws.source(posterior).likelihood.values(truth.theta[:, :, None]).sum()
        record.values["loglik_rank"] = _log_likelihood_rank(draws, at_truth)


def _log_likelihood_rank(draws: Draws, at_truth: float) -> float:
    """Where the likelihood is flat, many draws tie with the truth, which takes a random place among them."""
    weights, gaps = statistics.weights_of(draws), draws.log_likelihood - at_truth
    rank, tied = float(weights @ (gaps < -1e-8)), float(weights @ (np.abs(gaps) <= 1e-8))
    place = np.random.default_rng(draws.values[0, -1:].view(np.uint64)).random() if tied else 0.0
    return min(1.0, rank + place * tied)


def _add_subjects(record: Record, applied: AppliedFit, draws: Draws) -> None:
    terms, deviations = applied.structure.unpack(draws.values)
    shape = (len(record.labels["subject"]), len(record.labels["subject_parameter"]))
    truths, first, described = record.values.setdefault("subject_truth", np.full(shape, np.nan)), 0, []
    for reading in applied.subjects:
        own = truths[reading.cells.subjects.codes, first + reading.label_of_cell]
        described.append(statistics.describe(draws, lambda _, r=reading: r.values(terms, deviations).T, own))  # type: ignore[misc]
        first += len(reading.labels)
    record.values.update(
        zip((f"subject_{name}" for name in statistics.NAMES), by_subject(applied.subjects, described))
    )


def _add_criteria(record: Record, posterior: Posterior, result: Result) -> None:
    """A hierarchy has no plain count of parameters, so it gets only its mean log-likelihood."""
    if isinstance(result, Draws) and posterior.structure.varying_names:
        record.values["loglik"] = mean_log_likelihood(posterior, result)
        return
    highest = (
        result.log_likelihood if isinstance(result, Point) else highest_log_likelihood(posterior, result)
    )
    free = len(posterior.structure.names)
    record.values |= {
        "loglik": highest,
        "aic": 2 * free - 2 * highest,
        "bic": free * math.log(posterior.rows) - 2 * highest,
    }
