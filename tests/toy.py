"""A cheap model whose fits can be slowed down or broken from outside, and helpers for tests that run it."""

import ctypes
import os
import sys
import time
from pathlib import Path

import numba
import numpy as np
import psutil

from recoup import Column, Model, Parameter, Study
from recoup.execution.resources import Resources
from recoup.execution.runner import Runner

MARKED_ABOVE = 0.85


def simulate(rng, design, mean):
    x = np.empty(design.trials)
    for trial in range(design.trials):
        x[trial] = rng.normal(mean, 1.0)
    return x, np.full(design.trials, int(mean > MARKED_ABOVE))


def prepare(data):
    """The environment changes what happens here, but not the model's fingerprint."""
    time.sleep(float(os.environ.get("TOY_PAUSE", 0)))
    fault = os.environ.get("TOY_FAULT", "") if data.marked[0] else ""
    if fault == "raise":
        raise ZeroDivisionError("the [bold]toy broke")
    if fault == "crash":
        ctypes.string_at(0)
    if fault == "exit":
        sys.exit(3)
    if fault == "hang":
        ctypes.PyDLL(None).sleep(600)  # holds the GIL, as compiled code can
    if fault.startswith("import "):
        __import__(fault.removeprefix("import "))
    if fault == "threads":
        raise RuntimeError(f"{os.environ['OPENBLAS_NUM_THREADS']} and {numba.config.NUMBA_NUM_THREADS}")
    if fault.startswith("kill once ") and not (trace := Path(fault.removeprefix("kill once "))).exists():
        trace.touch()
        psutil.Process().kill()
    return {"count": float(len(data.x)), "total": float(data.x.sum())}


def log_likelihood(data, mean):
    return data.total * mean - 0.5 * data.count * mean * mean


MODEL = Model(
    "toy",
    parameters=[Parameter("mean", "normal(0, 10)")],
    columns=[Column("x"), Column("marked", "binary")],
    simulate=simulate,
    prepare=prepare,
    log_likelihood=log_likelihood,
)


def study(truth="uniform(0, 1)", model=MODEL, **keys):
    generate = {"model": model, "truth": {"mean": truth}}
    defaults = {"seed": 7, "replicates": 20, "grid": {"trials": [10, 40]}, "fit": {"first": {}}}
    return Study(generate=generate, **defaults | keys)


def compute(study, out=None, workers=1, resources=None, **options):
    """The cube and the number of fits that it took, without the time for a report."""
    with Runner(out, resources or Resources(workers)) as runner:
        count = runner.compute(study, **options)
        return runner.cube(study), count


def python_environment(**more):
    return {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), **more}


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return found


def listening_addresses(pid):
    return [c.laddr.ip for c in psutil.Process(pid).net_connections() if c.status == psutil.CONN_LISTEN]
