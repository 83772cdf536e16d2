"""Tests of a model on its own simulations."""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from recoup.errors import RecoupError
from recoup.models import simulating
from recoup.models.mistakes import replay_likelihood
from recoup.models.model import Model
from recoup.posterior.specification import specify
from recoup.workflows.check import agreement
from recoup.workflows.check.findings import Finding
from recoup.workflows.check.probe import Probe, Values, guessed_settings, prior_sample
from recoup.workflows.text import reason

_TRUTHS = 5
_TRIALS = 200


def check_model(model: Model, design: Mapping[str, Any]) -> list[Finding]:
    """An error ends the tests, as the later ones would only repeat it."""
    found: list[Finding] = []
    try:
        with np.errstate(all="ignore"):
            for finding in _tests(model, design):
                found.append(finding)
    except Exception as error:
        found.append(Finding("FAILED", reason(error)))
    return found


def _tests(model: Model, given: Mapping[str, Any]) -> Iterator[Finding]:
    guessed, sample = guessed_settings(model, given), prior_sample(model)
    for name, value in guessed.items():
        yield Finding(
            "note", f"{name} has no default, so the tests take {value}. For another: --design {name}=VALUE"
        )
    design = {"trials": _TRIALS, **guessed, **given}
    probes = [Probe(model, design, values, seed) for seed, values in enumerate(sample[:_TRUTHS])]
    yield from _bounds(model)
    yield _simulator(probes)
    if model.log_likelihood is None:
        yield Finding("note", "It has no likelihood, so a fit needs a function of your own as its `method`.")
        return
    try:
        yield _finite(probes)
    except IndexError:
        replay_likelihood(
            model, [probe.with_settings(columns) for probe in probes for columns in probe.data_sets[:20]]
        )
        raise
    yield from _gradient(probes)
    yield from _independence(probes)
    ignored = [name for name in probes[0].free if _ignores(probes, name, sample)]
    for name in ignored:
        yield Finding(
            "FAILED", f"The likelihood ignores {name}. Use it there, or remove the unused parameter."
        )
    yield (scores := agreement.scores_average_zero(probes))
    if scores.level != "FAILED":
        yield from agreement.curvature_matches(probes)
        yield from agreement.sums_to_one(probes)
        yield from agreement.parameters_differ(probes)


def _bounds(model: Model) -> Iterator[Finding]:
    for name, prior in specify(model).priors.items():
        parameter = model.parameter(name)
        if math.isinf(parameter.lower) and math.isinf(parameter.upper) and math.isfinite(prior.lower):
            yield Finding(
                "warning",
                f"The prior keeps {name} above {prior.lower:g}, but it declares no bounds, so a formula "
                "would let it take any value. If it has limits, give them as lower= and upper=.",
            )


def _simulator(probes: Sequence[Probe]) -> Finding:
    model, first, again = probes[0].model, probes[0].simulate(), probes[0].simulate()
    if not all(np.array_equal(first[name], again[name]) for name in first):
        raise RecoupError("The simulator gives other data for the same seed. Draw everything from its `rng`.")
    for probe in probes:
        data = SimpleNamespace(**probe.with_settings(probe.simulate()))
        for rule in model.rules:
            if np.any(rule.broken(data)):
                raise RecoupError(f"The simulator breaks a rule of the model at {probe}: {rule.problem}.")
    if simulating.compiled_simulator(model):
        return Finding("ok", "The simulator compiles, and a seed fixes its data.")
    return Finding("ok", "The simulator runs as plain Python, as it does not compile. A seed fixes its data.")


def _finite(probes: Sequence[Probe]) -> Finding:
    for probe in probes:
        values = probe.log_likelihoods()
        if (bad := ~np.isfinite(values)).any():
            raise RecoupError(
                f"The log-likelihood is not finite ({values[bad][0]}) for {bad.sum():,} of {len(bad):,} of "
                f"the model's own data sets at {probe}. Look for the log of 0 or less, and for overflow; "
                "log_sigmoid, log_softmax and log_ndtr of recoup.numerics are safe in the tails."
            )
    return Finding("ok", "The likelihood compiles, and is finite on the model's own data.")


def _gradient(probes: Sequence[Probe]) -> Iterator[Finding]:
    for probe in probes:
        for name, slopes in probe.scores.items():
            value = probe.values[name]
            step = 1e-6 * max(abs(value), 0.01)
            above, below = (probe.log_likelihoods(None, **{name: value + side * step}) for side in (1, -1))
            rounding = 1e-14 * np.abs(above) / step
            close = np.abs(slopes - (above - below) / (2 * step)) <= 1e-3 * np.abs(slopes).mean() + rounding
            # A few data sets may have a kink or an edge within the step.
            if not np.isfinite(slopes).all() or close.mean() < 0.9:
                raise RecoupError(
                    f"The gradient for {name} is wrong or not finite at {probe}. Look for value_of, "
                    "for rounding, and for a root or a power of zero."
                )
    kernel = probes[0].likelihood.kernel
    if kernel.uses_differences:
        yield Finding(
            "note",
            "The gradient is right, but comes from finite differences, and fits are several times slower. "
            "For full speed, keep state in recoup.numerics.full(...), and work on one number at a time.",
        )
    else:
        yield Finding("ok", "The gradient is exact, and matches finite differences.")


def _independence(probes: Sequence[Probe]) -> Iterator[Finding]:
    def adds_up(probe: Probe) -> bool:
        columns = {name: column[:_TRIALS] for name, column in probe.data_sets[0].items()}
        rows = range(min(probe.design["trials"], _TRIALS))
        trials = [{name: column[row : row + 1] for name, column in columns.items()} for row in rows]
        whole, *parts = probe.log_likelihoods(probe.bind([columns, *trials]))
        return math.isclose(whole, sum(parts), rel_tol=1e-8)

    if probes[0].model.independent_trials:
        if not all(map(adds_up, probes)):
            yield Finding(
                "FAILED", "It declares independent_trials, but its trials' log-likelihoods do not add up."
            )
        return
    with contextlib.suppress(Exception):  # it may need more than one trial
        if probes[0].design["trials"] > 1 and all(map(adds_up, probes)):
            yield Finding(
                "note", "Its trials seem independent. If they are, declare independent_trials=True."
            )


def _ignores(probes: Sequence[Probe], name: str, sample: Sequence[Values]) -> bool:
    def changes(probe: Probe, value: float) -> bool:
        return not np.allclose(
            probe.log_likelihoods(), probe.log_likelihoods(None, **{name: value}), rtol=1e-12, atol=0
        )

    others = [values[name] for values in sample[_TRUTHS:20]]
    return not any(changes(p, value) for p in probes for value in others if p.allows(**{name: value}))
