"""Test a model or a study before it runs."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from recoup.errors import RecoupError
from recoup.models.catalogue import MODELS, find_model
from recoup.models.model import Model
from recoup.models.user_code import names_a_file
from recoup.posterior.specification import read_settings
from recoup.study import Study, as_study
from recoup.workflows.check.findings import Checked
from recoup.workflows.check.model import check_model
from recoup.workflows.check.study import differences, own_models, rehearse

Target = Study | Model | Mapping[str, Any] | str | os.PathLike[str]


def check(target: Target, design: Mapping[str, Any] | None = None) -> Checked:
    """Print the result to read it; its `ok` says whether every check passed.

    Args:
        target: A model, its name or "file.py:name"; or a study, its path or a dictionary of its keys.
        design: For a model, the design settings to test it with.
    """
    target = os.fspath(target) if isinstance(target, os.PathLike) else target
    if isinstance(target, Model) or (isinstance(target, str) and _names_a_model(target)):
        model = find_model(target)
        return Checked({f"Model {model.name}": check_model(model, read_settings(model, design or {}, {}))})
    if design:
        raise RecoupError("a study has its own design; give one only with a model")
    study = as_study(target)
    sections = {
        f"Model {model.name}": check_model(model, given) for model, given in own_models(study).items()
    }
    size = f"{len(study.cells):,} cell(s) × {study.replicates:,} replicate(s) × {len(study.fit_names)} fit(s)"
    trials = rehearse(study) if Checked(sections).ok else ()
    return Checked({**sections, f"Study {study.title}: {size}": [*differences(study), *trials]})


def _names_a_model(text: str) -> bool:
    return text in MODELS or names_a_file(text) or (text.isidentifier() and not Path(text).is_file())
