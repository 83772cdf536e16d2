"""Starter files that work as they are."""

import json
import os
import re
from pathlib import Path
from string import Template

import numpy as np

from recoup.errors import RecoupError
from recoup.models.catalogue import find_model
from recoup.models.user_code import names_a_file
from recoup.shipped import shipped_text
from recoup.workflows.check.probe import guessed_settings, prior_sample

DEFAULT_MODEL = "bandit_rw"
_EXAMPLE = re.compile(r"\.\./examples/(\w+)\.py")


def new_model(path: Path, example: str | None = None) -> None:
    if example:
        _create(path, shipped_text("examples", "example", example))
        return
    name = "".join(letter if letter.isalnum() else "_" for letter in path.stem)
    _write(path, "model", name=name, file=f"{name}.py" if name == path.stem else "FILE.py")


def new_study(path: Path, reference: str = DEFAULT_MODEL) -> None:
    """Its truths vary over the middle of the model's priors."""
    model = find_model(reference)
    if names_a_file(reference):
        file, _, name = reference.rpartition(".py")
        reference = Path(os.path.relpath(Path(f"{file}.py").expanduser(), path.parent)).as_posix() + name
    sample = prior_sample(model)
    ranges = {
        p.name: np.quantile([values[p.name] for values in sample], [0.1, 0.9]) for p in model.parameters
    }
    truths = []
    for parameter in model.parameters:
        low, high = ranges[parameter.name]
        if parameter.fixed is None:
            text = f"uniform({low:.3g}, {high:.3g})"
            share = f"{parameter.below} * uniform(0.2, 0.8)"
            truths.append(f'{_quoted_key(parameter.name)} = "{share if parameter.below else text}"')
    settings = {
        s.name: s.default for s in model.settings if isinstance(s.default, float) and np.isfinite(s.default)
    }
    design = ", ".join(
        f"{_quoted_key(n)} = {json.dumps(v)}" for n, v in (settings | guessed_settings(model, {})).items()
    )
    _write(
        path,
        "study",
        title=json.dumps(f"Recovery of {model.name}", ensure_ascii=False),
        model=json.dumps(reference, ensure_ascii=False),
        design=f"{design} ".lstrip(),
        truth="\n".join(truths),
    )


def copy_study(path: Path, name: str) -> list[Path]:
    """The examples that the study uses go beside it. Returns those that were not there yet."""
    text = shipped_text("studies", "study", name)
    examples = {
        path.with_name(f"{stem}.py"): shipped_text("examples", "example", stem)
        for stem in _EXAMPLE.findall(text)
    }
    new = {file: code for file, code in examples.items() if not _holds(file, code)}
    files = {path: _EXAMPLE.sub(r"\1.py", text), **new}
    # One that exists comes first, so that its refusal leaves nothing behind.
    for file in sorted(files, key=Path.exists, reverse=True):
        _create(file, files[file])
    return list(new)


def _holds(path: Path, text: str) -> bool:
    return path.is_file() and path.read_text("utf-8", "replace") == text


def _quoted_key(name: str) -> str:
    return name if name.isascii() else f'"{name}"'


def _write(path: Path, starter: str, **fields: str) -> None:
    template = Template((Path(__file__).parent / "starters" / f"{starter}.txt").read_text("utf-8"))
    _create(path, template.substitute(fields))


def _create(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise RecoupError(f"{path} exists already; choose another name") from None
