"""Lanes: several numbers that are computed as one, as a Numba type.

A loop over trials that carries learning state cannot vectorise. Called with lanes for floats, the same source
follows WIDTH sets of parameters at once. Lanes cannot be compared, so code that branches on a parameter fails
to compile with them, and its caller falls back on plain numbers.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_cast
from numba.extending import intrinsic, models, register_model

from recoup.numerics.arithmetic import define_arithmetic, involves
from recoup.numerics.compile import inlined
from recoup.numerics.dual import REAL, NumberLike, implement

WIDTH = 8

_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_INDEX = ir.IntType(32)


class Lanes(NumberLike):
    pass


LANES = Lanes("Lanes")


class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, _VECTOR)

    def get_data_type(self) -> Any:
        """In arrays and lists. LLVM would take a bare vector for aligned to its size, which they are not."""
        return ir.LiteralStructType([_VECTOR], packed=True)

    def as_data(self, builder: Any, value: Any) -> Any:
        return builder.insert_value(self.get_data_type()(None), value, 0)

    def from_data(self, builder: Any, value: Any) -> Any:
        return builder.extract_value(value, 0)


register_model(Lanes)(_LanesModel)


def _repeat(context: Any, builder: Any, source: Any, _: Any, value: Any) -> Any:
    first = builder.insert_element(
        _VECTOR(None), context.cast(builder, value, source, types.float64), _INDEX(0)
    )
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, WIDTH)(None))


for _real in REAL:
    lower_cast(_real, Lanes)(_repeat)


def _make_lanes(_: Any, numbers: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        vector = _VECTOR(None)
        for index, number in enumerate(cgutils.unpack_tuple(builder, values[0])):
            vector = builder.insert_element(vector, number, _INDEX(index))
        return vector

    return LANES(types.UniTuple(types.float64, WIDTH)), generate


def _lane_of(_: Any, lanes: Any, index: Any) -> Any:
    return types.float64(LANES, types.intp), lambda _, builder, __, values: builder.extract_element(*values)


# make_lanes(a tuple of WIDTH floats)
make_lanes = intrinsic(_make_lanes)
# lane_of(lanes, index). A plain number is the same in every lane.
lane_of = intrinsic(_lane_of)


any_lanes = involves(LANES)
define_arithmetic(LANES, ("nsz", "contract", "arcp"))


def _each_lane(typing: Any, function: Any, x: Any, y: Any) -> Any:
    scalar = function.get_call_type(typing, (types.float64, types.float64), {})

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        slots = [cgutils.alloca_once_value(builder, value) for value in (*values[1:], values[1])]
        with cgutils.for_range(builder, cgutils.intp_t(WIDTH)) as loop:
            *given, out = (
                builder.gep(builder.bitcast(s, ir.DoubleType().as_pointer()), [loop.index]) for s in slots
            )
            result = context.get_function(function, scalar)(builder, [builder.load(place) for place in given])
            builder.store(result, out)
            last_block = builder.block
        last_block.terminator.set_metadata("llvm.loop", _vectorise(builder.module))
        return builder.load(slots[-1])

    return LANES(function, LANES, LANES), generate


def _vectorise(module: Any) -> Any:
    """A loop's metadata. Without it, LLVM unrolls so short a loop into scalar code."""
    hints = [["llvm.loop.unroll.disable"], ["llvm.loop.vectorize.width", _INDEX(WIDTH)]]
    node = module.add_metadata([f"loop {len(module.metadata)}", *map(module.add_metadata, hints)])
    node.operands = (node, *node.operands[1:])
    return node


_each = intrinsic(_each_lane)


def lane_by_lane(value_at: Any, *functions: Any) -> None:
    """Let functions of one number take lanes, by a loop that vectorises if `value_at` has no branches."""

    def first_only(x: float, _: float) -> Any:
        return value_at(x)

    def body(x: Any) -> Any:
        return _each(scalar, x, x)

    first_only.__qualname__, body.__qualname__ = (
        f"{functions[0].__name__}_{end}" for end in ("lane", "lanes")
    )
    scalar = inlined(first_only, no_cpython_wrapper=True)
    implement(*functions, when=any_lanes)(body)


@inlined
def _scalar_power(x: float, y: float) -> Any:
    return x * x if y == 2 else x**y


@implement(operator.pow, operator.ipow, when=any_lanes)
def _power(x: Any, y: Any) -> Any:
    return _each(_scalar_power, x, y)
