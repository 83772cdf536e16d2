"""Runs that are killed at random moments, then resumed, equal an unbroken run."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import toy
import xarray as xr

import recoup
from recoup.execution.resources import Shard

STUDY = toy.study(replicates=100)
SCRIPT = """
import sys, recoup, toy
recoup.run(toy.study(replicates=100), sys.argv[1], workers=int(sys.argv[2]), shard=sys.argv[3] or None)
"""


@pytest.fixture(scope="module")
def unbroken():
    return toy.compute(STUDY)[0]


def start(out, workers=1, shard="", pause=0.02):
    command = [sys.executable, "-c", SCRIPT, str(out), str(workers), shard]
    environment = toy.python_environment(TOY_PAUSE=str(pause * workers))
    return subprocess.Popen(command, env=environment, start_new_session=True)


def kill(process):
    os.killpg(process.pid, signal.SIGKILL)
    assert process.wait() == -signal.SIGKILL


def test_twenty_killed_runs_resume_to_the_same_numbers(unbroken, tmp_path):
    """The moments follow the folder's progress, so they spread over a run on a machine of any speed."""
    landmarks = ["history"] * 3 + ["parts"] * 14 + ["cube.nc"] * 3
    waits = {"history": 0.1, "parts": 2.5, "cube.nc": 0.1}
    shares = np.random.default_rng(1).uniform(size=20)

    def kill_and_resume(attempt):
        out, landmark = tmp_path / str(attempt), landmarks[attempt]
        process = start(out, workers=1 + attempt % 2, pause=0.02 * (landmark == "parts"))
        toy.wait_until((out / landmark).exists)
        time.sleep(shares[attempt] * waits[landmark])
        kill(process)
        return toy.compute(STUDY, out)

    with ThreadPoolExecutor(3) as threads:
        cubes, counts = zip(*threads.map(kill_and_resume, range(20)))
    for cube in cubes:
        xr.testing.assert_identical(cube, unbroken)
    assert sum(0 < count < 200 for count in counts) >= 7


def test_killed_shards_show_true_counts_and_resume_under_another_n(unbroken, tmp_path):
    shards = [start(tmp_path, shard=f"{number}/3", pause=0.15) for number in (1, 2, 3)]
    toy.wait_until(lambda: len(list(tmp_path.glob("parts/*.npz"))) >= 4)
    for process in shards:
        kill(process)
    pending = recoup.status(tmp_path).total("pending")
    assert 0 < pending < 200
    assert (recoup.load(tmp_path).status == "pending").sum() == pending
    assert sum(toy.compute(STUDY, tmp_path, shard=Shard(number, 2))[1] for number in (1, 2)) == pending
    xr.testing.assert_identical(recoup.load(tmp_path), unbroken)


def test_two_runs_on_one_folder(unbroken, tmp_path):
    runs = [start(tmp_path, pause=0.005) for _ in range(2)]
    assert [process.wait() for process in runs] == [0, 0]
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "cube.nc"), unbroken)


def test_a_killed_client_leaves_no_process_and_listened_on_loopback_only(tmp_path):
    process = start(tmp_path, workers=2, pause=0.1)
    toy.wait_until((tmp_path / "parts").exists)
    children = psutil.Process(process.pid).children()
    addresses = toy.listening_addresses(process.pid)
    process.kill()
    process.wait()
    assert set(addresses) <= {"127.0.0.1"}
    assert children

    def is_gone(child):
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    toy.wait_until(lambda: all(map(is_gone, children)), seconds=20)
