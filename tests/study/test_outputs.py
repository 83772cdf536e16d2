import re
import tomllib
from pathlib import Path

import pytest

from recoup.errors import RecoupError
from recoup.study.grid import read_axes
from recoup.study.outputs import Outputs, choose_points

GRID = {"generator": ["one", "two"], "trials": [300, 90], "alpha, mu": [[5, 10], [7.5, 15], [5, 15]]}


def check(**declared):
    Outputs(**declared).check(
        axes=read_axes(GRID), fits=["a", "b"], parameters=["gamma", "beta"], hypotheses=["up"]
    )


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ({}, [0, 1, 2]),
        ({"alpha": 5.0}, [0, 2]),
        ({"alpha": 5, "mu": 15}, [2]),
        ({"alpha, mu": [7.5, 15]}, [1]),
        ({"alpha,mu": [[5, 15], [5, 10]]}, [2, 0]),
        ({"alpha_mu": "5, 15"}, [2]),
    ],
)
def test_where_keeps_points_in_the_order_listed(where, kept):
    assert choose_points(read_axes(GRID), where)["alpha_mu"] == kept


def table(kind, values, **keys):
    return {"tables": {"t": {"kind": kind, "published": {"replicates": 10, "values": values}, **keys}}}


def test_each_kind_of_published_table_is_accepted():
    check(**table("correlations", {"gamma, beta": [0.1, 0.2]}, where={"trials": 90, "mu": 10}))
    check(**table("estimates", {"up": [0.5] * 12}, measure="power"))
    check(**table("confusion", {"one": [0.9, 0.1]}, where={"trials": 90, "mu": 10}))


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"figures": {"f": {"kind": "violin"}}}, "figures.f: unknown kind 'violin'. Did you mean 'violins'"),
        ({"figures": {"../f": {"kind": "violins"}}}, "names a file"),
        ({"figures": {"f": {"kind": "violins", "fit": "c"}}}, "unknown fit 'c'"),
        ({"figures": {"f": {"kind": "violins", "parameters": "gama"}}}, "Did you mean 'gamma'"),
        ({"figures": {"f": {"kind": "violins", "x": "trials"}}}, "unknown key for violins 'x'"),
        ({"figures": {"f": {"kind": "violins", "where": {"trial": 90}}}}, "where: .*Did you mean 'trials'"),
        ({"figures": {"f": {"kind": "violins", "where": {"trials": 30}}}}, "Did you mean '300'"),
        ({"figures": {"f": {"kind": "violins", "where": {"alpha": 7.5, "mu": 10}}}}, "no cell"),
        ({"figures": {"f": {"kind": "curves", "measure": "rsme"}}}, "Did you mean 'rmse'"),
        (table("correlations", {"gamma, beta": [0.1]}), "needs 12 value"),
        (table("correlations", {"gamma": [0.1] * 12}), "needs two parameters"),
        (table("correlations", {"gamma, beta": [66] * 12}), "between -1 and 1"),
        (table("confusion", {"one": [0.9, 0.1]}), "one cell per generator"),
    ],
)
def test_mistakes_are_located(declared, message):
    with pytest.raises(RecoupError, match=message):
        check(**declared)


@pytest.mark.parametrize("names", [["Recovery"], ["one", "ONE"]])
def test_a_table_cannot_take_the_name_of_another_file(names):
    with pytest.raises(RecoupError, match="another file has this name"):
        check(tables={name: {"kind": "estimates"} for name in names})


def test_the_examples_in_the_manual_are_valid():
    pages = [
        (Path(__file__).parents[2] / "docs" / name).read_text("utf-8")
        for name in ("reports.md", "measures.md")
    ]
    outputs = Outputs(**tomllib.loads("".join(re.findall(r"```toml(.*?)```", "".join(pages), re.DOTALL))))
    grids = {
        "table_1": {"trials": [90, 300], "alpha, mu": [[5, mu] for mu in range(6)]},
        "table_2": {"trials": [300], "subjects": [18, 50, 200, 500]},
        "choices": {"trials": [200], "generator": ["exponential", "biexponential"]},
    }
    assert set(outputs.tables) == set(grids)
    for name, grid in grids.items():
        Outputs(tables={name: outputs.tables[name]}).check(
            axes=read_axes(grid),
            fits=["as_published", "converged", "exponential", "biexponential"],
            parameters=["gamma", "beta", "alpha", "mu", "alpha_Intercept", "sd(alpha_Intercept)"],
            hypotheses=[],
        )
