"""The tutorial, the starters and the examples, run as a user would."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recoup
from recoup.execution.replicate import fit_replicate, simulate_replicate
from recoup.models.catalogue import MODELS, find_model
from recoup.workflows.new import new_study

ROOT = Path(__file__).parents[1]


def command(folder, line, code=0):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    arguments = [sys.executable, "-m", *shlex.split(line, comments=True)]
    result = subprocess.run(arguments, cwd=folder, env=environment, capture_output=True, text=True)
    assert result.returncode == code, result.stdout + result.stderr
    return result.stdout + result.stderr


def test_the_tutorial_leads_to_a_report_and_a_sample_size(tmp_path):
    page = (ROOT / "docs" / "tutorial.md").read_text("utf-8")
    for name, content in re.findall(r'(?s)```\w+ title="(.+?)"\n(.*?)```', page):
        (tmp_path / name).write_text(content)
    for line in "".join(re.findall(r"(?s)```sh\n(.*?)```", page)).splitlines():
        command(tmp_path, f"{line} --workers 1" if "--out" in line else line)
    assert (tmp_path / "recovery" / "report.html").is_file()
    stated = int(re.search(r"about (\d+) people", page)[1])
    assert abs(pd.read_csv(tmp_path / "sleep" / "tables" / "solution.csv").subjects.item() - stated) <= 2

    command(tmp_path, "recoup simulate sleep.toml --replicates 1 --out words.csv")
    assert "decay_stateawake" in command(tmp_path, re.search(r"recoup fit .*", page)[0])

    model = tmp_path / "forgetting.py"
    model.write_text(model.read_text().replace("p if recalled else 1 - p", "1 - p if recalled else p"))
    assert "disagree" in command(tmp_path, "recoup check forgetting.py", code=1)


def test_the_starters_pass_their_checks_and_overwrite_nothing(tmp_path):
    command(tmp_path, "recoup new model")
    command(tmp_path, "recoup new study plans/first --model my_model.py")
    assert "Simulator and likelihood agree" in command(tmp_path, "recoup check plans/first.toml")
    (tmp_path / "my_model.py").write_text("mine")
    assert "exists" in command(tmp_path, "recoup new my_model.py", code=1)
    assert (tmp_path / "my_model.py").read_text() == "mine"


@pytest.mark.parametrize("name", MODELS)
def test_every_model_has_a_starter_study(tmp_path, name):
    new_study(tmp_path / "study.toml", name)
    assert recoup.Study.from_file(tmp_path / "study.toml").cells[0].generator.model is MODELS[name]


@pytest.mark.parametrize("name", ["rescorla_wagner", "signal_detection", "ex_gaussian", "discounting"])
def test_an_example_is_short_passes_its_checks_and_is_calibrated(name):
    path = ROOT / "examples" / f"{name}.py"
    assert len(path.read_text().splitlines()) < 40 or name != "rescorla_wagner"
    (found,) = recoup.check(f"{path}:{name}").sections.values()
    assert {finding.level for finding in found} == {"ok"}
    generate = {"model": find_model(str(path)), "design": {"trials": 150}, "truth": "prior"}
    (cell,) = recoup.Study(generate=generate).cells
    ranks = [
        fit_replicate(cell, "default", simulate_replicate(cell, 1, n)).values["rank"] for n in range(100)
    ]
    # A uniform rank has the SD 0.289, and its distance from 1/2 the mean 0.25 and the SD 0.144.
    assert np.abs(np.mean(ranks, axis=0) - 0.5).max() < 4 * 0.0289
    assert np.abs(np.abs(np.array(ranks) - 0.5).mean(axis=0) - 0.25).max() < 4 * 0.0144
