"""The resolved study as plain data: enough to build its cube without its file or its models."""

import functools
import itertools
import json
import platform
from collections.abc import Iterator
from dataclasses import dataclass, fields
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, Self

from recoup.errors import RecoupError
from recoup.study.grid import Axis, show_cell
from recoup.study.seeds import digest

if TYPE_CHECKING:
    from recoup.study import Study

FORMAT = 1


@dataclass(frozen=True)
class Plan:
    title: str
    seed: int
    replicates: int
    axes: tuple[Axis, ...]
    fits: dict[str, dict[str, str]]
    """Each fit's model and method."""
    study: dict[str, Any]
    notes: list[str]
    versions: dict[str, str]
    keys: list[list[str]]
    """For each cell and fit, the digest under which its results are stored."""
    descriptions: dict[str, dict[str, Any]]
    """What each key is the digest of, besides the seed and recoup's version."""
    counts: list[int] | None = None
    """The replicates of each cell, where they differ. `replicates` is then the largest."""

    @classmethod
    def of(cls, study: "Study", seed: int) -> Self:
        keys: list[list[str]] = []
        descriptions: dict[str, dict[str, Any]] = {}
        for cell in study.cells:
            described = [cell.describe(name) for name in study.fit_names]
            keys.append([digest([seed, _versions()["recoup"], description]) for description in described])
            descriptions.update(zip(keys[-1], described))
        first = study.cells[0].fits
        fits = {name: {"model": first[name].model.name, "method": first[name].method} for name in first}
        plan = cls(
            title=study.title,
            seed=seed,
            replicates=study.replicates,
            axes=study.axes,
            fits={name: fits[name] for name in study.fit_names},
            study=study.document,
            notes=list(study.notes),
            versions=_versions(),
            keys=keys,
            descriptions=descriptions,
            counts=study.counts,
        )
        return cls.from_json(plan.to_json())  # so that it compares equal to its stored form

    def to_json(self) -> str:
        content = {field.name: getattr(self, field.name) for field in fields(self)}
        return json.dumps({"format": FORMAT, **content, "axes": [vars(axis) for axis in self.axes]})

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        content = dict(json.loads(text))
        if (found := int(content.pop("format"))) != FORMAT:
            raise RecoupError(
                f"these results have format {found}, and this recoup reads format {FORMAT}. "
                "Use the version that wrote them, or another folder"
            )
        axes = tuple(Axis(tuple(a["names"]), tuple(map(tuple, a["points"]))) for a in content.pop("axes"))
        return cls(axes=axes, **content)

    @functools.cached_property
    def cell_names(self) -> list[str]:
        """Such as "alpha = 5, mu = 10", and empty in a study without a grid."""
        along = [[show_cell(dict(zip(axis.names, point))) for point in axis.points] for axis in self.axes]
        return [", ".join(parts) for parts in itertools.product(*along)]

    def planned(self, cell: int) -> int:
        return self.counts[cell] if self.counts else self.replicates

    def entries(self) -> Iterator[tuple[str, str, str]]:
        """The cell's name, the fit's name and the key of each series of replicates, in the cube's order."""
        for cell, keys in zip(self.cell_names, self.keys):
            for fit, key in zip(self.fits, keys):
                yield cell, fit, key

    def changes_since(self, earlier: "Plan") -> list[str]:
        """Why results of the earlier plan do not serve the same cell and fit of this one."""
        before = {(cell, fit): key for cell, fit, key in earlier.entries()}
        changes = [
            *_differences("seed", earlier.seed, self.seed),
            *_differences("recoup's version", earlier.versions["recoup"], self.versions["recoup"]),
        ]
        named = set()
        for cell, fit, key in self.entries():
            if (old := before.get((cell, fit), key)) != key:
                for change in _differences("", earlier.descriptions[old], self.descriptions[key]):
                    if (fit, change[0]) not in named:
                        named.add((fit, change[0]))
                        changes.append((f"{change[0]} in fit '{fit}'", *change[1:]))
        return [f"{path} was {_brief(old)} and is now {_brief(new)}" for path, old, new in changes]


def _differences(path: str, old: Any, new: Any) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in {**old, **new}:
            yield from _differences(f"{path}.{name}" if path else name, old.get(name), new.get(name))
    elif old != new:
        yield path, old, new


def _brief(value: Any) -> str:
    text = "unset" if value is None else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 80 else f"{text[:77]}..."


@functools.cache
def _versions() -> dict[str, str]:
    packages = ("recoup", "numba", "numpy", "scipy")
    return {"python": platform.python_version(), **{name: version(name) for name in packages}}
