"""The report's conclusions on real fits."""

import recoup
from recoup import analysis
from recoup.report.prose import methods


def bart(model, trials, truth, replicates):
    generate = {"model": model, "design": {"trials": trials, "p_burst": 0.15}, "truth": truth}
    return recoup.run({"seed": 1, "replicates": replicates, "generate": generate}, workers=1)


def verdicts(cube):
    return analysis.verdicts(cube).set_index("parameter")["verdict"]


def test_the_4_parameter_model_recovers_only_gamma_and_beta():
    found = verdicts(bart("bart_4par", 300, {"gamma": 1.4, "beta": 0.6, "alpha": 5, "mu": 10}, 40))
    assert found[["gamma", "beta"]].tolist() == ["recovered"] * 2
    assert all("biased upwards" in found[name] for name in ("alpha", "mu"))


def test_the_3_stationary_model_trades_gamma_off_against_the_belief():
    found = verdicts(bart("bart_3stationary", 90, {"gamma": 1.4, "beta": 0.6, "p_belief": 0.15}, 40))
    assert found["gamma"].startswith("traded off against p_belief")
    assert found["p_belief"].startswith("traded off against gamma")


def test_a_correct_fit_is_calibrated_where_its_likelihood_is_flat():
    """With a large gamma every balloon bursts, and many draws share a log-likelihood of zero."""
    found = analysis.calibration(bart("bart_2par", 30, "prior", 200), false_alarm=0.001)
    assert found["quantity"].tolist() == ["gamma", "beta", "log-likelihood"]
    assert found["passed"].all()


def test_the_methods_give_each_generator_only_what_it_uses():
    generate = {
        "design": {"trials": 20, "p_burst": 0.15},
        "truth": {"w": 2, "gamma": 1.4, "beta": 0.6},
        "rates": {"model": "exponential"},
        "balloons": {"model": "bart_2par"},
    }
    text = methods(recoup.run({"seed": 1, "replicates": 1, "generate": generate}, workers=1))
    assert "exponential model, with design trials = 20; true values w = 2." in text
    assert "with design trials = 20, p_burst = 0.15; true values γ = 1.4, β = 0.6." in text
