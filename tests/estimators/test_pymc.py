import importlib.util
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import stats

import recoup
from recoup.estimators import pymc as method
from recoup.estimators.guiding import first_guided_space
from recoup.estimators.nuts import NutsSettings
from recoup.models.catalogue import MODELS
from recoup.models.simulating import simulate
from recoup.posterior.density import value_and_gradient
from recoup.posterior.pymc_model import FREE, named_model
from recoup.workflows.observed import observe

pytestmark = pytest.mark.filterwarnings("ignore::recoup.errors.RecoupWarning")

INTERPRETED = pytensor.compile.mode.Mode("py", None)
TRUTH = {"gamma": 1.4, "beta": 0.6, "alpha": 8, "mu": 10, "p_belief": 0.2, "p": 0.6, "w": 4, "b": 0.3}
TRUTH |= {"delta": 0.1, "drift": 1.5, "bound": 1.2, "ndt": 0.25, "zr": 0.5, "s": 1}
TRUTH |= {"eps": 0.3, "rate": 0.3, "rate_c": 0.2, "beta_c": 1}
TRUTH |= {"phi": 0.1, "eta": 0.01, "rho": -0.01, "tau": 4, "lam": 1}


def trials(model, count=96, seed=0):
    """Six subjects in two groups, each in two conditions."""
    design = {"trials": count, "p_burst": 0.15}
    data = pd.DataFrame(simulate(MODELS[model], np.random.default_rng(seed), design, TRUTH))
    subject = np.arange(count) * 6 // count
    return data.assign(
        id=[f"S{s}" for s in subject],
        group=np.where(subject < 3, "x", "y"),
        condition=np.where(np.arange(count) % 4 == 0, "B", "A"),
        load=np.arange(count) % 3.0,
        **({"p_burst": 0.15} if "pumps" in data else {}),
    )


def posterior_of(model, data, **keys):
    return observe(model, data, **keys).groups[0].posterior


@pytest.mark.parametrize(
    ("model", "formula"),
    [
        *((name, []) for name in MODELS),
        ("wiener", ["drift ~ condition + (1 + condition | id)", "ndt ~ 0 + condition + (1 | id)"]),
        ("bart_4par", ["mu ~ 1 + (1 | gr(id, by = group))", "alpha ~ 1 + (1 | id)"]),
    ],
)
def test_the_pymc_model_has_our_density_and_gradient(model, formula):
    rng = np.random.default_rng(1)
    posterior = posterior_of(model, trials(model), formula=formula, resets=["id"])
    space, origin = method._space_and_origin(posterior, {}, rng)
    translated = named_model(posterior, space, origin)
    free, height = translated.value_vars[0], translated.logp()
    values = translated.replace_rvs_by_values(translated.deterministics)
    outputs = [height, pt.grad(height, free), pt.concatenate([value.ravel() for value in values])]
    offset = 0.3 * rng.standard_normal(space.dimension)
    found = pytensor.function([free], outputs, mode=INTERPRETED)(offset)
    point = origin + offset
    expected = *value_and_gradient(space.density, point), space.values(point[:, None])[:, 0]
    assert np.isfinite(expected[0])
    for ours, theirs in zip(expected, found):
        np.testing.assert_allclose(theirs, ours, rtol=1e-7, atol=1e-8)


def by_hand(data, value):
    """The log density of the hierarchy below in PyMC's own distributions, up to a constant."""
    subject, is_b, load = data.id.str[1].astype(int).to_numpy(), data.condition == "B", data.load
    design, names = np.column_stack([np.ones(len(data)), is_b, load]), ["Intercept", "conditionB", "load"]
    terms = np.array([value[f"p_{name}"] for name in names])
    own = np.column_stack([value[f"deviation(p_{name})"] for name in names])
    sd_prior, rate_prior = pm.HalfStudentT.dist(nu=3, sigma=2.5), pm.LogNormal.dist(-1, 3)

    mean_p = pm.math.sigmoid(design.mean(axis=0) @ terms)
    parts = [pm.logp(pm.Beta.dist(4, 2), mean_p) + pt.log(mean_p * (1 - mean_p))]
    parts.append(pm.logp(pm.Normal.dist(0, 0.5), terms[1:]))
    for group, members in (("x", own[:3]), ("y", own[3:])):
        labels = [f"p_{name}:group{group}" for name in names]
        sds, correlation = np.array([value[f"sd({label})"] for label in labels]), np.eye(3)
        for i, j in zip(*np.triu_indices(3, 1)):
            correlation[i, j] = correlation[j, i] = value[f"cor({labels[i]},{labels[j]})"]
        parts += [pm.logp(sd_prior, sds), (2.5 - 1) * pt.log(np.linalg.det(correlation))]
        parts.append(pm.logp(pm.MvNormal.dist(np.zeros(3), correlation * np.outer(sds, sds)), members))
    for name in ("w_Intercept", "b_Intercept"):
        sd = value[f"sd({name})"]
        parts += [pm.logp(sd_prior, sd), pm.logp(pm.Normal.dist(0, sd), value[f"deviation({name})"])]
    parts.append(pm.logp(pm.Normal.dist(-1, 3), value["w_Intercept"]))
    share = pm.math.sigmoid(value["b_Intercept"])
    median_b = np.exp(value["w_Intercept"]) * share
    parts.append(pm.logp(rate_prior, median_b) + pt.log(median_b * (1 - share)))

    p = pm.math.sigmoid((design * (terms + own[subject])).sum(axis=1))
    w = np.exp(value["w_Intercept"] + value["deviation(w_Intercept)"][subject])
    b = w * pm.math.sigmoid(value["b_Intercept"] + value["deviation(b_Intercept)"][subject])
    fast, slow = (pt.exp(pm.logp(pm.Exponential.dist(rate), data.irt.to_numpy())) for rate in (w, b))
    parts.append(pt.log(p * fast + (1 - p) * slow))
    return sum(part.sum() for part in parts).eval(mode=INTERPRETED)


def test_our_density_is_that_of_a_model_written_by_hand():
    data, rng = trials("biexponential"), np.random.default_rng(2)
    formula = ["p ~ condition + load + (1 + condition + load | gr(id, by = group))"]
    formula += ["w ~ 1 + (1 | id)", "b ~ 1 + (1 | id)"]
    priors = {"p": "beta(4, 2)", "w": "lognormal(-1, 3)", "b": "lognormal(-1, 3)", "cor": "lkj(2.5)"}
    posterior = posterior_of("biexponential", data, formula=formula, priors=priors)
    space, centre = first_guided_space(posterior, {}, rng)
    gaps = []
    for point in centre + 0.5 * rng.standard_normal((3, space.dimension)):
        steps = 1e-5 * np.eye(space.dimension)
        slopes = (space.values(point[:, None] + steps) - space.values(point[:, None] - steps)) / 2e-5
        height, _, values = space.evaluate(point[:, None])
        terms, deviations = posterior.structure.unpack(values)
        named = {name: value[0] for name, value in terms.items()}
        named |= {f"deviation({name})": value[0] for name, value in deviations.items()}
        gaps.append(height[0] - np.linalg.slogdet(slopes)[1] - by_hand(data, named))
    assert np.ptp(gaps) < 1e-5


def test_the_method_is_seeded_and_swaps_data_and_priors_into_one_compiled_model():
    method._COMPILED.clear()
    for count, shape, prior in ((30, 1, "exponential(rate = 3)"), (200, 40, "gamma(40, rate = 3)")):
        data = trials("exponential", count, seed=count)
        posterior = posterior_of("exponential", data, priors={"w": prior})
        draws, again = (method.sample(posterior, NutsSettings(), {}, np.random.default_rng(3)) for _ in "12")
        exact = stats.gamma(shape + count, scale=1 / (3 + data.irt.sum()))
        assert draws.problem is None
        assert abs(draws.values.mean() - exact.mean()) < 4 * exact.std() / np.sqrt(draws.ess[0])
        assert draws.values.std() == pytest.approx(exact.std(), rel=0.1)
        np.testing.assert_array_equal(draws.values, again.values)
    assert len(method._COMPILED) == 1


def test_the_vignette(shared):
    formula = ["drift ~ 0 + condition + (0 + condition | id)", "bound ~ 1", "ndt ~ 1"]
    folder = shared / "reference" / "cswald"
    posterior = posterior_of("cswald_simple", folder / "vignette.csv", formula=formula)
    draws = method.sample(posterior, NutsSettings(), {}, np.random.default_rng(4))
    found = dict(zip(posterior.structure.names, draws.values))
    difference = found["drift_conditionA"] - found["drift_conditionB"]
    found["drift_conditionA - drift_conditionB"] = difference
    found["drift_conditionA > drift_conditionB"] = difference > 0
    assert draws.problem is None
    for row in pd.read_csv(folder / "vignette_posterior.csv").itertuples():
        assert abs(found[row.parameter].mean() - row.mean) < 0.2 * row.sd


def test_users_can_extend_and_sample_the_model():
    data = trials("exponential", 20)
    with recoup.to_pymc("exponential", data, priors={"w": "gamma(2, rate = 3)"}) as model:
        pm.Poisson("presses", 10 * model["w"], observed=70)
        w = pm.sample(500, tune=300, chains=2, cores=1, random_seed=5, progressbar=False).posterior["w"]
    exact = stats.gamma(2 + 20 + 70, scale=1 / (3 + data.irt.sum() + 10))
    assert abs(w.mean() - exact.mean()) < 4 * exact.std() / np.sqrt(250)
    assert model.free_RVs == [model[FREE]]


def test_a_kernel_reaches_another_process_without_its_address():
    likelihood = posterior_of("exponential", trials("exponential")).likelihood
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer).values([[[2.0]]]).item())"
    script += "; import recoup.estimators.catalogue as c; c.methods(); assert 'pytensor' not in sys.modules"
    child = subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps(likelihood), capture_output=True, check=True
    )
    assert float(child.stdout) == likelihood.values([[[2.0]]]).item()


def test_without_pymc_the_message_says_what_to_install(monkeypatch):
    real = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None if name == "nutpie" else real(name))
    with pytest.raises(recoup.RecoupError, match="pip install pymc nutpie"):
        recoup.to_pymc("exponential", trials("exponential"))


def test_one_model_is_one_fit():
    with pytest.raises(recoup.RecoupError, match="one fit"):
        recoup.to_pymc("exponential", trials("exponential"), by="id")


def test_the_model_comes_with_the_cautions_of_a_fit():
    data = pd.DataFrame({"rt": np.linspace(0.4, 1, 20), "response": [0, 1] * 10})
    with pytest.warns(recoup.RecoupWarning, match="are errors") as caught:
        recoup.to_pymc("cswald_simple", data)
    assert len(caught) == 1
