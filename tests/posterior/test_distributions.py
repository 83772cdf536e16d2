import numpy as np
import pytest
from scipy import special, stats

from recoup import RecoupError
from recoup.expressions import Expression
from recoup.posterior.distributions import FAMILIES, draw_expression, read_distribution

TWINS = {
    "uniform(1, 3)": stats.uniform(1, 2),
    "loguniform(0.1, 3)": stats.loguniform(0.1, 3),
    "normal(1, sd = 2)": stats.norm(1, 2),
    "normal(0.3, 1, lower = 0, upper = 2)": stats.truncnorm(-0.3, 1.7, 0.3),
    "normal(0, 1, lower = 3)": stats.truncnorm(3, np.inf),
    "halfnormal(2)": stats.halfnorm(0, 2),
    "lognormal(-2, 0.3)": stats.lognorm(0.3, scale=np.exp(-2)),
    "logitnormal(0.5, 0.3)": stats.johnsonsb(-0.5 / 0.3, 1 / 0.3),
    "student_t(3, 1, 2.5)": stats.t(3, 1, 2.5),
    "cauchy(1, 2)": stats.cauchy(1, 2),
    "exponential(mean = 4)": stats.expon(0, 4),
    "exponential(rate = 4)": stats.expon(0, 1 / 4),
    "gamma(2, scale = 3)": stats.gamma(2, 0, 3),
    "gamma(shape = 0.5, rate = 4)": stats.gamma(0.5, 0, 1 / 4),
    "beta(2, 5)": stats.beta(2, 5),
}


def read(text):
    return read_distribution(Expression(text), {})


def test_every_family_has_a_twin():
    assert {read(text).name for text in TWINS} == set(FAMILIES)


@pytest.mark.parametrize("text", TWINS)
def test_quantiles_and_density_match_scipy(text):
    ours, twin = read(text), TWINS[text]
    levels = special.expit(np.linspace(-6, 6, 9))
    x = ours.quantile(levels)
    assert x == pytest.approx(twin.ppf(levels), rel=1e-8)
    assert np.ptp(ours.log_density(x) - twin.logpdf(x)) < 1e-9
    assert read(str(ours)).quantile(levels) == pytest.approx(x)


def test_each_distribution_in_an_expression_is_drawn():
    expression = Expression("1 + exponential(mean = scale) - exponential(mean = scale)")
    draws = draw_expression(expression, {"scale": 2}, np.random.default_rng(0), 5000)
    assert stats.kstest(draws, stats.laplace(1, 2).cdf).pvalue > 0.001


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("exponential(1)", "ambiguous: write 'mean = ...' or 'rate = ...'"),
        ("gamma(2, 3)", "ambiguous"),
        ("exponential(mean = 1, rate = 1)", "each argument once"),
        ("normal(0)", r"write normal\(mean, sd\)"),
        ("normal(0, -1)", "sd must be positive"),
        ("normal(0, sdd = 1)", "Did you mean 'sd'"),
        ("normel(0, 1)", "Did you mean 'normal'"),
        ("uniform(2, 1)", "no probability"),
        ("normal(0, 1, lower = 7)", "no probability"),
        ("1 + normal(0, 1)", "cannot work out"),
        ("3", "not a distribution"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(RecoupError, match=message):
        read(text)
