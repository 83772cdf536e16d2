"""Source that is written out for each model, since Numba cannot spread an array over arguments."""

from collections import namedtuple
from collections.abc import Sequence
from typing import Any

from recoup.numerics.compile import compiled
from recoup.numerics.reachable import code_digest


def define(source: str, fields: Sequence[str], **names: Any) -> dict[str, Any]:
    """The functions in the source, which may use these names, and `Fields`, a named tuple of the fields."""
    scope = {"__name__": __name__, "Fields": namedtuple("Fields", fields), **names}
    exec(source, scope)  # a template of ours, filled with indices only
    return scope


def compile_generated(function: Any) -> Any:
    function.__qualname__ += f"_{code_digest(function)}"  # cached code is linked by name
    return compiled(function)
