"""`recoup models`."""

from typing import Annotated

import typer

from recoup.cli.output import say


def models(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="A model or a method.")] = None,
) -> None:
    """List the models and methods, or describe one."""
    from recoup.workflows.catalogue import describe, describe_all

    say(describe_all() if name is None else describe(name))
