"""The generators and fits of a study file, with the models and methods that they name."""

import itertools
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from recoup.errors import located
from recoup.estimators.catalogue import find_method
from recoup.models.catalogue import find_model
from recoup.models.model import Model
from recoup.study.cells import Fits, Source
from recoup.study.document import inherit
from recoup.study.schema import FitTable, GenerateTable, validate

DEFAULT_FIT = "default"

Found = TypeVar("Found")


class Loader:
    """Remembers what it has loaded, so that it can tell when a user has edited it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._models: dict[str | Model, Model] = {}
        self._loaded: list[tuple[Callable[..., Any], Any, Any]] = []

    def is_current(self) -> bool:
        return all(
            (new := find(given, self._folder)) is old or _identity(new) == _identity(old)
            for find, given, old in self._loaded
        )

    def sources(self, table: Mapping[str, Any]) -> dict[str, Source]:
        """The generators by name. A single one has the name ""."""
        named = {k: v for k, v in table.items() if k not in GenerateTable.model_fields and _is_generator(v)}
        shared = {key: value for key, value in table.items() if key not in named}
        with located("generate"):
            inherited = validate(GenerateTable, {"model": "", **shared} if named else shared)
        sources = {}
        for name, own in (named or {"": {}}).items():
            key = f"generate.{name}" if name else "generate"
            with located(key):
                checked = validate(GenerateTable, inherit(shared, own))
                sources[name] = Source(key, self._model(checked.model), checked, self._folder)
        _withhold_unusable(sources, inherited, named)
        return sources

    def fits(self, tables: Mapping[str, FitTable]) -> Fits:
        fits = {}
        for name, table in (tables or {DEFAULT_FIT: FitTable()}).items():
            with located(f"fit.{name}"):
                with located("method"):
                    method = self._load(find_method, table.method)
                if method.fingerprint:
                    table = table.model_copy(update={"method": method})
                fits[name] = (self._model(table.model) if table.model else None, table)
        return fits

    def _load(self, find: Callable[..., Found], given: Any) -> Found:
        self._loaded.append((find, given, found := find(given, self._folder)))
        return found

    def _model(self, model: str | Model) -> Model:
        """Each is loaded once, so that a generator and a fit of the same model share one object."""
        key = os.path.normpath(model) if isinstance(model, str) else model
        with located("model"):
            if key not in self._models:
                found = self._load(find_model, model)
                others = {other.name for other in self._models.values() if other is not found}
                if found.name in others:  # conversions and model recovery tell models apart by name
                    names = (f"{found.name} ({number})" for number in itertools.count(2))
                    found = find_model(replace(found, name=next(n for n in names if n not in others)))
                self._models[key] = found
        return self._models[key]


def _withhold_unusable(
    sources: Mapping[str, Source], inherited: GenerateTable, named: Mapping[str, Any]
) -> None:
    """What only some of the generators can use is not handed to the others."""
    tests = {"truth": Source.takes_truth, "design": Source.takes_setting, "links": Source.takes_truth}
    for (name, source), (key, takes) in itertools.product(sources.items(), tests.items()):
        values, shared = getattr(source.table, key), getattr(inherited, key)
        for item in shared if isinstance(shared, dict) and isinstance(values, dict) else ():
            wanted = any(takes(other, item) for other in sources.values())
            if wanted and not takes(source, item) and item not in named[name].get(key, {}):
                del values[item]


def _identity(loaded: Any) -> Any:
    return loaded.fingerprint, [(p.prior, p.fixed) for p in getattr(loaded, "parameters", ())]


def _is_generator(value: Any) -> bool:
    """A table of [generate] keys. Any other is a misspelt key, such as [generate.truths]."""
    return isinstance(value, dict) and (not value or not value.keys().isdisjoint(GenerateTable.model_fields))
