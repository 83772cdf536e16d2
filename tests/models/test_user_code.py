"""Models from files and notebooks: finding them, telling them apart, and sending them away."""

import dataclasses
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
from model_tools import log_likelihood, simulate

import recoup
from recoup import Column, Model, Parameter, RecoupError, Setting, Study
from recoup.execution.replicate import simulate_replicate
from recoup.models import simulating
from recoup.models.catalogue import MODELS, find_model
from recoup.posterior.posterior import Posterior
from recoup.study import as_study
from recoup.study.fit import apply_fit

HELPER = "SCALE = 2.0\ndef scaled(x):\n    return SCALE * x\n"
MODEL = """
from recoup import Column, Model, Parameter, Setting

def simulate(rng, design, mean):
    return rng.normal(scaled(mean), design.noise, design.trials)

def log_likelihood(data, mean):
    total = 0.0
    for x in data.x:
        total -= 0.5 * (x - scaled(mean)) ** 2
    return total

model = Model("shift", parameters=[Parameter("mean", "normal(0, 5)")], columns=[Column("x")],
              settings=[Setting("noise", 1.0)], simulate=simulate, log_likelihood=log_likelihood)
"""
GENERATE = {"design": {"trials": 50}, "truth": {"mean": 1}}


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "lab").mkdir()
    (folder / "tools.py").write_text(HELPER)
    (folder / "mine.py").write_text(f"from tools import scaled\n{MODEL}")
    (folder / "study.toml").write_text(
        'seed = 1\nreplicates = 3\n[generate]\nmodel = "mine.py:model"\ndesign.trials = 50\ntruth.mean = 1'
    )
    return folder


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def at_one(model):
    return log_likelihood(model, {"x": [0.0]}, {"mean": 1})


def test_a_file_is_found_beside_its_study_and_an_edit_to_a_sibling_counts(folder):
    study = Study.from_file(folder / "study.toml")
    assert as_study(study) is study
    edit(folder / "tools.py", "2.0", "3.0")
    before, after = (found.cells[0].generator.model for found in (study, as_study(study)))
    assert (at_one(before), at_one(after)) == (-2, -4.5)
    assert before.fingerprint != after.fingerprint
    assert "tools" not in sys.modules and str(folder) not in sys.path


def test_a_default_setting_counts_in_the_fingerprint(folder):
    before = find_model("mine.py", folder).fingerprint
    edit(folder / "mine.py", '"noise", 1.0', '"noise", 2.0')
    assert find_model("mine.py", folder).fingerprint != before


def test_a_model_works_in_a_process_that_has_none_of_its_files(folder):
    model = find_model("mine.py:model", folder)
    shutil.rmtree(folder)
    script = (
        "import pickle, sys, numpy as np; from recoup.models.kernels import bind\n"
        "model = pickle.load(sys.stdin.buffer)\n"
        "print(model.fingerprint, bind(model, [dict(x=np.zeros(1), noise=1.0)]).values([[[1]]]).item())"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps(model))
    assert printed.decode().split() == [model.fingerprint, "-2.0"]


@pytest.mark.parametrize("cell", ["SCALE = 3.0", "def scaled(x):\n    return 3.0 * x"])
def test_a_later_notebook_cell_changes_the_model_and_its_fingerprint(cell):
    exec(HELPER + MODEL, notebook := {"__name__": "__main__"})
    model = notebook["model"]
    before = model.fingerprint, at_one(model)
    exec(cell, notebook)
    assert (before[1], at_one(model)) == (-2, -4.5)
    assert before[0] != model.fingerprint == pickle.loads(pickle.dumps(model)).fingerprint


def test_models_of_one_name_are_told_apart(folder):
    edit(folder / "mine.py", '"shift"', '"wiener"')
    assert find_model("mine.py", folder).name == "wiener (own)"
    assert pickle.loads(pickle.dumps(MODELS["wiener"])) is MODELS["wiener"]
    exec(HELPER + MODEL, notebook := {"__name__": "__main__"})
    other = dataclasses.replace(notebook["model"], log_likelihood=lambda data, mean: -mean * mean)
    study = Study(generate={"model": notebook["model"], **GENERATE}, fit={"a": {}, "b": {"model": other}})
    assert [fit.model.name for fit in study.cells[0].fits.values()] == ["shift", "shift (2)"]


@pytest.mark.parametrize(
    ("reference", "old", "new", "message"),
    [
        ("absent.py:model", "", "", "there is no file"),
        ("mine.py:modle", "", "", "Did you mean 'model'"),
        ("tools.py", "", "", "defines no model"),
        ("mine.py", "model = ", "other = model = ", "say which model: mine.py:other, mine.py:model"),
        ("mine.py", "in data.x:", "in data.x", "mine.py, line 10: SyntaxError"),
        ("mine.py", "from tools", "from tool", "mine.py, line 1: ModuleNotFoundError"),
        ("mine.py", "(data, mean)", "(data, mu)", r"log_likelihood must take \(data, mean\)"),
        ("mine.py", "(rng, design, mean)", "(design, mean)", r"simulate must take \(rng, design, mean\)"),
        ("mine.py", 'Column("x")', '"x"', "columns must be a list such as"),
        ("mine.py", 'Column("x")', 'Column("x", "float")', "unknown kind of column 'float'"),
        ("mine.py", 'Column("x")', 'Column("mean")', "'mean' is used twice"),
        ("mine.py", 'Parameter("mean"', 'Parameter("lambda"', "'lambda' cannot name a parameter"),
        ("mine.py", '"noise", 1.0', '"noise", [1, 2]', "must be one number"),
    ],
)
def test_a_wrong_file_or_declaration_is_explained(folder, reference, old, new, message):
    edit(folder / "mine.py", old, new)
    with pytest.raises(RecoupError, match=message):
        find_model(reference, folder)


def test_a_mistake_stops_a_study_with_its_line_and_the_fix_runs(folder):
    edit(folder / "mine.py", "return total", "return total + data.x[len(data.x)]")
    with pytest.raises(RecoupError, match=r"^shift: mine.py, line 12: IndexError"):
        recoup.run(folder / "study.toml", workers=1)
    edit(folder / "mine.py", " + data.x[len(data.x)]", "")
    cube = recoup.run(folder / "study.toml", workers=1)
    assert np.abs(cube["estimate"] - 1).max() < 4 * 0.5 / np.sqrt(50)


WEIGHTS = [0, 0.5]


def from_numbas_globals(rng, design, mean):
    return np.random.normal(mean + WEIGHTS[design.trials % 2], 1, design.trials)  # noqa: NPY002


def from_scipy(rng, design, mean):
    from scipy import stats

    return {"x": stats.norm(mean).rvs(design.trials), "unused": None}


@pytest.mark.parametrize(("function", "is_compiled"), [(from_numbas_globals, True), (from_scipy, False)])
def test_a_seed_fixes_a_simulator_that_draws_from_global_generators(function, is_compiled):
    parameters = [Parameter("mean", "normal(0, 1)")]
    model = Model(
        "m", parameters=parameters, columns=[Column("x")], settings=[Setting("on", True)], simulate=function
    )
    first, again, other = (simulate(model, {"mean": 5}, 400, seed)["x"] for seed in (1, 1, 2))
    assert (first == again).all() and (first != other).all() and abs(first.mean() - 5) < 4 / 20
    assert bool(simulating.compiled_simulator(find_model(model))) == is_compiled
    with pytest.raises(RecoupError, match="has no log_likelihood"):
        log_likelihood(model, {"x": first}, {"mean": 5})


def test_learning_starts_afresh_in_each_block_of_each_subject():
    truth, design = {"rate": 0.3, "beta": 3}, {"subjects": 2, "trials": 10, "within": {"block": [1, 2, 3]}}
    (cell,) = Study(generate={"model": "bandit_rw", "design": design, "truth": truth}).cells
    simulated = simulate_replicate(cell, 1, 1)
    posterior = Posterior(
        apply_fit(cell.fits["default"], simulated.truth.structure.table).prior, simulated.data
    )
    blocks = [
        {name: column[row : row + 10] for name, column in simulated.data.items()} for row in range(0, 60, 10)
    ]
    found = posterior.likelihood.gradients([[0.3, 3]] * 6)[0]
    np.testing.assert_allclose(found, [log_likelihood("bandit_rw", block, truth) for block in blocks])
