"""Whether a likelihood is that of the simulator, and what it can tell about each parameter."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from recoup.posterior.table import Floats
from recoup.workflows.check.findings import Finding
from recoup.workflows.check.probe import Probe

_MOST_ERRORS = 5  # standard errors; far out, as scores are skewed and there are many tests
_MOST_COLUMNS, _MOST_OUTCOMES, _GRID = 4, 2000, 200


def _in_errors(sample: Floats, least_variance: float = 0.0) -> float:
    error = math.sqrt(max(sample.var(ddof=1), least_variance) / len(sample))
    return float(sample.mean() / max(error, 1e-12))


def _curvatures(probe: Probe, name: str, step: float) -> Floats:
    nearby = (probe.log_likelihoods(None, **{name: probe.values[name] + side * step}) for side in (1, -1))
    return (2 * probe.log_likelihoods() - sum(nearby)) / step**2


def _score_in_errors(probe: Probe, name: str) -> float:
    """A nearly certain choice may never be seen to fail. The sample of scores then lacks most of their
    variance, which the curvature still shows."""
    curvature = _curvatures(probe, name, 1e-3 * max(abs(probe.values[name]), 0.01)).mean()
    return _in_errors(probe.scores[name], curvature if math.isfinite(curvature) else 0.0)


def _regular(probe: Probe) -> list[str]:
    """Where a parameter moves the edge of the possible data, its score need not average zero."""
    return [name for name in probe.free if not probe.model.parameter(name).cap]


def scores_average_zero(probes: Sequence[Probe]) -> Finding:
    tests = [(_score_in_errors(probe, name), name, probe) for probe in probes for name in _regular(probe)]
    if not tests:
        return Finding("note", "The data cap every parameter, so the expected score is not tested.")
    errors, name, probe = max(tests, key=lambda test: abs(test[0]))
    if abs(errors) <= _MOST_ERRORS:
        count = sum(len(probe.data_sets) for probe in probes)
        return Finding(
            "ok", f"Simulator and likelihood agree: the score averages zero over {count:,} data sets."
        )
    return Finding(
        "FAILED",
        f"Simulator and likelihood disagree. At the truth ({probe}), the expected score of {name} should be "
        f"zero, but is {errors:+.3g} standard errors. Compare the two functions: signs, the order of "
        "choosing and learning, first values, and terms that normalise the likelihood.",
    )


def curvature_matches(probes: Sequence[Probe]) -> Iterator[Finding]:
    """The score's variance equals the mean curvature, unless the log-likelihood is scaled.

    Scaling shows at most truths. At a single one, rare outcomes that the sample lacks can mimic it.
    """
    for name in _regular(probes[0]):
        factors = [factor for probe in probes if (factor := _wrong_scale(probe, name))]
        if len(factors) > len(probes) / 2:
            yield Finding(
                "FAILED",
                f"Simulator and likelihood disagree on the precision of {name}, by a factor of "
                f"{np.median(factors):.3g}. Return the sum of the trials' log probabilities, "
                "each counted once.",
            )
            return


def _wrong_scale(probe: Probe, name: str) -> float | None:
    squares, value = probe.scores[name] ** 2, probe.values[name]
    steps = (0.1 / math.sqrt(squares.mean()) / 2**k for k in range(16) if squares.any())
    inside = (h for h in steps if all(probe.allows(**{name: value + s * 10 * h}) for s in (1, -1)))
    if not (step := next(inside, None)):
        return None
    curvatures = _curvatures(probe, name, step)
    ratio = float(squares.mean() / curvatures.mean())
    differs = abs(_in_errors(squares - curvatures)) > _MOST_ERRORS and not 2 / 3 < ratio < 3 / 2
    return ratio if differs else None


def parameters_differ(probes: Sequence[Probe]) -> Iterator[Finding]:
    """Scores that are linearly dependent at every truth belong to parameters that no data can separate."""
    names = [name for name in _regular(probes[0]) if all(probe.scores[name].std() > 0 for probe in probes)]
    if len(names) < 2:
        return
    spectra = [np.linalg.eigh(np.corrcoef([probe.scores[name] for name in names])) for probe in probes]
    values, vectors = max(spectra, key=lambda spectrum: spectrum[0][0])
    for limit, words, advice in (
        (1e-7, "cannot tell apart", "They are not identified: fix one, or merge them"),
        (2e-3, "can barely tell apart", "Expect a strong trade-off"),
    ):
        if values[0] < limit:
            loadings = np.linalg.norm(vectors[:, values < limit], axis=1)
            tied = [name for name, loading in zip(names, loadings) if loading > 0.1]
            yield Finding("warning", f"The likelihood {words} {' and '.join(tied)}. {advice}.")
            return
    yield Finding("ok", "The likelihood tells the parameters apart.")


def sums_to_one(probes: Sequence[Probe]) -> Iterator[Finding]:
    """A missing constant moves no estimate, and so no score. It shows as the same wrong total at every truth.

    Some columns describe the task and not the response, so each set of columns is tried as the response.
    """
    names = [column.name for column in probes[0].model.columns]
    if len(names) > _MOST_COLUMNS or not probes[0].model.independent_trials:
        return
    sets = (part for size in range(len(names)) for part in itertools.combinations(names, size + 1))
    totals = [np.array([_total_probability(probe, part) for probe in probes]) for part in sets]
    constant = [total.mean() for total in totals if total.min() > 0 and total.max() < 1.03 * total.min()]
    if constant and not any((np.abs(total - 1) < 0.05).all() for total in totals):
        yield Finding(
            "warning",
            f"The likelihood of one trial adds up to {constant[0]:.3g} over its outcomes, not to 1. A "
            "missing normalising constant changes no estimate, but it misleads AIC, BIC and LOO.",
        )


def _total_probability(probe: Probe, responses: Sequence[str]) -> float:
    """Over all values of these columns, with the others as on the first trial."""
    first, axes, weights = probe.data_sets[0], [], []
    for name in responses:
        seen = np.unique(np.concatenate([columns[name] for columns in probe.data_sets[:100]]))
        is_continuous = seen.dtype.kind == "f" and len(seen) > _MOST_OUTCOMES
        axes.append(
            np.quantile(seen, (1 - np.cos(np.linspace(0, np.pi, _GRID))) / 2) if is_continuous else seen
        )
        weights.append(np.gradient(axes[-1]) if is_continuous else np.ones(len(seen)))
    if math.prod(map(len, axes)) > _MOST_OUTCOMES:
        return math.nan
    trials = [
        {name: column[:1] for name, column in first.items()}
        | {n: np.array([v]) for n, v in zip(responses, outcome)}
        for outcome in itertools.product(*axes)
    ]
    try:
        densities = np.exp(probe.log_likelihoods(probe.bind(trials)))
    except Exception:  # the model may refuse such trials
        return math.nan
    return float(densities @ [math.prod(cell) for cell in itertools.product(*weights)])
