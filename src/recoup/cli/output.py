"""Printing. Users' text is never read as markup, and cannot steer the terminal."""

import functools
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console


@functools.cache
def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def plain(text: object) -> str:
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", " ", str(text))


def say(text: object, *, stderr: bool = False) -> None:
    """One unbroken line, so that paths can be copied and logs searched."""
    console(stderr=stderr).print(plain(text), soft_wrap=True)
