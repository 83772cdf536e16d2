from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from recoup import RecoupError, Study
from recoup.execution.replicate import fit_replicate, simulate_replicate
from recoup.store.blocks import Outcome
from recoup.store.records import VARIABLES
from recoup.study.seeds import stream

TEXT = """
seed = 1

[generate]
model = "bart_4par"
design = { trials = 30, p_burst = 0.15 }
truth = { gamma = 1.4, beta = 0.6 }

[grid]
"alpha, mu" = [[5, 10], [7.5, 15]]

[fit.one]
method = "slice"
iterations = 100
"""
BART = {"model": "bart_4par", "design": {"trials": 30, "p_burst": 0.15}}
TRUTH = {"gamma": 1.4, "beta": 0.6, "alpha": 5, "mu": 10}


@pytest.mark.parametrize("name", [*VARIABLES, *Outcome._fields])
def test_no_grid_name_hides_a_variable_of_the_cube(name):
    with pytest.raises(RecoupError, match="the results use this name"):
        Study(generate={**BART, "truth": TRUTH}, grid={name: [1, 2]})


def test_a_path_may_start_at_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "study.toml").write_text(TEXT)
    assert len(Study.from_file("~/study.toml").cells) == 2


def truths(cell, count):
    return [simulate_replicate(cell, 1, replicate).truth.terms for replicate in range(count)]


@pytest.mark.parametrize(
    "path", sorted((Path(__file__).parents[2] / "studies").glob("*.toml")), ids=lambda p: p.stem
)
def test_shipped_studies_load(path):
    study = Study.from_file(path)
    assert study.cells
    assert study.seed is not None


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("seed", "sead", ["sead", "Did you mean 'seed'"]),
        ("seed = 1", "replicates = 0", ["replicates", "greater than or equal to 1"]),
        ("seed = 1", "replicates = 1.5", ["replicates", "integer"]),
        ("seed = 1", "replicates = 99_000_000", ["replicates", "10000000"]),
        ("seed = 1", "seed = ", ["not valid TOML", "line 2"]),
        ("seed = 1", "seed =\xa01", ["not valid TOML", r"'seed =\xa01'"]),
        ("[generate]", "[generat]", ["Did you mean 'generate'"]),
        ("truth =", "truths =", ["generate.truths", "Did you mean 'truth'"]),
        ('model = "bart_4par"', "", ["generate.model", "required"]),
        ("bart_4par", "bart4par", ["generate.model", "Did you mean 'bart_4par'"]),
        ("p_burst", "pburst", ["generate.design.pburst", "Did you mean 'p_burst'"]),
        (", p_burst = 0.15", "", ["generate.design", "needs the design setting p_burst"]),
        ("trials = 30, ", "", ["generate.design", "needs the design setting trials"]),
        ("0.15", "15", ["generate.design.p_burst", "between 0 and 1"]),
        ("= 30", "= 30.5", ["generate.design.trials", "whole number"]),
        ("= 30", "= [30, 90]", ["generate.design.trials", "use [grid]"]),
        ("= 30", "= 1e12", ["generate.design.trials", "10,000,000"]),
        ("= 30", "= 1e6, subjects = 1000", ["generate.design.trials", "the limit is"]),
        ("gamma", "gama", ["generate.truth.gama", "Did you mean 'gamma'"]),
        ("[grid]", 'formula = ["gamma ~ 1"]\n[grid]', ["truth.gamma", "log scale: gamma_Intercept"]),
        ("gamma = 1.4, ", "", ["generate.truth", "gamma has no value"]),
        ("1.4", "-1", ["generate.truth.gamma", "between 0 and inf"]),
        ("1.4", "nan", ["generate.truth.gamma"]),
        ("1.4", "true", ["generate.truth.gamma", "number"]),
        ("1.4", '"2 * betta"', ["generate.truth.gamma", "Did you mean 'beta'"]),
        ("1.4", '"gamma"', ["generate.truth", "to itself"]),
        ("1.4", '"normal(0.3, 1)"', ["generate.truth.gamma", "normal(0.3, 1, lower = 0)"]),
        ("1.4", '"exponential(2)"', ["generate.truth.gamma", "ambiguous"]),
        ("1.4", "\"__import__('os').getcwd()\"", ["generate.truth.gamma", "may hold only"]),
        ("alpha, mu", "alpha, muu", ["grid.muu", "Did you mean 'mu'"]),
        ("[7.5, 15]", "[17.5, 15]", ["alpha (17.5) must be below mu (15)", "alpha = 17.5, mu = 15"]),
        ("[7.5, 15]", "[7.5]", ["grid.alpha, mu", "needs 2 value"]),
        ("[7.5, 15]", "[5, 10]", ["listed twice"]),
        ("[grid]", "[grid]\nfit = [1]", ["grid.fit", "choose another"]),
        ("[fit.one]", "[fit]", ["fit.method", "[fit.main]"]),
        ("[grid]", "replicates = 5\n[grid]", ["generate.replicates", "top of the file"]),
        ("[grid]", "[grid]\nseed = 5", ["grid.seed", "top of the file"]),
        ("[grid]", '[generate.""]\n[generate.other]\n[grid]', ["generate", "cannot be empty"]),
        ("[grid]", '[grid]\ngamma = [1, "1"]', ["grid.gamma", "listed twice"]),
        ("[grid]", "[grid]\ngamma = [true]", ["truth.gamma", "must be a number"]),
        ("0.6 }\n\n[grid]", '"k" }\n[grid]\nk = ["uniform(0, 1)"]', ["grid.k", "stands for a number"]),
        ("seed = 1", 'title = "a\\u0000"', ["title", "cannot store"]),
        ("fit.one", 'fit."a\\u0000"', ["fit", "cannot store"]),
        ("seed = 1", "a" + ".a" * 30 + " = 1", ["nested too deeply"]),
        ("iterations = 100", 'targets = { mu = "[1, 2]" }', ["fit.one.targets.mu", "not a number"]),
        ("iterations = 100", "derived = { z = \"'a'\" }", ["fit.one.derived.z", "not a number"]),
        ("slice", "slyce", ["fit.one.method", "Did you mean 'slice'"]),
        ("method", "methd", ["fit.one.methd", "Did you mean 'method'"]),
        ("iterations", "iteration", ["fit.one.iteration", "Did you mean 'iterations'"]),
        ("= 100", "= 100\nburn_in = 100", ["fit.one", "must be below iterations"]),
        ("iterations = 100", "start = { gama = 1 }", ["fit.one.start.gama", "Did you mean 'gamma'"]),
        ("iterations = 100", "start = { gamma = 11 }", ["fit.one.start.gamma", "uniform(0, 10)"]),
        ("iterations = 100", 'start = { mu = "mu" }', ["fit.one.start.mu", "true value"]),
        ("iterations = 100", "start = { alpha = 9, mu = 8 }", ["fit.one.start", "must be below mu"]),
        (
            "iterations = 100",
            'priors = { bata = "uniform(0, 1)" }',
            ["fit.one.priors.bata", "Did you mean 'beta'"],
        ),
        (
            "iterations = 100",
            'priors = { alpha = "uniform(0, mu)" }',
            ["fit.one.priors.alpha", "mu is a parameter"],
        ),
        (
            "iterations = 100",
            'priors = { beta = "uniform(-2, -1)" }',
            ["fit.one.priors.beta", "no probability"],
        ),
        ("iterations = 100", "fixed = { beta = -1 }", ["fit.one.fixed.beta", "between 0 and inf"]),
        (
            "iterations = 100",
            'hypotheses = { h = "gama > 1" }',
            ["fit.one.hypotheses.h", "Did you mean 'gamma'"],
        ),
        (
            "iterations = 100",
            'targets = { gama = "gamma" }',
            ["fit.one.targets.gama", "Did you mean 'gamma'"],
        ),
        ("iterations = 100", 'model = "wiener"', ["fit.one.model", "rt, response"]),
        ("iterations = 100", "[figures.a]\nkindd = 'violins'", ["figures.a.kindd", "Did you mean 'kind'"]),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_fix(old, new, expected, tmp_path):
    path = tmp_path / "study.toml"
    path.write_text(TEXT.replace(old, new))
    with pytest.raises(RecoupError) as raised:
        Study.from_file(path)
    for part in (str(path), *expected):
        assert part in str(raised.value)


def test_a_file_from_windows_is_the_same_study(tmp_path):
    (tmp_path / "plain.toml").write_text(TEXT)
    (tmp_path / "windows.toml").write_text(TEXT, encoding="utf-8-sig", newline="\r\n")
    assert (
        Study.from_file(tmp_path / "plain.toml").document
        == Study.from_file(tmp_path / "windows.toml").document
    )


def test_a_huge_grid_is_refused_before_it_is_built():
    with pytest.raises(RecoupError, match="1,000,000 cells"):
        Study(
            generate={**BART, "truth": TRUTH}, grid=dict.fromkeys(["gamma", "beta"], np.linspace(1, 2, 1000))
        )


def test_grid_names_reach_truths_priors_starts_and_fixed_values():
    study = Study(
        generate={**BART, "truth": {**TRUTH, "alpha": "share * mu"}},
        grid={"share, top": [[0.5, 5], [0.8, 8]], "mu": [10, 20, 30]},
        fit={
            "one": {
                "priors": {"gamma": "uniform(0, top)"},
                "start": {"gamma": "top / 2"},
                "fixed": {"beta": "share"},
            }
        },
    )
    cell = study.cells[-1]
    fit = cell.describe("one")["fit"]
    assert (len(study.cells), cell.index, study.axes[0].dimension) == (6, (1, 2), "share_top")
    assert truths(cell, 1)[0]["alpha"] == 24
    assert (fit["priors"]["gamma"], fit["start"], fit["fixed"]) == (
        "uniform(0, 8)",
        {"gamma": 4},
        {"beta": 0.8},
    )


def test_counts_may_have_an_exponent_and_free_names_a_fraction():
    study = Study(
        replicates=1e3,
        generate={**BART, "truth": {**TRUTH, "alpha": "share * mu"}},
        grid={"share": ["1/4", 0.5]},
    )
    assert study.replicates == 1000
    assert study.axes[0].labels == ["1/4", 0.5]
    assert [truths(cell, 1)[0]["alpha"] for cell in study.cells] == [2.5, 5]


def test_a_grid_name_that_changes_nothing_is_pointed_out():
    generate = {**BART, "truth": {**TRUTH, "gamma": "exponential(rate = 2)"}}
    study = Study(generate=generate, grid={"rate": [1, 2], "beta": [1, 2]})
    assert study.notes == ["The grid's rate changes nothing, so its cells share their results."]


def test_a_grid_name_may_serve_only_the_target():
    solve = {"vary": {"trials": [10, 100]}, "target": "rmse(gamma) <= goal"}
    study = Study(generate={**BART, "truth": TRUTH}, grid={"goal": [0.1, 0.2]}, solve=solve)
    assert [cell.generator.constants["goal"] for cell in study.cells] == [0.1, 0.2]
    assert not study.notes


def test_sampled_truths_follow_their_distributions():
    truth = {**TRUTH, "alpha": "0.85 * mu", "mu": "1 + exponential(mean = 4)"}
    drawn = truths(Study(generate={**BART, "truth": truth}).cells[0], 500)
    assert stats.kstest([float(terms["mu"]) for terms in drawn], stats.expon(1, 4).cdf).pvalue > 0.001
    assert all(terms["alpha"] == 0.85 * terms["mu"] for terms in drawn)


def test_truths_from_the_prior_are_flat_on_the_triangle():
    drawn = truths(
        Study(generate={**BART, "truth": "prior"}, fit={"one": {"fixed": {"beta": 2}}}).cells[0], 500
    )
    assert stats.kstest([float(terms["mu"]) / 40 for terms in drawn], stats.beta(2, 1).cdf).pvalue > 0.001
    assert stats.kstest([terms["alpha"] / terms["mu"] for terms in drawn], "uniform").pvalue > 0.001
    assert all(terms["beta"] == 2 for terms in drawn)


def test_generators_inherit_what_applies_to_them():
    shared = {"design": BART["design"], "truth": TRUTH}
    own = {"four": {"model": "bart_4par"}, "two": {"model": "bart_2par", "truth": {"gamma": 2}}}
    study = Study(generate={**shared, **own})
    assert [cell.values for cell in study.cells] == [{"generator": "four"}, {"generator": "two"}]
    assert truths(study.cells[1], 1) == [{"gamma": 2, "beta": 0.6}]
    assert study.cells[1].fits["default"].model.name == "bart_2par"


def test_results_depend_on_a_cell_s_values_and_not_on_the_rest_of_the_study():
    def estimates(cell, seed=1, replicate=3):
        return (
            fit_replicate(cell, "one", simulate_replicate(cell, seed, replicate)).values["estimate"].tolist()
        )

    alone = Study(generate={**BART, "truth": TRUTH}, fit={"one": {}}).cells[0]
    grown = Study(
        generate={**BART, "truth": TRUTH}, grid={"mu": [20, 10.0], "trials": [30]}, fit={"new": {}, "one": {}}
    )
    assert estimates(alone) == estimates(grown.cells[1])
    assert alone.describe("one") == grown.cells[1].describe("one")
    others = [estimates(grown.cells[0]), estimates(alone, seed=2), estimates(alone, replicate=4)]
    assert estimates(alone) not in others


def test_streams_and_their_children_are_repeatable_and_independent():
    def draws(seed):
        parent = stream(seed, "cell")
        return np.array([rng.random(4000) for rng in (parent, *parent.spawn(2), *parent.spawn(1))])

    assert np.array_equal(draws(1), draws(1))
    assert np.abs(np.corrcoef(draws(1), draws(2)) - np.eye(8)).max() < 4 / 4000**0.5
