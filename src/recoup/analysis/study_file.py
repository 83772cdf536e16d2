"""What a cube remembers of its study file."""

from typing import Any

import xarray as xr

from recoup.analysis.cube import attribute, labels
from recoup.study.document import inherit
from recoup.study.outputs import Outputs


def declared_outputs(cube: xr.Dataset) -> Outputs:
    """What the study asked of its report."""
    study = attribute(cube, "study", {})
    return Outputs(**{key: study[key] for key in Outputs.model_fields if key in study})


def generators(cube: xr.Dataset) -> dict[str, dict[str, Any]]:
    """Each generator's table, with what it inherits. A single one has the name ""."""
    generate = attribute(cube, "study", {}).get("generate", {})
    named = {name: generate[name] for name in labels(cube, "generator") if name in generate}
    shared = {
        key: generate[key]
        for key in ("model", "design", "truth", "formula", "links", "pilot", "lapses", "contaminants")
        if key in generate
    }
    resolved = attribute(cube, "generators", {})
    return {
        name: inherit(_applicable(shared, resolved.get(name, {})), own)
        for name, own in (named or {"": generate}).items()
    }


def _applicable(shared: dict[str, Any], resolved: dict[str, Any]) -> dict[str, Any]:
    """Without the settings and true values that are meant for other generators' models."""
    return shared | {
        key: {name: value for name, value in shared[key].items() if name.replace(" ", "") in resolved[key]}
        for key in ("design", "truth")
        if isinstance(shared.get(key), dict) and key in resolved
    }


def changes_model(cube: xr.Dataset, fit: str) -> bool:
    """Whether a fit names no model, and so takes different ones from different generators."""
    own = attribute(cube, "study", {}).get("fit", {}).get(fit, {})
    return "model" not in own and len({table.get("model") for table in generators(cube).values()}) > 1
