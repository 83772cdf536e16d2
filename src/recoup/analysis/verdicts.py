"""A verdict in words on each parameter, by stated rules."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from recoup.analysis import measures
from recoup.analysis.correlations import within_posteriors
from recoup.analysis.cube import Array, grid_axes, tabulate
from recoup.analysis.monte_carlo import blank_if_undefined, median, varies
from recoup.analysis.samples import Sample, samples
from recoup.analysis.study_file import declared_outputs
from recoup.study.grid import Axis, show
from recoup.study.outputs import VerdictRules

RECOVERED = "recovered"
TOO_FEW = "too few replicates"
SEPARATOR = "; "


def verdicts(cube: xr.Dataset, rules: VerdictRules | None = None) -> pd.DataFrame:
    """For each cell, fit and parameter: "recovered", or every rule that it breaks."""
    return tabulate(
        cube,
        (
            sample.heading() | {"verdict": [SEPARATOR.join(findings) for findings in by_cell]}
            for sample, by_cell in _judge(cube, rules)
        ),
    )


def overall_verdicts(cube: xr.Dataset, rules: VerdictRules | None = None) -> pd.DataFrame:
    """For each fit and parameter: the findings, with how many cells have each."""
    rows, axes = [], grid_axes(cube)
    for sample, by_cell in _judge(cube, rules):
        judged = [findings if present else [] for findings, present in zip(by_cell, sample.present)]
        tally = Counter(finding for findings in judged for finding in findings)
        words = SEPARATOR.join(
            finding + _extent(axes, np.array([finding in findings for findings in judged]), sample.present)
            for finding, _ in tally.most_common()
        )
        rows.append((sample.fit, sample.name, sample.level, sample.present.sum(), tally[RECOVERED], words))
    return pd.DataFrame(rows, columns=["fit", "parameter", "level", "cells", "recovered", "verdict"])


def _extent(axes: Sequence[Axis], found: Array, present: Array) -> str:
    """In which cells something was found: by a grid value if one says it, and else by their count."""
    if found.sum() == present.sum():
        return ""
    counted, shape = f" in {found.sum()} of {present.sum()} cells", [len(axis.points) for axis in axes]
    options = []
    for index, axis in enumerate(axes):
        hits, cells = (
            np.moveaxis(x.reshape(shape), index, 0).reshape(shape[index], -1).sum(axis=1)
            for x in (found, present)
        )
        always = np.flatnonzero((hits == cells) & (cells > 0))
        if 0 < len(always) <= 2:
            values = " or ".join(show(axis.labels[position]) for position in always)
            options.append((hits[always].sum(), f"where {', '.join(axis.names)} = {values}"))
    covered, words = max(options, default=(0, ""))
    if covered == found.sum():
        return f" {words}"
    return f"{counted} (always {words})" if 2 * covered > found.sum() else counted


def _judge(cube: xr.Dataset, rules: VerdictRules | None) -> Iterator[tuple[Sample, list[list[str]]]]:
    rules = rules or declared_outputs(cube).verdicts
    found = samples(cube)
    for sample in found:
        others = [other for other in found if other.fit == sample.fit and other is not sample]
        broken = _broken_rules(sample, others, rules)
        by_cell = []
        for cell, (used, has_truth) in enumerate(zip(sample.heading()["used"], sample.has_truth)):
            findings = [finding for finding, cells in broken.items() if cells[cell]]
            if used < rules.min_replicates:
                findings = [TOO_FEW if used else "no result"]
            elif not has_truth:
                findings.append("no truth to compare with")
            by_cell.append(findings or [RECOVERED])
        yield sample, by_cell


@blank_if_undefined
def _broken_rules(sample: Sample, others: Sequence[Sample], rules: VerdictRules) -> dict[str, Array]:
    """Each finding, with the cells to which it applies. A blank measure breaks no rule."""
    size, claimed = abs(measures.truth(sample)), median(sample["sd"]).value
    empirical, bias = measures.empirical_se(sample), measures.bias(sample)
    spread, noise = empirical.value, measures.sampler_noise(sample).value
    correlation = measures.correlation(sample).value
    contraction, sampled = measures.contraction(sample).value, varies(sample["truth"])
    misses = measures.coverage(sample).interval[1] < rules.min_coverage

    precise = claimed <= rules.tolerance * size
    tied = {
        other.name: (abs(within_posteriors(sample, other).value) > rules.max_tradeoff) & ~precise
        for other in others
        if sample.level == other.level == "parameter"
    }
    partners = np.array([", ".join(name for name in tied if tied[name][cell]) for cell in range(len(size))])
    broken = {f"traded off against {names}": partners == names for names in np.unique(partners) if names}

    # A wide prior makes any posterior look contracted. The size of a positive truth is a second yardstick.
    has_yardstick = ~sampled & (size > 0) & (np.isnan(contraction) | ~(sample["lower"] <= 0).any(axis=(1, 2)))
    # Far from a narrow prior, a posterior follows the data without contracting. Its mean then varies between
    # replicates: in a normal model, that variance over the posterior's is the contraction.
    moved = (np.fmax(spread - 2 * empirical.mcse, 0) / claimed) ** 2 * (1 - np.nan_to_num(noise))
    follows = np.where(sampled, correlation >= rules.min_correlation, moved >= rules.min_contraction)
    broken["uninformed by the data"] = (
        ((contraction < rules.min_contraction) & ~follows)
        | (correlation < rules.min_correlation)
        | (sampled & ~varies(sample["estimate"]))
        | (has_yardstick & (np.fmax(spread, claimed) > rules.max_relative_error * size))
    )

    biased = abs(bias.value) > np.maximum(rules.max_bias * spread, 2 * bias.mcse)
    biased &= misses | (abs(bias.value) > rules.tolerance * size)
    broken["biased upwards"], broken["biased downwards"] = (
        biased & (bias.value > 0),
        biased & (bias.value < 0),
    )
    broken["overconfident"] = misses & ~biased
    broken["dominated by sampler noise"] = noise > rules.max_sampler_noise
    return broken


def describe_rules(rules: VerdictRules) -> str:
    return (
        f"Biased: the bias exceeds {rules.max_bias:g} empirical SEs and 2 Monte Carlo errors, and either "
        f"exceeds {rules.tolerance:.0%} of the truth or leaves coverage clearly below "
        f"{rules.min_coverage:g}. Overconfident: coverage is that low without a bias. Traded off: the mean "
        f"correlation within the posteriors is beyond ±{rules.max_tradeoff:g}, and the posterior SD exceeds "
        f"{rules.tolerance:.0%} of the truth. Uninformed by the data: contraction is below "
        f"{rules.min_contraction:g} and the estimates do not follow the data, "
        "sampled truths correlate with their estimates below "
        f"{rules.min_correlation:g}, or a positive parameter's SD exceeds {rules.max_relative_error:.0%} of "
        f"its fixed truth. Dominated by sampler noise: it makes up over {rules.max_sampler_noise:.0%} of the "
        f"variance between replicates. Recovered: none of these, in at least {rules.min_replicates} "
        "replicates."
    )
