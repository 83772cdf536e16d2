"""The examples of the README and the manual. The tutorial has its own test."""

import re
import shlex
import textwrap
import tomllib
from pathlib import Path

import pytest
from made_up import choices, command, trials

import recoup

ROOT = Path(__file__).parents[1]

pytestmark = pytest.mark.filterwarnings("ignore::recoup.RecoupWarning")


def examples(page, language):
    text = (ROOT / ("" if page == "README" else "docs") / f"{page}.md").read_text("utf-8")
    return [textwrap.dedent(code) for code in re.findall(rf"(?s)```{language}\n(.*?)```", text)]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("recoup.report.contents.Contents._figures", lambda *_, **__: iter(()))


def run_commands(capsys, script, more=None):
    for line in script.replace("\\\n", " ").splitlines():
        program, *arguments = shlex.split(line, comments=True)
        code, text = command(capsys, *arguments, *(more or {}).get(arguments[0], ()))
        assert (program, code) == ("recoup", 0), text


def test_the_first_study(capsys):
    Path("first.toml").write_text(examples("index", "toml")[0].replace("replicates = 200", "replicates = 8"))
    for script in examples("index", "sh")[1:]:
        run_commands(capsys, script, {"run": ["--workers", 1]})
    exec(examples("index", "python")[0], {})
    assert Path("first.csv").is_file() and Path("recovery.png").is_file()


@pytest.mark.parametrize("page", ["README", "formulas", "study-files"])
def test_a_whole_study_passes_its_check(page):
    assert recoup.check(tomllib.loads(examples(page, "toml")[0])).ok


def test_the_pieces_of_a_plan_fit_into_a_study():
    generate = {
        "model": "wiener",
        "design": {"trials": 20, "within": {"condition": ["A", "B"]}},
        "formula": ["drift ~ condition + (1 | id)"],
        "truth": {
            "drift_Intercept": 2,
            "drift_conditionB": "effect",
            "sd(drift_Intercept)": 0.3,
            "bound": 1.5,
            "ndt": 0.3,
        },
    }
    pieces = [tomllib.loads(text) for text in examples("design", "toml")]
    hypotheses, two_stage, _, precision, _, _, lapses, exclusions = pieces
    fits = hypotheses["fit"] | two_stage["fit"] | exclusions["fit"]
    study = recoup.Study(**hypotheses | precision | {"generate": generate | lapses["generate"], "fit": fits})
    assert len(study.cells) == 6


def test_the_examples_in_python():
    study = {"model": "bart_2par", "design": {"p_burst": 0.15}, "truth": {"gamma": 1.4, "beta": 0.6}}
    study = {"replicates": 5, "generate": study, "grid": {"trials": [90, 300]}, "fit": {"converged": {}}}
    recoup.run(study, out="runs/study", workers=1)
    for page in ("measures", "reports", "models", "study-files", "results"):
        exec("import xarray\n" + examples(page, "python")[0].replace("runs/bart_4par", "runs/study"), {})
    assert Path("to_send/report.html").is_file() and Path("violins.svg").is_file()


def test_fitting_files(capsys):
    frame = choices(subjects=3, trials=30, within={"condition": ["A", "B"]})
    frame.to_csv("trials.csv", index=False)
    balloons = {"gamma": 1.4, "beta": 0.6}
    trials("bart_2par", balloons, subjects=2, trials=30, p_burst=0.15).to_csv("balloons.csv", index=False)
    irts = trials("berm", {"p": 0.8, "w": 2, "b": 0.1, "delta": 0.2}, trials=200)
    irts.round(1).to_csv("irts.csv", index=False)
    run_commands(capsys, examples("fitting-data", "sh")[0])
    names = {"recoup": recoup, "frame": frame}
    exec(examples("fitting-data", "python")[0], names)
    assert len(names["result"].table("subjects")) == 6
    assert Path("estimates.csv").is_file() and Path("fit/summary.txt").is_file()
