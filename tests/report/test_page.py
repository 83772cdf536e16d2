import io
import json
import os
import re
import shutil
import subprocess

import pandas as pd
import pytest
import xarray as xr
from cubes import mark, normal_cube, with_scores
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from recoup import analysis
from recoup.report import Report, print_summary, write_report
from recoup.report.formats import to_latex, to_markdown
from recoup.report.labels import greek, number
from recoup.report.prose import methods

ODD = r"=<script>document.title='ran'</script> $\bad{ 5% & a|b [bold]"
DECLARED = {
    "figures": {"figure_1": {"kind": "violins", "title": ODD, "fit": "plain"}},
    "tables": {
        "table_1": {
            "kind": "correlations",
            "title": ODD,
            "published": {"source": ODD, "replicates": 50, "decimals": 2, "values": {"gamma, mu": [0, 0.95]}},
        }
    },
}


def summary(cube):
    console = Console(file=io.StringIO(), width=200)
    print_summary(cube, console)
    return console.file.getvalue()


def test_a_single_replicate_gets_one_sentence_in_place_of_verdicts(tmp_path):
    write_report(normal_cube(replicates=1), tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "No verdicts: they need 20 replicates" in page and "We simulated 1 data set." in page
    assert not (tmp_path / "figures/coverage.png").exists()


def test_the_summary_gives_the_confusion_matrix():
    cube = with_scores(normal_cube({"generator": ["a", "b"]}, fits={"a": {}, "b": {}}))
    wins = (cube["bic"].sel(fit="a") < cube["bic"].sel(fit="b")).sel(generator="b").mean().item()
    assert f"Chosen by BIC where generator = b: a {wins:.2f}, b {1 - wins:.2f}" in summary(cube)


@pytest.mark.parametrize("terminal", [False, True])
def test_a_narrow_summary_keeps_names_whole(terminal):
    name = "sd(drift_conditionA)"
    console = Console(file=io.StringIO(), width=80, force_terminal=terminal, color_system=None)
    print_summary(normal_cube({"generator": ["a", "b"]}, parameters=(name,), truth="prior"), console)
    lines = console.file.getvalue().splitlines()
    assert sum(name in line and "±" in line for line in lines) == 2
    assert any("slope" in line for line in lines) != terminal


@pytest.fixture(scope="module")
def cube():
    fits = {"plain": {}, ODD: {}}
    cube = normal_cube(
        {"label": ["../up", ODD]}, parameters=("gamma", "mu"), fits=fits, replicates=50, study=DECLARED
    )
    mark(cube, "failed", "<i>broke</i>", fit=0, replicate=[0, 1])
    mark(cube, "low_ess", fit=1, replicate=[0, 1, 2])
    mark(cube, "pending", replicate=49)
    return cube.assign_attrs(title=ODD, notes=json.dumps(["The fit differs <here>."]))


@pytest.fixture(scope="module")
def folder(cube, tmp_path_factory):
    return write_report(cube, tmp_path_factory.mktemp("results")).parent


def test_the_page_opens_with_true_counts_and_stands_alone(folder):
    page = (folder / "report.html").read_text("utf-8")
    counts = (
        "Partial results: 4 fits have not run yet. 192 of 200 planned fits are used; 4 failed; 6 of those"
    )
    assert page.index(counts) < page.index("<h2") < page.index("recovered") < page.index("<img")
    assert "The fit differs &lt;here&gt;." in page
    assert "plain: 1 of 2 values lie within 4 standard errors" in page
    assert all(link.startswith(("#", "data:")) for link in re.findall(r'(?:src|href)="(.{5})', page))


def test_files_hold_the_numbers_in_every_format(cube, folder):
    stored = pd.read_csv(folder / "tables/recovery.csv")
    assert stored["rmse"].tolist() == pytest.approx(analysis.recovery(cube)["rmse"].tolist())
    assert (folder / "figures/figure_1.png").read_bytes().startswith(b"\x89PNG")
    assert (folder / "figures/figure_1.pdf").read_bytes().startswith(b"%PDF")
    assert "| γ vs μ | published | 0.00 | 0.95 |" in (folder / "tables/table_1.md").read_text("utf-8")
    assert r"$\gamma$ vs $\mu$ & published & 0.00 & 0.95" in (folder / "tables/table_1.tex").read_text(
        "utf-8"
    )


def test_users_text_stays_text(cube, folder):
    assert set(pd.read_csv(folder / "tables/recovery.csv")["fit"]) == {"plain", f"'{ODD}"}
    for name in ("report.html", "tables/table_1.md"):
        assert "<script>" not in (folder / name).read_text("utf-8")
    assert r"\$\textbackslash{}bad\{ 5\% \& a" in (folder / "tables/table_1.tex").read_text("utf-8")
    assert "a|b [bold]" in summary(cube)


@given(st.text(), st.text())
def test_no_text_adds_a_row_or_a_column(name, entry):
    table = pd.DataFrame([[entry, "x"]], columns=[name, "b"])
    rows = to_markdown(table, entry).split("\n")[2:-1]
    assert [re.sub(r"\\.", "", row).count("|") for row in rows] == [3, 3, 3]
    latex = re.sub(r"\\.", "", to_latex(table, entry))
    assert (latex.count("&"), latex.count("%"), latex.count("{")) == (2, 0, latex.count("}"))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_browser_shows_the_title_as_text(folder, tmp_path):
    flags = (
        "--headless --disable-gpu --no-first-run --disable-background-networking --disable-component-update"
    )
    command = ["chromium", *flags.split(), f"--user-data-dir={tmp_path}", "--dump-dom"]
    command += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    page = (folder / "report.html").as_uri()
    shown = subprocess.run(
        [*command, page], capture_output=True, encoding="utf-8", timeout=120, check=True
    ).stdout
    assert "<h1>=&lt;script&gt;document.title='ran'&lt;/script&gt;" in shown
    assert shown.count("<img") == len(list(folder.glob("figures/*.png")))


def test_a_new_report_removes_only_its_own_stale_files(cube, folder, tmp_path):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    (tmp_path / "figures/mine.png").write_text("mine")
    write_report(mark(normal_cube(replicates=3), "pending"), tmp_path)
    assert [path.name for path in tmp_path.glob("figures/*")] == ["mine.png"]
    assert not list(tmp_path.glob("tables/table_1.*"))


@pytest.mark.parametrize("status", ["failed", "pending"])
def test_a_study_without_any_result_still_reports(cube, tmp_path, status):
    empty = mark(cube.copy(deep=True), status, "no luck")[["status", "message", "fitted"]].isel(parameter=[])
    page = write_report(empty, tmp_path).read_text("utf-8")
    assert "0 of 200 planned fits are used" in page
    assert "0 of 200 planned fits are used" in summary(empty)
    assert "Figure figure_1 is not drawn" in page
    assert pd.read_csv(tmp_path / "tables/recovery.csv")[status].tolist() == [50] * 4


def titles(cube):
    return [section.title for section in Report(cube).sections]


def test_sections_appear_where_they_apply():
    plain = normal_cube(replicates=1).drop_dims("hypothesis")
    assert titles(plain) == ["Verdicts", "Failed and flagged fits", "Estimates", "Methods"]
    rivals = with_scores(
        normal_cube({"generator": ["a", "b"]}, fits={"a": {}, "b": {}}, truth="prior", replicates=9)
    )
    assert {"Calibration", "Power", "Model recovery", "Differences between fits"} < set(titles(rivals))


def shown(cube, name):
    items = (item for section in Report(cube).sections for item in section.items)
    return next(item.text for item in items if getattr(item, "name", "") == name and hasattr(item, "text"))


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr("recoup.report.contents.Contents._figures", lambda *_, **__: iter(()))


def test_a_mean_estimate_comes_with_its_error_and_not_with_the_mean_interval(no_figures):
    cube = normal_cube()
    cube["truth"][:] = float("nan")
    estimates = cube["estimate"].to_numpy()
    expected = number(estimates.mean(), estimates.std(ddof=1) / estimates.size**0.5)
    assert shown(cube, "recovery")["mean estimate"].tolist() == [expected]


@pytest.mark.parametrize("name", ["criterion", "first", "published", "z"])
def test_a_declared_table_keeps_its_shape_under_any_grid_name(no_figures, name):
    def table(name):
        study = {"tables": {"t": {"kind": "estimates"}}}
        return shown(normal_cube({name: [1, 2]}, study=study), "t").to_numpy().tolist()

    assert table(name) == table("other")


def test_fits_whose_truths_differ_each_show_their_own(no_figures):
    cube = normal_cube(fits={"a": {}, "b": {}}, study={"tables": {"t": {"kind": "estimates"}}})
    cube["truth"][{"fit": 1}] = 2
    lines = {line: text for _, line, text in shown(cube, "t").to_numpy()}
    assert (lines["truth for a"], lines["truth for b"]) == ("0.5", "2")


def test_the_methods_state_exclusions_two_stages_and_hypotheses():
    fit = {"model": "m", "method": "mle", "exclude": ["rt < 0.2"], "two_stage": True, "threshold": 0.9}
    fit["hypotheses"] = {"h": {"test": "a > 0"}}
    text = methods(normal_cube().assign_attrs(fits=json.dumps({"exact": {"fit": fit}})))
    for part in ("excluded first (rt < 0.2)", "fitted alone", "h was a > 0 (threshold = 0.9)"):
        assert part in text


@pytest.mark.parametrize(
    ("truth", "words"),
    [
        ("pilot", "true values from a fit of the pilot data"),
        ({"beta": "gamma(2, 1)"}, "β = gamma(2, 1)"),
        ("alpha.csv", "true values alpha.csv"),
    ],
)
def test_the_methods_say_where_true_values_come_from(truth, words):
    assert words in methods(normal_cube(study={"generate": {"model": "m", "truth": truth}}))


def test_a_cube_from_disk_gives_the_same_table(tmp_path):
    cube = normal_cube({"mu, alpha": [[10, 5], [15, 7.5]], "flag": [True, False]}, replicates=5)
    cube.to_netcdf(tmp_path / "cube.nc", engine="h5netcdf")
    with xr.open_dataset(tmp_path / "cube.nc") as stored:
        pd.testing.assert_frame_equal(analysis.recovery(stored), analysis.recovery(cube))


def test_labels():
    assert greek("sd(gamma_Intercept), lambda, mud") == "sd(γ_Intercept), λ, mud"
    assert [number(1.23456, 0.012), number(-0.0001, 0.5), number(1234.5, 40)] == [
        "1.235 ± 0.012",
        "0.0 ± 0.5",
        "1234 ± 40",
    ]
