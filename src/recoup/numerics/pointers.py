"""Calls by address: to compiled functions, so that a sampler compiles once and serves every model, and to
random generators, which Numba takes longer to unpack than a data set takes to simulate.
"""

import ctypes
from typing import Any

import numpy as np
from numba import typeof, types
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
        unpacked = []
        for kind, value in zip(arguments.types, cgutils.unpack_tuple(builder, values[1])):
            # The callee only borrows the arrays. Without an owner, its slices count no references.
            array = cgutils.create_struct_proxy(kind)(context, builder, value)
            array.meminfo = array.meminfo.type(None)
            unpacked.append(array._getvalue())
        status, _ = convention.call_function(builder, function, types.none, arguments.types, unpacked)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return context.get_dummy_value()

    return types.none(address, arguments), generate


# call_at(address, arrays). The types must be those given to address_of; exceptions pass through.
call_at = intrinsic(_call_at)

_capsule_address = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
# The members of NumPy's bitgen_t, under Numba's names.
_BIT_GENERATOR = ("state", "fnptr_next_uint64", "fnptr_next_uint32", "fnptr_next_double")


def generator_address(rng: np.random.Generator) -> int:
    """For `generator_at`. Keep the generator alive."""
    return int(_capsule_address(rng.bit_generator.capsule, b"BitGenerator"))


def _generator_at(_: Any, address: Any) -> Any:
    generator_type = typeof(np.random.default_rng(0))

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        generator = cgutils.create_struct_proxy(generator_type)(context, builder)
        bits = cgutils.create_struct_proxy(typeof(np.random.PCG64(0)))(context, builder)
        members = builder.inttoptr(values[0], cgutils.intp_t.as_pointer())
        for index, name in enumerate(_BIT_GENERATOR):
            setattr(bits, name, builder.load(cgutils.gep(builder, members, index)))
        generator.bit_generator = bits._getvalue()
        return generator._getvalue()

    return generator_type(types.intp), generate


generator_at = intrinsic(_generator_at)
