import os
import subprocess
import sys

import pytest

from recoup.numerics.compile import compiled

MODEL = """
import numpy as np
from helper import scaled
from recoup.models import kernels, simulating, templates
from recoup.models.model import Column, Model, Parameter

def log_likelihood(data, m):
    return scaled(data.x[0] * m)

def simulate(rng, design, m):
    return np.full(design.trials, scaled(m))

model = Model("tiny", parameters=[Parameter("m", "normal(0, 1)")], columns=[Column("x")],
              simulate=simulate, log_likelihood=log_likelihood)
value, slope = kernels.bind(model, [{"x": np.ones(1)}]).gradients([[5.0]])
columns = simulating.simulate(model, np.random.default_rng(0), {"trials": 1}, {"m": 5})
print(value[0], slope[0, 0], columns["x"][0])
"""

TINY = """
from recoup.numerics.compile import compiled

@compiled
def double(x):
    return 2 * x

print(double(21), sum(double.stats.cache_hits.values()))
"""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RECOUP_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def run(folder, script, copies=1):
    (folder / "script.py").write_text(script)
    command = [sys.executable, "-B", os.fspath(folder / "script.py")]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(copies)]
    outputs = [process.communicate()[0].split() for process in processes]
    assert [process.returncode for process in processes] == [0] * copies
    return outputs


def double(x):
    return 2 * x


def test_eight_cold_starts_leave_one_sound_entry(tmp_path, cache):
    assert [value for value, _ in run(tmp_path, TINY, copies=8)] == ["42"] * 8
    assert len(list(cache.iterdir())) == 1
    assert run(tmp_path, TINY) == [["42", "1"]]


@pytest.mark.parametrize("kept", [0, 10, 500])
def test_a_truncated_entry_is_rebuilt(cache, kept):
    compiled(double)(1)
    (entry,) = cache.iterdir()
    entry.write_bytes(entry.read_bytes()[:kept])
    for hits in (0, 1):
        function = compiled(double)
        assert (function(21), sum(function.stats.cache_hits.values())) == (42, hits)


def test_a_cache_that_cannot_be_written_costs_nothing_but_time(cache):
    cache.write_text("a file, where the folder should be")
    assert compiled(double)(21) == 42


def test_an_edit_to_a_helper_in_another_file_is_noticed(tmp_path, cache):
    for factor in (2.0, 3.0):
        (tmp_path / "helper.py").write_text(f"def scaled(x):\n    return {factor} * x\n")
        assert run(tmp_path, MODEL) == [[str(5 * factor), str(factor), str(5 * factor)]]
