"""What a model is: parameters, data columns, design settings, a simulator and a log-likelihood."""

import functools
import graphlib
import hashlib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, Literal, get_args

import numpy as np

from recoup.errors import RecoupError, located, require_known
from recoup.expressions import Expression
from recoup.models.declaration import require_arguments, require_distinct, require_list, require_name
from recoup.numerics.reachable import source_digest

Kind = Literal["binary", "count", "integer", "real", "seconds"]
# Columns and settings by name.
Data = Mapping[str, Any]


@dataclass(frozen=True)
class Parameter:
    name: str
    prior: str
    """The default prior on the natural scale. With a formula, it is the prior of the main terms."""
    _: KW_ONLY
    description: str = ""
    lower: float = -math.inf
    upper: float = math.inf
    closed: bool = False
    """Whether a true or fixed value may equal `lower` or `upper`."""
    below: str | None = None
    """Another parameter, which this one must stay below."""
    cap: Callable[[Any], float] | None = None
    """A function of the data that it must stay below, such as the fastest response time."""
    unit: str | None = None
    """A positive expression in other parameters, if the data tell only this parameter's ratio to it. Samplers
    then move in that ratio. This straightens the ridge, and changes nothing but their speed."""
    link: str | None = None
    """The default link. Without one, it follows from the bounds."""
    effect_sd: float = 0.5
    """The SD of the normal prior of a formula's other terms, on the link scale."""
    fixed: float | None = None
    """The value that it has unless a prior, a formula or another value is given."""

    def __post_init__(self) -> None:
        require_name("parameter", self.name)
        if not isinstance(self.prior, str):
            raise RecoupError(f'the prior of {self.name} must be text such as "normal(0, 1)"')
        if not self.lower < self.upper:
            raise RecoupError(f"the lower bound of {self.name} must be below its upper bound")
        if self.fixed is not None:
            self.check(self.fixed)

    @functools.cached_property
    def needs(self) -> tuple[str, ...]:
        """The parameters that must be known before it."""
        in_unit = sorted(Expression(self.unit).names) if self.unit else []
        return (self.below, *in_unit) if self.below else tuple(in_unit)

    def check(self, value: float) -> None:
        inside = self.lower <= value <= self.upper if self.closed else self.lower < value < self.upper
        if not (inside and math.isfinite(value)):
            raise RecoupError(
                f"{self.name} must lie between {self.lower:g} and {self.upper:g}, not at {value:g}"
            )


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind = "real"
    """binary is 0 or 1, count a whole number from 0, and seconds a duration from 0."""
    _: KW_ONLY
    description: str = ""
    upper: float = math.inf
    """The largest possible value."""
    typical_max: float = math.inf
    """For seconds: data that mostly lie above this are taken for milliseconds, and refused."""

    def __post_init__(self) -> None:
        require_name("column", self.name)
        require_known("kind of column", self.kind, get_args(Kind))

    @property
    def dtype(self) -> type:
        return float if self.kind in ("real", "seconds") else int


@dataclass(frozen=True)
class Setting:
    """A property of the experiment, which is known and not estimated."""

    name: str
    default: float | bool | str | None = None
    """A value, or an expression in earlier settings. With None, the user must give it."""
    _: KW_ONLY
    description: str = ""
    kind: type = float
    lower: float = -math.inf
    upper: float = math.inf
    closed: bool = False
    per_trial: bool = False
    """Whether it may be a data column. The model then always gets one value per trial."""
    fitted: bool = True
    """Whether the likelihood needs it. If not, it only steers the simulator."""
    clock: Literal["step", "limit"] | None = None
    """Whether times are recorded in steps of it, or cut off at it. Either changes what a likelihood means."""

    def __post_init__(self) -> None:
        require_name("setting", self.name)
        if isinstance(self.default, bool):
            object.__setattr__(self, "kind", bool)
        if self.kind not in (float, int, bool) or not isinstance(self.default, int | float | str | None):
            raise RecoupError(f"the setting {self.name} must be one number, or true or false")

    def checked(self, value: Any) -> Any:
        if isinstance(value, bool) != (self.kind is bool) or isinstance(value, str):
            raise RecoupError(
                f"must be {'true or false' if self.kind is bool else 'a number'}, not {value!r}"
            )
        inside = self.lower <= value <= self.upper if self.closed else self.lower < value < self.upper
        if not inside and value != self.default:
            raise RecoupError(
                f"must lie between {self.lower:,.10g} and {self.upper:,.10g}, not at {value:,.10g}"
            )
        if self.kind is int and value != int(value):
            raise RecoupError(f"must be a whole number, not {value:g}")
        return self.kind(value)


MAX_TRIALS = 10_000_000

TRIALS = Setting(
    "trials",
    description="trials per subject and condition",
    kind=int,
    lower=1,
    upper=MAX_TRIALS,
    closed=True,
    fitted=False,
)


@dataclass(frozen=True)
class Rule:
    """Rows that the model cannot have produced."""

    column: str
    problem: str
    broken: Callable[[Any], Any]
    """From the data, a Boolean for each row."""


@dataclass(frozen=True, eq=False)
class Model:
    """A simulator and a log-likelihood in plain Python. recoup compiles and differentiates them.

    `simulate(rng, design, *parameters)` returns one array per column, and `log_likelihood(data,
    *parameters)` a number. `design` has the settings as attributes, and `data` the columns and settings.
    """

    name: str
    _: KW_ONLY
    parameters: Sequence[Parameter]
    columns: Sequence[Column]
    simulate: Callable[..., Any]
    """Compiled if it can be, and otherwise run as it is."""
    log_likelihood: Callable[..., float] | None = None
    """Without it, the model can be simulated, and fitted by a user's own method."""
    description: str = ""
    settings: Sequence[Setting] = ()
    """Besides `trials`, which every model has."""
    prepare: Callable[[Any], Any] | None = None
    """Runs once per data set, uncompiled. The likelihood then gets its result: a dict or a named tuple of
    numbers and flat arrays, such as sufficient statistics."""
    condense: Callable[[Any], Any] | None = None
    """From what the likelihood gets, the fields to replace so that it is almost the same with fewer rows.
    Samplers use these, and check their result against all rows."""
    single_precision: bool = False
    """Whether samplers may evaluate the likelihood in single precision, under the same check."""
    independent_trials: bool = False
    """Whether the likelihood is a product over rows, so that data may be split anywhere."""
    identified_up_to_scale: Sequence[str] = ()
    """Parameters that can all be multiplied by one number without effect, so that not all may be free."""
    likelihood_kind: str = "density"
    """What the likelihood is a probability of. AIC, BIC and LOO compare only models of one kind."""
    conversions: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """For another generating model, the true values of our parameters as expressions in its own."""
    derived: Mapping[str, str] = field(default_factory=dict)
    """Quantities to report with each fit, as expressions in the parameters."""
    rules: Sequence[Rule] = ()
    caution: Callable[[Any], str | None] | None = None
    """From the data of one subject and condition, a reason to doubt that the model suits them."""
    as_recorded: Callable[[Any], Mapping[str, Any]] | None = None
    """From real data, the columns that the simulator would have coded otherwise, as it codes them."""
    starts: Callable[[Any], Sequence[Mapping[str, float]]] | None = None
    """From the data, points from which to look for maxima."""
    spurious: Callable[[Any, Mapping[str, float]], str | None] | None = None
    """From the data and a local maximum, a reason to reject that maximum."""
    check_bounds: bool = True
    """Whether indices and simulated values are checked. Without that, loops over trials can vectorise."""
    packed: ClassVar[bytes] = b""
    """Set in the copies that `find_model` makes of users' models."""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise RecoupError('a Model begins with its name: Model("my_model", parameters=...)')
        with located(self.name):
            require_list("parameters", self.parameters, Parameter, 'Parameter("rate", "uniform(0, 1)")')
            require_list("columns", self.columns, Column, 'Column("choice", "binary")')
            require_list("settings", self.settings, Setting, 'Setting("p_reward", 0.8)')
            if not (self.parameters and self.columns):
                raise RecoupError("a model needs at least one parameter and one column")
            named: tuple[Any, ...] = (*self.parameters, *self.columns, TRIALS, *self.settings)
            require_distinct([item.name for item in named])
            for name in (*(name for p in self.parameters for name in p.needs), *self.identified_up_to_scale):
                require_known("parameter", name, self.parameter_names)
            self.dependency_order()
            require_arguments("simulate", self.simulate, ("rng", "design"), self.parameter_names)
            if self.log_likelihood is not None:
                require_arguments("log_likelihood", self.log_likelihood, ("data",), self.parameter_names)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A built-in model travels by name, and a user's with its code."""
        from recoup.models.catalogue import find_model, unpack

        found = find_model(self)
        return (unpack, (found.packed, found.fingerprint)) if found.packed else (find_model, (self.name,))

    @functools.cached_property
    def parameter_names(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.parameters)

    @functools.cached_property
    def column_names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @functools.cached_property
    def all_settings(self) -> dict[str, Setting]:
        return {setting.name: setting for setting in (TRIALS, *self.settings)}

    def dependency_order(self) -> tuple[str, ...]:
        """The parameters, each after those that it needs."""
        try:
            return tuple(
                graphlib.TopologicalSorter({p.name: p.needs for p in self.parameters}).static_order()
            )
        except graphlib.CycleError as error:
            raise RecoupError(f"`below` and `unit` lead in a circle: {', '.join(error.args[1])}") from None

    def parameter(self, name: str) -> Parameter:
        require_known(f"parameter of {self.name}", name, self.parameter_names)
        return self.parameters[self.parameter_names.index(name)]

    def check_values(self, values: Mapping[str, float]) -> None:
        """Refuse values that lie outside the model. Not all parameters need be given."""
        for name, value in values.items():
            parameter = self.parameter(name)
            parameter.check(value)
            if parameter.below and parameter.below in values and value >= values[parameter.below]:
                other = f"{parameter.below} ({values[parameter.below]:g})"
                raise RecoupError(f"{name} ({value:g}) must be below {other}")

    def complete_settings(self, given: Mapping[str, Any], *, for_fit: bool = False) -> dict[str, Any]:
        """The settings that the simulator or the likelihood needs, with defaults filled in.

        Given values have been checked already; those of per-trial settings may be arrays.
        """
        values = dict(given)
        for name, setting in self.all_settings.items():
            if name in values or (for_fit and not setting.fitted):
                continue
            if isinstance(setting.default, str):
                default = _parsed(setting.default)
                if not default.names <= values.keys():
                    needed = " and ".join(sorted(default.names))
                    raise RecoupError(
                        f"{self.name} needs the design setting {name}, or {needed} to derive it"
                    )
                values[name] = default(values)
            elif setting.default is None:
                raise RecoupError(f"{self.name} needs the design setting {name} ({setting.description})")
            else:
                values[name] = setting.kind(setting.default)
        return {name: values[name] for name, s in self.all_settings.items() if s.fitted or not for_fit}

    def spread(self, settings: Data, rows: int) -> dict[str, Any]:
        """The settings, with one value per row for those that may change between trials."""
        spread = dict(settings)
        for setting in self.settings:
            if setting.per_trial and setting.name in spread:
                spread[setting.name] = np.full(rows, spread[setting.name], dtype=setting.kind)
        return spread

    @property
    def fingerprint(self) -> str:
        """Changes when the code or the declaration does. Priors count through the study."""
        from recoup.models.catalogue import find_model

        return find_model(self)._fingerprint

    @functools.cached_property
    def _fingerprint(self) -> str:
        return self.digest(source_digest)

    def digest(self, of_function: Callable[[Any], str]) -> str:
        caps = [parameter.cap for parameter in self.parameters]
        functions: list[Any] = [self.simulate, self.log_likelihood, self.prepare, self.condense]
        functions += [self.starts, self.spurious, *caps]
        limits = [(p.name, p.lower, p.upper, p.below, p.unit, p.link, p.effect_sd) for p in self.parameters]
        declared = [
            [(column.name, column.kind) for column in self.columns],
            [(s.name, s.default, s.kind.__name__, s.per_trial) for s in self.settings],
            (dict(self.derived), self.conversions, self.independent_trials, self.identified_up_to_scale),
        ]
        parts = [[of_function(function) for function in functions if function], limits, declared]
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


_parsed = functools.cache(Expression)
