"""Calls to compiled functions by address, so that a sampler compiles once and serves every model."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def address_of(dispatcher: Any, argument_types: tuple[Any, ...]) -> int:
    """Compile a function that returns nothing, and find it in memory. Keep the dispatcher alive."""
    dispatcher.compile(argument_types)
    result = dispatcher.overloads[argument_types]
    return int(result.library.get_pointer_to_function(result.fndesc.llvm_func_name))


def _call_at(_: Any, address: Any, arguments: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        convention = context.call_conv
        function_type = convention.get_function_type(types.none, arguments.types)
        function = builder.inttoptr(values[0], function_type.as_pointer())
        unpacked = cgutils.unpack_tuple(builder, values[1])
        status, _ = convention.call_function(builder, function, types.none, arguments.types, unpacked)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return context.get_dummy_value()

    return types.none(address, arguments), generate


# call_at(address, arguments). The types must be those given to address_of; exceptions pass through.
call_at = intrinsic(_call_at)
