import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from recoup.data import tables

SAME_TRIALS = {
    "clean": "rt,response\n0.48,1\n1.25,0\n",
    "tabs": "rt\tresponse\n0.48\t1\n1.25\t0",
    "decimal commas": "rt;response\n0,48;1\n1,250;0\n",
    "quoted decimal commas": 'rt,response\n"0,48",1\n"1,25",0\n',
    "aligned with spaces": "   rt  response \n 0.48 \t 1\n 1.25  0 \n",
    "case and spaces": " RT , Response \n 0.48 , TRUE \n1.25, false\n",
    "boundaries": "response,rt\nUpper,.48\nlower,125e-2\n",
    "floats as codes": "rt,response\n0.48,1.0\n1.25,0.0\n",
    "Windows": "\ufeffrt,response\r\n0.48,1\r\n1.25,0\r\n",
    "BOM before a quote": '\ufeff"rt","response"\n"0.48","1"\n"1.25","0"\n',
    "old Mac": "rt,response\r0.48,1\r1.25,0\r",
    "empty rows": "\nrt,response\n\n0.48,1\n,\n \n1.25,0\n,,,\n",
    "title": 'The "rt and response data, 2026\nSession,2\n\nrt,response\n0.48,1\n1.25,0\n',
    "title with the names": "rt and response\nrt response\n0.48 1\n1.25 0\n",
    "separator hint": "sep=;\nrt;response\n0,48;1\n1,25;0\n",
    "other columns": "x,rt,,x,response,\na,0.48,,b,1,\nc,1.25,3,d,0,\n",
    "equal copies": "rt,response,rt\n0.48,1,0.48\n1.25,0,1.25\n",
    "trailing separators": "rt,response\n0.48,1,\n1.25,0,\n",
    "unused last cell left out": "rt,response,note\n0.48,1\n1.25,0,late\n",
    "write.csv": '"","rt","response"\n"1",0.48,1\n"2",1.25,0\n',
    "write.table": '"id" "rt" "response"\n"4" "a b" 0.48 1\n"9" "c" 1.25 0\n',
    "write.table without quotes": "rt\tresponse\n1\t0.48\t1\n2\t1.25\t0\n",
    "savetxt": "# rt response\n4.8e-01 1.0e+00\n1.25e+00 0.0e+00\n",
    "joined files": "rt,response\n0.48,1\nrt,response\n1.25,0\n",
    "line break in a cell": 'note,rt,response\n"a,\n""b""",0.48,1\n,1.25,0\n',
}


@pytest.mark.parametrize("text", SAME_TRIALS.values(), ids=SAME_TRIALS)
def test_saved_forms_give_the_same_trials(read, text):
    columns = read(text).columns
    assert {name: values.tolist() for name, values in columns.items()} == {
        "rt": [0.48, 1.25],
        "response": [1, 0],
    }
    assert (columns["rt"].dtype, columns["response"].dtype) == (float, int)


@pytest.mark.parametrize(
    "text", ["irt\n7,2\n310\n", "My irt data\nIRT\n7.2\n310\n", '"irt"\n"1" 7.2\n"2" 310\n']
)
def test_a_single_column(read, text):
    assert read(text, "pauses").columns["irt"].tolist() == [7.2, 310]


def test_lines_are_those_of_the_file_and_skipped_ones_are_counted(read):
    data = read('Title\n\nnote,rt,response\n"two\nlines",0.5,1\n\n,0.6,0\n,0.7,0\n', where=["rt != 0.6"])
    assert [data.origin(row) for row in range(len(data))] == ["x.csv, line 4", "x.csv, line 8"]
    assert data.notes == [
        "read 3 rows from x.csv",
        "x.csv: skipped 2 lines above the header",
        "x.csv: skipped 1 empty row",
        '--where "rt != 0.6" removed 1 row, leaving 2',
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "x.csv is empty"),
        ("rt,response\n", "no rows"),
        ("0.5,1\n0.6,0\n", "no column 'rt' or 'response'"),
        ("rt,response\n0.5,1\n0,6,1\n", "line 3: the row has 3 cells but the header has 2"),
        ("rt,response\n0,5,1\n0,6,1\n", "line 2: the row has 3 cells"),
        ("trial,rt,response\n1,0.5,1,0\n2,0.6,1,1\n", "line 2: the row has 4 cells"),
        ("rt x response y\n0.5 1 1 0\n0.5 1 0\n", "line 3: the row has 3 cells"),
        ('rt,response,note\n0.5,1,"oops\n0.6,0,\n', "line 2: cannot split"),
        ("rt,response,rt\n0.5,1,0.6\n", "different columns are named 'rt'"),
        ("id,rt,response\na,0.5,1\nZoë,0.5,1\n".encode("cp1252"), "line 3: this is not utf-8"),
        ("rt,response\n0.5,1\n".encode("utf-16"), "--encoding utf-16"),
        ("rt,response\n0.5,1\n".encode("utf-16-le"), "--encoding utf-16-le"),
    ],
)
def test_malformed_files_are_refused_with_the_cause(refusal, text, expected):
    assert expected in refusal(text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_named_encoding(read, encoding):
    data = read("id,rt,response\nZoë,0.5,1\n".encode(encoding), labels=["id"], encoding=encoding)
    assert data.columns["id"].tolist() == ["Zoë"]


def test_sources_that_cannot_be_read(refusal, tmp_path):
    assert "cannot read" in refusal(tmp_path / "absent.csv")
    assert "cannot read" in refusal(tmp_path)
    assert "given 2 times" in refusal([tmp_path / "a.csv"] * 2)
    assert "must be a file" in refusal([])
    assert "unknown --encoding" in refusal("", encoding="ansi-ish")


def test_limits(refusal, tmp_path, monkeypatch):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(tables.MAX_BYTES + 1)
    assert "at most 500 MB" in refusal(tmp_path / "huge.csv")
    monkeypatch.setattr(tables, "MAX_ROWS", 5)
    assert "5 rows" in refusal("irt\n" + "1\n" * 6, "pauses")


def test_several_files_may_differ_in_form(read, tmp_path):
    paths = [tmp_path / "a" / "run.csv", tmp_path / "b" / "run.csv"]
    for path, text in zip(paths, ["rt,response\n1.234,1\n", "Title\nResponse;RT\nlower;0,5\n"]):
        path.parent.mkdir()
        path.write_text(text)
    data = read(paths)
    assert data.columns["rt"].tolist() == [1.234, 0.5]
    assert data.columns["file"].tolist() == ["a/run", "b/run"]
    assert data.origin(1) == f"{paths[1]}, line 3"
    assert len(read(paths, predictors=["file"], where=["file == 'b/run'"])) == 1


def test_a_data_frame_keeps_its_digits_and_its_index(read, refusal):
    frame = pd.DataFrame({"RT": [0.1 + 0.2, 1 / 3, np.nan], "response": [True, False, True]}, index=[4, 6, 9])
    assert refusal(frame).startswith("row 9, column rt")
    data = read(frame.rename_axis("id"), labels=["id"], where=["present(rt)"])
    assert data.columns["rt"].tolist() == [0.1 + 0.2, 1 / 3]
    assert data.columns["id"].tolist() == ["4", "6"]
    assert data.origin(1) == "row 6"


LABELS = st.text('ab7 ,;|."é\n', min_size=1, max_size=6).map(str.strip).filter(bool)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    rows=st.lists(st.tuples(LABELS, st.floats(1e-6, 40), st.integers(0, 1)), min_size=1, max_size=8),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
)
def test_what_is_written_is_read_back(read, rows, separator, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([("id", "rt", "response"), *rows])
    columns = read(text.getvalue(), labels=["id"]).columns
    assert list(zip(columns["id"], columns["rt"], columns["response"])) == rows


@pytest.mark.parametrize("word", ["Total", "MEAN:", "sum"])
def test_a_row_of_totals_is_no_trial(read, refusal, word):
    text = f"trial,irt\n1,0.5\n2,1.5\n{word},2\n"
    assert "line 4: the row starts with" in refusal(text, "pauses")
    assert read(text, "pauses", where=f"trial != '{word}'").columns["irt"].tolist() == [0.5, 1.5]


def test_a_condition_may_be_called_total(read):
    assert len(read("schedule,irt\npartial,1\ntotal,2\ntotal,3\n", "pauses")) == 3


def test_the_two_encodings_of_an_accent_are_one_level(read):
    text = "id,cue,irt\nZo\u00eb,\u00e9,1\nZoe\u0308,e\u0301,2\n"
    columns = read(text, "pauses", labels=["id"], predictors=["cue"]).columns
    assert (columns["id"].tolist(), columns["cue"].tolist()) == (["Zo\u00eb"] * 2, ["\u00e9"] * 2)
