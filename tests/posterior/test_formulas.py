import numpy as np
import pytest
from fitting import prepare
from toy_models import normal_mean

from recoup import RecoupError

DATA = {
    "y": np.zeros(24),
    "id": np.repeat(["2", "10", "1", "3"], 6),
    "cond": np.tile(["b", "A", "C"], 8),
    "group": np.repeat(["x", "y"], 12),
    "dose.": np.tile([1.0, 4.0], 12),
}


def structure(formula, **keys):
    return prepare(normal_mean, DATA, formula=formula, **keys)[0].structure


@pytest.mark.parametrize(
    ("right", "names"),
    [
        ("1", "Intercept"),
        ("cond", "Intercept condb condC"),
        ("0 + cond", "condA condb condC"),
        ("cond - 1", "condA condb condC"),
        ("cond * group", "Intercept condb condC groupy condb:groupy condC:groupy"),
        ("0 + group:factor(dose.)", "groupx:dose.1 groupx:dose.4 groupy:dose.1 groupy:dose.4"),
        ("group + group:dose.", "Intercept groupy groupx:dose. groupy:dose."),
        ("scale(dose.) + I(dose.^2)", "Intercept scaledose. Idose.2"),
        ("(1 | id)", "Intercept sd(Intercept)"),
        ("(1 | id) + group", "Intercept groupy sd(Intercept)"),
        ("1 + (dose. | id)", "Intercept sd(Intercept) sd(dose.) cor(Intercept,m_dose.)"),
        ("1 + (dose. || id)", "Intercept sd(Intercept) sd(dose.)"),
        ("1 + (1 | id) + (0 + log(dose.) | id)", "Intercept sd(Intercept) sd(logdose.)"),
        ("1 + (1 | gr(id, by = group))", "Intercept sd(Intercept:groupx) sd(Intercept:groupy)"),
    ],
)
def test_terms_have_the_names_of_brms(right, names):
    expected = [name.replace("(", "(m_") if "(" in name else f"m_{name}" for name in names.split()]
    assert list(structure(f"m ~ {right}").names) == expected


def test_design_matrix_and_blocks():
    found = structure("m ~ cond * dose.")
    rows = found.effects["m"].population.matrix[found.block_of_row]
    b, c, dose = DATA["cond"] == "b", DATA["cond"] == "C", DATA["dose."]
    assert np.array_equal(rows, np.column_stack([np.ones(24), b, c, dose, b * dose, c * dose]))
    assert found.block_count == 6


def test_numbered_subjects_sort_by_number():
    assert structure("m ~ (1 | id)").subjects.levels == ("1", "2", "3", "10")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("m = cond", "write it as 'parameter ~ terms'"),
        ("n ~ cond", "unknown parameter of normal_mean 'n'"),
        ("m ~ cnod", "Did you mean 'cond'"),
        ("m ~ cond +", "cannot read"),
        ("m ~ 0", "no terms"),
        ("m ~ log(cond)", "cannot work out"),
        ("m ~ (1 | id) + (1 | group)", "one subject column only"),
        ("m ~ (1 | id:group)", "write the subject column"),
        ("m ~ (1 | id) + (1 | id)", "appears twice"),
        ("m ~ (1 | gr(id, by = cond))", "one group only"),
        (["m ~ 1", "m ~ cond"], "two formulas"),
    ],
)
def test_mistakes_are_named(formula, message):
    with pytest.raises(RecoupError, match=message):
        structure(formula)


@pytest.mark.parametrize(
    "call", ["open('{}', 'w')", "I(open('{}', 'w'))", "{{open('{}', 'w')}}", "np.save('{}', dose.)"]
)
def test_calls_are_never_executed(call, tmp_path):
    with pytest.raises(RecoupError):
        structure("m ~ " + call.format(tmp_path / "made"))
    assert not list(tmp_path.iterdir())


def test_priors_by_term_beat_general_ones():
    priors = {
        "m": "normal(1, 1)",
        "m_condb": "normal(0, 3)",
        "sd": "halfnormal(1)",
        "sd(m_dose.)": "uniform(0, 2)",
    }
    applied, _ = prepare(normal_mean, DATA, formula="m ~ cond + (dose. | id)", priors=priors)
    assert list(applied.prior.describe().values()) == [
        *("normal(1, 1)", "normal(0, 3)", "normal(0, 0.5)"),
        *("halfnormal(1)", "uniform(0, 2)", "lkj(1)"),
    ]
    with pytest.raises(RecoupError, match="Did you mean 'm_condb'"):
        structure("m ~ cond", priors={"m_condB": "normal(0, 1)"})


def test_a_formula_frees_a_fixed_parameter():
    data = {**DATA, "rt": np.ones(24), "response": np.ones(24, int)}
    assert "zr" in prepare("wiener", data)[0].structure.fixed
    assert "zr_groupy" in prepare("wiener", data, formula="zr ~ group")[0].structure.names


def test_learning_is_split_by_condition_only_at_declared_resets():
    data = {**DATA, "pumps": np.ones(24, int), "burst": np.zeros(24, int)}
    with pytest.raises(RecoupError, match="--resets cond"):
        prepare("bart_4par", data, formula="gamma ~ cond + (1 | id)")
    assert (
        prepare("bart_4par", data, formula="gamma ~ cond + (1 | id)", resets="cond")[0].structure.block_count
        == 12
    )
