"""The log density in compiled code: a recorded program for priors and links, then the model's kernel."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recoup.numerics.compile import compiled, internal, leaf
from recoup.numerics.pointers import call_at
from recoup.posterior.sweeps import backward, forward
from recoup.posterior.tape import Code, Slots

Floats = NDArray[np.float64]


class Program(NamedTuple):
    """Code from a sampler's coordinates to each block's parameters, and the slots that matter."""

    code: Code
    coordinates: Slots
    theta: Slots  # by (block, parameter)
    outputs: Slots
    log_prior: int
    log_jacobian: int


class Density(NamedTuple):
    """All that a sampler needs. It has one type for every model, so that samplers compile once."""

    program: Program
    buffer: Floats
    spans: Slots
    values_address: int
    gradients_address: int
    prior_weight: float = 1.0  # optimisers leave out the Jacobian, or the prior too
    jacobian_weight: float = 1.0


class Workspace(NamedTuple):
    values: Floats
    adjoints: Floats
    scratch: Floats
    theta: Floats
    log_likelihoods: Floats
    slopes: Floats


@internal
def new_workspace(density: Density) -> Workspace:
    constants, shape = density.program.code.constants, density.program.theta.shape
    size = len(constants)
    scratch = np.empty(size), np.empty((3, size))
    return Workspace(constants.copy(), *scratch, np.empty(shape), np.empty(shape[0]), np.empty(shape))


@leaf
def weighted_prior(density: Density, values: Floats, lanes: int, lane: int) -> float:
    total = 0.0
    if density.prior_weight:
        total += values[density.program.log_prior * lanes + lane]
    if density.jacobian_weight:
        total += values[density.program.log_jacobian * lanes + lane]
    return total


@leaf
def run_program(density: Density, work: Workspace, position: Floats) -> float:
    """Fill the workspace's values for one position, and return the log density without the likelihood."""
    for index in range(len(position)):
        work.values[density.program.coordinates[index]] = position[index]
    lanes = len(work.values) // len(work.adjoints)  # 1, but a literal would compile each callee again
    forward(density.program.code, work.values, lanes, work.scratch)
    return weighted_prior(density, work.values, lanes, lanes - 1)


@leaf
def log_density(density: Density, work: Workspace, position: Floats, gradient: Floats) -> float:
    """The log density, with its gradient written to `gradient`. It is -inf wherever either is not finite."""
    program = density.program
    total = run_program(density, work, position)
    if not abs(total) < np.inf:
        return -np.inf
    blocks, width = program.theta.shape
    for block in range(blocks):
        for index in range(width):
            work.theta[block, index] = work.values[program.theta[block, index]]
    call_at(
        density.gradients_address,
        (density.buffer, density.spans, work.theta, work.log_likelihoods, work.slopes),
    )
    for slot in range(len(work.adjoints)):
        work.adjoints[slot] = 0.0
    work.adjoints[program.log_prior] += density.prior_weight
    work.adjoints[program.log_jacobian] += density.jacobian_weight
    for block in range(blocks):
        total += work.log_likelihoods[block]
        for index in range(width):
            work.adjoints[program.theta[block, index]] += work.slopes[block, index]
    backward(program.code, work.values, work.adjoints)
    size = abs(total)
    for index in range(len(position)):
        gradient[index] = work.adjoints[program.coordinates[index]]
        size += abs(gradient[index])
    return total if size < np.inf else -np.inf


@compiled
def value_and_gradient(density: Density, position: Floats) -> tuple[float, Floats]:
    gradient = np.zeros(len(position))
    return log_density(density, new_workspace(density), position, gradient), gradient


@compiled
def evaluate(
    density: Density, points: Floats, slots: Slots, with_likelihood: bool
) -> tuple[Floats, Floats, Floats]:
    """For points by (coordinate, point): log densities, log-likelihoods, and the values of the slots."""
    program, count = density.program, points.shape[1]
    size, (blocks, width) = len(program.code.constants), program.theta.shape
    lanes = max(1, min(count, 128, 2**18 // size))  # few enough to stay in the CPU's cache
    values, scratch = np.empty(size * lanes), np.empty((3, size))
    for slot in range(size):
        for lane in range(lanes):
            values[slot * lanes + lane] = program.code.constants[slot]
    densities, likelihoods, outputs = np.empty(count), np.zeros(count), np.empty((len(slots), count))
    for first in range(0, count, lanes):
        used = min(lanes, count - first)
        for index in range(len(points)):
            _copy(points[index, first:], values[program.coordinates[index] * lanes :], used)
        forward(program.code, values, lanes, scratch)
        for index in range(len(slots)):
            _copy(values[slots[index] * lanes :], outputs[index, first:], used)
        if with_likelihood:
            theta, by_block = np.empty((blocks, width, used)), np.empty((blocks, used))
            for block in range(blocks):
                for index in range(width):
                    _copy(values[program.theta[block, index] * lanes :], theta[block, index], used)
            call_at(density.values_address, (density.buffer, density.spans, theta, by_block))
            for block in range(blocks):
                for lane in range(used):
                    likelihoods[first + lane] += by_block[block, lane]
        for lane in range(used):
            total = weighted_prior(density, values, lanes, lane) + likelihoods[first + lane]
            densities[first + lane] = total if abs(total) < np.inf else -np.inf
    return densities, likelihoods, outputs


@leaf
def _copy(source: Floats, target: Floats, count: int) -> None:
    for index in range(count):
        target[index] = source[index]
