"""Real files as their owners saved them, against what pandas reads when told each file's form."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal


@pytest.fixture
def files(shared):
    return shared / "field-files"


def test_conditions_in_file_names(read, refusal, files):
    paths = sorted(files.glob("George*.txt"))
    expected = pd.concat(pd.read_csv(path, sep="\t") for path in paths)
    burst = {"burst": "cash == 0"}
    assert "no column 'burst'" in refusal(paths, "balloons")
    assert "percentages" in refusal(paths, "known risk", derive=burst, columns={"p_burst": "prob."})
    columns = read(paths, "known risk", derive={**burst, "p_burst": "prob. / 100"}).columns
    assert_array_equal(columns["burst"], expected["cash"] == 0)
    assert_allclose(columns["p_burst"], expected["prob."] / 100)
    assert columns["file"][::90].tolist() == ["GeorgeDrunk", "GeorgeSober", "GeorgeTipsy"]


def test_rows_wider_than_the_header(refusal, files):
    assert "bart-11111.csv, line 2: the row has" in refusal(files / "bart-11111.csv", "balloons")


def test_outliers_and_a_response_that_is_not_accuracy(read, refusal, files):
    path = files / "rr98.csv"
    assert "Found: 'dark', 'light'" in refusal(path)
    assert "Found: '1', '2'" in refusal(path, columns={"response": "response_num"})
    expected = pd.read_csv(path).query("not outlier")
    columns = read(path, columns={"response": "correct"}, where=["not outlier"]).columns
    assert_array_equal(columns["response"], expected["correct"])
    assert_allclose(columns["rt"], expected["rt"])


def test_milliseconds(read, refusal, files):
    path, columns = files / "pebl_simon_example-data.csv", {"response": "corr"}
    assert "--milliseconds" in refusal(path, columns=columns)
    assert_allclose(
        read(path, columns=columns, milliseconds=True).columns["rt"], pd.read_csv(path)["rt"] / 1000
    )


@pytest.mark.parametrize(
    ("name", "model", "mapping"),
    [
        ("bart_exampleData.txt", "balloons", {"burst": "explosion"}),
        ("cavanagh_theta_nn.csv", "choices", {}),
        ("real_m333.csv", "pauses", {}),
        ("real_r_times.csv", "pauses", {}),
    ],
)
def test_plain_files(read, files, name, model, mapping):
    expected = pd.read_csv(files / name, sep="\t" if name.endswith("txt") else ",")
    for column, values in read(files / name, model, columns=mapping).columns.items():
        assert_allclose(values, expected[mapping.get(column, column)])
