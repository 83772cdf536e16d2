"""Runs a model's simulator, compiled if it can be."""

import functools
import random
from collections.abc import Mapping
from types import FunctionType
from typing import Any

import numpy as np
from numba import typeof, types

from recoup.models import mistakes
from recoup.models.mistakes import CodeError
from recoup.models.model import Data, Model
from recoup.models.templates import compile_generated, define
from recoup.models.user_code import global_generators_seeded
from recoup.numerics.compile import compiled, compiles, with_helpers
from recoup.numerics.pointers import generator_address, generator_at

_SIMULATOR = """
def simulator(address, {settings}, {parameters}):
    return simulate(generator_at(address), Fields({settings},), {parameters})
"""


@functools.cache
def compiled_simulator(model: Model) -> Any:
    """None if it does not compile."""
    source = _SIMULATOR.format(
        settings=", ".join(f"setting_{index}" for index in range(len(model.all_settings))),
        parameters=", ".join(f"parameter_{index}" for index in range(len(model.parameters))),
    )
    if not isinstance(getattr(model.simulate, "py_func", model.simulate), FunctionType):
        return None
    simulate = with_helpers(model.simulate, check_bounds=model.check_bounds)
    scope = define(source, list(model.all_settings), simulate=simulate, generator_at=generator_at)
    simulator = compile_generated(scope["simulator"])
    settings = model.spread({name: s.kind(1) for name, s in model.all_settings.items()}, 1)
    signature = tuple(map(typeof, (0, *settings.values(), *[1.0] * len(model.parameters))))
    if not compiles(simulator, signature):
        return None
    returned = simulator.overloads[signature].signature.return_type
    return simulator if isinstance(returned, types.Array | types.List | types.BaseAnonymousTuple) else None


@compiled
def _seed_compiled_code(seed: int) -> None:
    """Numba has global generators of its own."""
    np.random.seed(seed)  # noqa: NPY002
    random.seed(seed + 1)


def _run_simulator(model: Model, rng: np.random.Generator, settings: Data, parameters: list[float]) -> Any:
    def plainly() -> Any:
        with global_generators_seeded(int(rng.integers(2**31))), mistakes.slips_explained(model.name):
            return getattr(model.simulate, "py_func", model.simulate)(
                rng, mistakes.Fields(**settings), *parameters
            )

    if model.packed:
        _seed_compiled_code(int(rng.integers(2**31)))
    if (simulator := compiled_simulator(model)) is None:
        return plainly()
    try:
        return simulator(generator_address(rng), *settings.values(), *parameters)
    except IndexError:
        plainly()  # which finds the line
        raise


def simulate(
    model: Model, rng: np.random.Generator, design: Data, values: Mapping[str, float]
) -> dict[str, Any]:
    """The columns of one block of trials."""
    settings = model.spread(model.complete_settings(design), design["trials"])
    parameters = [float(values[name]) for name in model.parameter_names]
    result = _run_simulator(model, rng, settings, parameters)
    return _as_columns(model, result, design["trials"])


def _as_columns(model: Model, result: Any, trials: int) -> dict[str, Any]:
    names = model.column_names
    if hasattr(result, "_asdict") or hasattr(result, "keys"):
        named = result._asdict() if hasattr(result, "_asdict") else result
        result = tuple(named[name] for name in names if name in named)
    several = isinstance(result, tuple) or (isinstance(result, list) and len(names) > 1)
    arrays = result if several else (result,)
    columns: dict[str, Any] = {}
    for column, array in zip(model.columns, map(np.asarray, arrays)) if len(arrays) == len(names) else ():
        if array.shape == (trials,):
            if model.check_bounds:
                mistakes.check_simulated(model, column, array)
            columns[column.name] = array.astype(column.dtype, copy=False)
    if len(columns) != len(names):
        raise CodeError(
            f"{model.name}: the simulator must return {', '.join(names)}, with one value per trial in each"
        )
    return columns
