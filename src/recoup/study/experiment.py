"""Who does how many trials in which conditions."""

import functools
import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from recoup.errors import RecoupError, located, require_known
from recoup.expressions import Expression
from recoup.models.model import MAX_TRIALS, TRIALS, Model, Setting
from recoup.posterior.distributions import draw_expression, is_random
from recoup.posterior.specification import number, plain, read_settings
from recoup.posterior.table import Factor, Floats, Table

SUBJECT = "id"
LAYOUT_KEYS = ("subjects", "within", "between", "covariates", "layout")
MAX_UNITS = 200_000

_SUBJECTS = Setting("subjects", kind=int, lower=1, upper=100_000, closed=True)

Levels = Mapping[str, tuple[str, ...]]


@dataclass(frozen=True, eq=False)
class Experiment:
    settings: Mapping[str, Any]
    """The model's settings that were given, besides trials."""
    trials: int | tuple[int, ...] | Expression
    """Per subject and condition: the same for all, listed by subject, or drawn for each subject."""
    group_sizes: tuple[int, ...]
    """Subjects in each cell of the `between` factors."""
    between: Levels
    within: Levels
    covariates: Mapping[str, Expression]
    constants: Mapping[str, Any]
    trial_settings: Mapping[str, Any] = field(default_factory=dict)
    """The settings that have a value for each trial."""
    given: Table | None = None
    """The rows of a layout from a file, which has its own `trials` unless they are given."""
    layout: str = ""
    """The digest of that file."""

    @property
    def subjects(self) -> int:
        return sum(self.group_sizes)

    @functools.cached_property
    def is_random(self) -> bool:
        return isinstance(self.trials, Expression) or bool(self.covariates)

    def describe(self) -> dict[str, Any]:
        trials = self.trials.text if isinstance(self.trials, Expression) else np.array(self.trials).tolist()
        layout = {
            "layout": self.layout,
            "subjects": list(self.group_sizes) if self.subjects > 1 else None,
            "between": [[name, list(levels)] for name, levels in self.between.items()],
            "within": [[name, list(levels)] for name, levels in self.within.items()],
            "covariates": {name: expression.text for name, expression in self.covariates.items()},
        }
        settings = {name: plain(value) for name, value in self.settings.items()}
        return {"trials": trials, **settings, **{key: value for key, value in layout.items() if value}}

    @property
    def expressions(self) -> list[Expression]:
        return [*self.covariates.values(), *([self.trials] if isinstance(self.trials, Expression) else [])]

    def all_settings(self, model: Model, trials: float = 1) -> dict[str, Any]:
        """With the model's defaults. Those that change from trial to trial are arrays."""
        return model.complete_settings({**self.settings, **self.trial_settings, "trials": trials})

    def table(self, rng: np.random.Generator) -> Table:
        """One row for each subject and condition."""
        return self._draw_table(rng) if self.is_random else self._constant_table

    @functools.cached_property
    def _constant_table(self) -> Table:
        return self._draw_table(np.random.default_rng(0)) if self.given is None else self.given

    def _draw_table(self, rng: np.random.Generator) -> Table:
        conditions, groups = _crossed(self.within), _crossed(self.between)
        subject, condition = np.divmod(np.arange(self.subjects * len(conditions)), len(conditions))
        group = np.repeat(np.arange(len(groups)), self.group_sizes)[subject]
        columns: dict[str, Factor | Floats] = {
            SUBJECT: Factor(tuple(str(n + 1) for n in range(self.subjects)), subject)
        }
        for factors, codes in ((self.between, groups[group]), (self.within, conditions[condition])):
            columns |= {
                name: Factor(levels, codes[:, index]) for index, (name, levels) in enumerate(factors.items())
            }

        def by_subject(expression: Expression) -> Floats:
            return np.zeros(self.subjects) + draw_expression(expression, self.constants, rng, self.subjects)  # type: ignore[no-any-return]

        for name in sorted(self.covariates):
            with located(f"design.covariates.{name}"):
                columns[name] = by_subject(self.covariates[name])[subject]
        with located("design.trials"):
            drawn = (
                np.round(by_subject(self.trials))
                if isinstance(self.trials, Expression)
                else np.array(self.trials)
            )
            trials = (np.zeros(self.subjects) + drawn)[subject]
            TRIALS.checked(trials.min())
            if trials.sum() > MAX_TRIALS:
                raise RecoupError(
                    f"one data set would have {trials.sum():,.0f} trials; the limit is {MAX_TRIALS:,}"
                )
        return Table(columns, trials)


def _crossed(factors: Levels) -> Any:
    return np.array(
        list(itertools.product(*(range(len(levels)) for levels in factors.values()))), dtype=np.int64
    )


def check_keys(model: Model, design: Mapping[str, Any]) -> None:
    for key in design:
        with located(f"design.{key}"):
            require_known(f"design setting of {model.name}", key, [*model.all_settings, *LAYOUT_KEYS])


def read_experiment(model: Model, design: Mapping[str, Any], constants: Mapping[str, Any]) -> Experiment:
    settings = read_settings(
        model, {k: v for k, v in design.items() if k not in (*LAYOUT_KEYS, "trials")}, constants
    )
    with located("design"):
        model.complete_settings({**settings, **({"trials": 1} if "trials" in design else {})})
    within, between = (read_levels(key, design.get(key, {})) for key in ("within", "between"))
    subjects = design.get("subjects", 1)
    if isinstance(subjects, Mapping) and not between:
        between = read_levels("subjects", {"group": list(subjects)})
    with located("design.subjects"):
        cells = np.prod([len(levels) for levels in (*within.values(), *between.values())], dtype=float)
        sizes = group_sizes(subjects, between, constants) if cells <= MAX_UNITS else ()
        if not sizes or sum(sizes) * cells / len(sizes) > MAX_UNITS:
            raise RecoupError(f"subjects times conditions may be at most {MAX_UNITS:,}")
    with located("design.covariates"):
        given = design.get("covariates", {})
        if not isinstance(given, Mapping):
            raise RecoupError('must be a table such as { age = "normal(40, 10)" }')
        covariates = {name: Expression(str(text), constants) for name, text in given.items()}
    names = [
        SUBJECT,
        *within,
        *between,
        *covariates,
        *model.all_settings,
        *(column.name for column in model.columns),
    ]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise RecoupError(f"design: the name '{repeated[0]}' is taken; choose another")
    with located("design.trials"):
        trials = _read_trials(design["trials"], sum(sizes), constants)
    return Experiment(settings, trials, sizes, between, within, covariates, constants)


def read_levels(key: str, factors: Any) -> Levels:
    if not isinstance(factors, Mapping):
        raise RecoupError(f'design.{key}: must be a table such as {{ condition = ["A", "B"] }}')
    for name, levels in factors.items():
        if (
            not isinstance(levels, list | tuple)
            or len(levels) < 2
            or len(set(map(str, levels))) < len(levels)
        ):
            raise RecoupError(f"design.{key}.{name}: list two or more different levels")
    return {name: tuple(map(str, levels)) for name, levels in factors.items()}


def group_sizes(subjects: Any, between: Levels, constants: Mapping[str, Any]) -> tuple[int, ...]:
    groups = list(itertools.product(*between.values()))
    if not isinstance(subjects, Mapping):
        return (_SUBJECTS.checked(number(subjects, constants)),) * len(groups)
    for level in subjects:
        require_known("group", level, [level for levels in between.values() for level in levels])
    for index, levels in enumerate(between.values()):
        if set(levels) == set(subjects):
            return tuple(_SUBJECTS.checked(number(subjects[group[index]], constants)) for group in groups)
    raise RecoupError("give one number for each level of one between factor")


def _read_trials(
    trials: Any, subjects: int, constants: Mapping[str, Any]
) -> int | tuple[int, ...] | Expression:
    if isinstance(trials, str) and is_random(expression := Expression(trials, constants)):
        return expression
    if not isinstance(trials, list | tuple):
        return int(TRIALS.checked(number(trials, constants)))
    if len(trials) != subjects:
        raise RecoupError(
            f"a list gives each of the {subjects} subject(s) their own count; to compare counts, use [grid]"
        )
    return tuple(TRIALS.checked(number(count, constants)) for count in trials)
