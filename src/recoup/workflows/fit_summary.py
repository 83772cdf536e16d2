"""A fit in words and tables: what was assumed, what was found, and what to doubt."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from recoup.data.wording import counted
from recoup.estimators.method import Draws, Point
from recoup.posterior.links import Link
from recoup.store.records import OK
from recoup.workflows import predictions
from recoup.workflows.group_fit import GroupFit, Row
from recoup.workflows.observed import Group, Observed, named
from recoup.workflows.text import aligned, figure, section, tabulated

_ESTIMATES = {
    "truth": "Truth",
    "estimate": "Estimate",
    "sd": "Est.Error",
    "lower": "l-95% CI",
    "upper": "u-95% CI",
}
_DIAGNOSTICS = {"rhat": "Rhat", "ess": "Bulk_ESS", "ess_tail": "Tail_ESS"}
_TESTS = {
    "estimate": "Estimate",
    "sd": "Est.Error",
    "lower": "CI.Lower",
    "upper": "CI.Upper",
    "evidence_ratio": "Evid.Ratio",
    "probability": "Post.Prob",
}
_CHECK = {"observed": "Observed", "predicted": "Predicted", "lower": "2.5%", "upper": "97.5%"}
_CRITERIA = {
    "At the highest likelihood": {"loglik": "loglik", "aic": "AIC", "bic": "BIC"},
    "Leaving one trial out (unreliable if k is above 0.7)": {
        "elpd_loo": "elpd_loo",
        "pareto_k_max": "largest k",
    },
}
_MOST_CAUTIONS = 20

Check = Callable[[GroupFit], list[Row]]


def summary(observed: Observed, fits: Sequence[GroupFit], check: Check) -> str:
    lines = [*_heading(observed, fits), *_assumptions(fits), *_rows_used(fits), *_estimates(fits)]
    lines += _criteria(fits)
    if observed.fit.specification.formulas and not observed.fit.table.two_stage:
        lines += _predictive_check(fits, check)
    lines += _hypotheses(fits)
    lines += section("Warnings", [f"  {caution}" for caution in cautions(fits)])
    counts = Counter(fitted.record.status for fitted in fits)
    status = (
        next(iter(counts)) if len(fits) == 1 else ", ".join(f"{n:,} {s}" for s, n in counts.most_common())
    )
    return "\n".join([*lines, "", f"Status: {status}", *(f"  {problem}" for problem in problems(fits))])


def cautions(fits: Sequence[GroupFit]) -> list[str]:
    """One that holds for every group is given once."""
    by_group = {fitted: fitted.cautions() for fitted in fits}
    counts = Counter(caution for found in by_group.values() for caution in found)
    texts = list(
        dict.fromkeys(
            caution if counts[caution] == len(fits) else f"{named(fitted.group.label)}: {caution}"
            for fitted, found in by_group.items()
            for caution in found
        )
    )
    more = len(texts) - _MOST_CAUTIONS
    return texts[:_MOST_CAUTIONS] + [f"and {more:,} more of the kind"] * (more > 0)


def problems(fits: Sequence[GroupFit]) -> list[str]:
    return [
        ": ".join(filter(None, [named(fitted.group.label), fitted.record.status, fitted.record.message]))
        for fitted in fits
        if fitted.record.status != OK
    ]


def _heading(observed: Observed, fits: Sequence[GroupFit]) -> Iterator[str]:
    fit, model, specification = observed.fit, observed.fit.model, observed.fit.specification
    yield f"Model: {model.name}" + (f" ({model.description})" if model.description else "")
    yield from (f"Formula: {formula.text}" for formula in specification.formulas.values())
    groups = f" in {counted(len(fits), 'group')} by {', '.join(observed.by)}" if observed.by else ""
    yield f"Data: {counted(sum(len(fitted.group) for fitted in fits), 'row')} used{groups}"
    yield from (f"  {note}" for note in observed.notes)
    if design := list(_design(fits[0].group)):
        yield f"Design: {', '.join(design)}"
    if specification.resets and not model.independent_trials:
        yield f"Resets: learning starts afresh with each {' and '.join(specification.resets)}"
    results = [fitted.result for fitted in fits if fitted.result]
    routes = [route for route in dict.fromkeys(result.method for result in results) if route != fit.method]
    details = [f"{name} = {value}" for name, value in fit.settings.model_dump(exclude_unset=True).items()]
    details += ["each subject alone, then t-tests"] * fit.table.two_stage
    details += [f"start {name} = {value:g}" for name, value in fit.start.items()]
    if len(results) == 1 and isinstance(draws := results[0], Draws):
        chains = f" in {counted(draws.chains, 'chain')}" if draws.weights is None else ", weighted"
        details.append(counted(draws.values.shape[1], "draw") + chains)
        details += [f"{draws.divergences} divergent"] * bool(draws.divergences)
    yield "Method: " + ", ".join([fit.method + (f" (by {' and '.join(routes)})" if routes else ""), *details])
    yield f"Seed: {fits[0].seed}"


def _design(group: Group) -> Iterator[str]:
    given = predictions.settings_of(group)
    for setting in group.fit.model.settings:
        value = given.get(setting.name, setting.default)
        if isinstance(value, np.ndarray):
            yield f"{setting.name} from the data"
        elif setting.name in given or (setting.fitted and value is not None):
            yield f"{setting.name} = {value}" + ("" if setting.name in given else " (default)")


def _assumptions(fits: Sequence[GroupFit]) -> list[str]:
    fit = fits[0].group.fit
    specification = fit.specification
    meanings = [
        (p.name, "fixed at " + f"{specification.fixed[p.name]:g}" if p.name in specification.fixed
         else _scale(specification.links.get(p.name), p.below),
         "; ".join(filter(None, [p.description, p.below and f"below {p.below}"])))
        for p in fit.model.parameters
    ]  # fmt: skip
    priors = {
        n: p for fitted in fits if fitted.finished for n, p in fitted.group.applied.prior.describe().items()
    }
    title = "Priors (mle uses only their ranges)" if fit.method == "mle" else "Priors"
    used = {} if fit.is_own else priors
    return [*section("Parameters", aligned(meanings)), *section(title, aligned(used.items()))]


def _scale(link: Link | None, below: str | None) -> str:
    if link is None:
        return "natural scale"
    return f"{link.name} link" + (f" (logit of its share of {below})" if link.name == "fraction" else "")


def _rows_used(fits: Sequence[GroupFit]) -> list[str]:
    lines, pooled = [], {}
    for fitted in fits:
        group = fitted.group
        if group.subject and not (group.fit.specification.subject_column or group.fit.table.two_stage):
            pooled[group.subject] = f"  Rows of every {group.subject} share one set of parameter values."
        subjects = group.split([group.subject]) if group.subject else []
        for label, rows in [(dict[str, str](), np.arange(len(group))), *subjects]:
            caps = "; ".join(fitted.caps(rows, of_subject=bool(label)))
            lines.append((named(group.label | label) or "all", counted(len(rows), "row"), caps))
    return section("Rows used", [*aligned(lines), *pooled.values()])


def _gathered(fits: Sequence[GroupFit], table: str, statistics: Sequence[str] = ()) -> list[Row]:
    return [
        {
            "group": named(fitted.group.label),
            **row,
            "flag": "" if fitted.record.status == OK else fitted.record.status,
        }
        for fitted in fits
        for row in fitted.rows(table, statistics)
    ]


def _estimates(fits: Sequence[GroupFit]) -> list[str]:
    specification = fits[0].group.fit.specification
    has_chains = any("rhat" in fitted.record.values for fitted in fits)
    diagnostics = _DIAGNOSTICS if has_chains else {"ess": "ESS"}
    titles = {
        **dict.fromkeys(("group", "subject", "parameter", "derived"), ""),
        **_ESTIMATES,
        **diagnostics,
        "flag": "",
    }
    rows = _gathered(fits, "parameters", [*_ESTIMATES, *diagnostics])
    spreads = [row for row in rows if row["parameter"].startswith(("sd(", "cor("))]
    terms = [row for row in rows if not row["parameter"].startswith(("sd(", "cor("))]
    is_point = any(isinstance(fitted.result, Point) for fitted in fits)
    kind = "maxima and standard errors" if is_point else "posterior means and SDs"
    if is_point and fits[0].group.fit.is_own:
        kind = f"by {fits[0].group.fit.method}"
    if fits[0].group.fit.table.two_stage:
        kind = "means over subjects and their standard errors"
    scale = "; a formula's terms are on its link scale" if specification.formulas else ""
    natural = "Derived quantities"
    if specification.formulas:
        natural = "On the natural scale" + (
            ", for the median subject" if specification.subject_column else ""
        )
    return [
        *section(
            f"Variation by {specification.subject_column}, on the link scale", tabulated(spreads, titles)
        ),
        *section(f"Estimates ({kind}{scale})", tabulated(terms, titles)),
        *section(
            "Constants",
            aligned(
                (name, figure(value)) for name, value in specification.fixed.items() if specification.formulas
            ),
        ),
        *section(natural, tabulated(_gathered(fits, "derived", list(_ESTIMATES)), titles)),
        *section(
            "Subjects, on the natural scale", tabulated(_gathered(fits, "subjects", list(_ESTIMATES)), titles)
        ),
    ]


def _criteria(fits: Sequence[GroupFit]) -> list[str]:
    lines = []
    for title, titles in _CRITERIA.items():
        rows = [
            {"group": named(fitted.group.label), **{name: fitted.record.values[name] for name in titles}}
            for fitted in fits
            if titles.keys() <= fitted.record.values.keys()
        ]
        lines += section(title, tabulated(rows, {"group": "", **titles}))
    return lines


def _hypotheses(fits: Sequence[GroupFit]) -> list[str]:
    rows = _gathered(fits, "hypotheses")
    if not rows:
        return []
    asked = next(fitted for fitted in fits if fitted.finished).group.applied.hypotheses
    keys = []
    for name, hypothesis in asked.items():
        one_sided = hypothesis.relation in "<>" and hypothesis.rule != "interval"
        side = "within" if hypothesis.relation == "=" else "beyond"
        rule = {
            "probability": f"Post.Prob is above {hypothesis.threshold:g}",
            "interval": "the CI excludes 0",
            "rope": f"the CI lies {side} ±{hypothesis.rope:g}",
            "bayes_factor": f"Evid.Ratio is above {hypothesis.bayes_factor:g}",
        }[hypothesis.rule]
        level = 2 * hypothesis.threshold - 1 if one_sided else hypothesis.threshold
        keys.append(f"  {name}: left side minus right, with its {100 * level:.4g}% CI; * if {rule}")
    for row in rows:
        text = asked[row["hypothesis"]].text
        row |= {"test": "" if text == row["hypothesis"] else text, "star": "*" * bool(row["accepted"])}
    titles = {"group": "", "hypothesis": "Hypothesis", "test": "", **_TESTS, "star": "Star", "flag": ""}
    return section("Hypothesis tests", [*tabulated(rows, titles), *keys])


def _predictive_check(fits: Sequence[GroupFit], check: Check) -> list[str]:
    if missing := predictions.missing_setting(fits[0].group):
        return ["", f"No predictive check: {missing}."]
    rows = [
        {
            "group": named(fitted.group.label),
            **row,
            "flag": "" if row["lower"] <= row["observed"] <= row["upper"] else "!",
        }
        for fitted in fits
        for row in check(fitted)
    ]
    titles = {"group": "", "condition": "", "statistic": "", **_CHECK, "flag": ""}
    assumed = [f"  {note}" for note in predictions.assumed_settings(fits[0].group)]
    return section(
        "Predictive check (! marks data outside the predictive interval)",
        [*tabulated(rows, titles), *assumed],
    )
