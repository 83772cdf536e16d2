import numpy as np
import pytest
import xarray as xr
from normal_mean import generate

import recoup
from recoup import RecoupError, analysis

STUDY = {
    "seed": 1,
    "replicates": 500,
    "generate": generate(),
    "grid": {"trials": [1, 10, 400]},
    "fit": {"a": {"method": "mle", "starts": 1, "hypotheses": {"above": "mu > 0"}}},
    "precision": {"mcse": {"bias(mu)": 0.02}},
}


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    folder = tmp_path_factory.mktemp("precise")
    return recoup.run(STUDY, folder, workers=1), folder


def test_each_cell_runs_until_it_is_precise_or_capped(ran):
    table = analysis.measure(ran[0], "bias")
    capped, needed, least = table["planned"]
    assert (capped, least) == (500, 50)
    assert needed == pytest.approx(0.1 / 0.02**2, rel=0.4)
    assert (table["mcse"] <= 0.02).tolist() == [False, True, True]
    assert table["used"].equals(table["planned"])
    assert not table[["pending", "failed", "flagged"]].any(axis=None)


def test_every_output_counts_the_planned_fits(ran, tmp_path):
    cube, folder = ran
    total = int((cube["status"] == "ok").sum())
    status = recoup.status(folder)
    assert (status.total("ok"), status.total("pending")) == (total, 0)
    assert recoup.export(folder, tmp_path / "all.csv") == total
    page = (folder / "report.html").read_text()
    for sentence in (
        f"{total} of {total} planned",
        "50 to 500 data sets",
        "1 cell(s) stopped at the cap",
        "No fit failed",
    ):
        assert sentence in page


def test_the_result_depends_neither_on_workers_nor_on_what_is_stored(ran, tmp_path):
    recoup.run({**STUDY, "precision": None}, tmp_path, replicates=120, workers=1)
    xr.testing.assert_equal(recoup.run(STUDY, tmp_path, workers=2), ran[0])


def test_a_rate_of_one_is_not_taken_for_exact():
    certain = {**STUDY, "grid": {"trials": [400]}, "precision": {"mcse": {"power(above)": 0.005}}}
    cube = recoup.run(certain, workers=1)
    assert np.all(cube["hypothesis_accepted"] == 1)
    assert cube.sizes["replicate"] >= 1.96 / (2 * 0.005) - 1.96**2  # Wilson's half width is 1.96 errors


def test_shards_and_unknown_names_are_refused(tmp_path):
    with pytest.raises(RecoupError, match="a shard cannot tell"):
        recoup.run(STUDY, tmp_path, shard="1/2")
    with pytest.raises(RecoupError, match="unknown hypothesis 'abov'"):
        recoup.run({**STUDY, "precision": {"mcse": {"power(abov)": 0.01}}})
