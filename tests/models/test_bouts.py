import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from model_tools import as_data, block, likelihood, log_likelihood, simulate
from scipy import optimize, special, stats

from recoup.expressions import Expression
from recoup.models import kernels
from recoup.models.bouts import berm, biexponential, exponential

TRUTH = {"p": 0.7, "w": 3.0, "b": 0.3, "delta": 0.17}


def best_maximum(model, irt, tick=0.0, delta=None):
    """The best log-likelihood that BFGS reaches from the model's starts, and the model accepts."""
    data, at = as_data(model, {"irt": irt}, tick=tick), likelihood(model, {"irt": irt}, tick=tick)
    cap = berm.parameter("delta").cap(data)

    def natural(x):
        held = cap if delta is None else delta
        w = np.exp(x[1])
        return {
            "p": special.expit(x[0]),
            "w": w,
            "b": w * special.expit(x[2]),
            "delta": cap * special.expit(x[3]) if tick else held,
        }

    maxima = []
    for start in model.starts(data):
        x = [special.logit(start["p"]), np.log(start["w"]), special.logit(start["b"] / start["w"]), 0]
        with np.errstate(all="ignore"):
            result = optimize.minimize(lambda x: -at(natural(x))[0], x, method="BFGS")
        if np.isfinite(result.fun) and not model.spurious(data, natural(result.x)):
            maxima.append(-result.fun)
    return max(maxima)


@pytest.mark.parametrize("dataset", ["vignette_1", "vignette_2", "real_m333", "real_r_times"])
def test_reference_fits(shared, dataset):
    irt = pd.read_csv(
        shared / ("field-files" if "real" in dataset else "reference/berm") / f"{dataset}.csv"
    ).irt
    for row in (
        pd.read_csv(shared / "reference/berm/fits.csv").query("dataset == @dataset").to_dict("records")
    ):
        model = {"exponential": exponential, "biexponential": biexponential}.get(row["model"], berm)
        tick = 0.1 if "ticks" in row["model"] else 0.0
        if row["model"] == "berm":
            assert row["delta"] == pytest.approx(irt.min())
            row["delta"] = irt.min()
        assert log_likelihood(model, {"irt": irt}, row, tick=tick) == pytest.approx(row["loglik"], abs=1e-6)
        if model is exponential:
            assert model.starts(as_data(model, {"irt": irt})) == [{"w": pytest.approx(row["w"])}]
        else:
            delta = row["delta"] if "fixed" in row["model"] else None
            assert best_maximum(model, irt, tick, delta) == pytest.approx(row["loglik"], abs=1e-4)


def test_delta_may_equal_the_shortest_irt_but_not_pass_it():
    columns = {"irt": [0.9, 0.25, 4.0, 0.25]}
    at = likelihood(berm, columns)
    (value, gradient), (near, near_gradient) = (at({**TRUTH, "delta": d}) for d in (0.25, 0.25 - 1e-10))
    assert berm.parameter("delta").cap(as_data(berm, columns)) == 0.25
    assert value == pytest.approx(near) and gradient == pytest.approx(near_gradient)
    assert at({**TRUTH, "delta": np.nextafter(0.25, 1)})[0] == -math.inf


def test_on_a_clock_delta_may_pass_it_by_less_than_a_tick():
    columns = {"irt": [0.9, 0.2, 4.0, 0.2, 0.3]}
    at, cap = (
        likelihood(berm, columns, tick=0.1),
        berm.parameter("delta").cap(as_data(berm, columns, tick=0.1)),
    )
    assert cap == pytest.approx(0.3)
    assert np.isfinite(at({**TRUTH, "delta": cap - 1e-9})[0])
    assert at({**TRUTH, "delta": cap})[0] < -100 and at({**TRUTH, "delta": cap + 1e-9})[0] == -math.inf


def test_a_long_pause_is_not_floored():
    expected = math.log(0.3 * 0.3) - 0.3 * (1e6 - 0.17)
    assert log_likelihood(berm, {"irt": 1e6}, TRUTH) == pytest.approx(expected, rel=1e-14)


def tick_probabilities(values, tick, ticks):
    blocks = [block(berm, {"irt": k * tick}, tick=tick) for k in range(ticks)]
    return np.exp(kernels.bind(berm, blocks).gradients([list(values.values())] * ticks)[0])


@given(w=st.floats(1, 1e4), delta=st.sampled_from([0, 0.1, 0.2, 0.3, 0.5]) | st.floats(0, 1))
def test_clock_probabilities_sum_to_one(w, delta):
    values = {"p": 0.6, "w": w, "b": 0.9, "delta": delta}
    assert tick_probabilities(values, 0.1, 400).sum() == pytest.approx(1, abs=1e-12)


def test_the_simulated_clock_matches_them():
    ticks = np.rint(simulate(berm, TRUTH, 200_000, tick=0.1)["irt"] / 0.1).astype(int)
    expected = tick_probabilities(TRUTH, 0.1, 100)
    seen = np.bincount(np.minimum(ticks, 100))
    assert seen[0] == expected[0] == 0
    assert stats.chisquare(seen[1:], np.append(expected[1:], 1 - expected.sum()) * len(ticks)).pvalue > 1e-3


@pytest.mark.parametrize(("trials", "p", "fast"), [(25, 0.5, 12), (400, 0.93, 372), (1, 0.7, 1)])
def test_fixed_counts(trials, p, fast):
    irt = simulate(biexponential, {"p": p, "w": 1e9, "b": 1e-9}, trials, fixed_counts=True)["irt"]
    assert (len(irt), (irt < 1).sum()) == (trials, fast)


def test_counts_are_binomial_by_default():
    values = {"p": 0.4, "w": 1e9, "b": 1e-9}
    counts = [(simulate(biexponential, values, 100, seed)["irt"] < 1).sum() for seed in range(1000)]
    assert np.var(counts) == pytest.approx(24, abs=4 * 24 * np.sqrt(2 / 1000))


@pytest.mark.parametrize("model", [exponential, biexponential, berm], ids=lambda model: model.name)
@pytest.mark.parametrize("tick", [0.0, 0.1])
def test_starts_follow_the_time_unit(model, tick):
    irt = simulate(berm, TRUTH, 300, tick=tick)["irt"]
    seconds, scaled = (
        model.starts(as_data(model, {"irt": irt * unit}, tick=tick * unit)) for unit in (1, 1000)
    )
    factors = {"p": 1, "w": 1e-3, "b": 1e-3, "delta": 1e3}
    assert scaled == [
        pytest.approx({key: value * factors[key] for key, value in start.items()}) for start in seconds
    ]


@pytest.mark.parametrize("model", [exponential, biexponential, berm], ids=lambda model: model.name)
@given(
    irt=st.lists(st.sampled_from([0, 0.1, 0.2, 3.0]), min_size=1, max_size=30),
    tick=st.sampled_from([0.0, 0.1]),
)
def test_any_data_have_starts_inside_the_model(model, irt, tick):
    starts = model.starts(as_data(model, {"irt": irt}, tick=tick))
    assert starts
    for start in starts:
        model.check_values(start)
        assert np.isfinite(log_likelihood(model, {"irt": irt}, start, tick=tick))


@pytest.mark.parametrize("unit", [1e-3, 1, 1e3])
def test_spurious_maxima(unit):
    irt = np.concatenate([[0.1] * 9, [0.3 - 0.2], np.linspace(0.2, 9, 90)]) * unit

    def verdict(p, w, **settings):
        values = {"p": p, "w": w / unit, "b": 0.2 / unit, "delta": 0.1 * unit}
        return berm.spurious(as_data(berm, {"irt": irt}, **settings), values)

    assert verdict(0.05, 5) is None
    assert "fewer than 5" in verdict(0.049, 5)
    assert "spike" in verdict(0.1, 1e4)
    assert verdict(0.1, 1e4, tick=0.1 * unit) is None


def test_ties_and_zeros_point_to_the_tick():
    smooth, ticking = (simulate(berm, TRUTH, 300, tick=tick) for tick in (0.0, 0.1))
    assert berm.caution(as_data(berm, smooth)) is berm.caution(as_data(berm, ticking, tick=0.1)) is None
    assert "tick" in berm.caution(as_data(berm, ticking))
    assert "tick" in berm.caution(as_data(berm, {"irt": [0, *smooth["irt"]]}))


def test_irts_off_the_ticks_are_refused():
    (rule,) = berm.rules
    assert rule.broken(as_data(berm, {"irt": [0, 0.1 + 0.2, 0.25, 700.1, 0.11]}, tick=0.1)).tolist() == [
        0,
        0,
        1,
        0,
        1,
    ]
    assert not rule.broken(as_data(berm, {"irt": np.round(np.arange(99) / 60, 3)}, tick=1 / 60)).any()


def test_derived_measures_describe_simulated_bouts():
    measures = {name: Expression(text)(TRUTH) for name, text in berm.derived.items()}
    irt = simulate(berm, TRUTH, 1_000_000, fixed_counts=True)["irt"]
    within, pauses = irt[:700_000], irt[700_000:]
    y = measures.pop("crossover_irt") - 0.17
    assert 0.7 * stats.expon.pdf(y, scale=1 / 3) == pytest.approx(0.3 * stats.expon.pdf(y, scale=1 / 0.3))
    seen = {
        "responses_per_bout": len(irt) / len(pauses),
        "irts_per_bout": len(within) / len(pauses),
        "mean_within_irt": within.mean(),
        "mean_pause": pauses.mean(),
        "bout_duration": within.sum() / len(pauses),
        "mean_irt": irt.mean(),
        "bouts_per_second": len(pauses) / irt.sum(),
    }
    assert measures == pytest.approx(seen, rel=4 / np.sqrt(len(pauses)))
    assert Expression(exponential.conversions["berm"]["w"])(TRUTH) == pytest.approx(1 / measures["mean_irt"])
