"""Errors in users' functions, reduced to their own line and what to change."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from recoup.errors import RecoupError, unknown
from recoup.models.model import Column, Model
from recoup.models.user_code import at_line, explain
from recoup.numerics.reachable import is_users_file

_SLIPS = (IndexError, KeyError, NameError, AttributeError, TypeError, ImportError)
_INDEX_ADVICE = "Positions count from 0: code choices as 0 and 1, or subtract 1 before you index"
_COMPILES = (
    "A likelihood may use numbers, arrays, loops, branches, math, most of NumPy, recoup.numerics and your "
    "own functions. Move other work on the data to `prepare`, or give the fit your own `method`"
)
# Numba's words, and ours.
_CAUSES = {
    r"Untyped global name '(\w+)'": "{} cannot be used in compiled code",
    r"Unknown attribute '(\w+)' of type": "{} cannot be used in compiled code",
    r"Cannot unify .* for '([A-Za-z]\w*)": "{} holds two kinds of value; give each its own name",
    r">>> (\w+\(.*\))": "{} cannot be compiled for these kinds of value",
    r"(?i)unsupported opcode \((\w+)\)": "this kind of statement cannot be compiled ({})",
}


class CodeError(RecoupError):
    """A mistake in a user's function that other data would meet too, so that a study should stop."""


class Fields(SimpleNamespace):
    """`data` or `design`, for a function that runs as plain Python."""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(unknown("column or setting", name, vars(self)))

    def __getitem__(self, name: str) -> Any:
        raise TypeError(f"write .{name} in place of [{name!r}]")


@contextlib.contextmanager
def slips_explained(name: str) -> Iterator[None]:
    try:
        yield
    except _SLIPS as error:
        advice = _INDEX_ADVICE if isinstance(error, IndexError) else ""
        if re.search("(length-1|0-dimensional) arrays", str(error)):
            advice = "This function takes one number at a time, so loop over the trials"
        raise CodeError(f"{name}: {explain(error, advice)}") from None


def prepared(model: Model, block: Mapping[str, Any]) -> dict[str, Any]:
    """What the likelihood gets as `data`."""
    return dict(block) if model.prepare is None else fields_from(model, "prepare", block)


def fields_from(model: Model, step: str, fields: Mapping[str, Any]) -> dict[str, Any]:
    """The result of a model's `prepare` or `condense`."""
    with slips_explained(model.name):
        result = getattr(model, step)(Fields(**fields))
    if not isinstance(named := result._asdict() if hasattr(result, "_asdict") else result, Mapping):
        raise CodeError(f"{model.name}: {step} must return a dict of numbers and flat arrays")
    return dict(named)


def replay_likelihood(model: Model, blocks: Sequence[Mapping[str, Any]]) -> None:
    """Compiled code cannot say where it went wrong, so run it as plain Python, and raise what that finds."""
    values = [float(np.mean(np.clip([0.25, 0.75], p.lower, p.upper))) for p in model.parameters]
    function: Any = getattr(model.log_likelihood, "py_func", model.log_likelihood)
    for block in blocks:
        data = Fields(**prepared(model, block))
        try:
            with slips_explained(model.name), np.errstate(all="ignore"):
                result = function(data, *values)
        except CodeError:
            raise
        except Exception:  # these values are only a guess, which the function may refuse
            continue
        if result is None or np.ndim(result):
            found = "nothing" if result is None else "several"
            raise CodeError(
                f"{model.name}: log_likelihood must return one number, the sum, but returns {found}"
            )


def not_compiled(model: Model, error: Exception) -> CodeError:
    text = re.sub(r"\x1b\[[\d;]*m", "", str(error))
    matches = ((re.search(pattern, text), cause) for pattern, cause in _CAUSES.items())
    lines = [line.strip() for line in text.splitlines() if line.strip() and not line.startswith("Failed in")]
    cause = next((cause.format(found[1]) for found, cause in matches if found), "".join(lines[:1]))
    problem = f"{cause.rstrip('.')}. {_COMPILES}."
    # Numba names the innermost place first.
    places = re.findall(r'File "(.+)", line (\d+)|Raised from (\S+):(\d+)', text)
    for file, line in (filter(None, place) for place in places):
        if file != "<string>" and is_users_file(os.path.abspath(file)):  # noqa: PTH100
            return CodeError(f"{model.name}: {at_line(file, int(line), problem)}")
    return CodeError(f"{model.name}: log_likelihood does not compile: {problem}")


def check_simulated(model: Model, column: Column, values: Any) -> None:
    """Turning values into the column's type must not change them."""
    if values.dtype.kind not in "fiub":
        raise CodeError(f"{model.name}: the simulator must return numbers as {column.name}")
    lowest = -np.inf if column.kind in ("integer", "real") else 0
    highest = 1 if column.kind == "binary" else column.upper
    valid = np.isfinite(values) & (values >= lowest) & (values <= highest)
    if column.dtype is int and values.dtype.kind == "f":
        valid &= values == np.round(values)
    if not valid.all():
        found = float(values[~valid][0])
        problem = f"{model.name}: the simulator returned {column.name} = {found:g}"
        if not np.isfinite(found):  # an overflow, which other true values may not meet
            raise RecoupError(problem)
        whole = "whole numbers" if column.dtype is int else "numbers"
        raise CodeError(f"{problem}, but a {column.kind} column holds {whole} from {lowest:g} to {highest:g}")
