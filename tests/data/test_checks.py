import dataclasses
import re

import pytest

from recoup.models.bart import bart_4par
from recoup.models.model import Rule, Setting


@pytest.mark.parametrize("gap", ["", " ", "NA", "NaN", "#N/A"])
def test_a_missing_value_is_refused_until_it_is_filtered(read, refusal, gap):
    text = "rt,response\n" + "0.5,1\n" * 5 + f"{gap},1\n"
    assert refusal(text).startswith("x.csv, line 7, column rt:")
    assert '--where "present(rt)"' in refusal(text)
    assert len(read(text, where=["present(rt)"])) == 5


def test_a_missing_column_is_named_with_those_found(read, refusal):
    text = "Pumps ,popped,trial\n3,1,1\n"
    message = refusal(text, "balloons")
    assert "no column 'burst'. Its columns are 'Pumps', 'popped', 'trial'" in message
    assert "--column" in message
    assert read(text, "balloons", columns={"burst": "Popped"}).columns["burst"].tolist() == [1]


def test_the_columns_found_are_not_those_of_a_title(refusal):
    assert "Its columns are 'a', 'b'" in refusal("My study\na;b\n0,5;1\n0,6;0\n")


@pytest.mark.parametrize(("codes", "fix"), [("12", "response == 2"), ("mz", "response == 'z'")])
def test_unknown_codes_come_with_a_fix_that_works(read, refusal, codes, fix):
    text = f"rt,response\n0.5,{codes[0]}\n0.6,{codes[1]}\n"
    assert f"Found: '{codes[0]}', '{codes[1]}'. Allowed: 1/0" in refusal(text)
    assert f'--derive "response = {fix}"' in refusal(text)
    assert read(text, derive={"response": fix}).columns["response"].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("0,1", "column burst: a balloon cannot burst without a pump"),
        ("-1,0", "column pumps: '-1' is negative"),
        ("2.5,0", "column pumps: '2.5' is not a whole number"),
        ("200000,0", "column pumps: '200000' is above the largest possible"),
        ("inf,0", "column pumps: 'inf' is not a finite number"),
        ("1_0,0", "column pumps: '1_0' is not a finite number"),
    ],
)
def test_impossible_rows(refusal, row, expected):
    assert f"line 3, {expected}" in refusal(f"pumps,burst\n0,0\n{row}\n", "balloons")


def test_rules_see_given_and_default_settings(read, refusal):
    rule = Rule("pumps", "too many", lambda data: data.pumps > data.most)
    model = dataclasses.replace(bart_4par, settings=(Setting("most", 10),), rules=(rule,))
    assert len(read("pumps,burst\n8,0\n", model)) == 1
    assert "too many" in refusal("pumps,burst\n8,0\n", model, settings={"most": 5})


def test_milliseconds(read, refusal):
    text = "rt,response\n480,1\n615,0\n702,1\n"
    assert "add --milliseconds" in refusal(text)
    assert read(text, milliseconds=True).columns["rt"].tolist() == [0.48, 0.615, 0.702]
    assert len(read(text, milliseconds=True, where=["rt > 500"])) == 2
    assert "leave out --milliseconds" in refusal("rt,response\n0.48,1\n", milliseconds=True)
    assert read("irt\n480\n615\n", "pauses").columns["irt"].tolist() == [480, 615]


def test_one_subject_in_another_unit_is_refused_but_one_long_trial_is_kept(read, refusal):
    text = "id,rt,response\n" + "a,0.5,1\n" * 5
    assert "line 7" in refusal(text + "b,480,1\nb,520,1\n", labels=["id"])
    assert read(text + "a,75,1\n", labels=["id"]).columns["rt"][-1] == 75


@pytest.mark.parametrize(("time", "code"), [(0.5, "99"), (0.5, "999.00"), (500, "9999"), (500, "99999")])
def test_a_row_of_nines_is_not_taken_for_a_time(read, refusal, time, code):
    text, keys = "rt,response\n" + f"{time},1\n" * 5 + f"{code},0\n", {"milliseconds": time > 1}
    message = refusal(text, **keys)
    assert re.search(r"line 7.*code for a missing time", message)
    kept = read(text, where=re.findall('--where "(.*)"', message), **keys)
    assert kept.columns["rt"].tolist() == [0.5] * 5


def test_nines_among_other_times_are_times(read):
    assert len(read("rt,response\n700,1\n999,1\n99,0\n", milliseconds=True)) == 3
    assert len(read("irt\n3\n99\n", "pauses")) == 2


def test_numbering_that_starts_again_in_each_group_joins_no_two_people(read, refusal):
    text = "Group,id,rt,response\n" + "".join(f"{g},{i},0.5,1\n" for g in "cp" for i in (1, 1, 2))
    message = refusal(text, labels=["id"])
    assert "line 5: id '1' is in Group 'p', and earlier in 'c'" in message
    apart, *together = (pair.split(" = ") for pair in re.findall('--derive "(.*?)"', message))
    people = read(text, labels=["id"], derive=dict([apart])).columns["id"]
    assert people.tolist() == ["c:1", "c:1", "c:2", "p:1", "p:1", "p:2"]
    one = read(text, labels=["id"], predictors=["level"], derive=dict(together)).columns
    assert "".join(one["id"]) + "".join(one["level"]) == "112112cccppp"
    assert len(read(text, labels=["Group", "id"])) == len(read(text)) == 6


def test_a_group_may_be_given_only_in_some_rows(read):
    assert len(read("group,id,rt,response\nc,1,0.5,1\n,1,0.5,1\nC,1,0.5,1\np,2,0.5,1\n", labels=["id"])) == 4


@pytest.mark.parametrize(
    ("text", "decimal"), [('rt,response\n480,1\n"1,234",0\n', "."), ("rt;response\n480;1\n1.234;0\n", ",")]
)
def test_a_mark_with_two_readings_needs_a_decision(read, refusal, text, decimal):
    assert "line 3, column rt" in refusal(text, milliseconds=True)
    assert "--decimal" in refusal(text, milliseconds=True)
    assert read(text, milliseconds=True, decimal=decimal).columns["rt"].tolist() == [0.48, 1.234]


def test_a_setting_in_percent(read, refusal):
    text = "prob.,pumps,burst\n15,3,0\n20,2,1\n"
    assert '--derive "p_burst = `prob.` / 100"' in refusal(text, "known risk", columns={"p_burst": "prob."})
    data = read(text.upper(), "known risk", derive={"p_burst": "prob. / 100"})
    assert data.columns["p_burst"].tolist() == [0.15, 0.2]
    assert "p_burst" not in read(text, "known risk", settings={"p_burst": 0.1}).columns
    assert read("P_Burst,pumps,burst\n0.1,3,0\n", "known risk").columns["p_burst"].tolist() == [0.1]


def test_labels_stay_as_typed(read, refusal):
    ids = ["007", "7", "NA", "1.10", "1.1"]
    text = "id,irt\n" + "".join(f"{label},1\n" for label in ids)
    assert read(text, "pauses", labels=["id"], predictors=["id"]).columns["id"].tolist() == ids
    assert "line 7, column id" in refusal(text + ",1\n", "pauses", labels=["id"])


def test_predictors_are_numbers_or_categories(read, refusal):
    text = "age;cue;irt\n20,5;none;1\n31;left;1\n"
    columns = read(text, "pauses", predictors=["age", "cue"]).columns
    assert (columns["age"].tolist(), columns["cue"].tolist()) == ([20.5, 31], ["none", "left"])
    assert "line 4, column age" in refusal(text + "NA;left;1\n", "pauses", predictors=["age"])
    assert "line 4, column cue" in refusal(text + "40;NA;1\n", "pauses", predictors=["cue"])


@pytest.mark.parametrize("slip", ["4o", "#DIV/0!", "inf"])
def test_a_word_among_numbers_makes_categories_only_on_request(read, refusal, slip):
    text = f"age,irt\n20,1\n31,1\n{slip},1\n"
    assert '--derive "age = text(age)"' in refusal(text, "pauses", predictors=["age"])
    data = read(text, "pauses", predictors=["age"], derive={"age": "text(age)"})
    assert data.columns["age"].tolist() == ["20", "31", slip]


@pytest.mark.parametrize("cell", ["1\xa0200,5", "1'200.5", "1.200,5", "1,200.5", "１２００．５"])
def test_numbers_with_one_reading(read, cell):
    assert read(f"id;irt\na;{cell}\n", "pauses").columns["irt"].tolist() == [1200.5]


def test_categories_that_differ_only_in_case_need_a_decision(read, refusal):
    text = "level,irt\neasy,1\nEasy,1\n"
    assert "line 3, column level: 'Easy' differs from 'easy'" in refusal(text, "pauses", predictors=["level"])
    for function, expected in [("lower", ["easy", "easy"]), ("text", ["easy", "Easy"])]:
        data = read(text, "pauses", predictors=["level"], derive={"level": f"{function}(level)"})
        assert data.columns["level"].tolist() == expected
