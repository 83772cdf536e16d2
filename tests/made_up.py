"""Made-up data sets, and the command line as a user meets it."""

import sys

import pytest

import recoup
from recoup.cli import main

CHOICES = {"drift": 1.5, "bound": 1.4, "ndt": 0.3}
BALLOONS = {"gamma": 1.4, "beta": 0.6, "alpha": 10, "mu": 12}


def trials(model, truth, seed=1, formula=(), **design):
    """The columns that an experiment would save."""
    generate = {"model": model, "truth": truth, "design": design, "formula": list(formula)}
    frame = recoup.simulate({"generate": generate}, replicates=1, seed=seed)
    return frame.drop(columns=["replicate", "dataset", "seed"])


def choices(**design):
    return trials("wiener", CHOICES, **{"trials": 100, **design})


def balloons(**design):
    return trials("bart_4par", BALLOONS, **{"trials": 60, "p_burst": 0.15, **design})


def estimates(result, column="estimate"):
    return result.table().set_index("parameter")[column]


def refusal(*arguments, **keys):
    with pytest.raises(recoup.RecoupError) as caught:
        recoup.fit(*arguments, **keys)
    return str(caught.value)


def command(capsys, *arguments):
    """The exit code, and all that was printed."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as stop:
        patch.setattr(sys, "argv", ["recoup", *map(str, arguments)])
        patch.setattr("signal.signal", lambda *_: None)
        main()
    return stop.value.code, "".join(capsys.readouterr())
