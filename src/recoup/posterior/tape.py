"""Array arithmetic that is recorded, for `sweeps` to evaluate and differentiate in compiled code.

Priors, links and constraints are written once against `Node`. No combination of them needs compiling,
and none needs a hand-written gradient. The functions here also take plain arrays.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Slots = NDArray[np.int64]

ADD, SUBTRACT, MULTIPLY, DIVIDE, EXP, LOG, SQRT, SOFTPLUS, SIGMOID, WALL, LINEAR, MINIMUM = range(12)


class Code(NamedTuple):
    """Each number has a slot. A step fills some slots by one operation."""

    steps: Slots  # rows of (operation, first, end), a range in `order`
    order: Slots
    left: Slots  # each slot's operands; for LINEAR and MINIMUM, its range in `terms` and `weights`
    right: Slots
    terms: Slots
    weights: NDArray[np.float64]
    constants: NDArray[np.float64]


class Tape:
    def __init__(self) -> None:
        self._size = self._term_count = 0
        self._steps: list[tuple[int, int, int]] = []
        self._left: list[Any] = []
        self._right: list[Any] = []
        self._constants: list[Any] = []
        self._terms: list[Any] = [np.empty(0, np.int64)]
        self._weights: list[Any] = [np.empty(0)]

    def _allocate(self, left: Any, right: Any, constants: Any) -> "Node":
        slots = np.arange(self._size, self._size + left.size).reshape(left.shape)
        self._size += slots.size
        self._left.append(left.flatten())  # a copy, since a node's slots may be reassigned
        self._right.append(right.flatten())
        self._constants.append(constants.ravel())
        return Node(self, slots)

    def node(self, value: "Node | ArrayLike") -> "Node":
        """A node as it is, or new slots that hold a constant."""
        if isinstance(value, Node):
            return value
        unused = np.zeros(np.shape(value), np.int64)
        return self._allocate(unused, unused, np.asarray(value, dtype=float))

    def _step(self, operation: int, left: Any, right: Any) -> "Node":
        first = self._size
        result = self._allocate(left, right, np.zeros(left.shape))
        self._steps.append((operation, first, self._size))
        return result

    def apply(self, operation: int, left: Any, right: Any) -> "Node":
        left, right = self.node(left).slots, self.node(right).slots
        return self._step(
            operation, *((left, right) if left.shape == right.shape else np.broadcast_arrays(left, right))
        )

    def reduce(self, operation: int, terms: Slots, weights: Any, segments: Slots, count: int) -> "Node":
        """One result for each of `count` segments, from the terms that belong to it."""
        order = np.argsort(segments, kind="stable")
        ends = self._term_count + np.searchsorted(segments[order], np.arange(count + 1))
        self._terms.append(terms[order])
        self._weights.append(np.broadcast_to(weights, terms.shape)[order])
        self._term_count += len(terms)
        return self._step(operation, ends[:-1], ends[1:])

    def stack(self, parts: Sequence[Any]) -> "Node":
        """The parts, broadcast and laid along a new last axis."""
        return Node(self, np.stack(np.broadcast_arrays(*(self.node(part).slots for part in parts)), axis=-1))

    def join(self, parts: Sequence[Any]) -> "Node":
        """All the numbers of the parts in one row."""
        slots = [self.node(part).slots.ravel() for part in parts]
        return Node(self, np.concatenate([np.empty(0, np.int64), *slots]))

    def finish(self) -> Code:
        """Operations of one kind that do not wait for each other become one step, as steps cost time."""
        lists = (self._left, self._right, self._terms, self._weights, self._constants)
        left, right, terms, weights, constants = map(np.concatenate, lists)
        depths = np.zeros(self._size, np.int64)
        merged: dict[tuple[int, int], list[Slots]] = {}
        for operation, first, end in self._steps:
            if first < end:
                summed = operation in (LINEAR, MINIMUM)
                operands = (
                    terms[left[first] : right[end - 1]] if summed else [left[first:end], right[first:end]]
                )
                depths[first:end] = 1 + depths[np.ravel(operands)].max(initial=0)
                merged.setdefault((depths[first], operation), []).append(np.arange(first, end))
        steps, order, done = [], [np.empty(0, np.int64)], 0
        for (_, operation), parts in sorted(merged.items()):
            order += parts
            steps.append((operation, done, done := done + sum(map(len, parts))))
        return Code(
            np.array(steps, np.int64).reshape(-1, 3),
            np.concatenate(order),
            left,
            right,
            terms,
            weights,
            constants,
        )


class Node:
    """An array of slots on a tape. Indexing and broadcasting cost nothing at run time."""

    def __init__(self, tape: Tape, slots: Any) -> None:
        self.tape, self.slots = tape, np.asarray(slots)

    def __array_ufunc__(self, function: Any, method: str, *operands: Any, **options: Any) -> Any:
        """So that array * node, and users' expressions, are recorded too."""
        if function not in _UFUNCS or method != "__call__" or options:
            return NotImplemented
        if len(operands) == 1:
            return _UFUNCS[function](self)
        plain, reflected = _UFUNCS[function]
        return plain(*operands) if operands[0] is self else reflected(self, operands[0])

    def __getitem__(self, index: Any) -> "Node":
        return Node(self.tape, self.slots[index])

    def __add__(self, other: Any) -> "Node":
        return self if _equals(other, 0) else self.tape.apply(ADD, self, other)

    def __sub__(self, other: Any) -> "Node":
        return self if _equals(other, 0) else self.tape.apply(SUBTRACT, self, other)

    def __rsub__(self, other: Any) -> "Node":
        return self.tape.apply(SUBTRACT, other, self)

    def __neg__(self) -> "Node":
        return 0.0 - self

    def __mul__(self, other: Any) -> "Node":
        return self if _equals(other, 1) else self.tape.apply(MULTIPLY, self, other)

    def __truediv__(self, other: Any) -> "Node":
        return self.tape.apply(DIVIDE, self, other) if isinstance(other, Node) else self * (1 / other)

    def __rtruediv__(self, other: Any) -> "Node":
        return self.tape.apply(DIVIDE, other, self)

    __radd__, __rmul__ = __add__, __mul__

    def sum(self, axis: int | None = None) -> "Node":
        if axis is None:
            return dot(1.0, Node(self.tape, self.slots.ravel()))  # type: ignore[no-any-return]
        return dot(1.0, Node(self.tape, np.moveaxis(self.slots, axis, -1)))  # type: ignore[no-any-return]


def _equals(value: Any, number: float) -> bool:
    return isinstance(value, int | float) and value == number


def dot(weights: Any, x: Any) -> Any:
    """The sum of weights * x over the last axis. Zero weights cost nothing."""
    if not isinstance(x, Node):
        return np.sum(weights * x, axis=-1)
    weights, slots = np.broadcast_arrays(np.asarray(weights, dtype=float), x.slots)
    if slots.shape[-1] == 1 and np.all(weights == 1):
        return Node(x.tape, slots[..., 0])
    shape, used = slots.shape[:-1], weights != 0
    rows = np.broadcast_to(np.arange(np.prod(shape, dtype=int)).reshape(*shape, 1), slots.shape)
    sums = x.tape.reduce(LINEAR, slots[used], weights[used], rows[used], int(np.prod(shape)))
    return Node(x.tape, sums.slots.reshape(shape))


def smallest(x: Node, segments: Slots, count: int) -> Node:
    """The minimum of x within each segment; inf for an empty one."""
    if count == len(segments) == 1:
        return x
    return x.tape.reduce(MINIMUM, x.slots, 1.0, segments, count)


def _elementwise(operation: int, on_arrays: Any) -> Any:
    def function(x: Any) -> Any:
        if isinstance(x, Node):
            return x.tape.apply(operation, x, x)
        with np.errstate(all="ignore"):
            return on_arrays(x)

    return function


exp = _elementwise(EXP, np.exp)
log = _elementwise(LOG, np.log)
sqrt = _elementwise(SQRT, np.sqrt)
softplus = _elementwise(SOFTPLUS, lambda x: np.logaddexp(0, x))
sigmoid = _elementwise(SIGMOID, lambda x: 1 / (1 + np.exp(-x)))
# The log of an indicator: 0 where x is positive, and -inf elsewhere.
wall = _elementwise(WALL, lambda x: np.where(x > 0, 0.0, -np.inf))

_UFUNCS: dict[Any, Any] = {
    np.add: (Node.__add__, Node.__radd__),
    np.subtract: (Node.__sub__, Node.__rsub__),
    np.multiply: (Node.__mul__, Node.__rmul__),
    np.divide: (Node.__truediv__, Node.__rtruediv__),
    np.negative: Node.__neg__,
    np.exp: exp,
    np.log: log,
    np.sqrt: sqrt,
}
