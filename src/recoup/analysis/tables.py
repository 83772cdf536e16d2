"""The measures as tables, with one row per cell, fit and quantity."""

import itertools
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from recoup.analysis import monte_carlo as mc
from recoup.analysis.cube import Names, array, choose, count_fits, labels, tabulate
from recoup.analysis.measures import MEASURES, levels_of, truth
from recoup.analysis.samples import LEVELS, samples
from recoup.store.cube import PENDING_STATUS, UNPLANNED_STATUS
from recoup.store.records import OK
from recoup.study.outputs import PARAMETER_MEASURES

PAIRED_MEASURES = ("bias", "empirical_se", "rmse", "coverage", "interval_width", "correlation", "power")


def recovery(cube: xr.Dataset, parameters: Names = None, measures: Names = None) -> pd.DataFrame:
    """Every measure with its Monte Carlo error, for parameters, derived quantities and subjects."""
    names = choose("measure", measures, PARAMETER_MEASURES)
    blocks = []
    for sample in samples(cube, parameters):
        block = {**sample.heading(), "truth": truth(sample)}
        for name in names:
            block |= MEASURES[name](sample).columns(name)
        blocks.append(block)
    return tabulate(cube, blocks) if blocks else fit_counts(cube)


def measure(cube: xr.Dataset, name: str, of: Names = None) -> pd.DataFrame:
    """One measure of a parameter or hypothesis: its `value`, `mcse`, and 95% `lower` and `upper` bounds."""
    blocks = []
    for sample in samples(cube, of, levels_of(name)):
        found = MEASURES[name](sample)
        lower, upper = found.interval
        columns = {
            "used": found.used,
            "value": found.value,
            "mcse": found.mcse,
            "lower": lower,
            "upper": upper,
        }
        blocks.append(sample.heading() | columns)
    return tabulate(cube, blocks)


def fit_counts(cube: xr.Dataset) -> pd.DataFrame:
    """How many fits are planned, pending, failed, flagged and used. The flagged are among the used."""
    return tabulate(
        cube,
        (
            {"fit": fit, **counts, "used": counts["planned"] - counts["pending"] - counts["failed"]}
            for fit, counts in zip(labels(cube, "fit"), count_fits(cube))
        ),
    )


def problems(cube: xr.Dataset) -> pd.DataFrame:
    """How often each fit had each status other than ok, with the most common message."""
    rows = []
    for fit, status, message in zip(labels(cube, "fit"), array(cube, "status"), array(cube, "message")):
        for name in sorted(set(pd.unique(status.ravel())) - {OK, PENDING_STATUS, UNPLANNED_STATUS}):
            messages = Counter(message[status == name].tolist())
            example = messages.most_common(1)[0][0] if "message" in cube else ""
            rows.append((fit, name, messages.total(), example))
    return pd.DataFrame(rows, columns=["fit", "status", "count", "example"])


def power(cube: xr.Dataset, hypotheses: Names = None) -> pd.DataFrame:
    """How often each hypothesis is accepted: power where it holds, false positives where it does not."""
    blocks = []
    for sample in samples(cube, hypotheses, ("hypothesis",)):
        holds, answered = sample["holds"], sample.answered
        meanings = {"power": holds == 1, "false positives": holds == 0, "truth unknown": np.isnan(holds)}
        for meaning, replicates in meanings.items():
            part = sample.keep(replicates & answered)
            found = mc.rate(part["accepted"], answered)
            block = part.heading() | {"present": found.used > 0, "meaning": meaning, "truth": truth(part)}
            blocks.append(block | found.columns("rate"))
        unanswered = sample.present & ~answered.any(axis=(1, 2))
        blocks.append(sample.heading() | {"present": unanswered, "meaning": "no result"})
    return tabulate(cube, blocks)


def paired_differences(cube: xr.Dataset) -> pd.DataFrame:
    """A fit's measures minus those of each earlier fit, on the data sets for which both have a result."""
    return tabulate(cube, _differences(cube))


def _differences(cube: xr.Dataset) -> Iterator[dict[str, Any]]:
    for base, other in itertools.combinations(samples(cube, levels=tuple(LEVELS)), 2):
        if (base.level, base.name) != (other.level, other.name):
            continue
        both = base.answered & other.answered
        if base.level != "hypothesis":  # two models may give one name to different things
            both &= np.isclose(base["truth"], other["truth"], rtol=1e-9, atol=0)
        block = {"present": both.any(axis=(1, 2)), "fit": other.fit, "minus": base.fit}
        block |= {"parameter": base.name, "level": base.level, **other.counts}
        block["used"] = both.any(axis=2).sum(axis=1)
        for name in PAIRED_MEASURES:
            if base.level in levels_of(name):
                block |= (MEASURES[name](other.keep(both)) - MEASURES[name](base.keep(both))).columns(name)
        yield block
