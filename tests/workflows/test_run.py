import asyncio
import dataclasses
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import psutil
import pytest
import toy
import xarray as xr
from distributed import Client, LocalCluster

import recoup
from recoup import RecoupError, RecoupWarning
from recoup.execution import pools, resources
from recoup.execution.resources import Resources, Shard
from recoup.execution.runner import Runner
from recoup.store.cube import write_cube
from recoup.workflows.merge import merge

STUDY = toy.study()


@pytest.fixture(scope="module")
def cube():
    return recoup.run(STUDY, workers=1)


def test_the_estimates_are_the_conjugate_posterior(cube):
    assert (cube.status == "ok").all()
    sd = (cube.trials + 1 / 10**2) ** -0.5
    # An ESS of 400 gives each SD within 3.5%, and these are means of 20.
    np.testing.assert_allclose((cube.sd / sd).mean("replicate"), 1, atol=0.035)
    assert abs(((cube.estimate - cube.truth) / sd).std() - 1) < 4 / np.sqrt(2 * 40)


def test_two_workers_inside_an_event_loop_give_the_same_cube_and_leave_nothing(cube, tmp_path, monkeypatch):
    async def notebook_cell():
        return recoup.run(STUDY, workers=2)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(resources, "allocated_cpus", lambda: 2)
    before = set(psutil.Process().children())
    xr.testing.assert_identical(asyncio.run(notebook_cell()), cube)
    assert not list(tmp_path.iterdir())
    assert set(psutil.Process().children()) <= before


def test_a_model_in_an_unguarded_script_runs_on_two_workers(cube, tmp_path):
    script = (
        Path(toy.__file__).read_text() + "import recoup; recoup.run(study(), workers=2).to_netcdf('c.nc')"
    )
    (tmp_path / "script.py").write_text(script)
    subprocess.run([sys.executable, "script.py"], cwd=tmp_path, env=toy.python_environment(), check=True)
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "c.nc"), cube)


def test_an_existing_cluster_is_used_and_left_running(cube, tmp_path):
    """Its worker cannot import the model's module, as on a node that shares no disk."""
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, **options) as cluster, Client(cluster, set_as_default=False) as client:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        command += ["--no-nanny", "--nthreads=2", "--host=127.0.0.1", "--dashboard-address=127.0.0.1:0"]
        environment = toy.python_environment(PYTHONPATH=str(Path(recoup.__file__).parents[1]))
        worker = subprocess.Popen(command, cwd=tmp_path, env=environment, stderr=subprocess.DEVNULL)
        try:
            xr.testing.assert_identical(recoup.run(STUDY, client=client), cube)
            xr.testing.assert_identical(recoup.run(STUDY, client=cluster.scheduler_address), cube)
            assert client.submit(abs, -1).result() == 1
            assert not psutil.Process(worker.pid).children()
        finally:
            worker.kill()
            worker.wait()


def test_a_cluster_of_ours_speaks_only_tls():
    with pools.own_cluster(threads=1, host="127.0.0.1") as client:
        addresses = [client.scheduler.address, *client.nthreads()]
        assert [address.rpartition(":")[0] for address in addresses] == ["tls://127.0.0.1"] * 2
        assert client.security.require_encryption


def test_more_replicates_cells_and_fits_compute_only_what_is_new(cube, tmp_path, recwarn):
    assert toy.compute(toy.study(replicates=5, grid={"trials": [40]}), tmp_path)[1] == 5
    extended, count = toy.compute(STUDY, tmp_path)
    assert count == 35
    xr.testing.assert_identical(extended, cube)
    wider, count = toy.compute(toy.study(fit={"point": {"method": "mle"}, "first": {}}), tmp_path)
    assert count == 40
    xr.testing.assert_equal(wider.estimate.sel(fit="first"), cube.estimate.sel(fit="first"))
    fewer, count = toy.compute(toy.study(replicates=3), tmp_path)
    assert count == 0
    xr.testing.assert_equal(fewer, cube.isel(replicate=slice(3)))
    assert not [warning for warning in recwarn if warning.category is RecoupWarning]


def steeper_log_likelihood(data, mean):
    return 2 * (data.total * mean - 0.5 * data.count * mean * mean)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (
            {"fit": {"first": {"priors": {"mean": "normal(0, 0.1)"}}}},
            r"mean in fit 'first' was .*10.* now .*0\.1",
        ),
        (
            {"model": dataclasses.replace(toy.MODEL, log_likelihood=steeper_log_likelihood)},
            r"model\S* in fit 'first' was",
        ),
        ({"seed": 8}, "seed was 7 and is now 8"),
    ],
)
def test_a_change_is_named_and_old_results_are_neither_used_nor_lost(cube, tmp_path, change, named):
    toy.compute(STUDY, tmp_path)
    with pytest.warns(RecoupWarning, match=named):
        changed, count = toy.compute(toy.study(**change), tmp_path)
    assert count == 40
    assert (changed.estimate != cube.estimate).all()
    assert recoup.status(tmp_path).other_results == 40
    with pytest.warns(RecoupWarning, match="has changed"):
        restored, count = toy.compute(STUDY, tmp_path)
    assert count == 0
    xr.testing.assert_identical(restored, cube)


def test_a_study_without_a_seed_gets_one_that_its_folder_keeps(tmp_path):
    unseeded = toy.study(seed=None, replicates=2)
    first, _ = toy.compute(unseeded, tmp_path)
    again, count = toy.compute(unseeded, tmp_path)
    assert (count, again.seed) == (0, first.seed)
    assert Runner().plan(unseeded).seed != first.seed
    assert Runner().plan(unseeded, sharded=True).seed == Runner().plan(unseeded, sharded=True).seed


def test_a_study_and_its_extension_run_on_one_set_of_workers(cube):
    with Runner(resources=Resources(workers=1)) as runner:
        assert runner.compute(toy.study(replicates=3, grid={"trials": [40]})) == 3
        processes = psutil.Process().children()
        done = runner.cube(STUDY).status.to_series().loc[lambda status: status != "pending"]
        assert list(done.index) == [(40, replicate, "first") for replicate in (1, 2, 3)]
        assert runner.compute(STUDY) == 37
        assert psutil.Process().children() == processes
        xr.testing.assert_identical(runner.cube(STUDY), cube)


def test_shards_in_separate_folders_merge(cube, tmp_path):
    folders = [tmp_path / name for name in "abc"]
    counts = [toy.compute(STUDY, out, shard=Shard(i, 3))[1] for i, out in enumerate(folders, 1)]
    assert counts == [14, 13, 13]
    merge(tmp_path / "all", folders)
    xr.testing.assert_identical(recoup.load(tmp_path / "all"), cube)
    Runner(tmp_path / "other").plan(toy.study(seed=8))
    with pytest.raises(RecoupError, match="different studies: seed was 7 and is now 8"):
        merge(tmp_path / "all", [tmp_path / "other"])


def test_a_folder_with_only_a_cube_is_not_merged_as_if_empty(cube, tmp_path):
    toy.compute(STUDY, tmp_path / "a")
    write_cube(cube, tmp_path / "a" / "cube.nc")
    shutil.rmtree(tmp_path / "a" / "parts")
    with pytest.raises(RecoupError, match="a cube but no parts"):
        merge(tmp_path / "all", [tmp_path / "a"])


def test_a_folder_holds_no_pickle_and_no_label_leaves_it(tmp_path):
    out = tmp_path / "a" / "b" / "out"
    cube = recoup.run(toy.study(title="../../title", fit={"../../fit": {}}), out, replicates=5)
    assert all(out in path.parents for path in tmp_path.rglob("*") if path.is_file())
    xr.testing.assert_identical(xr.load_dataset(out / "cube.nc"), cube)
    assert (out / "report.html").exists()
    for part in out.glob("parts/*"):
        assert zipfile.is_zipfile(part)
        with np.load(part, allow_pickle=False) as arrays:
            assert {array.dtype.kind for array in arrays.values()} == {"u", "i", "f"}


def test_workers_follow_the_allocation(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    with Resources().open("default", None, 100) as pool:
        assert pool.workers == 1
    with pytest.warns(RecoupWarning, match="not 8"), Resources(8).open("greedy", None, 100) as pool:
        assert pool.workers == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"workers": 0}, "workers must be"),
        ({"workers": 1, "cluster": "c.yaml"}, "either workers or a cluster file"),
        ({"cluster": "missing.yaml"}, "missing.yaml: No such file"),
        ({"shard": "0/4"}, "I from 1 to N"),
        ({"shard": "5/4"}, "I from 1 to N"),
        ({"timeout": -1}, "timeout must be"),
        ({"replicates": 10**12}, "replicates"),
    ],
)
def test_mistakes_come_before_any_work(tmp_path, arguments, message):
    with pytest.raises(RecoupError, match=message):
        recoup.run(STUDY, tmp_path / "out", **arguments)
    assert not (tmp_path / "out").exists()
