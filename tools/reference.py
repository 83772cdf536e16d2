"""A MkDocs hook that fills the reference page from the code."""

import inspect

from typer.testing import CliRunner

import recoup
import recoup.response_times
from recoup import analysis
from recoup.cli import app
from recoup.models.catalogue import MODELS
from recoup.report import figures

MARK = "<!-- reference -->"


def _printed(*arguments: str) -> str:
    output = CliRunner().invoke(app, arguments, prog_name="recoup", catch_exceptions=False).output
    return f"```text\n{output.rstrip()}\n```"


def _members(module: object) -> list[str]:
    parts = []
    for name in module.__all__:
        member = getattr(module, name)
        if inspect.isfunction(member) or (inspect.isclass(member) and not issubclass(member, Exception)):
            bare = [p.replace(annotation=p.empty) for p in inspect.signature(member).parameters.values()]
            parts += [
                f"### `{name}`",
                f"```text\n{name}{inspect.Signature(bare)}\n```",
                inspect.getdoc(member) or "",
            ]
    return parts


def on_page_markdown(markdown: str, **_: object) -> str:
    if MARK not in markdown:
        return markdown
    parts = ["## Commands"]
    for command in app.registered_commands:
        name = command.name or command.callback.__name__.replace("_", "-")
        parts += [f"### `recoup {name}`", _printed(name, "--help")]
    parts.append("## Built-in models")
    for name in MODELS:
        parts += [f"### `{name}`", _printed("models", name)]
    for module in (recoup, analysis, figures, recoup.response_times):
        parts += [f"## `{module.__name__}`", *_members(module)]
    return markdown.replace(MARK, "\n\n".join(parts))
