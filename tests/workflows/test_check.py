import re
from pathlib import Path

import pytest

import recoup
from recoup.models.catalogue import MODELS

EXAMPLES = Path(__file__).parents[2] / "examples"
CHOOSE = "        total += log_sigmoid(beta * (value[choice] - value[1 - choice]))\n"
LEARN = "        value[choice] += rate * (reward - value[choice])\n"
LOOP = "    for choice, reward in zip(data.choice, data.reward):\n"


def changed(folder, changes, example="rescorla_wagner"):
    source = (EXAMPLES / f"{example}.py").read_text()
    for old, new in changes.items():
        assert old in source
        source = source.replace(old, new)
    (folder / "mine.py").write_text(source)
    return str(folder / "mine.py")


LATE = (
    "    last, paid = 0, 0.5\n"
    + LOOP
    + CHOOSE
    + "        value[last] += rate * (paid - value[last])\n        last, paid = choice, reward\n"
)
THIRD = {
    "rate, beta)": "rate, beta, lapse)",
    "lower=0),\n": 'lower=0), Parameter("lapse", "lognormal(0, 1)", lower=0),\n',
}
MISTAKES = {
    "flipped sign": ({"log_sigmoid(beta": "log_sigmoid(-beta"}, "disagree"),
    "update one trial late": ({LOOP + CHOOSE + LEARN: LATE}, "disagree"),
    "update before the choice": ({CHOOSE + LEARN: LEARN + CHOOSE}, "disagree"),
    "no normalising term": ({CHOOSE: "        total += beta * value[choice]\n"}, "disagree"),
    "unused parameter": (THIRD, "ignores lapse"),
    "wrong column": ({"data.reward": "data.rewards"}, r"line 21: .*'rewards'. Did you mean 'reward'\?"),
    "mean for sum": ({"return total": "return total / len(data.choice)"}, "precision"),
    "no return": ({"return total": "pass"}, "must return one number"),
    "brackets": ({"data.reward": "data['reward']"}, "line 21: .*write .reward"),
    "not finite": ({"total = 0.0": "total = -1e300 * 1e300"}, "not finite"),
    "hidden slope": (
        {"import full,": "import value_of, full,", "log_sigmoid(beta": "log_sigmoid(value_of(beta)"},
        "gradient for beta",
    ),
    "false independence": ({"    simulate=": "    independent_trials=True, simulate="}, "do not add up"),
    "own generator": (
        {"    value, choices": "    rng = type(rng)(type(rng.bit_generator)())\n    value, choices"},
        "same seed",
    ),
    "choices 1 and 2": ({"append(choice)": "append(choice + 1)"}, "choice = 2, but a binary column"),
    "index 2": (
        {"append(choice)": "append(choice + 1)", '"binary"': '"count"'},
        "line 22: IndexError.*from 0",
    ),
    "index in the simulator": ({"[0.5, 0.5]": "[0.5]"}, "line 10: IndexError"),
    "SciPy": (
        {
            "from recoup import": "from scipy import stats; from recoup import",
            "log_sigmoid(beta": "stats.logistic.logcdf(beta",
        },
        "line 22: logistic cannot be used in compiled code",
    ),
    "global dict": (
        {
            "\n\ndef simulate": "\nFIRST = {'value': 0.5}\ndef simulate",
            "full(2, 0.5": "full(2, FIRST['value']",
        },
        "line 19: FIRST cannot be used",
    ),
}


@pytest.mark.parametrize(("changes", "message"), MISTAKES.values(), ids=MISTAKES)
def test_a_seeded_mistake_is_named(tmp_path, changes, message):
    failures = recoup.check(changed(tmp_path, changes)).failures
    assert any(re.search(message, failure) for failure in failures), failures


def test_a_missing_term_fails_and_a_missing_constant_warns(tmp_path):
    assert "disagree" in recoup.check(changed(tmp_path, {"* log(tau)": "* 0.0"}, "ex_gaussian")).failures[0]
    checked = recoup.check(changed(tmp_path, {"log(tau)": "log(2 * tau)"}, "ex_gaussian"))
    assert checked.ok and re.search(r"adds up to 0\.(5|49)", str(checked))


def test_parameters_that_act_only_as_a_product_are_named(tmp_path):
    assert "cannot tell apart beta and lapse" in str(
        recoup.check(changed(tmp_path, THIRD | {"(beta *": "(beta * lapse *"}))
    )


@pytest.mark.parametrize("name", MODELS)
def test_a_built_in_model_passes(name):
    checked = recoup.check(name)
    assert checked.ok and ("warning" in str(checked)) == (name == "bart_3stationary")


def test_a_study_is_rehearsed_and_its_differences_are_named():
    generate = {"model": "bandit_rw", "truth": {"rate": 0.3, "beta": 3}}
    fits = {"narrow": {"priors": {"beta": "uniform(0, 2)"}}, "held": {"fixed": {"rate": 0.5}}}
    text = str(recoup.check({"generate": generate, "grid": {"trials": [20, 40]}, "fit": fits}))
    for part in (
        "2 cell(s)",
        "rate is fixed at 0.5",
        "true beta lies outside its prior",
        "run time",
        "No check",
    ):
        assert part in text


def test_a_cell_whose_fits_all_fail_fails_the_check():
    def needs_many(data):
        return {"b": 1 / (len(data) - 20)}

    generate = {"model": "bandit_random", "truth": {"b": 0.3}}
    study = {"generate": generate, "grid": {"trials": [20, 40]}, "fit": {"own": {"method": needs_many}}}
    (failure,) = recoup.check(study).failures
    assert "trials = 20" in failure and "ZeroDivisionError" in failure
