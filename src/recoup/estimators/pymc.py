"""`pymc`: the posterior as a PyMC model, sampled by nutpie."""

import importlib
import importlib.util
from collections.abc import Mapping
from typing import Any

import numpy as np
from numba.core.compiler_lock import global_compiler_lock

from recoup.errors import RecoupError
from recoup.estimators.diagnostics import judge_chains
from recoup.estimators.guiding import first_guided_space
from recoup.estimators.method import Draws, Method, Start
from recoup.estimators.nuts import NutsSettings
from recoup.estimators.starts import find_maxima, given_point, starting_points
from recoup.models.kernels import Kernel
from recoup.posterior.posterior import Posterior, Space
from recoup.posterior.table import Floats

_COMPILED: dict[tuple[Kernel, int], Any] = {}


def _translator() -> Any:
    if not (importlib.util.find_spec("pymc") and importlib.util.find_spec("nutpie")):
        raise RecoupError("this needs PyMC and nutpie. Install them with: pip install pymc nutpie")
    return importlib.import_module("recoup.posterior.pymc_model")


def _space_and_origin(posterior: Posterior, start: Start, rng: np.random.Generator) -> tuple[Space, Floats]:
    """PyMC starts its chains around zero, so zero is put at the user's start or at the mode."""
    if posterior.structure.varying_names:
        return first_guided_space(posterior, start, rng)
    space = posterior.unbounded
    if start:
        return space, given_point(posterior, start)[:, 0]
    return space, find_maxima(space, starting_points(posterior, space, start, rng, 4), 1e-3)[0][0]


def as_pymc_model(posterior: Posterior, start: Start, rng: np.random.Generator) -> Any:
    return _translator().named_model(posterior, *_space_and_origin(posterior, start, rng))


def compile_model(model: Any) -> Any:
    import nutpie
    import pytensor

    # PyTensor's disk caches make workers that start together wait for a lock, or race.
    with pytensor.config.change_flags(cxx="", numba__cache=False):
        return nutpie.compile_pymc_model(model)


def run_nutpie(compiled: Any, settings: NutsSettings, rng: np.random.Generator) -> Any:
    import nutpie

    return nutpie.sample(
        compiled,
        chains=settings.chains,
        tune=settings.warmup,
        draws=settings.draws,
        target_accept=settings.target_accept,
        maxdepth=settings.max_depth,
        seed=int(rng.integers(1, 2**63)),
        cores=1,
        save_warmup=False,
        progress_bar=False,
    )


def _compiled(kernel: Kernel, dimension: int, arrays: Mapping[str, Any]) -> Any:
    if (kernel, dimension) not in _COMPILED:
        _COMPILED[kernel, dimension] = compile_model(_translator().reusable_model(kernel, dimension, arrays))
    return _COMPILED[kernel, dimension].with_data(**arrays)


def sample(posterior: Posterior, settings: NutsSettings, start: Start, rng: np.random.Generator) -> Draws:
    space, origin = _space_and_origin(posterior, start, rng)
    with global_compiler_lock:  # by which the runner knows that this is compiling, and no fit that hangs
        translator = _translator()
        model = _compiled(posterior.likelihood.kernel, space.dimension, translator.arrays_of(space, origin))
    trace = run_nutpie(model, settings, rng)
    positions = origin + trace.posterior[translator.FREE].to_numpy()
    _, log_likelihood, values = space.evaluate(positions.reshape(-1, space.dimension).T)
    divergences = int(trace.sample_stats["diverging"].sum())
    by_chain = values.reshape(len(values), settings.chains, settings.draws)
    return judge_chains("pymc", posterior, by_chain, log_likelihood, divergences)


PYMC = Method("pymc", "the same posterior as a PyMC model, sampled by nutpie", NutsSettings, sample)
