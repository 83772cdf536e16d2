"""What users wait for besides fits: starting, compiling, reading a study and writing its results."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

import recoup
from benchmarks.cases import ROOT, SINGLE_SUBJECTS
from benchmarks.measuring import Table, duration, mean_seconds, timed

DEMO = ROOT / "studies" / "demo.toml"
Lines = Iterator[tuple[str, float]]


def command(*arguments: Any, **environment: str) -> float:
    """The CPU seconds of a command and of all the processes that it starts."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    words = [sys.executable, "-m", "recoup", *map(str, arguments)]
    subprocess.run(words, env=os.environ | environment, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def start(folder: Path) -> Lines:
    yield "`recoup --help`", min(command("--help") for _ in range(3))


def fit(folder: Path) -> Lines:
    pd.DataFrame(SINGLE_SUBJECTS["bart_4par"].replicates(1)[0][1].data).to_csv(folder / "d.csv", index=False)
    for state in ("with nothing compiled", "warm"):
        seconds = command("fit", "bart_4par", folder / "d.csv", "--seed", 1, RECOUP_CACHE_DIR=str(folder))
        yield f"`recoup fit bart_4par`, {state}", seconds


def study(folder: Path) -> Lines:
    demo = recoup.Study.from_file(DEMO)
    yield f"Loading a study of {len(demo.cells)} cells", mean_seconds(lambda: recoup.Study.from_file(DEMO))
    grid = {**demo.document["grid"], "trials": list(range(100, 300))}
    seconds, large = timed(lambda: demo.replace(grid=grid))
    yield f"Loading a study of {len(large.cells)} cells", seconds


def results(folder: Path) -> Lines:
    from recoup.report import write_report

    cells = len(recoup.Study.from_file(DEMO).cells)
    command("run", DEMO, "--replicates", 2, "--workers", 1, "--out", folder / "compiles")
    seconds = {}
    for replicates in (10, 410):
        out, fits = folder / str(replicates), cells * replicates
        seconds[fits] = command("run", DEMO, "--replicates", replicates, "--workers", 1, "--out", out)
        yield f"`recoup run` of the demo with its report, {fits:,} fits", seconds[fits]
    yield "One more fit in that run", (seconds[fits] - seconds[min(seconds)]) / (fits - min(seconds))
    cube = recoup.load(out)
    yield f"Building the cube of {fits:,} fits", mean_seconds(lambda: recoup.load(out))
    yield "Exporting it", mean_seconds(lambda: recoup.export(cube, folder / "export.csv"))
    yield "Its report, with figures", timed(write_report, cube, out)[0]


def appendix(folder: Path) -> Lines:
    """The converged fits behind Tables 1, 3, 4 and 5, by the clock."""
    cells = {
        "bart_4par": {"trials": [300]},
        "bart_3update": {"alpha_ratio": [0.85]},
        "bart_3stationary": {"trials": [90]},
    }
    seconds = fits = 0
    for name, grid in cells.items():
        whole = recoup.Study.from_file(ROOT / "studies" / f"{name}.toml")
        part = whole.replace(grid=whole.document["grid"] | grid, fit={"converged": {}}, figures={}, tables={})
        recoup.run(part.replace(replicates=2), out=folder / f"{name}_compiles", workers=1)
        began = time.perf_counter()
        fits += recoup.run(part, out=folder / name, workers=2)["status"].size
        seconds += time.perf_counter() - began
    yield f"{fits:,} converged fits of the appendix with their reports, by the clock on two cores", seconds


ROWS = {row.__name__: row for row in (start, fit, study, results, appendix)}


def measure(row: str, count: int | None) -> Iterator[Sequence[Any]]:
    with tempfile.TemporaryDirectory() as folder:
        for label, seconds in ROWS[row](Path(folder)):
            yield label, duration(seconds)


TABLE = Table("overheads", "Starting, loading and reporting", ("Step", "Time"), ROWS, measure)
