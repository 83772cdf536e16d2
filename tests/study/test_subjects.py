"""Generating subjects and conditions, and comparing estimates only with truths on their own scale."""

import numpy as np
import pytest
from toy_models import normal_mean

from recoup import RecoupError, Study
from recoup.execution.replicate import failed_record, fit_replicate, simulate_replicate

FORMULA = "drift ~ 0 + condition + (0 + condition | id)"
SDS = {"sd(drift_conditionA)": 0.5, "sd(drift_conditionB)": 0.25}
VIGNETTE = {
    "model": "wiener",
    "design": {"subjects": 5, "trials": 20, "within": {"condition": ["A", "B"]}},
    "formula": [FORMULA],
    "links": {"drift": "identity"},
    "truth": {"drift_conditionA": 3, "drift_conditionB": 1.8, **SDS, "bound": 1.5, "ndt": 0.3},
}
PLAIN = {"model": "wiener", "design": {"trials": 20}, "truth": {"drift": 2, "bound": 1.5, "ndt": 0.3}}


def matched(generate, **fit):
    study = Study(generate=generate, fit={"one": fit})
    simulated = simulate_replicate(study.cells[0], 1, 1)
    record = failed_record(study.cells[0], "one", simulated, "")
    names = (*record.labels["parameter"], *record.labels.get("derived", ()))
    truths = dict(zip(names, [*record.values["truth"], *record.values.get("derived_truth", ())]))
    return truths, record, simulated, " ".join(study.notes)


def test_subjects_follow_their_sds_correlation_groups_and_covariates():
    design = {
        "subjects": {"old": 3000, "young": 1000},
        "trials": 1,
        "within": {"c": ["B", "A"]},
        "covariates": {"age": "normal(40, 10)"},
    }
    truth = {
        "m_Intercept": 1,
        "m_cA": 2,
        "m_groupyoung": 3,
        "m_age": 0.1,
        "sd(m_Intercept)": 1,
        "sd(m_cA)": 0.5,
    }
    generate = {"design": design, "formula": "m ~ c + group + age + (c | id)"}
    study = Study(
        generate={"model": normal_mean, **generate, "truth": {**truth, "cor(m_Intercept, m_cA)": -0.6}}
    )
    drawn = simulate_replicate(study.cells[0], 1, 1).truth
    table = drawn.structure.table
    own = drawn.own["m"][drawn.structure.block_of_row] - 0.1 * table["age"] - 3 * table["group"].codes
    first, change = own[::2], own[1::2] - own[::2]
    error = 4 / 4000**0.5
    assert np.bincount(table["group"].codes).tolist() == [6000, 2000]
    assert [first.mean(), change.mean(), first.std(), change.std()] == pytest.approx(
        [1, 2, 1, 0.5], abs=error
    )
    assert np.corrcoef(first, change)[0, 1] == pytest.approx(-0.6, abs=error * 0.64)
    assert table["age"].std() == pytest.approx(10, rel=error)


@pytest.mark.parametrize("trials", [[40, 37, 12, 5, 9], "uniform(10, 40)"])
def test_trial_counts_may_differ_between_subjects(trials):
    cell = Study(generate={**VIGNETTE, "design": {**VIGNETTE["design"], "trials": trials}}).cells[0]
    simulated = simulate_replicate(cell, 1, 1)
    counts = simulated.truth.structure.table.weights
    assert len(set(counts)) > 1
    assert (
        fit_replicate(cell, "default", simulated).values["rows"] == counts.sum() == len(simulated.data["rt"])
    )


def test_the_same_link_shares_every_truth():
    truths, *_ = matched(VIGNETTE, model="cswald_crisk")
    assert {name: truths[name] for name in VIGNETTE["truth"]} == VIGNETTE["truth"]
    assert truths["cor(drift_conditionA,drift_conditionB)"] == 0


def test_a_log_scale_sd_never_meets_a_natural_one_nor_a_half_bound_a_whole():
    fit = {"formula": [FORMULA, "bound ~ 1"], "hypotheses": {"h": "drift_conditionA > drift_conditionB"}}
    truths, record, simulated, notes = matched(VIGNETTE, model="cswald_simple", **fit)
    assert np.isnan([truths[name] for name in (*SDS, "drift_conditionA")]).all()
    assert "No truth for drift_conditionA" in notes
    assert truths["bound_Intercept"] == pytest.approx(np.log(0.75))
    assert [truths["bound"], truths["drift[condition=A]"], truths["drift[condition=B]"]] == [0.75, 3, 1.8]
    assert np.array_equal(record.values["subject_truth"].ravel(), simulated.truth.own["drift"])
    assert record.values["hypothesis_holds"] == [1]


def test_a_conversion_that_only_shifts_the_link_scale_keeps_the_sd():
    truth = {"drift": 2, "ndt": 0.3, "bound_Intercept": 0.4, "sd(bound_Intercept)": 0.2}
    generate = {**VIGNETTE, "formula": "bound ~ 1 + (1 | id)", "links": {}, "truth": truth}
    truths, *_ = matched(generate, model="cswald_simple")
    assert [truths["bound_Intercept"], truths["sd(bound_Intercept)"]] == pytest.approx([0.4 - np.log(2), 0.2])


def test_other_contrasts_get_their_own_truths():
    truths, *_ = matched(VIGNETTE, formula="drift ~ condition + (1 | id)")
    assert [truths["drift_Intercept"], truths["drift_conditionB"]] == pytest.approx([3, -1.2])
    assert np.isnan(truths["sd(drift_Intercept)"])


@pytest.mark.parametrize("own", [{}, {"sd(drift_Intercept)": 0.2}])
def test_an_sd_that_takes_up_an_omitted_group_has_no_truth(own):
    generate = {
        "model": "wiener",
        "design": {"subjects": {"a": 3, "b": 3}, "trials": 10},
        "formula": "drift ~ group" + " + (1 | id)" * bool(own),
        "truth": {"drift_Intercept": 1, "drift_groupb": 1, "bound": 1.2, "ndt": 0.2, **own},
    }
    truths, _, _, notes = matched(generate, formula="drift ~ 1 + (1 | id)")
    assert np.isnan(truths["sd(drift_Intercept)"])
    assert "No truth for drift_Intercept, sd(drift_Intercept)" in notes
    truths, *_ = matched(generate, formula="drift ~ group + (1 | id)")
    assert truths["sd(drift_Intercept)"] == own.get("sd(drift_Intercept)", 0)


def test_a_truth_outside_its_prior_is_noted():
    study = Study(generate=PLAIN, fit={"f": {"priors": {"bound": "uniform(2, 3)"}}})
    assert "Fit f: a true bound lies outside its prior, uniform(2, 3)." in study.notes


def test_a_pooled_fit_has_no_truth_for_what_varies():
    truths, *_ = matched(VIGNETTE, formula=[])
    assert np.isnan(truths["drift"])
    assert truths["bound"] == 1.5


def test_identical_subjects_have_a_true_sd_of_zero():
    truths, _, _, notes = matched(
        {**PLAIN, "design": {"trials": 5, "subjects": 3}}, formula="bound ~ (1 | id)"
    )
    assert [truths["bound_Intercept"], truths["sd(bound_Intercept)"]] == pytest.approx([np.log(1.5), 0])
    assert "subjects are identical" in notes


def test_another_noise_scale_rescales_the_truth():
    truths, *_ = matched({**PLAIN, "truth": {"drift": 0.2, "bound": 0.15, "ndt": 0.3, "s": 0.1}})
    assert [truths["drift"], truths["bound"], truths["ndt"]] == pytest.approx([2, 1.5, 0.3])


def test_without_a_conversion_the_truth_is_blank_until_a_target_states_one():
    generate = {
        "model": "bart_2par",
        "design": {"trials": 9, "p_burst": 0.2},
        "truth": {"gamma": 1, "beta": 2},
    }
    truths, _, _, notes = matched(generate, model="bart_3update")
    assert np.isnan(truths["mu"])
    assert "nothing in bart_2par means the same as mu" in notes
    assert matched(generate, model="bart_3update", targets={"mu": "10 * beta"})[0]["mu"] == 20


def test_subjects_that_could_leave_the_model_are_refused():
    truth = {"drift": 2, "ndt": 0.3, "bound_Intercept": 1, "sd(bound_Intercept)": 0.5}
    with pytest.raises(RecoupError, match="under the identity link"):
        Study(
            generate={
                **VIGNETTE,
                "formula": "bound ~ (1 | id)",
                "links": {"bound": "identity"},
                "truth": truth,
            }
        )
