import csv
import errno
import os

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from recoup import RecoupError
from recoup.store import parts
from recoup.store.blocks import pack
from recoup.store.cube import build_cube, load_cube, write_cube
from recoup.store.folder import Folder
from recoup.store.records import Record
from recoup.store.table import write_table


def record(status="ok", message="", **estimates):
    names, values = tuple(estimates), np.array(list(estimates.values()), float)
    labels = {"parameter": names, "other_parameter": names}
    numbers = {"estimate": values, "correlation": np.subtract.outer(values, values), "loglik": values.sum()}
    return Record(status, message, "nuts", labels, numbers)


def failure(*names, message="broke"):
    return Record("failed", message, labels={"parameter": names}, values={"truth": np.ones(len(names))})


RESULTS = [
    ("0/a", 1, record(x=1, y=2)),
    ("0/a", 2, failure("x", "y")),
    ("0/a", 3, record("low_ess", "few draws", x=3, y=5)),
    ("0/b", 1, record(z=7, x=11)),
    ("1/a", 2, record(x=13, y=17)),
    ("1/a", 4, record(beyond=1)),
    ("stale", 1, record(old=1)),
]


@pytest.fixture(scope="module")
def plan(plan_of):
    return plan_of({"alpha, mu": [[5, 10], [7.5, 15]]}, fits=("a", "b"))


@pytest.fixture(scope="module")
def cube(plan):
    return build_cube(plan, pack(RESULTS))


def test_values_land_under_their_labels(cube):
    first = cube.sel(alpha_mu="5, 10", replicate=1)
    assert list(cube.parameter) == ["x", "y", "z"]
    np.testing.assert_array_equal(first.estimate, [[1, 2, np.nan], [11, np.nan, 7]])
    assert first.correlation.sel(fit="b", parameter="z", other_parameter="x") == -4
    assert cube.status.values[0].tolist() == [["ok", "ok"], ["failed", "pending"], ["low_ess", "pending"]]
    assert cube.fitted.values[0].tolist() == [[True, True, False], [True, False, True]]
    assert cube.alpha.values.tolist() == [5, 7.5]
    assert cube.estimate.dims == ("alpha_mu", "replicate", "fit", "parameter")
    assert "sd" not in cube


@given(st.permutations(RESULTS + RESULTS[:3]), st.integers(1, 9))
def test_the_cube_does_not_depend_on_order_parts_or_duplicates(plan, cube, results, cut):
    stored = [parts.encode(pack(some)) for some in (results[:cut], results[cut:])]
    blocks = [block for content in stored for block in parts.decode(content)]
    xr.testing.assert_identical(build_cube(plan, blocks), cube)


@pytest.mark.parametrize("order", [1, -1])
def test_a_failure_gives_way_to_a_result(plan, order):
    blocks = pack([("0/a", 1, failure("x")), ("0/a", 1, record(x=2))])[::order]
    first = build_cube(plan, blocks).isel(alpha_mu=0, replicate=0, fit=0, parameter=0)
    assert (first.status, first.message, first.estimate) == ("ok", "", 2)


@pytest.mark.parametrize("grid", [{}, {"on": [True, False], "cor(a,b)": [0.5, "uniform(0, 1)"]}])
@pytest.mark.parametrize("results", [[], [("0/a", 1, failure("x", message="é\0\ud800\n" + "long" * 900))]])
def test_plain_xarray_reads_what_was_written(plan_of, tmp_path, grid, results):
    cube = build_cube(plan_of(grid), pack(results))
    write_cube(cube, tmp_path / "cube.nc")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "cube.nc"), cube)


def test_a_cube_that_is_open_elsewhere_is_replaced_whole(plan, cube, tmp_path, monkeypatch):
    monkeypatch.setenv("HDF5_USE_FILE_LOCKING", "TRUE")
    write_cube(cube, tmp_path / "cube.nc")
    with xr.open_dataset(tmp_path / "cube.nc") as held:
        write_cube(empty := build_cube(plan, []), tmp_path / "cube.nc")
        xr.testing.assert_identical(held, cube)
    xr.testing.assert_identical(load_cube(Folder(tmp_path)), empty)


def test_a_full_disk_leaves_the_old_cube(plan, cube, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "")

    write_cube(cube, tmp_path / "cube.nc")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(RecoupError, match="No space left on device"):
        write_cube(build_cube(plan, []), tmp_path / "cube.nc")
    assert [path.name for path in tmp_path.iterdir()] == ["cube.nc"]
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "cube.nc"), cube)


def exported(cube, folder, *what):
    count = write_table(cube, folder / "table.csv", *what)
    with (folder / "table.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert count == len(rows)
    return rows


def test_the_export_has_the_fitted_parameters_of_fits_that_ran(cube, tmp_path, monkeypatch):
    monkeypatch.setattr("recoup.store.table._ROWS_AT_ONCE", 5)
    rows = exported(cube, tmp_path)
    assert ",".join(rows[0]) == (
        "alpha,mu,replicate,fit,parameter,truth,estimate,median,sd,lower,upper,rank,ess,loglik,bic,status"
    )
    shown = ("alpha", "replicate", "fit", "parameter", "truth", "estimate", "loglik", "status")
    assert [",".join(row[name] for name in shown) for row in rows] == [
        "5,1,a,x,,1,3,ok",
        "5,1,a,y,,2,3,ok",
        "5,1,b,x,,11,18,ok",
        "5,1,b,z,,7,18,ok",
        "5,2,a,x,1,,,failed",
        "5,2,a,y,1,,,failed",
        "5,3,a,x,,3,8,low_ess",
        "5,3,a,y,,5,8,low_ess",
        "7.5,2,a,x,,13,30,ok",
        "7.5,2,a,y,,17,30,ok",
    ]


@pytest.mark.parametrize(
    ("chosen", "estimates"),
    [
        ({"fit": "b"}, ["11", "7"]),
        ({"alpha_mu": "7.5, 15"}, ["13", "17"]),
        ({"parameter": "x", "replicate": 1}, ["1", "11"]),
    ],
)
def test_a_selection_is_exported(cube, tmp_path, chosen, estimates):
    rows = exported(cube.sel(chosen), tmp_path)
    assert [row["estimate"] for row in rows] == estimates
    assert all(row[name] == str(value) for row in rows for name, value in chosen.items())


def test_joined_names_that_contain_each_other_keep_their_order(plan_of, tmp_path):
    cube = build_cube(plan_of({"n_control, trials, n": [[1, 2, 3]]}), pack([("0/a", 1, record(x=1))]))
    first = list(exported(cube, tmp_path)[0].items())[:3]
    assert first == [("n_control", "1"), ("trials", "2"), ("n", "3")]


def test_the_export_keeps_text_as_text(plan_of, tmp_path):
    labels = ["=1+1", "@x", " -cmd", "-1.5", 'a,"b"\nc']
    plan = plan_of({"cor(a,b)": labels}, fits=("+f",), replicates=1)
    rows = exported(build_cube(plan, pack((f"{i}/+f", 1, record(x=-1)) for i in range(5))), tmp_path)
    assert [row["cor(a,b)"] for row in rows] == ["'=1+1", "'@x", "' -cmd", "-1.5", 'a,"b"\nc']
    assert (rows[0]["fit"], rows[0]["estimate"]) == ("'+f", "-1")


def test_subjects_are_exported_for_the_cells_that_have_them(plan_of, tmp_path):
    def subjects(count):
        labels = {"subject": tuple("123"[:count]), "subject_parameter": ("v",)}
        return Record("ok", labels=labels, values={"subject_estimate": np.arange(count)[:, None]})

    blocks = pack([("0/a", 1, subjects(1)), ("0/a", 2, failure("x")), ("1/a", 1, subjects(2))])
    cube = build_cube(plan_of({"subjects": [1, 2]}), blocks)
    shown = ("subjects", "replicate", "subject", "parameter", "estimate", "status")
    assert [",".join(row[name] for name in shown) for row in exported(cube, tmp_path, "subjects")] == [
        "1,1,1,v,0,ok",
        "1,2,1,v,,failed",
        "2,1,1,v,0,ok",
        "2,1,2,v,1,ok",
    ]
    with pytest.raises(RecoupError, match="no hypotheses"):
        exported(cube, tmp_path, "hypotheses")
