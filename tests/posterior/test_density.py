"""The density against SciPy, its gradient against differences, and coordinates against each other."""

import numpy as np
import pytest
from fitting import prepare
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from toy_models import normal_mean

from recoup.estimators.guiding import first_guided_space
from recoup.models.catalogue import MODELS
from recoup.models.simulating import simulate
from recoup.posterior.density import value_and_gradient
from recoup.posterior.program import placing_order
from recoup.posterior.structure import violations

RNG = np.random.default_rng(0)
LAYOUT = {
    "id": np.repeat(list("abcd"), 30),
    "condition": np.tile(np.repeat(list("ABC"), 10), 4),
    "group": np.repeat(list("xy"), 60),
    "age": np.repeat([0.2, -0.4, 0.9, 0.1], 30),
}
TRUTHS = {
    "wiener": {"drift": 1, "bound": 1.5, "ndt": 0.2, "zr": 0.5, "s": 1},
    "berm": {"p": 0.7, "w": 2, "b": 0.1, "delta": 0.1},
    "bart_3stationary": {"gamma": 1.4, "beta": 0.6, "p_belief": 0.2},
    "bart_4par": {"gamma": 1.4, "beta": 0.6, "alpha": 10, "mu": 15},
}
IDENTITY = dict.fromkeys(TRUTHS["bart_4par"], "identity")
FITS = {
    "plain": ("bart_4par", {}),
    "cap": ("berm", {}),
    "unit": ("bart_3stationary", {}),
    "unit without a ceiling": ("bart_3stationary", {"priors": {"gamma": "lognormal(0, 1)"}}),
    "cap under a formula": ("wiener", {"formula": ["ndt ~ condition + age", "zr ~ 0 + group"]}),
    "fraction": ("berm", {"formula": ["b ~ condition", "w ~ 0 + group"]}),
    "softplus": ("wiener", {"formula": "bound ~ group", "links": {"bound": "softplus"}}),
    "correlated": (
        "wiener",
        {"formula": "drift ~ 0 + condition + (0 + condition | id)", "priors": {"cor": "lkj(2)"}},
    ),
    "capped subjects": (
        "wiener",
        {"formula": ["ndt ~ condition + (1 + condition || id)", "bound ~ (1 | id)"]},
    ),
    "by group": ("wiener", {"formula": "drift ~ group + (1 + condition | gr(id, by = group))"}),
    "subjects' fractions": ("bart_4par", {"formula": ["alpha ~ (1 | id)", "mu ~ (1 | id)"]}),
    "subjects' walls": ("bart_4par", {"formula": ["alpha ~ (1 | id)", "mu ~ (1 | id)"], "links": IDENTITY}),
    "shared below varying": ("bart_4par", {"formula": "mu ~ (1 | id)"}),
}


def spaces(name):
    model, keys = FITS[name]
    design = {"trials": 120, **({"p_burst": 0.15} if "bart" in model else {})}
    data = simulate(MODELS[model], np.random.default_rng(1), design, TRUTHS[model])
    _, posterior = prepare(model, {**data, **LAYOUT}, **keys)
    if posterior.structure.varying_names:
        return posterior, *first_guided_space(posterior, {}, np.random.default_rng(2))
    return posterior, posterior.unbounded, np.zeros(posterior.unbounded.dimension)


def slopes(function, point, step=1e-6):
    moves = step * np.eye(len(point))
    return (function(point[:, None] + moves) - function(point[:, None] - moves)) / (2 * step)


def natural_position(posterior, space, points):
    """Where the natural coordinates have the same values. Subjects' are centred, and correlations partial."""
    structure = posterior.structure
    terms, deviations = structure.unpack(space.values(points))
    for covariance in (c for effects in structure.effects.values() for c in effects.covariances):
        if len(covariance.names) == 3:
            first, second, third = (terms[name] for name in covariance.correlation_names)
            terms[covariance.correlation_names[2]] = (third - first * second) / np.sqrt(
                (1 - first**2) * (1 - second**2)
            )
    own = [e.varying.names[column] for e in structure.effects.values() for column in placing_order(e.varying)]
    shared = [terms[placed.name] for placed in posterior.natural.recording.placed]
    return np.vstack([*shared, *(deviations[name].T + terms.get(name, 0) for name in own)])


@pytest.mark.parametrize("name", FITS)
def test_gradient_matches_differences(name):
    _, space, centre = spaces(name)
    point = centre + 0.5 * RNG.standard_normal(space.dimension)
    value, gradient = value_and_gradient(space.density, point)
    assert value == pytest.approx(space.evaluate(point[:, None])[0][0], rel=1e-12)
    assert gradient == pytest.approx(
        slopes(lambda points: space.evaluate(points)[0], point), rel=1e-4, abs=1e-4
    )


@pytest.mark.parametrize("name", FITS)
def test_coordinates_only_change_the_density_by_their_jacobian(name):
    posterior, space, centre = spaces(name)
    gaps = []
    for point in centre + 0.7 * np.random.default_rng(3).standard_normal((4, space.dimension)):
        jacobian = slopes(lambda points: natural_position(posterior, space, points), point)
        natural = posterior.natural.evaluate(natural_position(posterior, space, point[:, None]))[0][0]
        gaps.append(space.evaluate(point[:, None])[0][0] - natural - np.linalg.slogdet(jacobian)[1])
    assert gaps == pytest.approx([gaps[0]] * 4, abs=1e-4)


@pytest.mark.parametrize("name", FITS)
def test_every_position_keeps_every_subject_inside_the_model(name):
    posterior, space, centre = spaces(name)
    points = centre[:, None] + 1.5 * np.random.default_rng(4).standard_normal((space.dimension, 200))
    terms, deviations = posterior.structure.unpack(space.values(points))
    for values in (posterior.structure.natural(terms), own := posterior.structure.natural(terms, deviations)):
        # Rounding can put a value on its bound, but no further.
        nudged = {key: value * (1 - 1e-9 * (key in ("alpha", "b"))) + 1e-12 for key, value in values.items()}
        assert not any(outside.any() for outside in violations(posterior.model, nudged).values())
    assert all(np.all(own[key] <= cap * (1 + 1e-12)) for key, cap in posterior.caps.items())


@given(st.integers(0, 1000))
def test_hierarchical_density_matches_scipy(seed):
    rng = np.random.default_rng(seed)
    y = rng.normal(size=120)
    keys = {"formula": "m ~ 0 + condition + (0 + condition | id)", "priors": {"cor": "lkj(3)"}}
    _, posterior = prepare(normal_mean, {"y": y, **LAYOUT}, **keys)

    def by_scipy(sds, partials, means, subjects):
        first, second = partials[:2]
        third = partials[2] * np.sqrt((1 - first**2) * (1 - second**2)) + first * second
        correlation = np.array([[1, first, second], [first, 1, third], [second, third, 1]])
        return (
            stats.t(3, 0, 2.5).logpdf(sds).sum()
            + 2 * np.linalg.slogdet(correlation)[1]
            + np.log((1 - first**2) * (1 - second**2)) / 2  # from the third correlation to its partial
            + stats.norm(0, 2).logpdf(means).sum()
            + stats.multivariate_normal(means, correlation * np.outer(sds, sds)).logpdf(subjects.T).sum()
            + stats.norm(np.repeat(subjects.T.ravel(), 10)).logpdf(y).sum()
        )

    gaps = []
    for _ in range(2):
        parts = rng.uniform(0.1, 2, 3), rng.uniform(-0.9, 0.9, 3), rng.normal(size=3), rng.normal(size=(3, 4))
        gaps.append(
            posterior.natural.evaluate(np.concatenate(parts, axis=None)[:, None])[0][0] - by_scipy(*parts)
        )
    assert gaps[0] == pytest.approx(gaps[1], abs=1e-7)


def test_prior_draws_follow_the_density():
    """With a likelihood that is flat, sampling the posterior and drawing from the prior must agree."""
    keys = {
        "formula": ["alpha ~ group", "mu ~ age"],
        "resets": ["id"],
        "ess": 4000,
        "fixed": {"gamma": 1, "beta": 1e-12},
    }
    applied, posterior = prepare(
        "bart_4par", {"pumps": np.ones(120, int), "burst": np.ones(120, int), **LAYOUT}, **keys
    )
    sampled = applied.fit.estimate(posterior, np.random.default_rng(0)).resampled(
        np.random.default_rng(1), 4000
    )
    drawn = applied.prior.draw(np.random.default_rng(2), 20_000)
    for name, values in zip(applied.structure.names, sampled):
        assert stats.ks_2samp(values, drawn[name]).statistic < 2.2 * (1 / 2000 + 1 / 20_000) ** 0.5
