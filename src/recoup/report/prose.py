"""What a report says in sentences: the counts of fits, their calibration, and a methods paragraph."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd
import xarray as xr

from recoup.analysis.cube import attribute, cells, grid_axes, grid_columns, labels
from recoup.analysis.study_file import changes_model, generators
from recoup.analysis.tables import fit_counts
from recoup.report.labels import greek
from recoup.report.layouts import COUNTS
from recoup.study.grid import show

_ORIGINS = {"prior": "drawn from the priors", "pilot": "from a fit of the pilot data"}
_FILE_NAME = re.compile(r"\w\.[A-Za-z]\w*(:\w+)?\Z")
_METHODS = {
    "auto": "by posterior sampling, repeated with more effort where it failed its checks",
    "nuts": "with the No-U-Turn sampler",
    "slice": "with a coordinate-wise slice sampler",
    "mle": "by maximum likelihood",
    "map": "by maximising the posterior density",
    "pymc": "with the No-U-Turn sampler in PyMC",
}
_OF_ONE_MODEL = {"formula", "links", "priors", "fixed", "start"}


def count_sentence(cube: xr.Dataset) -> str:
    planned, pending, failed, flagged, used = fit_counts(cube)[list(COUNTS)].sum().tolist()
    sentence = f"{used:,} of {planned:,} planned fits are used; {failed:,} failed"
    sentence += f"; {flagged:,} of those used are flagged by a check." if flagged else "."
    return f"Partial results: {pending:,} fits have not run yet. {sentence}" if pending else sentence


def calibration_sentences(table: pd.DataFrame) -> list[str]:
    sentences = []
    for fit, rows in table.groupby("fit", sort=False) if len(table) else ():
        grid = grid_columns(rows)
        passed = (rows.drop_duplicates(grid) if grid else rows[:1])["fit_passed"]
        failing = ", ".join(rows["quantity"][~rows["passed"]].unique())
        outcome = (
            f"fails in {(~passed).sum()} of {len(passed)} cell(s), on {failing}" if failing else "passes"
        )
        sentences.append(f"Calibration of {fit} {outcome}.")
    return sentences


def methods(cube: xr.Dataset) -> str:
    fits, axes = attribute(cube, "fits", {}), grid_axes(cube)
    planned, count = fit_counts(cube)["planned"], len(cells(axes))
    replicates = " to ".join(dict.fromkeys([f"{planned.min():,}", f"{planned.max():,}"]))
    sentences = [
        f"We simulated {replicates} data set{'s' * (replicates != '1')}"
        + f" in each of {count:,} conditions" * (count > 1)
        + "."
    ]
    for name, table in generators(cube).items():
        if table:
            sentences.append(f"{f'Generator {name} was' if name else 'They came from'} {_generator(table)}.")
    varied = [
        f"{_listed(axis.names)} ({'; '.join(show(label) for label in axis.labels)})"
        for axis in axes
        if axis.dimension != "generator"
    ]
    if varied:
        sentences.append(f"We {'crossed' if len(varied) > 1 else 'varied'} {' with '.join(varied)}.")
    for name, described in fits.items():
        if name in labels(cube, "fit"):
            fit = described.get("fit", {})
            if changes_model(cube, name):
                fit = {**{key: fit[key] for key in fit.keys() - _OF_ONE_MODEL}, "model": "generating"}
            sentences.append(_fit(name if len(fits) > 1 else "", fit))
    if len(fits) > 1:
        sentences.append(
            "All fits used the same data sets." + " Settings are those of the first condition." * (count > 1)
        )
    if any(_uses_priors(described.get("fit", {})) for described in fits.values()):
        sentences.append("Priors were restricted to the values that the model allows.")
    sentences.append(count_sentence(cube))
    sentences.append(
        "Estimates are posterior means (maxima for an optimiser) with 95% intervals. Measures of recovery "
        "follow Morris, White and Crowther (2019), and each is given with its Monte Carlo standard error."
    )
    version = attribute(cube, "versions", {}).get("recoup", "")
    sentences.append(
        f"The study ran in {f'recoup {version}'.strip()} with seed {cube.attrs.get('seed', 'unknown')}."
    )
    return " ".join(sentences)


def _uses_priors(fit: Mapping[str, Any]) -> bool:
    return fit.get("method") != "mle" and "method_source" not in fit


def _generator(table: Mapping[str, Any]) -> str:
    parts = [f"the {table.get('model')} model"]
    for key, value in table.items():
        if key == "truth" and value:
            parts.append(f"true values {_ORIGINS.get(str(value)) or _listed(value)}")
        elif key != "model" and value:
            parts.append(f"{key} {_listed(value)}")
    return parts[0] + (f", with {'; '.join(parts[1:])}" if parts[1:] else "")


def _fit(name: str, fit: Mapping[str, Any]) -> str:
    method = _METHODS.get(fit.get("method", ""), f"by the method {fit.get('method')}")
    details = [_listed(fit["settings"])] if fit.get("settings") else []
    for key, relation in (("formula", "="), ("links", "="), ("priors", "~"), ("fixed", "="), ("start", "=")):
        if fit.get(key) and (key != "priors" or _uses_priors(fit)):
            details.append(f"{key} {_listed(fit[key], relation)}")
    opening = f"In the fit {name}, the" if name else "The"
    brackets = f" ({'; '.join(details)})" if details else ""
    return " ".join([f"{opening} {fit.get('model')} model was fitted {method}{brackets}.", *_procedure(fit)])


def _procedure(fit: Mapping[str, Any]) -> Iterator[str]:
    if fit.get("exclude"):
        yield f"Trials were excluded first ({'; '.join(fit['exclude'])})."
    if fit.get("two_stage"):
        yield "Each subject was fitted alone, and the group's terms came from t-tests of their estimates."
    for name, asked in fit.get("hypotheses", {}).items():
        rule = {"threshold": fit.get("threshold"), **asked}
        stated = _listed({key: value for key, value in rule.items() if key != "test"})
        yield f"The hypothesis {name} was {_listed(asked['test'])}{f' ({stated})' if stated else ''}."


def _listed(value: Any, relation: str = "=") -> str:
    if isinstance(value, Mapping):
        parts = {
            greek(key): f"({_listed(v)})" if isinstance(v, Mapping | list) else _listed(v)
            for key, v in value.items()
            if v is not None
        }
        return ", ".join(f"{key} {relation} {text}" for key, text in parts.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(_listed, value))
    if isinstance(value, str) and _FILE_NAME.search(value):
        return value
    return greek(show(value)) if isinstance(value, bool | int | float | str) else str(value)
