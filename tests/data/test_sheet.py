import pytest

TRIALS = """id,side,key,outlier,rt,response
007,left,Left,FALSE,0.1,1
7,left,right,TRUE,0.2,1
NA,right,right,FALSE,0.3,0
"""


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("not outlier", [0.1, 0.3]),
        ("Outlier == FALSE and RT > 0.1", [0.3]),
        ("outlier", [0.2]),
        ("id == '007'", [0.1]),
        ("id == 7", [0.1, 0.2]),
        ("id not in ['7', 'NA']", [0.1]),
        ("key == 'LEFT'", [0.1]),
        ("side == key", [0.1, 0.3]),
    ],
)
def test_filters(read, where, kept):
    assert read(TRIALS, where=[where]).columns["rt"].tolist() == kept


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("rt", "true or false"),
        ("side == left", "write 'left' in quotes"),
        ("side == 'up'", "leaves no rows. side holds 'left', 'right'"),
        ("side == 1", "line 2, column side (and 2 more rows): 'left' is not a number"),
        ("rt > '0.1'", "text has no order"),
        ("id in [7, 'NA']", "cannot mix"),
        ("present(rt + 1)", "one column"),
        ("[1, 2]", "for each row"),
        ("rt = 1", "cannot read the expression"),
    ],
)
def test_mistaken_filters(refusal, where, expected):
    assert expected in refusal(TRIALS, where=[where])


def test_a_filter_does_not_quietly_drop_what_it_cannot_read(read, refusal):
    text = "rt,response\n0.5,1\ntimeout,9\n,9\n"
    assert "line 3, column rt" in refusal(text, where=["rt > 0.2"])
    assert len(read(text, where=["rt != 'timeout' and rt > 0.2"])) == 1
    assert "(1 with no rt)" in read(text, where=["rt > 0.2", "rt != 'timeout'"]).notes[1]


def test_derivations_run_in_order_and_filters_see_them(read):
    derive = {"response": "side == key", "slow": "rt > 0.15", "rt": "rt + slow", "who": "id"}
    columns = read(TRIALS, derive=derive, where=["slow"], labels=["who", "slow"]).columns
    assert {name: values.tolist() for name, values in columns.items()} == {
        "rt": [1.2, 1.3],
        "response": [0, 1],
        "who": ["7", "NA"],
        "slow": ["1", "1"],
    }


@pytest.mark.parametrize("cash", ["", "NA", "lots"])
def test_a_bad_input_does_not_derive_as_false(refusal, cash):
    text = f"pumps,cash\n3,0\n4,{cash}\n"
    assert "line 3, column cash" in refusal(text, "balloons", derive={"lost": "cash == 0", "burst": "lost"})


def test_a_mapping_wins_over_a_header_of_the_same_name(read):
    data = read(TRIALS, columns={"response": "outlier", "badge": "id"})
    assert data.columns["response"].tolist() == [0, 1, 0]
    assert "the fit does not use badge" in data.notes
