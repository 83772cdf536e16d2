"""The grid of a study: crossed axes, each of which varies one name or several together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from recoup.errors import RecoupError, located

Value = bool | int | float | str
GENERATOR = "generator"
"""The grid name that several generators form."""


@dataclass(frozen=True)
class Axis:
    names: tuple[str, ...]
    points: tuple[tuple[Value, ...], ...]
    """One value per name at each point."""

    @property
    def dimension(self) -> str:
        return "_".join(self.names)

    @property
    def labels(self) -> list[Value]:
        """The coordinate of each point: its value, or text such as "5, 10" on a joint axis."""
        if len(self.names) == 1:
            return [value for (value,) in self.points]
        return [", ".join(map(show, point)) for point in self.points]


def show(value: Value) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return value if isinstance(value, str) else f"{value:.12g}"


def show_cell(values: Mapping[str, Value]) -> str:
    return ", ".join(f"{name} = {show(value)}" for name, value in values.items())


def read_axes(grid: Mapping[str, Sequence[Any]]) -> tuple[Axis, ...]:
    axes = []
    for key, points in grid.items():
        with located(f"grid.{key}"):
            axes.append(_read_axis(split_names(key), points))
    names = [name for axis in axes for name in dict.fromkeys((*axis.names, axis.dimension))]
    for name in names:
        if names.count(name) > 1:
            raise RecoupError(f"grid: '{name}' is varied twice")
    return tuple(axes)


def split_names(key: str) -> tuple[str, ...]:
    names, depth = [""], 0
    for character in key:  # the comma of cor(a,b) joins nothing
        depth += {"(": 1, ")": -1}.get(character, 0)
        if character == "," and depth == 0:
            names.append("")
        elif not (character.isspace() and depth):
            names[-1] += character
    stripped = tuple(name.strip() for name in names)
    if len(set(stripped)) < len(stripped):
        raise RecoupError("a name is listed twice")
    return stripped


def _read_axis(names: tuple[str, ...], listed: Sequence[Any]) -> Axis:
    points = tuple(tuple(point) if isinstance(point, list | tuple) else (point,) for point in listed)
    if not points:
        raise RecoupError("needs at least one value")
    seen = set()
    for point in points:
        if len(point) != len(names):
            raise RecoupError(
                f"each point needs {len(names)} value(s), for {', '.join(names)}; got {list(point)}"
            )
        if not all(isinstance(value, Value) and value == value for value in point):
            raise RecoupError(f"values must be numbers or expressions; got {list(point)}")
        if (label := ", ".join(map(show, point))) in seen:
            raise RecoupError(f"{label} is listed twice")
        seen.add(label)
    return Axis(names, points)
