"""Runs recorded code: forwards for many points at once, and backwards for the gradient at one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recoup.numerics import exp, log, sigmoid, softplus, sqrt
from recoup.numerics.compile import inlined, leaf
from recoup.posterior.tape import (
    ADD,
    DIVIDE,
    EXP,
    LINEAR,
    LOG,
    MINIMUM,
    MULTIPLY,
    SIGMOID,
    SOFTPLUS,
    SQRT,
    SUBTRACT,
    WALL,
    Code,
)

Floats = NDArray[np.float64]


@leaf
def _apply(operation: int, left: Floats, right: Floats, out: Floats) -> None:
    # One loop for each operation, so that each vectorises.
    if operation == ADD:
        for i in range(len(out)):
            out[i] = left[i] + right[i]
    elif operation == SUBTRACT:
        for i in range(len(out)):
            out[i] = left[i] - right[i]
    elif operation == MULTIPLY:
        for i in range(len(out)):
            out[i] = left[i] * right[i]
    elif operation == DIVIDE:
        for i in range(len(out)):
            out[i] = left[i] / right[i]
    elif operation == EXP:
        for i in range(len(out)):
            out[i] = exp(left[i])
    elif operation == LOG:
        for i in range(len(out)):
            out[i] = log(left[i])
    elif operation == SQRT:
        for i in range(len(out)):
            out[i] = sqrt(left[i])
    elif operation == SOFTPLUS:
        for i in range(len(out)):
            out[i] = softplus(left[i])
    elif operation == SIGMOID:
        for i in range(len(out)):
            out[i] = sigmoid(left[i])
    elif operation == WALL:
        for i in range(len(out)):
            out[i] = 0.0 if left[i] > 0 else -np.inf


@inlined
def _at(index: Any) -> Any:
    """An index that Numba need not test for being negative."""
    return np.uint64(index)


@leaf
def _reduce(operation: int, code: Code, slot: int, values: Floats, lanes: int) -> None:
    result = 0.0 if operation == LINEAR else np.inf
    terms = range(code.left[_at(slot)], code.right[_at(slot)])
    if lanes == 1:
        for term in terms:
            value = code.weights[_at(term)] * values[_at(code.terms[_at(term)])]
            result = result + value if operation == LINEAR else min(result, value)
        values[_at(slot)] = result
        return
    out = values[slot * lanes : (slot + 1) * lanes]
    for lane in range(lanes):
        out[lane] = result
    for term in terms:
        weight, source = code.weights[term], values[code.terms[term] * lanes :]
        for lane in range(lanes):
            value = weight * source[lane]
            out[lane] = out[lane] + value if operation == LINEAR else min(out[lane], value)


@leaf
def forward(code: Code, values: Floats, lanes: int, scratch: Floats) -> None:
    """Fill `values`, in which each slot has `lanes` neighbouring numbers. `scratch` is (3, slots)."""
    for step in range(len(code.steps)):
        operation, slots = code.steps[step, 0], code.order[code.steps[step, 1] : code.steps[step, 2]]
        if operation >= LINEAR:
            for slot in slots:
                _reduce(operation, code, slot, values, lanes)
        elif lanes == 1 and operation <= MULTIPLY:  # too quick to be worth gathering
            for slot in slots:
                left, right = values[_at(code.left[_at(slot)])], values[_at(code.right[_at(slot)])]
                sign = 1.0 if operation == ADD else -1.0
                values[_at(slot)] = left * right if operation == MULTIPLY else left + sign * right
        elif lanes == 1:  # vectorise over the slots
            for i in range(len(slots)):
                scratch[0, i] = values[_at(code.left[_at(slots[i])])]
                scratch[1, i] = values[_at(code.right[_at(slots[i])])]
            _apply(operation, scratch[0], scratch[1], scratch[2, : len(slots)])
            for i in range(len(slots)):
                values[_at(slots[i])] = scratch[2, i]
        else:
            for slot in slots:
                out = values[slot * lanes : (slot + 1) * lanes]
                _apply(operation, values[code.left[slot] * lanes :], values[code.right[slot] * lanes :], out)


@leaf
def backward(code: Code, values: Floats, adjoints: Floats) -> None:
    """Given the derivatives of a sum by some slots, add those by every slot that they depend on."""
    for step in range(len(code.steps) - 1, -1, -1):
        operation = code.steps[step, 0]
        for slot in code.order[code.steps[step, 1] : code.steps[step, 2]]:
            adjoint, result = adjoints[_at(slot)], values[_at(slot)]
            left, right = _at(code.left[_at(slot)]), _at(code.right[_at(slot)])
            if adjoint == 0:
                continue
            if operation == MULTIPLY:
                adjoints[left] += adjoint * values[right]
                adjoints[right] += adjoint * values[left]
            elif operation <= SUBTRACT:
                adjoints[left] += adjoint
                adjoints[right] += adjoint if operation == ADD else -adjoint
            elif operation == DIVIDE:
                adjoints[left] += adjoint / values[right]
                adjoints[right] -= adjoint * result / values[right]
            elif operation == LINEAR:
                for term in range(left, right):
                    adjoints[_at(code.terms[term])] += adjoint * code.weights[term]
            elif operation == EXP:
                adjoints[left] += adjoint * result
            elif operation == LOG:
                adjoints[left] += adjoint / values[left]
            elif operation == SQRT:
                adjoints[left] += adjoint * 0.5 / result
            elif operation == SOFTPLUS:
                adjoints[left] += adjoint * exp(values[left] - result)
            elif operation == SIGMOID:
                adjoints[left] += adjoint * result * (1 - result)
            elif operation == MINIMUM:
                for term in range(left, right):
                    if values[code.terms[term]] == result:
                        adjoints[code.terms[term]] += adjoint
                        break
