"""Cubes of a normal-mean model with known SD 1, whose every measure has a closed form."""

import json

import numpy as np
import xarray as xr
from scipy.special import ndtr

from recoup.study.grid import read_axes

Z = 1.959963984540054


def normal_cube(
    grid=None, *, replicates=200, truth=0.5, fits=None, parameters=("mu",), subjects=0, seed=0, study=None
):
    """`trials` and `effect` in the grid set the sample size and the truth; truth="prior" is normal(0, 1).

    A fit may set its `prior_sd` (flat by default), a `shift` of its estimates and the `rho` of its posterior.
    """
    rng, axes, fits = np.random.default_rng(seed), read_axes(grid or {}), fits or {"exact": {}}
    coordinates = {axis.dimension: axis.labels for axis in axes}
    for axis in (axis for axis in axes if len(axis.names) > 1):
        coordinates |= {n: (axis.dimension, list(v)) for n, v in zip(axis.names, zip(*axis.points))}
    coordinates |= {
        "replicate": np.arange(1, replicates + 1),
        "fit": list(fits),
        "parameter": list(parameters),
    }
    cube = xr.Dataset(coords=coordinates | {"other_parameter": list(parameters), "hypothesis": ["positive"]})
    lead = [*(axis.dimension for axis in axes), "replicate"]

    def noise(*dimensions):
        return xr.DataArray(
            rng.normal(size=[cube.sizes[d] for d in (*lead, *dimensions)]), dims=(*lead, *dimensions)
        )

    def setting(name, default):
        return xr.DataArray([fit.get(name, default) for fit in fits.values()], dims="fit")

    def posterior(truths, prefix, *dimensions):
        trials = cube.coords.get("trials", 25)
        observed = truths + noise(*dimensions) / trials**0.5
        sd = (trials + setting("prior_sd", np.inf) ** -2.0) ** -0.5
        estimate = observed * trials * sd**2 + setting("shift", 0)
        found = {"truth": truths, "estimate": estimate, "median": estimate, "sd": sd, "ess": 1000.0}
        found |= {
            "lower": estimate - Z * sd,
            "upper": estimate + Z * sd,
            "rank": ndtr((truths - estimate) / sd),
        }
        for name, values in found.items():
            cube[prefix + name] = (values + 0 * estimate).transpose(*lead, "fit", *dimensions).copy()

    posterior(noise("parameter") if truth == "prior" else cube.coords.get("effect", truth), "", "parameter")
    if subjects:
        cube = cube.assign_coords(subject=np.arange(1, subjects + 1), subject_parameter=["mu"])
        posterior(0.2 * noise("subject", "subject_parameter"), "subject_", "subject", "subject_parameter")
    blank = 0 * cube["estimate"]
    cube["prior_sd"] = blank + setting("prior_sd", np.nan)
    same = cube["parameter"] == cube["other_parameter"]
    cube["correlation"] = blank + xr.where(same, 1, setting("rho", 0.0))
    first = cube[["truth", "estimate", "sd"]].isel(parameter=0, drop=True).expand_dims("hypothesis", -1)
    cube["hypothesis_truth"] = first["truth"]
    cube["hypothesis_holds"] = (first["truth"] > 0).astype(float)
    cube["hypothesis_accepted"] = (ndtr(first["estimate"] / first["sd"]) > 0.95).astype(float)
    shape = [cube.sizes[d] for d in (*lead, "fit")]
    cube["status"] = (*lead, "fit"), np.full(shape, "ok", "U12")
    cube["message"] = (*lead, "fit"), np.full(shape, "", "U40")
    cube["fitted"] = blank.isel(replicate=0, drop=True) == 0
    described = {
        "generator": {"truth": truth},
        "fit": {"model": "normal", "method": "auto", "likelihood_kind": "density"},
    }
    return cube.assign_attrs(
        title="A normal mean",
        seed=seed,
        grid=json.dumps(lead[:-1]),
        study=json.dumps({"generate": {"model": "normal", "truth": truth}, **(study or {})}),
        notes="[]",
        fits=json.dumps(dict.fromkeys(fits, described)),
    )


def mark(cube, status, message="", **positions):
    """Give some fits a status. Failed and pending ones lose their results."""
    cube["status"][positions], cube["message"][positions] = status, message
    if status in ("failed", "pending"):
        for variable in cube.data_vars.values():
            if variable.dtype.kind == "f":
                variable[positions] = np.nan
    return cube


def with_scores(cube, advantage=1.0, seed=0):
    """Add criteria by which the fit at a generator's position wins by a normal(advantage, 1) margin."""
    own = xr.DataArray(np.eye(cube.sizes["generator"], cube.sizes["fit"]), dims=("generator", "fit"))
    noise = np.random.default_rng(seed).normal(size=cube["status"].shape) / 2**0.5
    bic = xr.DataArray(noise, dims=cube["status"].dims) - advantage * own
    return cube.assign(bic=bic, aic=bic, elpd_loo=-bic)
