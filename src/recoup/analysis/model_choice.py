"""Model recovery: which fit wins on each generator's data, and which generator a win points to."""

import numpy as np
import pandas as pd
import xarray as xr

from recoup.analysis import monte_carlo as mc
from recoup.analysis.cube import Array, array, attribute, count_fits, grid_axes, labels, tabulate
from recoup.analysis.study_file import changes_model
from recoup.errors import RecoupError, require_known
from recoup.study.outputs import CRITERIA

LARGEST_RELIABLE_K = 0.7


def fits_with(cube: xr.Dataset, criterion: str) -> list[str]:
    return [
        fit for fit, scores in zip(labels(cube, "fit"), array(cube, criterion)) if np.isfinite(scores).any()
    ]


def model_recovery(cube: xr.Dataset, criterion: str = "bic") -> pd.DataFrame:
    """The confusion and inversion matrices, with one row per cell and fit.

    `chosen` is how often the fit wins on the cell's data. `inversion` is the probability of the cell's
    generator given that win, if all generators are equally likely. A data set is used if every fit has a
    score for it, and a tie is shared.
    """
    require_known("criterion", criterion, CRITERIA)
    _require_comparable(cube, criterion)
    scores = array(cube, criterion) * (-1 if criterion == "elpd_loo" else 1)
    decided = ~np.isnan(scores).any(axis=0) & np.isfinite(scores).any(axis=0)
    best = np.isclose(scores, scores.min(axis=0), rtol=1e-12, atol=0)
    wins = best / np.maximum(best.sum(axis=0), 1)
    blocks = []
    for fit, counts, won, k in zip(labels(cube, "fit"), count_fits(cube), wins, array(cube, "pareto_k_max")):
        chosen = mc.rate(won[..., None], decided[..., None])
        block = {
            "fit": fit,
            "criterion": criterion,
            **counts,
            "used": chosen.used,
            **chosen.columns("chosen"),
        }
        block["inversion"], block["inversion_mcse"] = _invert(cube, chosen)
        if criterion == "elpd_loo":
            block["high_pareto_k"] = ((k > LARGEST_RELIABLE_K) & decided).sum(axis=1)
        blocks.append(block)
    return tabulate(cube, blocks)


def _require_comparable(cube: xr.Dataset, criterion: str) -> None:
    fits, described = labels(cube, "fit"), attribute(cube, "fits", {})
    kinds = {fit: described.get(fit, {}).get("fit", {}).get("likelihood_kind") for fit in fits}
    kinds |= {fit: kind for fit, kind in attribute(cube, "likelihood_kinds", {}).items() if fit in fits}
    if len(set(kinds.values())) > 1:
        listed = ", ".join(f"{fit}: {kind}" for fit, kind in kinds.items())
        raise RecoupError(f"these likelihoods cannot be compared ({listed}); choose fits of one kind")
    if changing := [fit for fit in fits if changes_model(cube, fit)]:
        raise RecoupError(
            f"the fit {changing[0]} takes each generator's model; a candidate must name its own"
        )
    rows = array(cube, "rows")
    if (np.fmax.reduce(rows) > np.fmin.reduce(rows)).any():
        raise RecoupError("these likelihoods cannot be compared, as the fits exclude different trials")
    if len(fits) < 2:
        raise RecoupError("model recovery needs at least two fits")
    if lacking := [fit for fit in fits if fit not in fits_with(cube, criterion)]:
        hint = " (it needs loo = true)" if criterion == "elpd_loo" else ""
        raise RecoupError(f"no result of {', '.join(lacking)} has {criterion}{hint}")


@mc.blank_if_undefined
def _invert(cube: xr.Dataset, chosen: mc.Estimate) -> tuple[Array, Array]:
    axes = grid_axes(cube)
    dimensions = [axis.dimension for axis in axes]
    if "generator" not in dimensions:
        return np.full_like(chosen.value, np.nan), np.full_like(chosen.value, np.nan)
    shape, over = [len(axis.points) for axis in axes], dimensions.index("generator")
    share, variance = chosen.value.reshape(shape), chosen.mcse.reshape(shape) ** 2
    total = share.sum(axis=over, keepdims=True)
    other_variance = variance.sum(axis=over, keepdims=True) - variance
    error = np.sqrt((total - share) ** 2 * variance + share**2 * other_variance) / total**2
    return (share / total).ravel(), error.ravel()
