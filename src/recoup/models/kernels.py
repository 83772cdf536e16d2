"""A model's likelihood as compiled code that has the same signature for every model."""

import contextlib
import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numba import types
from numpy.typing import ArrayLike, NDArray

from recoup.models import mistakes
from recoup.models.mistakes import CodeError
from recoup.models.model import Data, Model
from recoup.models.templates import compile_generated, define
from recoup.numerics.compile import compiles, eight_at_a_time, with_helpers
from recoup.numerics.dual import make_dual
from recoup.numerics.lanes import WIDTH, lane_of, make_lanes
from recoup.numerics.pointers import address_of
from recoup.numerics.single import float32_of, make_single

Floats = NDArray[np.float64]
# For each field that the likelihood reads: its name, whether it is an array, whether it holds integers.
Layout = tuple[tuple[str, bool, bool], ...]

_PACKED = (types.float64[::1], types.int64[:, ::1])
_VALUES_SIGNATURE = (*_PACKED, types.float64[:, :, ::1], types.float64[:, ::1])
_GRADIENTS_SIGNATURE = (*_PACKED, types.float64[:, ::1], types.float64[::1], types.float64[:, ::1])

_TOOLS = {
    **{"np": np, "make_dual": make_dual, "make_single": make_single, "float32_of": float32_of},
    **{"make_lanes": make_lanes, "lane_of": lane_of, "WIDTH": WIDTH},
}
_MAX_SINGLE_ROWS = 20_000  # in one block; longer sums lose too many digits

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

def values_by_singles(buffer, spans, theta, out):
    singles = buffer[len(buffer) // 2 :].view(np.float32)
    for block in range(len(spans)):
        short = Fields({single_fields})
        for lane in range(out.shape[1]):
            out[block, lane] = float32_of(log_likelihood(short, {singles}))
            if not abs(out[block, lane]) < np.inf:  # perhaps only beyond the range of singles
                out[block, lane] = log_likelihood(Fields({fields}), {lanes})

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


class Kernel:
    """The compiled log-likelihood of one model, over many blocks of data at once."""

    def __init__(self, model: Model, layout: Layout) -> None:
        def fields(floats: str) -> str:
            return ", ".join(
                f"{'buffer.view(np.int64)' if is_integer else floats}"
                f"[spans[block, {index}]{f':spans[block, {index + 1}]' if is_array else ''}]"
                for index, (_, is_array, is_integer) in enumerate(layout)
            )

        def vector(index: int) -> str:
            numbers = (f"theta[block, {index}, min(lane + {offset}, last)]" for offset in range(WIDTH))
            return f"make_lanes(({', '.join(numbers)}))"

        self.source = model, layout
        width = len(model.parameters)
        units = [tuple(row) for row in np.eye(width).tolist()]
        source = _KERNELS.format(
            fields=fields("buffer"),
            single_fields=fields("singles"),
            singles=", ".join(f"make_single(theta[block, {index}, lane])" for index in range(width)),
            lanes=", ".join(f"theta[block, {index}, lane]" for index in range(width)),
            vectors=", ".join(map(vector, range(width))),
            duals=", ".join(f"make_dual(theta[block, {index}], {units[index]})" for index in range(width)),
            point=", ".join(f"point[{index}]" for index in range(width)),
            zeros=(0.0,) * width,
            width=width,
        )
        assert model.log_likelihood
        log_likelihood = with_helpers(model.log_likelihood, check_bounds=model.check_bounds)
        scope = define(source, [name for name, *_ in layout], log_likelihood=log_likelihood, **_TOOLS)
        # Without index checks, a likelihood is written to vectorise over its trials.
        self.values = compile_generated(scope["values_by_lanes"])
        self.uses_lanes = model.check_bounds and compiles(self.values, _VALUES_SIGNATURE)
        if not self.uses_lanes:
            self.values = compile_generated(scope["values"])
        self.values_address = address_of(self.values, _VALUES_SIGNATURE)
        self.single_values = compile_generated(scope["values_by_singles"])
        self.uses_singles = model.single_precision and compiles(self.single_values, _VALUES_SIGNATURE)
        self.single_address = address_of(self.single_values, _VALUES_SIGNATURE) if self.uses_singles else 0
        self.gradients = compile_generated(scope["gradients"])
        # As when state is kept in a float array, which cannot hold duals.
        self.uses_differences = not compiles(self.gradients, _GRADIENTS_SIGNATURE)
        if self.uses_differences:
            self.gradients = compile_generated(scope["differences"])
        self.gradients_address = address_of(self.gradients, _GRADIENTS_SIGNATURE)

    def __reduce__(self) -> Any:
        """Addresses mean nothing in another process, which builds its own kernel."""
        return _kernel, self.source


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
    is_single: bool = False
    """Whether values are in single precision, from the second half of the buffer. Gradients never are."""
    prepared: Sequence[Data] = field(default=(), repr=False)

    @property
    def addresses(self) -> tuple[int, int]:
        """Of the code for values and for gradients."""
        kernel = self.kernel
        return kernel.single_address if self.is_single else kernel.values_address, kernel.gradients_address

    def values(self, theta: ArrayLike) -> Floats:
        """From parameters by (block, parameter, point), log-likelihoods by (block, point)."""
        points = np.array(theta, dtype=float, order="C")
        out = np.empty((len(self.spans), points.shape[2]))
        compute = self.kernel.single_values if self.is_single else self.kernel.values
        compute(self.buffer, self.spans, points, out)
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
    prepared = [mistakes.prepared(model, block) for block in blocks]
    layout = _layout(model, prepared[0])
    try:
        kernel = _kernel(model, layout)
    except Exception as error:
        mistakes.replay_likelihood(model, blocks[:1])
        raise mistakes.not_compiled(model, error) from None
    return Likelihood(kernel, *_pack(model, layout, prepared), prepared=prepared)


def roughened(likelihood: Likelihood) -> Likelihood:
    """Almost the same likelihood at less cost, in the ways that its model allows."""
    model, layout = likelihood.kernel.source
    if model.condense:
        fewer = [{**own, **mistakes.fields_from(model, "condense", own)} for own in likelihood.prepared]
        likelihood = Likelihood(likelihood.kernel, *_pack(model, layout, fewer))
    if likelihood.kernel.uses_singles and likelihood.spans[0, -1] <= _MAX_SINGLE_ROWS * len(layout):
        buffer = np.concatenate([likelihood.buffer, likelihood.buffer])
        with np.errstate(all="ignore"):  # the bits of integers pass through too
            buffer.view(np.float32)[len(buffer) :][: len(likelihood.buffer)] = likelihood.buffer
        likelihood = replace(likelihood, buffer=buffer, is_single=True)
    return likelihood


def _layout(model: Model, fields: Data) -> Layout:
    arrays = [(name, _as_array(model, name, value)) for name, value in fields.items()]
    return tuple([(name, array.ndim == 1, array.dtype.kind != "f") for name, array in arrays])


def _pack(model: Model, layout: Layout, blocks: Sequence[Data]) -> tuple[Floats, NDArray[np.int64]]:
    pieces = [
        array.astype(np.int64, copy=False).view(np.float64) if is_integer else array
        for fields in blocks
        for name, _, is_integer in layout
        for array in [_as_array(model, name, fields[name])]
    ]
    ends, width = [0, *itertools.accumulate([piece.size for piece in pieces])], len(layout)
    spans = np.array([ends[first : first + width + 1] for first in range(0, len(pieces), width)])
    return np.concatenate(pieces, axis=None, dtype=float), spans


def _as_array(model: Model, name: str, value: Any) -> NDArray[Any]:
    array = np.asarray(value)
    if array.ndim > 1 or array.dtype.kind not in "fiub":
        raise CodeError(f"{model.name}: data.{name} must be a number or a flat array of numbers")
    return array
