"""The `recoup` command. Its modules import the library only inside their commands, so that it starts fast."""

import os
import signal
import sys
import warnings
from typing import Any

import typer

from recoup.cli import data_sets, fit, models, results, run, solve, start
from recoup.cli.output import say
from recoup.errors import RecoupError, RecoupWarning

app = typer.Typer(
    help="Fast parameter-recovery studies for cognitive models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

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
    # A batch system's warning and a closed terminal end a run as tidily as Ctrl-C does.
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), signal.default_int_handler)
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
