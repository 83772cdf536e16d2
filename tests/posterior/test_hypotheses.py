import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from normal_mean import generate, one_replicate
from scipy import stats

from recoup import RecoupError, Study
from recoup.posterior.hypotheses import Hypothesis
from recoup.posterior.savage_dickey import density_at_zero

LEVELS = (np.arange(20_000) + 0.5) / 20_000
EVEN = np.full(len(LEVELS), 1 / len(LEVELS))


def judged(text, posterior, prior=stats.norm, **keys):
    hypothesis = Hypothesis(text, ["d"], threshold=0.95, **keys)
    return hypothesis.judge(posterior.ppf(LEVELS), EVEN, lambda: prior.ppf(LEVELS))


@pytest.mark.parametrize(
    ("text", "keys", "edge", "accepted_above"),
    [
        ("d > 0", {}, 1.645, True),
        ("0 < d", {}, 1.645, True),
        ("d < 0", {}, -1.645, False),
        ("d != 0", {}, 1.96, True),
        ("d != 0", {}, -1.96, False),
        ("d > 0", {"rule": "interval"}, 1.96, True),
        ("d > 0", {"rope": 1}, 2.645, True),
        ("d != 0", {"rope": 1}, -2.96, False),
        ("d = 0", {"rope": 3}, 1.04, False),
    ],
)
def test_decisions_change_at_the_normal_quantile(text, keys, edge, accepted_above):
    hypothesis, sign = Hypothesis(text, ["d"], threshold=0.95, **keys), -1 if text.startswith("0") else 1
    for shift in (-0.01, 0.01):
        centre, expected = sign * (edge + shift), (shift > 0) == accepted_above
        assert judged(text, stats.norm(centre), **keys)["accepted"] == expected
        assert hypothesis.test(centre, 1)["accepted"] == expected


@settings(derandomize=True, max_examples=25, deadline=None)
@given(z=st.floats(-5, 5), sd=st.floats(0.01, 0.9))
def test_savage_dickey_for_normals_far_into_the_tail(z, sd):
    exact = stats.norm.pdf(0, z * sd, sd) / stats.norm.pdf(0)
    assert judged("d = 0", stats.norm(z * sd, sd))["evidence_ratio"] == pytest.approx(exact, rel=0.1)
    against = judged("d != 0", stats.norm(z * sd, sd), rule="bayes_factor")
    assert against["evidence_ratio"] == pytest.approx(1 / exact, rel=0.1)


@pytest.mark.parametrize(
    ("posterior", "prior"),
    [
        (stats.norm(0.4, 0.2), stats.cauchy(0, 0.707)),
        (stats.beta(9, 4, loc=-0.5), stats.uniform(-0.5)),
        (stats.t(10, 0.4, 0.2), stats.norm()),
        (stats.expon(scale=0.2), stats.expon()),
        (stats.truncnorm(-1.5, np.inf, 0.3, 0.2), stats.halfnorm()),
        (stats.halfnorm(scale=0.1), stats.halfcauchy()),
    ],
)
def test_savage_dickey_for_other_shapes_and_at_an_edge(posterior, prior):
    exact = posterior.pdf(0) / prior.pdf(0)
    assert judged("d = 0", posterior, prior)["evidence_ratio"] == pytest.approx(exact, rel=0.1)


def test_few_draws_give_a_usable_density_in_the_tail():
    samples = np.random.default_rng(1).normal(2.5, 1, (200, 500))
    found = [density_at_zero(draws, np.full(500, 1 / 500), at_edge=False) for draws in samples]
    ratios = found / stats.norm.pdf(2.5)
    assert abs(ratios.mean() - 1) < 4 * ratios.std() / np.sqrt(200)
    normal_fit = np.sqrt((2.5**2 + (2.5**2 - 1) ** 2 / 2) / 500)  # the error if the shape were known
    assert ratios.std() < 1.5 * normal_fit


def test_a_one_sided_bayes_factor_divides_by_the_prior_odds():
    def odds(z):
        return stats.norm.cdf(z) / stats.norm.sf(z)

    found = judged("d > 0", stats.norm(1), stats.norm(-1), bayes_factor=10)
    assert found["evidence_ratio"] == pytest.approx(odds(1) / odds(-1), rel=0.01)


def test_a_fit_gives_the_conjugate_answers():
    asked = {"above": "mu > 0.2", "none": "mu = 0", "small": {"test": "mu = 0", "rope": 0.4}}
    simulated, record = one_replicate(generate(mu=0.3), hypotheses=asked, ess=10_000)
    posterior = stats.norm(simulated.data["y"].sum() / 21, 21**-0.5)
    above, _, small = record.values["hypothesis_probability"]
    assert (above, small) == pytest.approx(
        (posterior.sf(0.2), posterior.cdf(0.4) - posterior.cdf(-0.4)), abs=0.02
    )
    assert record.values["hypothesis_evidence_ratio"][1] == pytest.approx(
        posterior.pdf(0) / stats.norm.pdf(0), rel=0.1
    )
    assert list(record.values["hypothesis_holds"]) == [1, 0, 1]


@pytest.mark.parametrize(
    ("asked", "fit", "message"),
    [
        ("mu = 0", {"method": "mle"}, "needs a posterior"),
        ("mu = 0", {"priors": {"mu": "lognormal(0, 1)"}}, "some density"),
        ("mu = -1", {"priors": {"mu": "uniform(0, 1)"}}, "some density"),
        ({"test": "mu > 0", "bayes_factor": 3}, {"priors": {"mu": "uniform(0, 1)"}}, "both sides"),
        ({"test": "mu > 0", "rule": "interval", "bayes_factor": 3}, {}, "takes no bayes_factor"),
    ],
)
def test_a_rule_that_cannot_decide_is_refused(asked, fit, message):
    with pytest.raises(RecoupError, match=message):
        Study(generate=generate(), fit={"a": {"hypotheses": {"h": asked}, **fit}})


def test_the_evidence_is_infinite_if_every_draw_agrees():
    hypothesis = Hypothesis("d > 0", ["d"], threshold=0.95)
    found = hypothesis.judge(np.ones(7), np.full(7, 1 / 7 - 1e-16), lambda: None)
    assert (found["probability"], found["evidence_ratio"]) == (1, np.inf)
