"""Studies on a real SLURM."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import toy
import xarray as xr
import yaml

import recoup
from recoup.execution.resources import Resources

EXAMPLES = Path(__file__).parents[2] / "dask_config"
STUDY = """
seed = 5
replicates = 40
[generate]
model = "exponential"
truth = { w = "uniform(0.5, 2)" }
[grid]
trials = [20, 60]
"""


@pytest.fixture
def cluster_file(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", toy.python_environment()["PYTHONPATH"])

    def write(jobs=2, **settings):
        content = yaml.safe_load((EXAMPLES / "slurm.yaml").read_text())
        content["recoup"]["jobs"] = jobs
        content["jobqueue"]["slurm"] |= {
            "cores": 1,
            "memory": "1GB",
            "scheduler-options": {"host": "127.0.0.1"},
            "worker-extra-args": ["--host", "127.0.0.1"],
            "shared-temp-directory": str(tmp_path / "my keys; $(true)"),
            **settings,
        }
        (tmp_path / "slurm.yaml").write_text(yaml.safe_dump(content))
        return tmp_path / "slurm.yaml"

    return write


def test_cancelled_jobs_are_replaced_and_the_numbers_equal_a_local_run(
    slurm, cluster_file, tmp_path, monkeypatch
):
    study, out = toy.study(replicates=150), tmp_path / "100% of my results"
    local, _ = toy.compute(study)
    monkeypatch.setenv("TOY_PAUSE", "0.06")

    def cancel_midway():
        toy.wait_until(lambda: any(out.glob("parts/*.npz")) and len(slurm.jobs("RUNNING")) == 2)
        toy.wait_until(
            lambda: all("Registered to" in path.read_text() for path in sorted(out.glob("logs/*/*"))[:2])
        )
        keys = list(tmp_path.glob("my keys*/*/*.pem"))
        assert keys
        assert all(path.stat().st_mode & 0o077 == 0 for path in keys)
        assert len(slurm.jobs("PENDING")) == 1  # the node has no room for it, and it is not taken for dead
        slurm.ask("scancel", *slurm.jobs("RUNNING"))
        return recoup.status(out).total("pending")

    with ThreadPoolExecutor(1) as thread:
        pending_at_cancel = thread.submit(cancel_midway)
        with pytest.warns(recoup.RecoupWarning, match="ended early") as caught:
            cube, _ = toy.compute(study, out, resources=Resources(cluster=cluster_file(jobs=3)))
    assert pending_at_cancel.result() > 0
    xr.testing.assert_identical(cube, local)
    assert len(caught) == 2
    assert "tls://127.0.0.1" in next(out.glob("logs/*/worker-1.log")).read_text()
    assert not slurm.jobs()
    assert not list(tmp_path.glob("my keys*/*"))


def test_workers_are_replaced_before_their_wall_time(slurm, cluster_file, tmp_path, monkeypatch, recwarn):
    study = toy.study(replicates=60)
    local, _ = toy.compute(study)
    monkeypatch.setenv("TOY_PAUSE", "0.15")  # 18 s in all, and a worker retires after 17 at most
    resources = Resources(cluster=cluster_file(jobs=1, walltime="0:20"))
    cube, _ = toy.compute(study, tmp_path / "out", resources=resources)
    xr.testing.assert_identical(cube, local)
    assert "worker-lifetime-reached" in next(tmp_path.glob("out/logs/*/worker-1.log")).read_text()
    assert not [warning for warning in recwarn if warning.category is recoup.RecoupWarning]


def start_recoup(folder, *arguments):
    (folder / "study.toml").write_text(STUDY)
    command = [sys.executable, "-m", "recoup", "run", "study.toml", *map(str, arguments)]
    return subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True)


def test_a_terminated_run_cancels_its_running_and_queued_jobs(slurm, cluster_file, tmp_path):
    process = start_recoup(tmp_path, "--cluster", cluster_file(jobs=3), "--replicates", 100_000)
    toy.wait_until(lambda: slurm.jobs("RUNNING") and len(slurm.jobs()) == 3)
    process.terminate()
    assert "Traceback" not in process.communicate(timeout=120)[1]
    assert process.returncode == 130
    assert not slurm.jobs()


def test_a_prologue_that_exits_stops_the_run_and_shows_the_log(slurm, cluster_file, tmp_path):
    prologue = {"job-script-prologue": ["echo no module named python/9 >&2", "exit 1"]}
    process = start_recoup(tmp_path, "--cluster", cluster_file(**prologue))
    _, errors = process.communicate(timeout=300)
    assert process.returncode == 1
    assert "no module named python/9" in errors.partition("Error: no worker job starts")[2]
    assert "Traceback" not in errors
    assert not slurm.jobs()


def test_a_refused_job_shows_what_slurm_said(slurm, cluster_file):
    with pytest.raises(recoup.RecoupError, match="invalid partition specified: nowhere"):
        toy.compute(toy.study(), resources=Resources(cluster=cluster_file(queue="nowhere")))


def test_the_array_script_equals_a_local_run(slurm, cluster_file, tmp_path):
    (tmp_path / "study.toml").write_text(STUDY)
    local, _ = toy.compute(recoup.Study.from_file(tmp_path / "study.toml"))
    options = ["--wait", "--array=0-1", "--cpus-per-task=1"]
    subprocess.run(
        ["sbatch", *options, EXAMPLES / "slurm-array.sh", "study.toml", "my results"],
        cwd=tmp_path,
        env={**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"},
        check=True,
        timeout=600,
    )
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "my results" / "cube.nc"), local)
    assert (tmp_path / "my results" / "report.html").exists()
