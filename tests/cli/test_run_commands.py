import os
import signal
import subprocess
import sys

import pandas as pd
import pytest
import toy
import xarray as xr

import recoup

STUDY = """
title = "[/bold] :smile: times"
seed = 3
replicates = 10
[generate]
model = "exponential"
truth = { w = "uniform(0.5, 2)" }
[grid]
trials = [20, 60]
"""


@pytest.fixture
def start(tmp_path):
    (tmp_path / "my study.toml").write_text(STUDY)
    options = {"cwd": tmp_path, "env": toy.python_environment(), "text": True, "start_new_session": True}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return lambda *words: subprocess.Popen([sys.executable, "-m", "recoup", *words], **options, **pipes)


@pytest.fixture
def cli(start):
    def call(*words, code=0):
        process = start(*words)
        out, err = process.communicate(timeout=600)
        assert process.returncode == code, err
        assert "Traceback" not in err
        return err if code else out

    return call


def test_shards_status_report_and_export(cli, tmp_path):
    out = "runs/my study"
    assert "[/bold] :smile: times" in cli("run", "my study.toml", "--shard", "1/2")
    assert not (tmp_path / out / "report.html").exists()
    status = cli("status", out)
    assert "partial, 10 of 20 fits done" in status
    assert "replicates 2, 4, 6, 8, 10" in status
    assert "partial: 10 of 20" in cli("report", out)
    assert f"Report: {out}/report.html" in cli("run", "my study.toml", "--shard", "2/2")
    assert "Wrote 20 rows" in cli("export", out, "table.csv")
    table = pd.read_csv(tmp_path / "table.csv", converters={"estimate": float})
    cube = xr.load_dataset(tmp_path / out / "cube.nc")
    assert table.estimate.tolist() == cube.estimate.values.ravel().tolist()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_keeps_its_results(start, tmp_path, stop):
    process = start("run", "my study.toml", "--out", "out", "--replicates", "100000")
    toy.wait_until(lambda: any(tmp_path.glob("out/parts/*.npz")))
    os.killpg(process.pid, stop)
    _, err = process.communicate(timeout=60)
    assert process.returncode == 130
    assert "the same command continues" in err
    assert "Traceback" not in err
    status = recoup.status(tmp_path / "out")
    assert status.total("ok") > 0
    assert status.total("failed") == 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["run", "absent.toml"], "absent.toml"),
        (["run", "my study.toml", "--shard", "3"], "I/N"),
        (["run", "my study.toml", "--out", "my study.toml"], "cannot write"),
        (["run", "my study.toml", "--scheduler", "nonsense://127.0.0.1"], "cannot connect"),
        (["status", "[red]absent"], "[red]absent does not exist"),
        (["report", "."], "has no readable study.json"),
        (["export", ".", "my study.toml"], "must end in .csv"),
        (["cluster-file", "slrum"], "Did you mean 'slurm'"),
    ],
)
def test_mistakes_get_a_message(cli, tmp_path, words, message):
    assert message in cli(*words, code=1)
    assert (tmp_path / "my study.toml").read_text() == STUDY


def test_cluster_files_are_printed(cli):
    assert "--shard" in cli("cluster-file", "slurm-array")


def test_help_loads_no_heavy_library():
    script = "import sys, recoup.cli; print(sorted({'numpy', 'numba', 'distributed'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", script], env=toy.python_environment()) == b"[]\n"
