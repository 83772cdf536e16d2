import shlex
import subprocess
import sys

import pandas as pd
import pytest
from made_up import choices, command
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
