import numpy as np
import pytest
from cubes import mark, normal_cube, with_scores
from matplotlib.collections import LineCollection, PolyCollection

from recoup import analysis
from recoup.errors import RecoupError
from recoup.report import figures
from recoup.study.outputs import FIGURE_KEYS


@pytest.fixture(scope="module")
def rich_cube():
    grid = {"generator": ["a", "b"], "trials": [10, 40]}
    fits = {"a": {"prior_sd": 1}, "b": {"prior_sd": 0.5}}
    cube = normal_cube(grid, truth="prior", fits=fits, parameters=("gamma", "mu"), subjects=5, replicates=30)
    return mark(with_scores(cube), "failed", generator=0, trials=0, fit=1)


@pytest.mark.parametrize("kind", FIGURE_KEYS)
def test_every_kind_takes_its_keys_and_fits_on_its_sheet(rich_cube, kind):
    keys = {"parameters": None, "trim": 0.1, "measure": "bias", "x": "trials", "y": "generator"}
    keys |= {"hypotheses": ["positive"], "criterion": "aic"}
    figure = figures.FIGURES[kind](
        rich_cube, title="A title", **{key: keys[key] for key in FIGURE_KEYS[kind]}
    )
    assert figure.get_suptitle() == "A title"
    drawn = figure.get_tightbbox()
    assert drawn.x0 >= 0 and drawn.y0 >= 0
    assert drawn.x1 <= figure.get_figwidth() and drawn.y1 <= figure.get_figheight()


def test_violins_cut_the_extremes_and_mark_the_median_and_the_truth():
    cube = normal_cube(
        {"trials": [9, 25], "effect": [1, 2, 3]}, fits={"a": {}, "b": {"shift": 1}}, replicates=1000
    )
    (axes,) = figures.violins(cube, fit="b", where={"trials": 25}).axes
    estimates = np.sort(cube["estimate"].sel(fit="b", trials=25).squeeze().to_numpy())
    bodies = [
        part.get_paths()[0].vertices[:, 1] for part in axes.collections if isinstance(part, PolyCollection)
    ]
    (lines,) = (part for part in axes.collections if isinstance(part, LineCollection))
    assert axes.get_title() == "μ"
    assert np.array([(body.min(), body.max()) for body in bodies]) == pytest.approx(estimates[:, [25, 974]])
    assert axes.lines[-1].get_ydata() == pytest.approx(np.median(estimates, axis=1))
    assert [segment[0, 1] for segment in lines.get_segments()] == [1, 2, 3]


def test_each_panel_of_a_three_dimensional_grid_shows_the_cells_that_it_names():
    cube = normal_cube({"effect": [0, 0.3], "trials": [40, 10, 20], "other": [1, 2]})
    table = analysis.power(cube).query("effect == 0.3 and other == 1")
    curve = figures.power(cube).axes[2]
    assert curve.get_title() == "positive\neffect = 0.3, other = 1"
    assert curve.lines[0].get_ydata().tolist() == table.sort_values("trials")["rate"].tolist()
    heat = figures.power_map(cube, x="trials", y="effect").axes[0]
    assert heat.collections[0].get_array()[1].tolist() == table["rate"].tolist()


def test_a_large_grid_says_what_it_leaves_out():
    figure = figures.coverage(
        normal_cube({"a": list(range(10)), "b": list(range(10)), "c": list(range(10))}, replicates=5)
    )
    assert len(figure.axes) == 24
    assert "Shows 24 of 100 panels" in " ".join(" ".join(text.get_text().split()) for text in figure.texts)


def test_figures_that_do_not_apply_say_why():
    with pytest.raises(RecoupError, match="sampled truths"):
        figures.calibration(normal_cube())
    with pytest.raises(RecoupError, match="two grid dimensions"):
        figures.power_map(normal_cube({"trials": [1, 2]}))


@pytest.mark.parametrize("kind", ["scatter", "calibration"])
def test_a_parameter_that_a_generator_lacks_gets_no_panel(kind):
    cube = normal_cube({"generator": ["a", "b"]}, truth="prior", parameters=("gamma", "mu"), replicates=30)
    for name in ("truth", "estimate", "rank"):
        cube[name][{"generator": 0, "parameter": 1}] = np.nan
    titles = [axes.get_title() for axes in figures.FIGURES[kind](cube).axes]
    assert titles == ["γ\ngenerator = a", "γ\ngenerator = b", "μ\ngenerator = b"]


def test_a_runaway_estimate_is_counted_and_does_not_set_the_scale():
    cube = normal_cube(truth="prior")
    cube["estimate"][{"replicate": 0}] = 1e10
    (axes,) = figures.scatter(cube).axes
    assert axes.get_ylim()[1] < 10 and "1 off the axis" in axes.texts[0].get_text()


def test_a_heat_map_of_one_value_is_filled():
    (axes,) = figures.tradeoffs(normal_cube(fits={"a": {"rho": 0.9}}, parameters=("gamma", "mu"))).axes
    assert np.ptp(axes.collections[0].get_coordinates(), axis=(0, 1)).tolist() == [1, 1]
