"""Normal observations with a known SD of 1, for which everything has a closed form."""

import numpy as np

from recoup import Column, Model, Parameter
from recoup.execution.replicate import fit_replicate, simulate_replicate
from recoup.study import Study


def simulate(rng, design, mu):
    return mu + rng.standard_normal(design.trials)


def totals(data):
    return {"count": float(len(data.y)), "total": data.y.sum(), "squares": data.y @ data.y}


def log_likelihood(data, mu):
    return -0.5 * (data.squares - 2 * mu * data.total + data.count * (mu * mu + np.log(2 * np.pi)))


def normal_mean(name="normal_mean", **changes):
    keys = {
        "parameters": [Parameter("mu", "normal(0, 1)")],
        "columns": [Column("y")],
        "simulate": simulate,
        "prepare": totals,
        "log_likelihood": log_likelihood,
        "independent_trials": True,
    }
    return Model(name, **{**keys, **changes})


NORMAL = normal_mean()


def generate(trials=20, mu=0.5, **keys):
    return {"model": NORMAL, "design": {"trials": trials}, "truth": {"mu": mu}, **keys}


def one_replicate(generate, replicate=1, **fit):
    """The simulation and the record of one fit, without any worker."""
    cell = Study(generate=generate, fit={"only": fit}).cells[0]
    simulated = simulate_replicate(cell, 1, replicate)
    return simulated, fit_replicate(cell, "only", simulated)
