"""Progress with the time left: a live bar on a terminal, and a line now and then in a log."""

import time
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn


class ProgressDisplay:
    def __init__(self, console: Console, total: int, done: int) -> None:
        self._console, self._total = console, total
        live = console.is_interactive or console.is_jupyter
        columns = BarColumn(bar_width=24), TextColumn("{task.description}", markup=False)
        self._bar = Progress(*columns, console=console, auto_refresh=False, disable=not live, transient=True)
        self._task = self._bar.add_task("starting", total=total, completed=done)
        self._start = self._shown = time.monotonic()

    def __enter__(self) -> Self:
        if not self._bar.disable:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def is_due(self) -> bool:
        pause = min(max(2.0, (self._shown - self._start) / 2), 300.0) if self._bar.disable else 0.2
        return time.monotonic() - self._shown >= pause

    def show(self, done: int, failed: int, seconds_left: float | None, note: str) -> None:
        self._shown = time.monotonic()
        parts = [
            f"{done:,} of {self._total:,} fits",
            f"{failed:,} failed" if failed else "",
            "starting" if seconds_left is None else f"{timedelta(seconds=round(seconds_left))} left",
            note,
        ]
        text = ", ".join(filter(None, parts))
        if self._bar.disable:
            self._console.print(text, markup=False, highlight=False)
        else:
            self._bar.update(self._task, completed=done, description=text, refresh=True)
