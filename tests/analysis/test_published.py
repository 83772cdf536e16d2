import numpy as np
import pytest
from cubes import normal_cube, with_scores
from scipy import stats

from recoup import analysis
from recoup.study.outputs import TableSpec

STUDIES = 600
REPEATS = {"study": list(range(STUDIES))}


def compare(cube, kind, replicates, values, decimals=None, **keys):
    published = {"replicates": replicates, "values": values, "decimals": decimals}
    return analysis.declared_table(cube, TableSpec(kind=kind, published=published, **keys))


def correlated(replicates, seed):
    cube = normal_cube(REPEATS, replicates=replicates, parameters=("a", "b"), seed=seed)
    cube["estimate"].values[..., 1] += cube["estimate"].values[..., 0]
    return cube


def assert_standard_normal(z):
    assert abs(z.mean()) < 4 / STUDIES**0.5
    assert z.std() == pytest.approx(1, abs=4 / (2 * STUDIES) ** 0.5)


def test_two_runs_of_one_study_differ_by_the_stated_error():
    ours, theirs = correlated(500, seed=1), correlated(1000, seed=2)["estimate"].squeeze().to_numpy()
    published = stats.pearsonr(theirs[..., 0], theirs[..., 1], axis=1)[0]
    assert_standard_normal(compare(ours, "correlations", 1000, {"b, a": list(published)})["z"])
    assert_standard_normal(compare(ours, "estimates", 1, {"a": list(theirs[:, 0, 0])})["z"])
    covered = (abs(theirs[:, :300, 0] - 0.5) < 0.2 * stats.norm.ppf(0.975)).mean(axis=1)
    assert_standard_normal(compare(ours, "estimates", 300, {"a": list(covered)}, measure="coverage")["z"])


def test_values_follow_the_order_of_where_and_rounding_is_allowed_for():
    cube = normal_cube({"effect": [1, 2, 3], "trials": [1e8]})
    found = compare(cube, "estimates", 1, {"mu": [3.004, np.nan, 1.1]}, 2, where={"effect": [3, 2, 1]})
    assert found["value"].tolist() == pytest.approx([3, 2, 1], abs=1e-3)
    assert found["z"][0] == 0
    assert np.isnan(found["z"][1])
    assert found["z"][2] < -100


def test_a_published_confusion_matrix_follows_the_order_of_the_fits():
    cube = with_scores(normal_cube({"generator": ["a", "b"]}, fits={"a": {}, "b": {}}))
    found = compare(cube, "confusion", 100, {"b": [1.0, 0.0], "a": [0.16, 0.84]}, fit=["b", "a"])
    assert found[["generator", "fit", "published"]].to_numpy().tolist()[1:3] == [
        ["a", "a", 0.84],
        ["b", "b", 1],
    ]
    assert abs(found["z"][1]) < 3 < abs(found["z"][2])


def test_correlations_of_estimates_errors_and_posteriors_are_kept_apart():
    cube = normal_cube(truth="prior", parameters=("a", "b"), fits={"f": {"rho": -0.6}}, replicates=2000)
    for name in ("truth", "estimate"):
        cube[name].values[..., 1] += 10 * cube["truth"].values[..., 0]
    row = analysis.correlations(cube).iloc[0]
    assert row["estimates"] > 0.95
    assert abs(row["errors"]) < 4 * row["errors_mcse"]
    assert row["posterior"] == pytest.approx(-0.6)
