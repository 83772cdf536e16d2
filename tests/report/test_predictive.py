import dataclasses
import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from recoup.errors import RecoupError
from recoup.models.bart import bart_4par
from recoup.models.catalogue import MODELS
from recoup.models.model import Column
from recoup.report.overlays import INK
from recoup.report.predictive import fit_figures


def figures_of(model, data, replicated=None, subject=None, conditions=()):
    model = MODELS.get(model, model)
    return fit_figures(model, pd.DataFrame(data), replicated or {}, subject=subject, conditions=conditions)


def observed_lines(axes):
    return [line for line in axes.lines if line.get_color() == INK]


def fitted_lines(axes):
    return [line for line in axes.lines if line.get_color() != INK]


def test_histograms_hold_each_response_s_share_of_its_own_panel():
    data = {"rt": [0.4, 0.5, 0.6, 0.7, 0.5, 0.9], "response": [1, 1, 1, 0, 0, 0], "cue": list("bbbbaa")}
    panels = figures_of("wiener", data, conditions=["cue"])["response_times"].axes
    assert [axes.get_title() for axes in panels] == ["cue b", "cue a"]
    shares = [[line.get_ydata()[:-1].sum() for line in observed_lines(axes)[:2]] for axes in panels]
    assert_allclose(shares, [[0.75, -0.25], [0, -1]])


def test_an_outlier_is_counted_and_does_not_squeeze_the_bins():
    data = {"rt": [*np.linspace(0.3, 1, 99), 40], "response": [1] * 100}
    (axes,) = figures_of("wiener", data)["response_times"].axes
    assert axes.get_xlim()[1] < 2
    assert axes.texts[0].get_text() == "n = 100\n1 off the axis"


def test_bursts_are_marked_and_the_prediction_follows_the_rows():
    data = {"pumps": [3, 9, 5, 2], "burst": [0, 0, 1, 1], "id": list("abab")}
    copies = [{"pumps": np.array([1, 2, 3, 4]) + shift, "burst": np.zeros(4, int)} for shift in (0, 2)]
    figures = figures_of("bart_4par", data, {"fit": copies}, subject="id")
    assert list(figures) == ["pumps", "pumps_by_subject", "balloons_by_subject"]
    second = figures["balloons_by_subject"].axes[1]
    marks = {line.get_marker(): line.get_xydata().tolist() for line in observed_lines(second)}
    assert marks == {"o": [[1, 9]], "x": [[2, 2]]}
    assert fitted_lines(second)[0].get_ydata().tolist() == [3, 5]


def test_survivor_curves_and_bands_match_the_closed_form():
    rng, trials, draws = np.random.default_rng(1), 200, 1000
    delays = {"at once": 0.0, "delayed": 0.3}
    replicated = {
        label: [{"irt": delay + rng.exponential(size=trials)} for _ in range(draws)]
        for label, delay in delays.items()
    }
    irt = 0.3 + rng.exponential(size=trials)
    figures = figures_of("berm", {"irt": irt}, replicated)
    (axes,) = figures["log_survivor"].axes
    times, seen = observed_lines(axes)[0].get_data()
    assert axes.get_yscale() == "log"
    assert_allclose(seen, (irt[:, None] > times).mean(axis=0), atol=1e-12)
    for line, band, delay in zip(fitted_lines(axes), axes.collections, delays.values(), strict=True):
        exact = stats.expon(delay).sf(times)
        assert_allclose(line.get_ydata(), exact, atol=4 * 0.5 / np.sqrt(trials * draws))
        middle = np.argmin(np.abs(exact - 0.5))
        corners = band.get_paths()[0].vertices
        heights = corners[corners[:, 0] == times[middle], 1]
        expected = np.array(stats.binom(trials, exact[middle]).interval(0.95)) / trials
        # A 2.5% quantile of 1,000 draws has a standard error of 0.003 here, and shares step by 0.005.
        assert_allclose([heights.min(), heights.max()], expected, atol=0.017)
    at_once, delayed = fitted_lines(figures["shortest_irts"].axes[0])
    early = delayed.get_xdata() < 0.3
    assert not delayed.get_ydata()[early].any()
    assert at_once.get_ydata()[early][-1] == pytest.approx(1 - np.exp(-0.3), abs=0.01)


def test_other_columns_get_generic_checks():
    model = dataclasses.replace(bart_4par, columns=(Column("choice", "binary"),))
    choice = np.repeat([0, 1], 50)
    figures = figures_of(model, {"choice": choice}, {"fit": [{"choice": 1 - choice}]})
    assert list(figures) == ["choice_distribution", "choice_course"]
    (axes,) = figures["choice_course"].axes
    assert observed_lines(axes)[0].get_ydata().tolist() == [0] * 5 + [1] * 5
    assert fitted_lines(axes)[0].get_ydata().tolist() == [1] * 5 + [0] * 5


def test_a_thousand_subjects_get_fifty_panels_and_all_their_means():
    data = {"rt": np.repeat(np.linspace(0.3, 2, 1000), 2), "response": np.tile([0, 1], 1000)}
    figures = figures_of("wiener", {**data, "id": np.arange(2000) // 2}, {"fit": [data]}, subject="id")
    pages = [figure for name, figure in figures.items() if "by_subject" in name]
    assert sum(len(page.axes) for page in pages) == 50
    assert "50 of 1,000" in pages[0].get_suptitle()
    assert_allclose(fitted_lines(figures["means"].axes[0])[0].get_data(), [data["rt"][::2]] * 2)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("model", ["wiener", "bart_4par", "berm"])
def test_odd_labels_and_single_rows_are_drawn_as_they_are(model):
    odd = r"_$\bad{$"
    data = {column.name: np.array([0, 1, 1, 1]) for column in MODELS[model].columns}
    figures = figures_of(model, {**data, odd: [odd, "b", "c", "d"]}, {odd: [data]}, subject=odd)
    for figure in figures.values():
        figure.savefig(io.BytesIO(), format="raw", dpi=20)
        assert figure.legends[0].get_texts()[-1].get_text().startswith(odd)
        assert figure.canvas.manager is None  # unknown to pyplot


def test_simulated_rows_must_match_the_observed():
    with pytest.raises(RecoupError, match="for every observed row"):
        figures_of("berm", {"irt": [1.0, 2.0]}, {"fit": [{"irt": np.ones(3)}]})
