"""Formulas applied to a table: blocks of rows that share their parameter values, and design matrices.

Generating and fitting use the same structure, which is why a truth and its estimate share a name.
"""

import copy
import functools
import itertools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recoup.errors import RecoupError, located
from recoup.models.model import Model, Parameter
from recoup.posterior.formulas import Bar, Formula, Terms
from recoup.posterior.links import IDENTITY, Link
from recoup.posterior.table import Factor, Floats, Integers, Table
from recoup.posterior.tape import dot


@dataclass(frozen=True, eq=False)
class Covariance:
    """Subject terms that are correlated with each other, within one group of subjects."""

    columns: tuple[int, ...]
    """Their places among the parameter's subject terms."""
    names: tuple[str, ...]
    subjects: Integers

    @property
    def sd_names(self) -> list[str]:
        return [f"sd({name})" for name in self.names]

    @property
    def pairs(self) -> list[tuple[int, int]]:
        return list(itertools.combinations(range(len(self.names)), 2))

    @property
    def correlation_names(self) -> list[str]:
        return [f"cor({self.names[first]},{self.names[second]})" for first, second in self.pairs]


@dataclass(frozen=True, eq=False)
class Effects:
    """How one parameter varies over the blocks. Without a formula, it is one term on its natural scale."""

    parameter: Parameter
    formula: Formula | None
    link: Link
    population: Terms
    varying: Terms
    covariances: tuple[Covariance, ...]

    @property
    def name(self) -> str:
        return self.parameter.name

    @property
    def spread_names(self) -> list[str]:
        sds = [name for covariance in self.covariances for name in covariance.sd_names]
        return sds + [name for covariance in self.covariances for name in covariance.correlation_names]

    def to_natural(self, eta: Any, values: Mapping[str, Any]) -> Any:
        """`values` holds the parameters that come earlier in the structure's order."""
        return self.link.under(values.get(self.parameter.below or "")).to_natural(eta)


class Structure:
    def __init__(
        self,
        model: Model,
        table: Table,
        *,
        formulas: Mapping[str, Formula],
        links: Mapping[str, Link],
        fixed: Mapping[str, float],
        split_by: Collection[str] = (),
    ) -> None:
        self.model, self.table, self.fixed = model, table, fixed
        self.subject_column = subject_column(formulas)
        sequences = list(dict.fromkeys([*filter(None, [self.subject_column]), *split_by]))
        variables = list(dict.fromkeys(name for formula in formulas.values() for name in formula.variables))
        self.first_rows, self.block_of_row = table.groups([*sequences, *variables])
        self.block_count = len(self.first_rows)
        if not model.independent_trials and self.block_count > len(table.groups(sequences)[0]):
            changing = [
                v
                for v in variables
                if len(table.groups([*sequences, v])[0]) > len(table.groups(sequences)[0])
            ]
            raise RecoupError(
                f"{model.name} learns from trial to trial, but {changing[0]} changes within a sequence. "
                f"If learning starts afresh there, declare it with --resets {changing[0]}"
            )
        self.weights = np.bincount(self.block_of_row, table.weights)
        self.subjects = Factor((), np.zeros(self.block_count, np.int64))
        if self.subject_column:
            self.subjects = table.factor(self.subject_column)[self.first_rows]
        self.effects: dict[str, Effects] = {}
        for name in model.dependency_order():
            if name not in fixed:
                with located(f"formula for {name}"):
                    self.effects[name] = self._effects(
                        model.parameter(name), formulas.get(name), links.get(name)
                    )

    def _effects(self, parameter: Parameter, formula: Formula | None, link: Link | None) -> Effects:
        none = Terms((), np.empty((self.block_count, 0)), ())
        if formula is None or link is None:
            return Effects(
                parameter,
                None,
                IDENTITY,
                Terms((parameter.name,), np.ones((self.block_count, 1)), (0,)),
                none,
                (),
            )

        def terms_of(predictor: Any) -> Terms:
            terms = predictor.terms(self.table)
            return Terms(
                tuple(f"{parameter.name}_{n}" for n in terms.names), terms.matrix[self.first_rows], terms.main
            )

        population, varying = terms_of(formula.population), none
        covariances: list[Covariance] = []
        for bar in formula.bars:
            terms, offset = terms_of(bar.predictor), len(varying.names)
            covariances += self._covariances(bar, terms.names, offset)
            main = varying.main or tuple(offset + column for column in terms.main)
            varying = Terms(varying.names + terms.names, np.hstack([varying.matrix, terms.matrix]), main)
        for names in (population.names, varying.names):
            if len(set(names)) < len(names):
                raise RecoupError(f"a term appears twice among {', '.join(names)}")
        if not population.names and not varying.names:
            raise RecoupError("it has no terms")
        return Effects(parameter, formula, link, population, varying, tuple(covariances))

    def _covariances(self, bar: Bar, names: tuple[str, ...], offset: int) -> list[Covariance]:
        groups = {"": np.arange(len(self.subjects.levels))}
        if bar.by:
            by = self.table.factor(bar.by)[self.first_rows]
            groups = {
                f":{bar.by}{level}".replace(" ", ""): np.unique(self.subjects.codes[by.codes == code])
                for code, level in enumerate(by.levels)
            }
            if sum(map(len, groups.values())) > len(self.subjects.levels):
                raise RecoupError(
                    f"in gr({bar.subject}, by = {bar.by}), each subject must be in one group only"
                )
        everything = range(len(names))
        sets = [tuple(everything)] if bar.correlated and names else [(index,) for index in everything]
        return [
            Covariance(
                tuple(offset + i for i in together), tuple(names[i] + suffix for i in together), subjects
            )
            for suffix, subjects in groups.items()
            for together in sets
        ]

    @functools.cached_property
    def names(self) -> tuple[str, ...]:
        """The group-level parameters: population terms in the model's order, then SDs and correlations."""
        effects = [self.effects[name] for name in self.model.parameter_names if name in self.effects]
        return (
            *(n for e in effects for n in e.population.names),
            *(n for e in effects for n in e.spread_names),
        )

    @functools.cached_property
    def varying_names(self) -> tuple[str, ...]:
        return tuple(name for effects in self.effects.values() for name in effects.varying.names)

    @functools.cached_property
    def is_plain(self) -> bool:
        return not any(effects.formula for effects in self.effects.values())

    def theta(self, values: Floats) -> Floats:
        """From values by (name, draw), the parameters by (block, parameter, draw), as kernels take them."""
        natural, shape = self.natural(*self.unpack(values)), (values.shape[1], self.block_count)
        return np.stack([np.broadcast_to(natural[n], shape).T for n in self.model.parameter_names], 1)

    def unpack(self, values: Floats) -> tuple[dict[str, Floats], dict[str, Floats]]:
        """From values by (name, point): terms by (point,) and deviations by (point, subject)."""
        shape = len(self.varying_names), len(self.subjects.levels), values.shape[1]
        deviations = values[len(self.names) :].reshape(shape).transpose(0, 2, 1)
        return dict(zip(self.names, values)), dict(zip(self.varying_names, deviations))

    def averaged(self, cell_of_block: Integers) -> "Structure":
        """The structure whose blocks are these cells, with each column at its mean over their trials."""
        weights = np.bincount(cell_of_block, self.weights)

        def mean(terms: Terms) -> Terms:
            sums = np.zeros((len(weights), len(terms.names)))
            np.add.at(sums, cell_of_block, terms.matrix * self.weights[:, None])
            return replace(terms, matrix=sums / weights[:, None])

        cells, first_blocks = copy.copy(self), np.unique(cell_of_block, return_index=True)[1]
        cells.block_count, cells.weights, cells.block_of_row = (
            len(weights),
            weights,
            cell_of_block[self.block_of_row],
        )
        cells.first_rows, cells.subjects = self.first_rows[first_blocks], self.subjects[first_blocks]
        cells.effects = {
            n: replace(e, population=mean(e.population), varying=mean(e.varying))
            for n, e in self.effects.items()
        }
        return cells

    def restricted(self, blocks: Integers) -> "Structure":
        """Only these blocks, for working out their parameters."""

        def rows(terms: Terms) -> Terms:
            return replace(terms, matrix=terms.matrix[blocks])

        part = copy.copy(self)
        part.block_count, part.subjects = len(blocks), self.subjects[blocks]
        part.effects = {
            n: replace(e, population=rows(e.population), varying=rows(e.varying))
            for n, e in self.effects.items()
        }
        return part

    def predictor(
        self, name: str, terms: Mapping[str, Any], deviations: Mapping[str, Any] | None = None
    ) -> Any:
        """A parameter on its link scale by (..., block). Deviations are by (..., subject)."""
        effects = self.effects[name]
        if effects.formula is None:
            return np.asarray(terms[name])[..., None].repeat(self.block_count, axis=-1)
        eta: Any = np.zeros(self.block_count)
        if effects.population.names:
            columns = np.broadcast_arrays(*(terms[term] for term in effects.population.names))
            eta = np.stack(columns, axis=-1) @ effects.population.matrix.T
        if deviations and effects.varying.names:
            own = np.stack([deviations[term] for term in effects.varying.names], axis=-1)
            eta = eta + dot(effects.varying.matrix, own[..., self.subjects.codes, :])
        return eta

    def sources(self, names: Collection[str]) -> list[Effects]:
        """The effects that these parameters' values follow from, in order."""
        needed = set(names)
        for effects in reversed(self.effects.values()):
            if effects.name in needed and effects.link.name == "fraction":
                needed.add(str(effects.parameter.below))
        return [effects for effects in self.effects.values() if effects.name in needed]

    def natural(
        self,
        terms: Mapping[str, Any],
        deviations: Mapping[str, Any] | None = None,
        names: Collection[str] | None = None,
    ) -> dict[str, Any]:
        """Parameters by (..., block), all by default. Without deviations, they are the median subject's."""
        values: dict[str, Any] = {
            name: np.full(self.block_count, value) for name, value in self.fixed.items()
        }
        for effects in self.effects.values() if names is None else self.sources(names):
            values[effects.name] = effects.to_natural(self.predictor(effects.name, terms, deviations), values)
        return values


def subject_column(formulas: Mapping[str, Formula]) -> str | None:
    columns = sorted({bar.subject for formula in formulas.values() for bar in formula.bars})
    if len(columns) > 1:
        raise RecoupError(f"terms may vary by one subject column only, not by {' and '.join(columns)}")
    return columns[0] if columns else None


def violations(model: Model, values: Mapping[str, Any]) -> dict[str, Any]:
    """For each parameter, where its values lie outside the model."""
    outside = {}
    for parameter in model.parameters:
        value = values[parameter.name]
        inside = (value > parameter.lower) & (value < parameter.upper)
        if parameter.closed:
            inside = (value >= parameter.lower) & (value <= parameter.upper) & np.isfinite(value)
        outside[parameter.name] = ~(inside & (value < values[parameter.below]) if parameter.below else inside)
    return outside
