"""A two-stage fit as a record: each subject alone, then t-tests."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy import special

from recoup.errors import RecoupError
from recoup.estimators.method import Result
from recoup.execution import statistics
from recoup.execution.summary import add_hypotheses, empty_record
from recoup.posterior.posterior import Posterior
from recoup.posterior.quantities import by_subject
from recoup.posterior.two_stage import SecondStage, Subject, TwoStage
from recoup.store.records import OK, Record
from recoup.study.fit import AppliedFit
from recoup.study.matching import Matched

_STEP = 1e-4  # in standard errors


def fit_in_two_stages(
    applied: AppliedFit, data: Mapping[str, Any], rng: np.random.Generator, truth: Matched | None = None
) -> Record:
    """The truth is only written beside the estimates."""
    design = applied.two_stage
    assert design is not None
    results, failures = _fit_subjects(applied, design, data, rng)
    flags = [
        f"subject {design.structure.subjects.levels[code]}: {result.problem.message}"
        for code, result in results.items()
        if result.problem
    ]
    record = empty_record(applied, truth)
    record.values |= {"subjects_failed": len(failures), "subjects_flagged": len(flags)}
    record.values["rows"] = design.structure.weights.sum()
    _add_subjects(record, applied, design, results)
    for status, found in (("flagged", flags), ("failed", failures)):
        if found:
            record.message = f"{len(found)} of {len(design.subjects)} subjects {status}, such as {found[0]}"
    try:
        second = SecondStage(design, {code: statistics.centre(result) for code, result in results.items()})
    except RecoupError as error:
        record.message = "; ".join(filter(None, [str(error), record.message]))
        return record
    record.status = "failed_subjects" if failures else "flagged_subjects" if flags else OK
    _add_group(record, applied, design, second)
    return record


def _fit_subjects(
    applied: AppliedFit, design: TwoStage, data: Mapping[str, Any], rng: np.random.Generator
) -> tuple[dict[int, Result], list[str]]:
    structure, results, failures = design.structure, {}, []
    subject_of_trial = np.repeat(
        structure.subjects.codes[structure.block_of_row], structure.table.weights.astype(int)
    )
    for code, (subject, own_rng) in enumerate(zip(design.subjects, rng.spawn(len(design.subjects)))):
        own = {name: column[subject_of_trial == code] for name, column in data.items()}
        try:
            result = applied.fit.estimate_alone(Posterior(subject.prior, own), own_rng)
            if not np.isfinite(statistics.centre(result)).all():
                raise RecoupError("the estimate is not finite")
            results[code] = result
        except Exception as error:  # one subject's failure must not cost the others
            failures.append(f"subject {structure.subjects.levels[code]}: {error}")
    return results, failures


def _add_subjects(
    record: Record, applied: AppliedFit, design: TwoStage, results: Mapping[int, Result]
) -> None:
    shape = (len(record.labels["subject"]), len(record.labels["subject_parameter"]))
    truths, first, described = record.values.setdefault("subject_truth", np.full(shape, np.nan)), 0, []
    for reading in applied.subjects:
        codes = reading.cells.subjects.codes
        described.append(np.full((len(statistics.NAMES), len(codes)), np.nan))
        for code, result in results.items():
            cells = np.flatnonzero(codes == code)
            quantities = _own_values(design, design.subjects[code], reading.restricted(cells).values)
            own_truths = truths[code, first + reading.label_of_cell[cells]]
            described[-1][:, cells] = statistics.describe(result, quantities, own_truths)
        first += len(reading.labels)
    names = (f"subject_{name}" for name in statistics.NAMES)
    record.values.update(zip(names, by_subject(applied.subjects, described)))


def _own_values(design: TwoStage, subject: Subject, read: Callable[..., Any]) -> statistics.Quantities:
    """The subject's own terms stand in for the population's, and the others are zero."""
    return lambda values: (
        read(dict.fromkeys(design.terms, 0.0) | dict(zip(subject.prior.structure.names, values))).T
    )


def _add_group(record: Record, applied: AppliedFit, design: TwoStage, second: SecondStage) -> None:
    """Whatever is not linear in the terms gets its error by the delta method."""
    names, count, spreads = applied.structure.names, len(design.terms), second.spreads()
    errors = np.sqrt(second.covariance.diagonal())
    steps = _STEP * np.where(errors > 0, errors, 1)
    points = second.estimate[:, None] + np.hstack([np.zeros((count, 1)), np.diag(steps), -np.diag(steps)])
    # SDs and correlations have no error here, and nor has what follows from them.
    blank = np.r_[0, np.full(2 * count, np.nan)]
    values = applied.named_values(
        dict(zip(design.terms, points)) | {n: v + blank for n, v in spreads.items()}
    )

    def t_distribution(quantity: Any) -> tuple[float, float, float]:
        around = quantity + np.zeros(2 * count + 1)
        return around[0], *second.error((around[1 : count + 1] - around[count + 1 :]) / (2 * steps))

    for prefix, labels in (("", names), ("derived_", applied.derived_names)):
        if labels:
            centre, error, freedom = np.array([t_distribution(values[label]) for label in labels]).T
            margin = special.stdtrit(freedom, 0.975) * error
            found = {"estimate": centre, "sd": error, "lower": centre - margin, "upper": centre + margin}
            record.values |= {prefix + name: column for name, column in found.items()}
            record.values.setdefault(f"{prefix}truth", np.full(len(labels), np.nan))
    record.values["correlation"] = np.full((len(names), len(names)), np.nan)
    with np.errstate(all="ignore"):
        record.values["correlation"][:count, :count] = second.covariance / np.outer(errors, errors)
    add_hypotheses(
        record, [h.test(*t_distribution(h.difference(values))) for h in applied.hypotheses.values()]
    )
