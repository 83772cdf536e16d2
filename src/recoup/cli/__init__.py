"""The `recoup` command. Its modules import the library only inside their commands, so that it starts fast."""

import io
import os
import sys
import traceback
import warnings
from typing import Annotated, Any

import typer

import recoup
from recoup.cli import data_sets, fit, models, results, run, solve, start
from recoup.cli.output import say
from recoup.cli.signals import stop_tidily
from recoup.errors import RecoupError, RecoupWarning

app = typer.Typer(
    help="Fast parameter-recovery studies for cognitive models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"recoup {recoup.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


# To add a command, list its function here.
COMMANDS = (
    start.new,
    start.check,
    run.run,
    results.status,
    results.report,
    results.export,
    results.merge,
    solve.solve,
    fit.fit,
    data_sets.simulate,
    data_sets.replay,
    models.models,
    run.cluster_file,
)
for _command in COMMANDS:
    app.command(context_settings=fit.TAKES_METHOD_SETTINGS if _command is fit.fit else None)(_command)


def main() -> None:
    # Set before NumPy loads. The fits have a process each, and this one needs no threads of its own.
    for library in ("OMP", "OPENBLAS", "MKL"):
        os.environ.setdefault(f"{library}_NUM_THREADS", "1")
    stop_tidily()
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows, a redirected one lacks most letters
        sys.stdout.reconfigure(errors="replace")
    show_other_warning = warnings.showwarning

    def show_warning(message: Warning | str, category: type[Warning], *rest: Any, **more: Any) -> None:
        if issubclass(category, RecoupWarning):
            say(f"Warning: {message}", stderr=True)
        else:
            show_other_warning(message, category, *rest, **more)

    warnings.showwarning = show_warning
    try:
        app(prog_name="recoup")
    except (RecoupError, OSError) as error:
        say(f"Error: {error}", stderr=True)
        sys.exit(1)
    except Exception as error:
        from recoup.models.user_code import explain
        from recoup.numerics.reachable import is_users_file

        # Below main(), as the script that calls it is no mistake of the user's.
        _, *frames = traceback.extract_tb(error.__traceback__)
        if not (isinstance(error, MemoryError) or any(is_users_file(frame.filename) for frame in frames)):
            raise
        say(f"Error: {explain(error)}", stderr=True)
        sys.exit(1)
