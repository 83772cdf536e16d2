"""`recoup new` and `recoup check`, which come before a run."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from recoup.cli.flags import values
from recoup.cli.output import say
from recoup.cli.signals import stopping_at_once
from recoup.errors import RecoupError

_SUFFIXES = {"model": ".py", "study": ".toml"}


def new(
    kind: Annotated[str, typer.Argument(metavar="model|study", help="What to write.")],
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="[default: my_model.py, my_study.toml]")
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="A study's model, or FILE.py:name.")
    ] = None,
    source: Annotated[
        str | None,
        typer.Option("--from", metavar="NAME", help="Copy a shipped study or example, such as bart_4par."),
    ] = None,
) -> None:
    """Write a starter model or study that works as it is."""
    from recoup.workflows.new import DEFAULT_MODEL, copy_study, new_model, new_study

    if kind in _SUFFIXES:
        path = Path(f"{str(file or f'my_{kind}').removesuffix(_SUFFIXES[kind])}{_SUFFIXES[kind]}")
    elif file or (path := Path(kind)).suffix not in _SUFFIXES.values():
        raise RecoupError("write `recoup new model [FILE.py]` or `recoup new study [FILE.toml]`")
    if model and (source or path.suffix != ".toml"):
        raise RecoupError("--model is for a new study, and not for a copy or a new model")
    if path.suffix != ".toml":
        new_model(path, source)
    elif source:
        for example in copy_study(path, source):
            say(f"Wrote {example}, which the study uses.")
    else:
        new_study(path, model or DEFAULT_MODEL)
    say(f"Wrote {path}. Next: recoup check {shlex.quote(str(path))}")


def check(
    target: Annotated[
        str, typer.Argument(metavar="SPEC|MODEL", help="A study file, a model's name or FILE.py:name.")
    ],
    design: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="A design setting to test a model with.")
    ] = None,
) -> None:
    """Test a model, or try a study and estimate its run time."""
    from recoup.workflows.check import check

    with stopping_at_once():
        checked = check(target, values("--design", design))
    say(checked)
    raise typer.Exit(0 if checked.ok else 1)
