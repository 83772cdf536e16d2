"""How recoup calls Numba: its flags, its cache, and the compiling of plain Python functions."""

import contextlib
from collections.abc import Callable, Iterator
from types import CellType, FunctionType, ModuleType
from typing import Any, TypeVar, cast

import numba
from llvmlite import binding
from numba.core.compiler_lock import global_compiler_lock

from recoup.numerics.cache import ContentCache
from recoup.numerics.reachable import code_digest, is_library, names_used

Function = TypeVar("Function", bound=Callable[..., Any])

# Enough to vectorise sums. Full fastmath would break isnan and -inf.
OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "nsz", "contract", "arcp"}, "error_model": "numpy"}


def compiled(function: Function, **options: Any) -> Function:
    """Compile on first call, keep the result on disk, and release the GIL while it runs."""
    dispatcher = numba.njit(function, nogil=True, no_cfunc_wrapper=True, **{**OPTIONS, **options})
    dispatcher._cache = ContentCache(dispatcher.py_func)
    return cast(Function, dispatcher)


def compiles(dispatcher: Any, signature: tuple[Any, ...]) -> bool:
    """Try to compile a `compiled` function. A refusal is kept on disk too, as it takes as long to find."""
    refusal = dispatcher._cache.path(signature, dispatcher.targetctx).with_suffix(".refused")
    with contextlib.suppress(OSError):
        if refusal.exists():
            return False
    try:
        dispatcher.compile(signature)
    except Exception:  # Numba raises all kinds, for types that it has not met
        with contextlib.suppress(OSError):
            refusal.touch()
        return False
    return True


@contextlib.contextmanager
def eight_at_a_time() -> Iterator[None]:
    """Compile vector loops to take eight rows a pass, also where a vector holds only four.

    A likelihood is one long chain of steps, so the CPU idles unless two chains overlap. LLVM would do that
    for short loops only, and Numba has no way to ask for it in one function.
    """
    features = binding.get_host_cpu_features()
    narrow = features.get("avx2") and not features.get("avx512f")
    with global_compiler_lock:
        binding.set_option("", f"-force-vector-interleave={2 if narrow else 0}")
        try:
            yield
        finally:
            binding.set_option("", "-force-vector-interleave=0")


def inlined(function: Function, **options: Any) -> Function:
    """Compile into each caller, so that the caller's loop can vectorise."""
    options = {**OPTIONS, "forceinline": True, "no_cfunc_wrapper": True, **options}
    return cast(Function, numba.njit(function, **options))


def internal(function: Function, **options: Any) -> Function:
    """Compile for compiled callers only, which spares the time to build a Python wrapper."""
    options = {**OPTIONS, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, **options}
    return cast(Function, numba.njit(function, **options))


def leaf(function: Function) -> Function:
    """Like `internal`, for a function that allocates nothing. It is inlined, and counts no references."""
    return internal(function, _nrt=False, forceinline=True)


def with_helpers(function: Function, *, check_bounds: bool) -> Function:
    """Compile a plain function for inlining, along with the plain functions that it calls."""
    # Code loaded from the cache is linked by name, so names must differ whenever the code does.
    suffix = f"{code_digest(function)}_{check_bounds}"
    done: dict[Any, Any] = {}

    def convert(value: Any, names: list[str]) -> Any:
        if isinstance(value, list):  # Numba takes a constant only as a tuple, and indexes one of one type
            floats = {type(item) for item in value} == {int, float}
            return tuple(float(item) if floats else convert(item, names) for item in value)
        if not isinstance(value, FunctionType | ModuleType) or is_library(value):
            return value
        if isinstance(value, ModuleType):
            module = ModuleType(value.__name__)
            vars(module).update(vars(value))
            for name in vars(value).keys() & names:
                member = vars(value)[name]
                is_submodule = (
                    isinstance(member, ModuleType) and member.__name__ == f"{value.__name__}.{name}"
                )
                if is_submodule or isinstance(member, FunctionType | list):
                    vars(module)[name] = convert(member, names)
            return module
        return done[value] if value in done else convert_function(value)

    def convert_function(plain: FunctionType) -> Any:
        names = names_used(plain.__code__)
        cells = tuple(CellType(convert(cell.cell_contents, names)) for cell in plain.__closure__ or ())
        scope = {"__name__": __name__}
        copy = FunctionType(plain.__code__, scope, plain.__name__, plain.__defaults__, cells)
        copy.__qualname__ = f"{plain.__qualname__}_{len(done)}_{suffix}"
        done[plain] = inlined(copy, boundscheck=check_bounds, no_cpython_wrapper=True)
        for name in names:
            if name in plain.__globals__:
                scope[name] = convert(plain.__globals__[name], names)
        return done[plain]

    return cast(Function, convert_function(cast(FunctionType, getattr(function, "py_func", function))))
