"""Fit real data with the engine that runs the studies."""

import operator
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from recoup.errors import RecoupError, RecoupWarning
from recoup.models.model import Model
from recoup.study.seeds import fresh_seed
from recoup.workflows.fit_result import FitResult
from recoup.workflows.fit_summary import cautions, problems
from recoup.workflows.group_fit import fit_group
from recoup.workflows.observed import Observed, Source, named, observe
from recoup.workflows.paths import PathLike, fit_output, report_folder, report_tables


def fit(
    model: str | Model,
    data: Source,
    *,
    by: str | Sequence[str] = (),
    seed: int | None = None,
    out: PathLike | None = None,
    report: PathLike | None = None,
    **keys: Any,
) -> FitResult:
    """Fit a model to a file, a list of files or a pandas DataFrame.

    Args:
        model: A Model, the name of a built-in one, or "file.py:name".
        data: One row per trial.
        by: Columns whose groups are fitted apart.
        seed: Without one, a seed is drawn, and kept in the result.
        out: A CSV file for the table of parameters.
        report: A folder for the summary, all tables and the pictures.
        keys: Any key of a [fit] table, such as `formula`, `priors`, `fixed`, `design` and `method`; the
            method's own settings; and the reader's `columns`, `derive`, `where`, `milliseconds`, `encoding`
            and `decimal`.
    """
    observed = observe(model, data, by=by, **keys)
    check_outputs(observed, out, report)
    result = fit_observed(observed, seed)
    for doubt in (*cautions(result.fits), *problems(result.fits)):
        warnings.warn(doubt, RecoupWarning, 2)
    if out is not None:
        result.to_csv(out)
    if report is not None:
        result.write_report(report)
    return result


def check_outputs(observed: Observed, out: PathLike | None, report: PathLike | None) -> None:
    """Before the fit, which may take long."""
    path = None if out is None else fit_output(out, observed.files)
    tables = [] if report is None else report_tables(report_folder(report, observed.files))
    if path and path.resolve() in map(Path.resolve, tables):
        raise RecoupError(f"the report has its own {path.name}, so leave out --out or rename it")


def fit_observed(observed: Observed, seed: int | None) -> FitResult:
    if seed is not None and not (hasattr(seed, "__index__") and seed >= 0):
        raise RecoupError(f"seed: must be a whole number from 0, not {seed!r}")
    seed = fresh_seed() if seed is None else operator.index(seed)
    fits = [fit_group(group, seed) for group in observed.groups]
    if not any(fitted.finished for fitted in fits):
        first = fits[0]
        where = f"no group could be fitted. {named(first.group.label)}: " if first.group.label else ""
        raise RecoupError(where + first.record.message)
    return FitResult(observed, fits)
