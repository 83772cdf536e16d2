"""Clocks, and tables that print each line as soon as it is measured."""

import gc
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

LEAST_SECONDS = 1.0


def set_aside_objects() -> None:
    """Compilers leave millions of objects, and whoever runs next would pay for the collector's rounds."""
    gc.collect()
    gc.freeze()


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    """The CPU seconds of one call, on all threads, and its result."""
    start = time.process_time()
    result = function(*arguments)
    return time.process_time() - start, result


def mean_seconds(function: Callable[[], Any]) -> float:
    """Of a quick function, after one call that may compile."""
    function()
    set_aside_objects()
    times = []
    while sum(times) < LEAST_SECONDS:
        times.append(timed(function)[0])
    return sum(times) / len(times)


def figure(value: float) -> str:
    return f"{float(f'{value:.3g}'):,g}"


def duration(seconds: float) -> str:
    unit, factor = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{figure(seconds * factor)} {unit}"


def ratio(slower: float, faster: float) -> str:
    return f"{figure(slower / faster)}×"


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    columns: Sequence[str]
    rows: Collection[str]
    measure: Callable[[str, int | None], Iterable[Sequence[Any]]]
    """From a row's name and the number of data sets asked for, its lines."""

    def show(self, rows: Sequence[str], data_sets: int | None) -> None:
        print(f"\n### {self.title}\n\n| {' | '.join(self.columns)} |\n{'|---' * len(self.columns)}|")
        for row in rows:
            for line in self.measure(row, data_sets):
                print(f"| {' | '.join(map(str, line))} |", flush=True)
