"""Models by name, from a file or from a script. A module of this package adds one by defining a Model."""

import dataclasses
import functools
import importlib
import pickle
import pkgutil
from pathlib import Path

from recoup import models
from recoup.errors import RecoupError, located, unknown
from recoup.models import user_code
from recoup.models.model import Model
from recoup.numerics.reachable import code_digest, source_digest

MODELS = {
    value.name: value
    for module in pkgutil.iter_modules(models.__path__)
    if module.name != "catalogue"
    for value in vars(importlib.import_module(f"{models.__name__}.{module.name}")).values()
    if isinstance(value, Model)
}


def find_model(model: str | Model, folder: Path | None = None) -> Model:
    """A built-in model, or a copy of the user's as it is now. "file.py:name" is relative to the folder."""
    if isinstance(model, Model):
        if model.packed or MODELS.get(model.name) is model:
            return model
        # Its file may have been edited since the import, so only the code in memory can be trusted.
        return _copy(model, model.digest(code_digest))
    if user_code.names_a_file(model):
        _, loaded = user_code.load(model, folder, "model", lambda value: isinstance(value, Model))
        return loaded if loaded in MODELS.values() else _copy(loaded, loaded.digest(source_digest))
    if model not in MODELS:
        raise RecoupError(f"{unknown('model', model, MODELS)} For your own, write my_model.py:name.")
    return MODELS[model]


def _copy(model: Model, fingerprint: str) -> Model:
    """Later changes to a helper or a constant cannot reach the copy, so its fingerprint stays true."""
    fields = {field.name: getattr(model, field.name) for field in dataclasses.fields(model)}
    if model.name in MODELS:  # or the built-in model's conversions would apply to it
        fields["name"] = f"{model.name} (own)"
    with located(model.name):
        return unpack(user_code.pack(fields), fingerprint)


@functools.lru_cache(maxsize=64)
def unpack(packed: bytes, fingerprint: str) -> Model:
    model = Model(**pickle.loads(packed))
    vars(model).update(packed=packed, _fingerprint=fingerprint)
    return model
