"""What deserves doubt in a fit of real data, even if the estimator passed its checks."""

from collections.abc import Iterator
from types import SimpleNamespace

import numpy as np

from recoup.data.wording import counted, listed, spelled
from recoup.estimators.method import Draws, Result
from recoup.execution.statistics import weights_of
from recoup.posterior.table import Factor
from recoup.workflows.observed import Group, named

_MOST_CODES = 6
_FASTEST_DECISION = 0.1  # seconds
_FAST, _SLOW = 1 / 4, 20  # times the median
_EDGE, _CROWDED = 0.05, 0.15  # shares of the prior and of the posterior


def cautions(group: Group, result: Result | None = None) -> list[str]:
    found = [*group.fit.specification.cautions(group.table), *_codes_as_numbers(group)]
    found += [*_of_the_model(group), *_stray_times(group)]
    if isinstance(result, Draws) and not result.is_own:
        found += _held_by_priors(group, result)
    return found


def _of_the_model(group: Group) -> Iterator[str]:
    if caution := group.fit.model.caution:
        for label, rows in group.split([group.subject, *group.conditions]):
            if doubt := caution(SimpleNamespace(**group.posterior.select(rows))):
                yield f"{named(label)}: {doubt}" if label else doubt


def _codes_as_numbers(group: Group) -> Iterator[str]:
    formulas = group.fit.specification.formulas.values()
    terms = {n: v for f in formulas for p in f.predictors for n, v in p.values(group.table).items()}
    for name, values in terms.items():
        if name in group.table.columns and not isinstance(values, Factor):
            levels = np.unique(values)
            if len(levels) <= _MOST_CODES and (levels % 1 == 0).all() and levels[0] >= 0 and levels[-1] > 1:
                codes = listed([f"{level:g}" for level in levels], _MOST_CODES)
                yield (
                    f"{name} is taken as a number, with one slope. If {codes} name conditions, "
                    f"write factor({spelled(name)})"
                )


def _stray_times(group: Group) -> Iterator[str]:
    """One anticipation or lapse can move every estimate of a response-time model."""
    for column in group.fit.model.columns:
        if np.isfinite(column.typical_max):
            times = group.columns[column.name]
            median = np.median(times)
            fast, slow = min(_FASTEST_DECISION, _FAST * median), _SLOW * median
            for side, sign, limit, stray in (
                ("below", "<", fast, times < fast),
                ("above", ">", slow, times > slow),
            ):
                if len(rows := np.flatnonzero(stray)):
                    yield (
                        f"{column.name} is {side} {limit:.3g} s in {counted(len(rows), 'row')}, first at "
                        f"{group.origin(rows[0])}. Such times can distort every estimate; to leave them "
                        f'out, add --exclude "{column.name} {sign} {limit:.3g}"'
                    )


def _held_by_priors(group: Group, draws: Draws) -> Iterator[str]:
    """A posterior that crowds against a limit which the prior has, and the model does not."""
    structure, weights = group.applied.structure, weights_of(draws)
    natural = group.applied.named_values(structure.unpack(draws.values)[0])
    for name, effects in structure.effects.items():
        priors, parameter, terms = group.fit.specification.priors, effects.parameter, effects.population
        if not terms.main or (effects.formula and any(terms.names[i] in priors for i in terms.main)):
            continue  # the prior on the natural scale is not in use
        prior = priors[name]
        values = np.array([value for label, value in natural.items() if label.partition("[")[0] == name])
        for side, limit, at_edge in (
            ("lower", prior.lower, values < prior.quantile(_EDGE)),
            ("upper", prior.upper, values > prior.quantile(1 - _EDGE)),
        ):
            if parameter.lower < limit < parameter.upper and (at_edge @ weights).max() > _CROWDED:
                yield (
                    f"{name} presses against the {side} limit of its prior, {prior}, which can distort the "
                    f'other estimates too. Try a wider one, with --prior "{name}=..."'
                )
