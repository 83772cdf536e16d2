import numpy as np
import pytest
from scipy import stats

from recoup import RecoupError, Study
from recoup.execution.replicate import simulate_replicate

TRIALS = 20_000
# So strong a drift makes no errors.
SURE = {"model": "wiener", "design": {"trials": TRIALS}, "truth": {"drift": 10, "bound": 2, "ndt": 0.3}}
BALLOONS = {"design": {"trials": 9, "p_burst": 0.1}, "truth": "prior"}


def simulated(generate, **keys):
    return simulate_replicate(Study(generate={**generate, **keys}).cells[0], 1, 1).data


def assert_rate(events, rate):
    assert events.mean() == pytest.approx(rate, abs=4 * np.sqrt(rate * (1 - rate) / len(events)))


def test_a_lapse_is_a_guess_that_keeps_its_time_unless_it_has_its_own():
    slow, fast = (simulated(SURE, lapses=keys) for keys in (0.2, {"rate": 0.2, "time": "uniform(0.1, 0.2)"}))
    assert_rate(slow["response"] == 0, 0.1)
    assert slow["rt"].min() > 0.3
    guesses = fast["rt"] < 0.3
    assert_rate(guesses, 0.2)
    assert_rate(fast["response"][guesses], 0.5)
    assert fast["response"][~guesses].all()


def test_contaminants_change_only_the_times():
    data = simulated(SURE, contaminants={"rate": 0.1, "time": "uniform(2, 5)"})
    assert_rate(data["rt"] > 2, 0.1)
    assert stats.kstest(data["rt"][data["rt"] > 2], stats.uniform(2, 3).cdf).pvalue > 0.001
    assert data["response"].all()
    spread = simulated(SURE, contaminants=1)["rt"]
    assert stats.kstest(spread, stats.uniform(spread.min(), np.ptp(spread)).cdf).pvalue > 0.001


def test_each_subject_draws_a_rate():
    data = simulated(
        SURE, design={"trials": 400, "subjects": 50}, lapses={"rate": "uniform(0, 1)", "time": 0.1}
    )
    assert stats.kstest((data["rt"] == 0.1).reshape(50, -1).mean(axis=1), "uniform").pvalue > 0.001


def test_the_deadline_and_the_tick_apply_to_them():
    late = simulated(
        SURE, design={"trials": TRIALS, "deadline": 3}, lapses={"rate": 0.2, "time": "uniform(2, 4)"}
    )
    assert_rate(late["rt"] == 3, 0.1)
    assert not late["response"][late["rt"] >= 3].any()
    irts = {"model": "exponential", "design": {"trials": 500, "tick": 0.25}, "truth": {"w": 1}}
    assert not (simulated(irts, contaminants=0.5)["irt"] % 0.25).any()


def test_a_rate_on_the_grid_tells_cells_apart():
    cells = Study(generate={**SURE, "lapses": "share"}, grid={"share": [0, 0.1]}).cells
    assert cells[0].identity != cells[1].identity


@pytest.mark.parametrize(
    ("generate", "message"),
    [
        ({**SURE, "lapses": 5}, "5% is 0.05"),
        ({**SURE, "lapses": "shar"}, "unknown name 'shar'"),
        ({**SURE, "contaminants": {"rate": 0.1, "time": "normal(1, 1)"}}, "positive time"),
        ({**SURE, "contaminants": {"rate": 0.1, "time": "uniform(200, 3000)"}}, "milliseconds"),
        ({**BALLOONS, "model": "bart_2par", "contaminants": 0.1}, "column of times"),
        ({**BALLOONS, "model": "bart_2par", "lapses": 0.1}, "column of choices"),
        ({**BALLOONS, "model": "bart_4par", "lapses": 0.1}, "learns"),
    ],
)
def test_mistakes_are_refused(generate, message):
    with pytest.raises(RecoupError, match=message):
        Study(generate=generate)
