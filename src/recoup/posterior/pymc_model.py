"""A posterior as a PyMC model. Importing this module imports PyMC.

One PyTensor Op runs the recorded program of priors, links and bounds, and another calls the model's kernel.
So no density is written a second time, and the graph is as small for a hierarchy as for one parameter.
"""

from collections.abc import Mapping
from typing import Any

import numba
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch import numba_funcify

from recoup.models.kernels import Kernel, Likelihood
from recoup.numerics.compile import compiled
from recoup.numerics.pointers import call_at
from recoup.posterior.posterior import Posterior, Space
from recoup.posterior.sweeps import backward, forward
from recoup.posterior.table import Floats
from recoup.posterior.tape import Code, Slots

FREE = "unbounded"


@compiled
def _values(
    start: Floats, steps: Slots, order: Slots, left: Slots, right: Slots, terms: Slots, weights: Floats
) -> Floats:
    values, scratch = start.copy(), np.empty((3, len(start)))
    forward(Code(steps, order, left, right, terms, weights, values), values, 1, scratch)
    return values


@compiled
def _adjoints(
    seeds: Floats,
    values: Floats,
    steps: Slots,
    order: Slots,
    left: Slots,
    right: Slots,
    terms: Slots,
    weights: Floats,
) -> Floats:
    adjoints = seeds.copy()
    backward(Code(steps, order, left, right, terms, weights, values), values, adjoints)
    return adjoints


class _CompiledOp(Op):  # type: ignore[misc]
    """Compiled code that is differentiable, once, in its first input and its first output."""

    __props__: tuple[str, ...] = ()
    ranks: tuple[int, ...] = (1,)

    def lowered(self) -> Any:
        raise NotImplementedError

    def first_gradient(self, inputs: Any, outputs: Any, cotangent: Any) -> Any:
        raise NotImplementedError("recoup's densities have first derivatives only")

    def make_node(self, *inputs: Any) -> Any:
        outputs = [pt.tensor(dtype="float64", shape=(None,) * rank) for rank in self.ranks]
        return Apply(self, [pt.as_tensor(x) for x in inputs], outputs)

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        outputs[0][0] = self.lowered()(*map(np.ascontiguousarray, inputs))

    def connection_pattern(self, node: Any) -> list[list[bool]]:
        return [[i == j == 0 for j in range(len(node.outputs))] for i in range(len(node.inputs))]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        gradient = self.first_gradient(inputs, outputs, cotangents[0])
        return [gradient, *(DisconnectedType()() for _ in inputs[1:])]

    if not hasattr(Op, "pullback"):  # its name before PyTensor 3
        L_op = pullback


numba_funcify.register(_CompiledOp)(lambda op, **_: op.lowered())


class Forward(_CompiledOp):
    """From a program's constants and coordinates, the value of every slot."""

    def lowered(self) -> Any:
        return _values

    def first_gradient(self, inputs: Any, outputs: Any, cotangent: Any) -> Any:
        return Backward()(cotangent, outputs[0], *inputs[1:])


class Backward(_CompiledOp):
    def lowered(self) -> Any:
        return _adjoints

    def connection_pattern(self, node: Any) -> list[list[bool]]:
        return [[True] for _ in node.inputs]  # so that a second derivative fails, and is not taken for zero


class LogLikelihood(_CompiledOp):
    """From parameters by (block, parameter) and packed data: each block's log-likelihood and its gradient."""

    __props__ = ("kernel",)
    ranks = (1, 2)

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        theta, buffer, spans = map(np.array, inputs)
        outputs[0][0], outputs[1][0] = Likelihood(self.kernel, buffer, spans).gradients(theta)

    def lowered(self) -> Any:
        address = self.kernel.gradients_address  # valid in this process only, so this is never cached

        def gradients(theta: Floats, buffer: Floats, spans: Slots) -> tuple[Floats, Floats]:
            out, slopes = np.empty(len(theta)), np.empty(theta.shape)
            packed = np.ascontiguousarray(buffer), np.ascontiguousarray(spans), np.ascontiguousarray(theta)
            call_at(address, (*packed, out, slopes))
            return out, slopes

        return numba.njit(gradients)

    def first_gradient(self, inputs: Any, outputs: Any, cotangent: Any) -> Any:
        return cotangent[:, None] * outputs[1]


def arrays_of(space: Space, origin: Floats) -> dict[str, Any]:
    """All of a posterior besides its kernel. Its coordinates are counted from the origin."""
    density, program = space.density, space.density.program
    start = program.code.constants.copy()
    start[program.coordinates] = origin
    return {
        **program.code._replace(constants=start)._asdict(),
        "coordinates": program.coordinates,
        "theta": program.theta,
        "prior_and_jacobian": np.array([program.log_prior, program.log_jacobian]),
        "buffer": density.buffer,
        "spans": density.spans,
    }


def _add_density(kernel: Kernel, dimension: int, arrays: Mapping[str, Any]) -> Any:
    """Returns the value of every slot."""
    start = arrays["constants"][arrays["coordinates"]].inc(pm.Flat(FREE, shape=dimension))
    values = Forward()(start, *(arrays[name] for name in Code._fields if name != "constants"))
    theta = values[arrays["theta"].ravel()].reshape(arrays["theta"].shape)
    pm.Potential("prior", values[arrays["prior_and_jacobian"]].sum())
    pm.Potential("likelihood", LogLikelihood(kernel)(theta, arrays["buffer"], arrays["spans"])[0].sum())
    return values


def reusable_model(kernel: Kernel, dimension: int, example: Mapping[str, Any]) -> Any:
    """A model into which the arrays of any posterior with this kernel and dimension can be swapped."""
    with pm.Model(model=None) as model:
        _add_density(kernel, dimension, {name: pytensor.shared(x, name=name) for name, x in example.items()})
    return model


def named_model(posterior: Posterior, space: Space, origin: Floats) -> Any:
    """A model for users, with a variable for each group-level parameter and for each subject term."""
    structure, subject = posterior.structure, posterior.structure.subject_column
    terms, deviations = structure.unpack(space.density.program.outputs[:, None])  # type: ignore[arg-type]
    with pm.Model(coords={subject: structure.subjects.levels} if subject else None, model=None) as model:
        arrays = {name: pt.constant(array) for name, array in arrays_of(space, origin).items()}
        values = _add_density(posterior.likelihood.kernel, space.dimension, arrays)
        for name, slots in terms.items():
            pm.Deterministic(_legal(name), values[slots[0]])
        for name, slots in deviations.items():
            pm.Deterministic(_legal(f"deviation({name})"), values[slots[0]], dims=subject)
    return model


def _legal(name: str) -> str:
    return name.replace("/", "|").replace("::", ":")  # netCDF and PyMC keep these for nesting
