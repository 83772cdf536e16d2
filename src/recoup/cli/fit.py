"""`recoup fit`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from recoup.cli.flags import Many, method_settings, named_tests, pairs, values
from recoup.cli.output import console, say
from recoup.cli.signals import stopping_at_once
from recoup.errors import RecoupError

# Each method has its own settings, so flags that are not listed here go to the method.
TAKES_METHOD_SETTINGS = {"ignore_unknown_options": True}

Seed = Annotated[int | None, typer.Option(metavar="N", help="Without it, a seed is drawn and stated.")]


def _option(flags: str, metavar: str, text: str) -> Any:
    return typer.Option(*flags.split(), metavar=metavar, help=text)


def fit(
    context: typer.Context,
    arguments: Annotated[
        list[str], typer.Argument(metavar="MODEL DATA...", help="A model, then data files.")
    ],
    by: Annotated[Many, _option("--by", "COLUMN", "Fit each of its groups apart.")] = None,
    formula: Annotated[Many, _option("--formula --formulas", "F", "Such as 'drift ~ 1 + (1 | id)'.")] = None,
    method: Annotated[str, _option("--method", "M", "One of those in `recoup models`.")] = "auto",
    priors: Annotated[
        Many, _option("--prior --priors", "NAME=PRIOR", "Such as 'w=gamma(2, rate=1)'.")
    ] = None,
    fixed: Annotated[Many, _option("--fixed", "NAME=VALUE", "Hold a parameter at a value.")] = None,
    start: Annotated[Many, _option("--start", "NAME=VALUE", "A starting value.")] = None,
    links: Annotated[Many, _option("--link --links", "NAME=LINK", "The link of a formula.")] = None,
    hypotheses: Annotated[
        Many, _option("--hypothesis --hypotheses", "[NAME=]TEST", "Such as 'faster = drift_b > 0'.")
    ] = None,
    threshold: Annotated[float, _option("--threshold", "P", "What a hypothesis must reach.")] = 0.95,
    derived: Annotated[Many, _option("--derived", "NAME=EXPR", "A quantity to report.")] = None,
    design: Annotated[Many, _option("--design", "NAME=VALUE", "A setting, such as a deadline.")] = None,
    resets: Annotated[
        Many, _option("--resets --reset", "COLUMN", "Learning restarts with each level.")
    ] = None,
    exclude: Annotated[Many, _option("--exclude", "RULE", "Such as 'rt > mean(rt) + 3 * sd(rt)'.")] = None,
    two_stage: Annotated[bool, typer.Option("--two-stage", help="Each subject alone, then t-tests.")] = False,
    loo: Annotated[bool, typer.Option("--loo", help="Add leave-one-out cross-validation.")] = False,
    columns: Annotated[Many, _option("--column --columns", "NAME=HEADER", "Map a data column.")] = None,
    derive: Annotated[Many, _option("--derive", "NAME=EXPR", "Work out a data column.")] = None,
    where: Annotated[Many, _option("--where", "EXPR", "Keep the rows where it is true.")] = None,
    milliseconds: Annotated[bool, typer.Option("--milliseconds", help="The times are in ms.")] = False,
    encoding: Annotated[str, _option("--encoding", "NAME", "Of the data files.")] = "utf-8",
    decimal: Annotated[str | None, _option("--decimal", "MARK", "'.' or ',' if it is unclear.")] = None,
    against: Annotated[
        Many, _option("--against", "MODEL", "Fit it too, with its defaults; draw both.")
    ] = None,
    seed: Seed = None,
    out: Annotated[Path | None, _option("--out", "FILE.csv", "One row per group and parameter.")] = None,
    report: Annotated[Path | None, _option("--report", "DIR", "All tables, and the pictures.")] = None,
) -> None:
    """Fit a model to data files.

    Flags that take a name or a column may be repeated. A method's own settings are flags too, such as
    --ess, --chains, --iterations and --burn-in; `recoup models METHOD` lists them.
    """
    from recoup.workflows.fit import check_outputs, fit_observed
    from recoup.workflows.observed import observe

    flags = [flag for parameter in context.command.params for flag in parameter.opts if flag.startswith("--")]
    positional, settings = method_settings(arguments, method, flags)
    if len(positional) < 2:
        raise RecoupError("give a model and at least one data file: recoup fit MODEL DATA...")
    common: dict[str, Any] = {
        "by": by or (),
        "method": method,
        "design": values("--design", design),
        "resets": resets or [],
        "exclude": exclude or [],
        "loo": loo,
        "columns": pairs("--column", columns),
        "derive": pairs("--derive", derive),
        "where": where or (),
        "milliseconds": milliseconds,
        "encoding": encoding,
        "decimal": decimal,
        **settings,
    }
    rivals = [observe(rival, positional[1:], **common) for rival in against or ()]
    observed = observe(
        positional[0],
        positional[1:],
        formula=formula or [],
        priors=pairs("--prior", priors),
        fixed=values("--fixed", fixed),
        start=values("--start", start),
        links=pairs("--link", links),
        hypotheses=named_tests(hypotheses),
        threshold=threshold,
        derived=pairs("--derived", derived),
        two_stage=two_stage,
        **common,
    )
    check_outputs(observed, out, report)
    with console(stderr=True).status("Fitting"), stopping_at_once():
        console(stderr=True).show_cursor()  # nothing would bring it back after Ctrl-C
        result = fit_observed(observed, seed)
        result = result.against(*(fit_observed(rival, result.seed) for rival in rivals))
    try:
        if out:  # before anything is printed, in case the reader of a pipe has left
            rows = result.to_csv(out)
    finally:
        for shown in (result, *result.rivals):
            say(shown)
    if out:
        say(f"Wrote {rows:,} rows to {out}")
    if report:
        result.write_report(report)
        say(f"Report: {report}")
