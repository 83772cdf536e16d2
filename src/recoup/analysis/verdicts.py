"""A verdict in words on each parameter, by stated rules."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from recoup.analysis import measures
from recoup.analysis.correlations import within_posteriors
from recoup.analysis.cube import Array, tabulate
from recoup.analysis.monte_carlo import blank_if_undefined, varies
from recoup.analysis.samples import Sample, samples
from recoup.analysis.study_file import declared_outputs
from recoup.study.outputs import VerdictRules

RECOVERED = "recovered"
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
    rows = []
    for sample, by_cell in _judge(cube, rules):
        judged = [findings for findings, present in zip(by_cell, sample.present) if present]
        tally = Counter(finding for findings in judged for finding in findings)
        words = SEPARATOR.join(
            finding if count == len(judged) else f"{finding} in {count} of {len(judged)} cells"
            for finding, count in tally.most_common()
        )
        rows.append((sample.fit, sample.name, sample.level, len(judged), tally[RECOVERED], words))
    return pd.DataFrame(rows, columns=["fit", "parameter", "level", "cells", "recovered", "verdict"])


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
                findings = ["too few replicates" if used else "no result"]
            elif not has_truth:
                findings.append("no truth to compare with")
            by_cell.append(findings or [RECOVERED])
        yield sample, by_cell


@blank_if_undefined
def _broken_rules(sample: Sample, others: Sequence[Sample], rules: VerdictRules) -> dict[str, Array]:
    """Each finding, with the cells to which it applies. A blank measure breaks no rule."""
    tied = {
        other.name: abs(within_posteriors(sample, other).value) > rules.max_tradeoff
        for other in others
        if sample.level == other.level == "parameter"
    }
    partners = np.array(
        [", ".join(name for name in tied if tied[name][cell]) for cell in range(len(sample.present))]
    )
    broken = {f"traded off against {names}": partners == names for names in np.unique(partners) if names}
    contraction, size = measures.contraction(sample).value, abs(measures.truth(sample))
    nothing_else_tells = np.isnan(contraction) & ~varies(sample["truth"]) & (size > 0)
    broken["uninformed by the data"] = (
        (contraction < rules.min_contraction)
        | (measures.correlation(sample).value < rules.min_correlation)
        | (varies(sample["truth"]) & ~varies(sample["estimate"]))
        | (nothing_else_tells & (measures.empirical_se(sample).value > rules.max_relative_error * size))
    )
    bias = measures.bias(sample)
    limit = np.maximum(rules.max_bias * measures.empirical_se(sample).value, 2 * bias.mcse)
    broken["biased upwards"], broken["biased downwards"] = bias.value > limit, bias.value < -limit
    too_rarely = measures.coverage(sample).interval[1] < rules.min_coverage
    broken["overconfident"] = too_rarely & ~(abs(bias.value) > limit)
    broken["dominated by sampler noise"] = measures.sampler_noise(sample).value > rules.max_sampler_noise
    return broken


def describe_rules(rules: VerdictRules) -> str:
    return (
        f"Biased: the bias exceeds {rules.max_bias:g} empirical SEs and 2 Monte Carlo errors. Traded off: "
        f"the mean correlation within the posteriors is beyond ±{rules.max_tradeoff:g}. Uninformed by the "
        f"data: contraction is below {rules.min_contraction:g}, or sampled truths correlate with their "
        f"estimates below {rules.min_correlation:g}; where neither is known, the empirical SE exceeds "
        f"{rules.max_relative_error:g} times the true value. Overconfident: without such a bias, coverage "
        f"is clearly below {rules.min_coverage:g}. Dominated by sampler noise: it makes up over "
        f"{rules.max_sampler_noise:.0%} of the variance between replicates. Recovered: none of these, in at "
        f"least {rules.min_replicates} replicates."
    )
