"""A model's plain functions as compiled code that has the same signature for every model."""

import functools
from collections import namedtuple
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from numba import types
from numpy.typing import ArrayLike, NDArray

from recoup.errors import RecoupError
from recoup.models.model import Model
from recoup.numerics.compile import compiled, compiles, with_helpers
from recoup.numerics.dual import make_dual
from recoup.numerics.lanes import WIDTH, lane_of, make_lanes
from recoup.numerics.pointers import address_of
from recoup.numerics.reachable import code_digest

Floats = NDArray[np.float64]
# Columns and settings by name.
Data = Mapping[str, Any]
# For each field that the likelihood reads: its name, whether it is an array, whether it holds integers.
Layout = tuple[tuple[str, bool, bool], ...]

_PACKED = (types.float64[::1], types.int64[:, ::1])
_VALUES_SIGNATURE = (*_PACKED, types.float64[:, :, ::1], types.float64[:, ::1])
_GRADIENTS_SIGNATURE = (*_PACKED, types.float64[:, ::1], types.float64[::1], types.float64[:, ::1])

# Numba cannot spread an array over arguments, so these loops are written out for each model.
_KERNELS = """
def values(buffer, spans, theta, out):
    for block in range(len(spans)):
        data = Fields({fields})
        for lane in range(out.shape[1]):
            out[block, lane] = log_likelihood(data, {lanes})

def values_by_lanes(buffer, spans, theta, out):
    last = out.shape[1] - 1
    for block in range(len(spans)):
        data = Fields({fields})
        lane = 0
        while lane < last:
            result = log_likelihood(data, {vectors})
            for offset in range(min(WIDTH, last + 1 - lane)):
                out[block, lane + offset] = lane_of(result, offset)
            lane += WIDTH
        if lane == last:
            out[block, lane] = log_likelihood(data, {lanes})

def gradients(buffer, spans, theta, out, slopes):
    for block in range(len(spans)):
        data = Fields({fields})
        result = log_likelihood(data, {duals}) + make_dual(0.0, {zeros})
        out[block] = result.value
        for index in range({width}):
            slopes[block, index] = result.partials[index]

def differences(buffer, spans, theta, out, slopes):
    for block in range(len(spans)):
        data = Fields({fields})
        point = theta[block].copy()
        results = np.empty(2 * {width} + 1)
        steps = 1e-6 * np.maximum(np.abs(point), 1e-3)
        for probe in range(len(results)):
            point[:] = theta[block]
            if probe < 2 * {width}:
                point[probe // 2] += steps[probe // 2] * (1 - 2 * (probe % 2))
            results[probe] = log_likelihood(data, {point})
        out[block] = results[-1]
        for index in range({width}):
            slopes[block, index] = (results[2 * index] - results[2 * index + 1]) / (2 * steps[index])
"""

_SIMULATOR = """
def simulator(rng, {settings}, {parameters}):
    return simulate(rng, Fields({settings},), {parameters})
"""


def _generate(source: str, fields: Sequence[str], **functions: Any) -> dict[str, Any]:
    fields_type = namedtuple("Fields", fields)  # type: ignore[misc]
    tools = {"make_dual": make_dual, "make_lanes": make_lanes, "lane_of": lane_of, "WIDTH": WIDTH}
    scope = {"__name__": __name__, "np": np, "Fields": fields_type, **tools, **functions}
    exec(source, scope)  # the template above, filled with indices only
    return scope


def compile_generated(function: Any) -> Any:
    function.__qualname__ += f"_{code_digest(function)}"  # cached code is linked by name
    return compiled(function)


class Kernel:
    """The compiled log-likelihood of one model, over many blocks of data at once."""

    def __init__(self, model: Model, layout: Layout) -> None:
        def field(index: int, is_array: bool, is_integer: bool) -> str:
            start = f"spans[block, {index}]"
            view = "buffer.view(np.int64)" if is_integer else "buffer"
            return f"{view}[{start}:spans[block, {index + 1}]]" if is_array else f"{view}[{start}]"

        def vector(index: int) -> str:
            numbers = (f"theta[block, {index}, min(lane + {offset}, last)]" for offset in range(WIDTH))
            return f"make_lanes(({', '.join(numbers)}))"

        self._arguments = model, layout
        width = len(model.parameters)
        units = [tuple(row) for row in np.eye(width).tolist()]
        source = _KERNELS.format(
            fields=", ".join(field(index, *kind) for index, (_, *kind) in enumerate(layout)),
            lanes=", ".join(f"theta[block, {index}, lane]" for index in range(width)),
            vectors=", ".join(map(vector, range(width))),
            duals=", ".join(f"make_dual(theta[block, {index}], {units[index]})" for index in range(width)),
            point=", ".join(f"point[{index}]" for index in range(width)),
            zeros=(0.0,) * width,
            width=width,
        )
        log_likelihood = with_helpers(model.log_likelihood, check_bounds=model.check_bounds)
        scope = _generate(source, [name for name, *_ in layout], log_likelihood=log_likelihood)
        # Without index checks, a likelihood is written to vectorise over its trials.
        self.values = compile_generated(scope["values_by_lanes"])
        self.uses_lanes = model.check_bounds and compiles(self.values, _VALUES_SIGNATURE)
        if not self.uses_lanes:
            self.values = compile_generated(scope["values"])
        self.values_address = address_of(self.values, _VALUES_SIGNATURE)
        self.gradients = compile_generated(scope["gradients"])
        # As when state is kept in a float array, which cannot hold duals.
        self.uses_differences = not compiles(self.gradients, _GRADIENTS_SIGNATURE)
        if self.uses_differences:
            self.gradients = compile_generated(scope["differences"])
        self.gradients_address = address_of(self.gradients, _GRADIENTS_SIGNATURE)

    def __reduce__(self) -> Any:
        """Addresses mean nothing in another process, which builds its own kernel."""
        return _kernel, self._arguments


@functools.cache
def _kernel(model: Model, layout: Layout) -> Kernel:
    return Kernel(model, layout)


@dataclass(frozen=True)
class Likelihood:
    """A kernel with its data. Each block of rows has its own parameter values."""

    kernel: Kernel
    buffer: Floats
    spans: NDArray[np.int64]

    def values(self, theta: ArrayLike) -> Floats:
        """From parameters by (block, parameter, point), log-likelihoods by (block, point)."""
        points = np.array(theta, dtype=float, order="C")
        out = np.empty((len(self.spans), points.shape[2]))
        self.kernel.values(self.buffer, self.spans, points, out)
        return out

    def gradients(self, theta: ArrayLike) -> tuple[Floats, Floats]:
        """From parameters by (block, parameter), each block's log-likelihood and gradient."""
        points = np.array(theta, dtype=float, order="C")
        out, slopes = np.empty(len(self.spans)), np.empty_like(points)
        self.kernel.gradients(self.buffer, self.spans, points, out, slopes)
        return out, slopes


def bind(model: Model, blocks: Sequence[Data]) -> Likelihood:
    """Prepare each block of data, and pack all of them into one buffer."""
    prepared = [_prepare(model, block) for block in blocks]
    layout = tuple((name, field.ndim == 1, field.dtype.kind in "iub") for name, field in prepared[0].items())
    pieces = [
        fields[name].astype(np.int64 if is_integer else np.float64, copy=False).ravel().view(np.float64)
        for fields in prepared
        for name, _, is_integer in layout
    ]
    ends = np.array([0, *map(len, pieces)]).cumsum()
    spans = ends[np.arange(len(blocks))[:, None] * len(layout) + np.arange(len(layout) + 1)]
    return Likelihood(_kernel(model, layout), np.concatenate(pieces), spans)


def _prepare(model: Model, block: Data) -> dict[str, NDArray[Any]]:
    result = model.prepare(SimpleNamespace(**block)) if model.prepare else block
    named = result._asdict() if hasattr(result, "_asdict") else result
    fields = {name: np.asarray(value) for name, value in named.items()}
    for name, field in fields.items():
        if field.ndim > 1 or field.dtype.kind not in "fiub":
            raise RecoupError(f"{model.name}: data.{name} must be a number or a flat array of numbers")
    return fields


@functools.cache
def _simulator(model: Model) -> Any:
    source = _SIMULATOR.format(
        settings=", ".join(f"setting_{index}" for index in range(len(model.all_settings))),
        parameters=", ".join(f"parameter_{index}" for index in range(len(model.parameters))),
    )
    simulate = with_helpers(model.simulate, check_bounds=model.check_bounds)
    return compile_generated(_generate(source, list(model.all_settings), simulate=simulate)["simulator"])


def spread_settings(model: Model, settings: Data, rows: int) -> dict[str, Any]:
    """The settings, with one value per row for those that may change between trials."""
    return {
        name: np.full(rows, value, dtype=setting.kind) if setting.per_trial else value
        for name, value in settings.items()
        for setting in [model.all_settings[name]]
    }


def simulate(
    model: Model, rng: np.random.Generator, design: Data, values: Mapping[str, float]
) -> dict[str, Any]:
    """The columns of one block of trials."""
    settings = spread_settings(model, model.complete_settings(design), design["trials"])
    parameters = [float(values[name]) for name in model.parameter_names]
    result = _simulator(model)(rng, *settings.values(), *parameters)
    arrays = result if isinstance(result, tuple) else (result,)
    if len(arrays) != len(model.columns) or any(np.shape(array) != (design["trials"],) for array in arrays):
        names = ", ".join(column.name for column in model.columns)
        raise RecoupError(
            f"{model.name}: the simulator must return {names}, with one value per trial in each"
        )
    return {column.name: np.asarray(array, column.dtype) for column, array in zip(model.columns, arrays)}
