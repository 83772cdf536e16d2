"""One fit's exception, crash or hang costs that fit alone."""

import errno
import os

import pytest
import toy
import xarray as xr

import recoup
from recoup import RecoupError, RecoupWarning
from recoup.execution.resources import Resources

STUDY = toy.study(replicates=8)


@pytest.fixture(scope="module")
def healthy():
    return toy.compute(STUDY)[0]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raise", "ZeroDivisionError: the [bold]toy broke"),
        ("exit", "SystemExit: 3"),
        ("crash", "crashed with signal 11"),
        ("hang", "timed out after 3 s"),
        ("threads", "1 and 1"),
    ],
)
def test_a_fault_is_recorded_and_the_rest_finish(healthy, tmp_path, monkeypatch, fault, message):
    monkeypatch.setenv("TOY_FAULT", fault)
    cube, _ = toy.compute(STUDY, tmp_path, resources=Resources(1, timeout=3 if fault == "hang" else None))
    marked = healthy.truth.sel(parameter="mean", drop=True) > toy.MARKED_ABOVE
    assert 0 < marked.sum() < marked.size
    assert ((cube.status == "failed") == marked).all()
    xr.testing.assert_equal(cube.truth, healthy.truth)
    xr.testing.assert_equal(cube.estimate, healthy.estimate.where(~marked))
    failures = recoup.status(tmp_path).failures
    assert all(message in failure.message for failure in failures)
    assert [(failure.cell, failure.replicate) for failure in failures] == [
        (f"trials = {trials}", replicate) for (trials, replicate, _), bad in marked.to_series().items() if bad
    ]


def test_loading_a_large_library_is_no_hang(healthy, tmp_path, monkeypatch):
    for number in range(12):
        following = f"import slow_{number + 1}" * (number < 11)
        (tmp_path / f"slow_{number}.py").write_text(f"import time\ntime.sleep(0.3)\n{following}")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("TOY_FAULT", "import slow_0")
    xr.testing.assert_identical(toy.compute(STUDY, resources=Resources(1, timeout=3))[0], healthy)


def test_a_crash_on_a_dask_cluster_costs_only_its_fit(healthy, monkeypatch):
    monkeypatch.setenv("TOY_FAULT", "crash")
    monkeypatch.setattr("recoup.execution.resources.allocated_cpus", lambda: 2)
    cube, _ = toy.compute(STUDY, workers=2)
    xr.testing.assert_equal(cube.estimate, healthy.estimate.where(healthy.truth <= toy.MARKED_ABOVE))


def test_a_worker_with_other_code_is_refused(monkeypatch):
    monkeypatch.setattr("recoup.execution.runner.CODE_DIGEST", "of another version")
    with pytest.raises(RecoupError, match="a worker has another version of recoup"):
        toy.compute(STUDY)


def test_failures_stay_until_they_are_retried(healthy, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TOY_FAULT", "raise")
        broken, _ = toy.compute(STUDY, tmp_path)
    assert toy.compute(STUDY, tmp_path)[1] == 0
    cube, count = toy.compute(STUDY, tmp_path, retry_failed=True)
    assert count == (broken.status == "failed").sum()
    xr.testing.assert_identical(cube, healthy)
    assert not recoup.status(tmp_path).failures


def test_a_process_that_is_killed_once_is_no_failed_fit(healthy, tmp_path, monkeypatch):
    monkeypatch.setenv("TOY_FAULT", f"kill once {tmp_path / 'killed'}")
    xr.testing.assert_identical(toy.compute(STUDY)[0], healthy)
    assert (tmp_path / "killed").exists()


def test_a_study_in_which_every_fit_fails_stops_early_and_can_start_afresh(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TOY_FAULT", "raise")
        with pytest.raises(RecoupError, match=r"stopped early:\n.* × ZeroDivisionError"):
            toy.compute(toy.study(0.9, replicates=10_000), tmp_path)
        assert 50 <= recoup.status(tmp_path).total("failed") < 1000
        with pytest.raises(RecoupError, match="all 4 fits failed"):
            recoup.run(toy.study(0.9, replicates=2))
    assert (toy.compute(toy.study(0.9), tmp_path)[0].status != "failed").all()


def test_one_hopeless_cell_does_not_stop_the_others(monkeypatch):
    monkeypatch.setenv("TOY_FAULT", "raise")
    cube, _ = toy.compute(toy.study("level", grid={"level": [0.9, 0.1], "trials": [10]}, replicates=100))
    assert (cube.status == "failed").sum(["trials", "replicate", "fit"]).values.tolist() == [100, 0]


def test_a_damaged_part_is_redone(healthy, tmp_path):
    toy.compute(toy.study(replicates=3), tmp_path)
    for part in tmp_path.glob("parts/*"):
        part.write_bytes(part.read_bytes()[:100])
    with pytest.warns(RecoupWarning, match="is damaged"):
        cube, count = toy.compute(STUDY, tmp_path)
    assert count == 16
    xr.testing.assert_identical(cube, healthy)


def test_a_full_disk_leaves_a_folder_that_resumes(healthy, tmp_path, monkeypatch):
    def fsync(_):
        if any(tmp_path.glob("parts/.*")):
            raise OSError(errno.ENOSPC, "")

    toy.compute(toy.study(replicates=3), tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with pytest.raises(RecoupError, match="No space left on device"):
            toy.compute(STUDY, tmp_path)
    cube, count = toy.compute(STUDY, tmp_path)
    assert count == 10
    xr.testing.assert_identical(cube, healthy)
