"""The default fit where it may well miss a region: few trials, bounds, ridges and funnels."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from benchmarks.cases import HIERARCHIES, Case, posterior_of
from benchmarks.measuring import Table
from recoup.estimators import nuts
from recoup.execution.replicate import fit_replicate
from recoup.posterior.posterior import Posterior
from recoup.store.records import OK

_BART, _PLAYER = {"p_burst": 0.15}, {"gamma": 1.4, "beta": 0.6}


def _group(model: str, subjects: int, trials: int, truth: dict[str, float], **sds: float) -> Case:
    """The parameters with SDs vary between subjects, and their truths are on the link scale."""
    terms = {f"{name}_Intercept" if name in sds else name: value for name, value in truth.items()}
    terms |= {f"sd({name}_Intercept)": sd for name, sd in sds.items()}
    formula = [f"{name} ~ 1 + (1 | id)" for name in sds]
    return Case(model, {"subjects": subjects, "trials": trials}, terms, formula=formula, data_sets=6)


CASES = {
    "few_trials": Case("bart_2par", {**_BART, "trials": 10}, _PLAYER),
    "near_a_bound": Case("bart_2par", {**_BART, "trials": 60}, {"gamma": 0.4, "beta": 9.5}),
    "ridge": Case("bart_3stationary", {**_BART, "trials": 90}, {**_PLAYER, "p_belief": 0.2}),
    "flat": Case("bart_3update", {**_BART, "trials": 30}, {**_PLAYER, "mu": 6}),
    "cap": Case("wiener", {"trials": 15}, {"drift": 1, "bound": 1, "ndt": 0.2}),
    "mixture": Case("biexponential", {"trials": 60}, {"p": 0.7, "w": 3, "b": 0.1}),
    "few_subjects": replace(HIERARCHIES["vignette"], data_sets=6),
    "weak_subjects": _group("exponential", 10, 5, {"w": 0.5}, w=0.5),
    "identical_subjects": _group("exponential", 30, 20, {"w": 0.5}, w=0),
    "two_subject_terms": _group(
        "wiener", 20, 50, {"drift": 1.5, "bound": 0.4, "ndt": 0.3}, drift=0.5, bound=0.2
    ),
}
FITS_PER_DATA_SET = 4


class Errors(NamedTuple):
    """In posterior SDs. All but the worst are root mean squares."""

    mean: float
    worst_mean: float
    sd: float
    limits: float
    flagged: int


def by_quadrature(posterior: Posterior, points: int) -> tuple[Any, Any, Any]:
    """Means, SDs and 95% limits on a grid that closes in on the posterior, from likelihood and priors."""
    model, specification = posterior.model, posterior.prior.specification
    names = posterior.structure.names
    ranges = [specification.priors[name].quantile(np.array([1e-9, 1 - 1e-7])) for name in names]
    for count in (40, 40, points):
        # Even in the logarithm where a parameter is positive.
        edges = [
            (np.geomspace if low > 0 and high > 50 * low else np.linspace)(low, high, count + 1)
            for low, high in ranges
        ]
        axes = [(edge[1:] + edge[:-1]) / 2 for edge in edges]
        values = {**specification.fixed, **dict(zip(names, np.meshgrid(*axes, indexing="ij")))}
        theta = np.array(np.broadcast_arrays(*(values[name] for name in model.parameter_names)))
        log_density = posterior.likelihood.values(theta.reshape(1, len(theta), -1)).reshape(theta.shape[1:])
        for name, widths in zip(names, np.meshgrid(*map(np.diff, edges), indexing="ij")):
            log_density += specification.priors[name].log_density(values[name]) + np.log(widths)
            if below := model.parameter(name).below:
                log_density[values[name] >= values[below]] = -np.inf
        mass = np.exp(np.nan_to_num(log_density - np.nanmax(log_density), nan=-np.inf))
        marginals = [
            mass.sum(axis=tuple(set(range(len(names))) - {i})) / mass.sum() for i in range(len(names))
        ]
        spans = [np.flatnonzero(marginal > 1e-9)[[0, -1]] for marginal in marginals]
        ranges = [
            (edge[max(first - 2, 0)], edge[min(last + 3, count)]) for edge, (first, last) in zip(edges, spans)
        ]
    means = np.array([marginal @ axis for marginal, axis in zip(marginals, axes)])
    sds = np.array(
        [np.sqrt(marginal @ (axis - mean) ** 2) for marginal, axis, mean in zip(marginals, axes, means)]
    )
    limits = [
        np.interp([0.025, 0.975], [0, *marginal.cumsum()], edge) for marginal, edge in zip(marginals, edges)
    ]
    return means, sds, np.transpose(limits)


def by_long_chains(posterior: Posterior) -> tuple[Any, Any, Any]:
    """The same for a hierarchy, which has too many dimensions for a grid."""
    draws = nuts.sample(posterior, nuts.NutsSettings(draws=3000), {}, np.random.default_rng(0))
    values = draws.values[: len(posterior.structure.names)]
    return values.mean(axis=1), values.std(axis=1), np.quantile(values, [0.025, 0.975], axis=1)


def errors_of(case: Case, data_sets: int | None) -> Errors:
    errors, flagged = [], 0
    for cell, simulated in case.replicates(data_sets):
        posterior = posterior_of(cell, simulated)
        points = 400 if len(posterior.structure.names) == 2 else 130
        means, sds, limits = by_long_chains(posterior) if case.formula else by_quadrature(posterior, points)
        for seed in range(FITS_PER_DATA_SET):
            record = fit_replicate(cell, "timed", replace(simulated, seed=seed))
            found = [record.values[key] for key in ("estimate", "sd", "lower", "upper")]
            errors.append((np.array(found) - [means, sds, *limits]) / sds)
            flagged += record.status != OK
    mean, sd, lower, upper = np.sqrt(np.mean(np.square(errors), axis=(0, 2)))
    return Errors(mean, np.abs(errors)[:, 0].max(), sd, max(lower, upper), flagged)


def measure(row: str, count: int | None) -> Iterator[Sequence[Any]]:
    case = CASES[row]
    *errors, flagged = errors_of(case, count)
    fits = FITS_PER_DATA_SET * (count or case.data_sets)
    size = " × ".join(str(case.design[key]) for key in ("subjects", "trials") if key in case.design)
    yield (
        row,
        f"{case.fit.get('model', case.model)}, {size}",
        *(f"{e:.3f}" for e in errors),
        f"{flagged} of {fits}",
    )


COLUMNS = ("Case", "Model, trials", "Means", "Worst mean", "SDs", "95% limits", "Flagged")
TABLE = Table("precision", "Errors in posterior SDs", COLUMNS, CASES, measure)
