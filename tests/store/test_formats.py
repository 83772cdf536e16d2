"""Results that each format's first release wrote. The folders are never regenerated."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import recoup
from recoup.workflows.report import rebuild_report


@pytest.fixture(params=sorted(Path(__file__).parent.glob("format_*")), ids=lambda path: path.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


@pytest.mark.parametrize("lost", ["cube.nc", "parts"])
def test_stored_results_open_whole(stored, tmp_path, lost):
    if lost == "parts":
        shutil.rmtree(stored / lost)
        (stored / "study.json").unlink()
    else:
        (stored / lost).unlink()
    cube = rebuild_report(stored)
    for table in ("parameters", "hypotheses"):
        recoup.export(cube, tmp_path / "now.csv", table=table)
        then = pd.read_csv(stored / f"{table}.csv")
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "now.csv")[then.columns], then)
    assert (stored / "tables" / "means.csv").is_file()
