"""A model's plain functions as compiled code that has the same signature for every model."""

import contextlib
import functools
import random
from collections import namedtuple
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import numpy as np
from numba import typeof, types
from numpy.typing import ArrayLike, NDArray

from recoup.models import mistakes
from recoup.models.mistakes import CodeError
from recoup.models.model import Model
from recoup.models.user_code import global_generators_seeded
from recoup.numerics.compile import compiled, compiles, eight_at_a_time, with_helpers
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
        assert model.log_likelihood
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
    with contextlib.nullcontext() if model.check_bounds else eight_at_a_time():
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
    if model.log_likelihood is None:
        raise CodeError(
            f"{model.name} has no log_likelihood, so it needs a function of your own as the fit's `method`"
        )
    prepared = [_prepare(model, block) for block in blocks]
    layout = tuple((name, field.ndim == 1, field.dtype.kind in "iub") for name, field in prepared[0].items())
    pieces = [
        fields[name].astype(np.int64 if is_integer else np.float64, copy=False).ravel().view(np.float64)
        for fields in prepared
        for name, _, is_integer in layout
    ]
    ends = np.array([0, *map(len, pieces)]).cumsum()
    spans = ends[np.arange(len(blocks))[:, None] * len(layout) + np.arange(len(layout) + 1)]
    try:
        kernel = _kernel(model, layout)
    except Exception as error:
        mistakes.replay_likelihood(model, blocks[:1])
        raise mistakes.not_compiled(model, error) from None
    return Likelihood(kernel, np.concatenate(pieces), spans)


def _prepare(model: Model, block: Data) -> dict[str, NDArray[Any]]:
    fields = {name: np.asarray(value) for name, value in mistakes.prepared(model, block).items()}
    for name, field in fields.items():
        if field.ndim > 1 or field.dtype.kind not in "fiub":
            raise CodeError(f"{model.name}: data.{name} must be a number or a flat array of numbers")
    return fields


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
    simulator = compile_generated(_generate(source, list(model.all_settings), simulate=simulate)["simulator"])
    settings = spread_settings(model, {name: s.kind(1) for name, s in model.all_settings.items()}, 1)
    signature = tuple(
        map(typeof, (np.random.default_rng(0), *settings.values(), *[1.0] * len(model.parameters)))
    )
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
        return simulator(rng, *settings.values(), *parameters)
    except IndexError:
        plainly()  # which finds the line
        raise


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
    result, names = _run_simulator(model, rng, settings, parameters), [c.name for c in model.columns]
    if hasattr(result, "_asdict") or hasattr(result, "keys"):
        named = result._asdict() if hasattr(result, "_asdict") else result
        result = tuple(named[name] for name in names if name in named)
    several = isinstance(result, tuple) or (isinstance(result, list) and len(names) > 1)
    arrays = [np.asarray(array) for array in (result if several else (result,))]
    if len(arrays) != len(names) or any(array.shape != (design["trials"],) for array in arrays):
        raise CodeError(
            f"{model.name}: the simulator must return {', '.join(names)}, with one value per trial in each"
        )
    for column, array in zip(model.columns, arrays) if model.check_bounds else ():
        mistakes.check_simulated(model, column, array)
    return {c.name: array.astype(c.dtype, copy=False) for c, array in zip(model.columns, arrays)}
