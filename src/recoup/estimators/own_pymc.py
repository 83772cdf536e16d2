"""Sampling a PyMC model that a user's function has built. PyMC is imported only when that happens."""

import contextlib
from typing import Any

import numpy as np
from numba.core.compiler_lock import global_compiler_lock

from recoup.estimators.nuts import NutsSettings
from recoup.estimators.pymc import compile_model, run_nutpie

_KEPT = 4
_compiled: list[tuple["_Graph", Any]] = []


class _Graph:
    """What a model computes, apart from the numbers in its pm.Data."""

    def __init__(self, model: Any) -> None:
        self.outputs = [model.logp(), *model.unobserved_value_vars]
        self.inputs = [*model.value_vars, *model.data_vars]
        self.data = {variable.name: variable.get_value() for variable in model.data_vars}
        self._labels = (
            [(variable.name, variable.type) for variable in (*self.inputs, *self.outputs)],
            [np.shape(value) for value in self.data.values()],
        )

    def equals(self, other: "_Graph") -> bool:
        from pytensor.graph.basic import equal_computations

        return self._labels == other._labels and equal_computations(
            self.outputs, other.outputs, self.inputs, other.inputs
        )


def sample_model(model: Any, rng: np.random.Generator) -> Any:
    """Compiling takes seconds, so a model that differs from an earlier one only in its data reuses that."""
    with global_compiler_lock:
        graph = _Graph(model)
        compiled = next((compiled for other, compiled in _compiled if graph.equals(other)), None)
        if compiled is None:
            compiled = compile_model(model)
            _compiled[:] = [(graph, compiled), *_compiled[: _KEPT - 1]]
    for name, value in graph.data.items():
        with contextlib.suppress(KeyError):  # nutpie knows only the data that the model uses
            compiled = compiled.with_data(**{name: value})
    return run_nutpie(compiled, NutsSettings(), rng)
