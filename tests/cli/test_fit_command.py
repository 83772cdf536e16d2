import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
import toy
from made_up import balloons, choices, command
from numpy.testing import assert_allclose

import recoup
from recoup.estimators.catalogue import methods
from recoup.models.catalogue import MODELS
from recoup.study.schema import FitTable


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    choices(within={"cue": ["a", "b"]}).to_csv("data.csv", index=False)
    return lambda line: command(capsys, *shlex.split(line))


@pytest.mark.filterwarnings("ignore::recoup.RecoupWarning")
def test_flags_mean_what_the_keys_mean(run):
    data = pd.read_csv("data.csv")
    saved = data.assign(rt=data["rt"] * 1000, key=data["response"] + 1).rename(columns={"rt": "Réponse"})
    saved.drop(columns="response").to_csv("saved.csv", sep=";", decimal=",", encoding="cp1252", index=False)
    code, text = run(
        "fit wiener --iterations 300 saved.csv --burn-in=100 --chains 2 --method slice --seed 4 "
        "--out out.csv --column rt=Réponse --derive 'response = key == 2' --where 'rt < 5000' --milliseconds "
        "--encoding cp1252 --decimal , --formula 'bound ~ cue' --links bound=softplus --fixed zr=0.45 "
        "--priors 'drift = normal(1, 2)' --start ndt=0.2 --design deadline=1.5 --derived 'twice=2*ndt' "
        "--hypotheses 'quick = twice < 1' --hypothesis 'drift >= 0' --threshold 0.9 "
        """--hypothesis 'same = { test = "bound_cueb = 0", rope = 5 }' --hypothesis 'bound_cueb = 0'"""
    )
    expected = recoup.fit(
        "wiener",
        data,
        method="slice",
        iterations=300,
        burn_in=100,
        chains=2,
        seed=4,
        formula="bound ~ cue",
        links={"bound": "softplus"},
        fixed={"zr": 0.45},
        priors={"drift": "normal(1, 2)"},
        start={"ndt": 0.2},
        design={"deadline": 1.5},
    )
    assert code == 0, text
    written = pd.read_csv("out.csv")
    assert " ".join(written) == "parameter estimate median sd lower upper ess loglik bic status"
    assert_allclose(written["estimate"], expected.table()["estimate"], rtol=1e-6)
    for words in ("softplus link", "Bulk_ESS", "Constants", "twice < 1", "80% CI", "within ±5", "Evid.Ratio"):
        assert words in text


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--formla x", "Did you mean '--formula'?"),
        ("--burn-in 5", "add --method slice"),
        ("--ess", "--ess needs a value"),
        ("--ess many", "ess: must be"),
        ("--fixed ndt", "takes NAME=VALUE"),
        ("--fixed ndt=0.1 --fixed ndt=0.2", "gives ndt twice"),
        ("--targets bound=1", "no true values"),
        ("--method mel", "Did you mean 'mle'?"),
        ("--by cuee", "no column 'cuee'"),
        ("--by id,cue", "To name 'id', 'cue', repeat the flag"),
        ("--seed -1", "seed: must be"),
        ("--out data.csv", "is an input file"),
        ("--out out.txt", "must end in .csv"),
        ("--report r --out r/subjects.csv", "has its own subjects.csv"),
        ("--report data.csv", "needs a folder"),
    ],
)
def test_mistakes_get_one_line(run, flags, message):
    code, text = run(f"fit wiener data.csv {flags}")
    assert code == 1 and message in text and text.count("\n") == 1


def test_every_key_of_a_fit_table_has_a_flag(run):
    text = run("fit --help")[1]
    assert all(
        f"--{key.replace('_', '-')}" in text for key in FitTable.model_fields.keys() - {"model", "targets"}
    )


def test_a_plain_fit_loads_no_heavy_library(run):
    script = (
        "import sys; from recoup.cli import app; app(sys.argv[1:], standalone_mode=False); "
        "assert not {'pandas', 'xarray', 'matplotlib', 'pyarrow'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, "fit", "wiener", "data.csv", "--out", "o.csv"], check=True)


def test_the_catalogue_describes_every_model_and_method(run):
    overview = run("models")[1]
    for name, model in MODELS.items():
        text = run(f"models {name}")[1]
        assert name in overview
        assert all(p.prior in text and p.description in text for p in model.parameters)
        assert all(item.name in text for item in (*model.columns, *model.settings))
    for name, method in methods().items():
        text = run(f"models {name}")[1]
        assert name in overview and all(setting in text for setting in method.settings.model_fields)
    assert "Did you mean 'wiener'?" in run("models weiner")[1]


def test_a_data_file_in_the_place_of_the_output_is_kept(run):
    shutil.copy("data.csv", "first.csv")
    code, text = run("fit wiener --out first.csv data.csv")
    assert code == 1 and "begins as the data do" in text
    assert Path("first.csv").read_bytes() == Path("data.csv").read_bytes()
    assert [run("fit wiener data.csv --method mle --out out.csv")[0] for _ in range(2)] == [0, 0]


def test_a_simulator_that_fails_costs_only_the_predictions(run):
    run("new model own.py --from ex_gaussian")
    source = Path("own.py").read_text()
    Path("own.py").write_text(source.replace("    return rng", "    raise ValueError('no')\n    return rng"))
    with pytest.warns(recoup.RecoupWarning, match=r"no predictions: own.py, line \d+: ValueError: no"):
        assert "mu_cueb" in str(recoup.fit("own.py", "data.csv", formula="mu ~ cue", method="mle"))
    run("new study plan --model own.py")
    code, text = run("simulate plan.toml")
    assert code == 1 and text.startswith("Error: own.py, line")


def test_pictures_without_predictions_say_why(tmp_path):
    with pytest.warns(recoup.RecoupWarning, match="pictures lack .* p_burst"):
        recoup.fit("bart_3stationary", balloons().drop(columns="p_burst"), method="map", report=tmp_path)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_fit_inside_compiled_code(run, stop):
    Path("stuck.py").write_text(
        "import pathlib, numba\n"
        "def fit(data):\n"
        "    spin = numba.njit('i8(i8)')(endless)\n"
        "    pathlib.Path('started').touch()\n"
        "    spin(1)\n"
        "def endless(n):\n"
        "    while n:\n"
        "        n = n * 3 % 7\n"
        "    return n\n"
    )
    process = subprocess.Popen(
        [sys.executable, "-m", "recoup", "fit", "wiener", "data.csv", "--method", "stuck.py:fit"],
        env=toy.python_environment(),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        toy.wait_until(Path("started").exists)
        time.sleep(0.2)
        process.send_signal(stop)
        assert process.wait(10) == -stop
    finally:
        process.kill()


def test_a_terminal_without_a_letter_still_gets_the_summary(run):
    Path("names.csv").write_text("id,irt\n\u03b1,1\n\u03b1,2\n", "utf-8")
    arguments = [sys.executable, "-m", "recoup", "fit", "exponential", "names.csv", "--by", "id"]
    environment = {**toy.python_environment(), "PYTHONIOENCODING": "cp1252"}
    assert b"Status: ok" in subprocess.check_output(arguments, env=environment)


def test_the_version_is_shown(run):
    assert run("--version") == (0, f"recoup {recoup.__version__}\n")
