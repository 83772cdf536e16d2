"""Which true value an estimate is compared with: one that means the same thing on the same scale, or none."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from recoup.errors import located, require_known
from recoup.expressions import Expression
from recoup.posterior.quantities import Reading, by_subject
from recoup.posterior.structure import Effects
from recoup.posterior.table import Floats
from recoup.study.fit import AppliedFit
from recoup.study.generator import Generator, Truth

_parsed = functools.cache(Expression)


@dataclass(frozen=True)
class Matched:
    """The truth in a fit's terms. NaN marks what has no counterpart."""

    parameters: Floats
    derived: Floats
    subjects: Floats | None
    hypotheses: Floats
    holds: Floats
    theta: Floats
    """By (block, parameter), if the fit's model made the data."""
    notes: list[str]


def _close(a: Any, b: Any) -> bool:
    return bool(np.all(np.abs(a - b) <= 1e-9 * (1 + np.abs(b))))


class _Matcher:
    def __init__(self, generator: Generator, truth: Truth, applied: AppliedFit) -> None:
        self.generator, self.truth, self.applied, self.structure = (
            generator,
            truth,
            applied,
            applied.structure,
        )
        self.notes: list[str] = []
        self.own = self._convert(truth.own)
        self.typical = self._convert(truth.structure.natural(truth.terms)) if truth.deviations else self.own

    def _convert(self, by_block: Mapping[str, Floats]) -> dict[str, Floats]:
        """The fit's parameters on their natural scale, by row of the table."""
        source, model, fixed = self.generator.model, self.structure.model, self.structure.fixed
        rows = self.truth.structure.block_of_row
        known = {**self.generator.constants, **{name: values[rows] for name, values in by_block.items()}}
        same = {name: f"`{name}`" for name in model.parameter_names} if source is model else {}
        converted = {name: np.full(len(rows), np.nan) for name in model.parameter_names}
        for name, text in {**same, **model.conversions.get(source.name, {})}.items():
            converted[name] = np.zeros(len(rows)) + _parsed(text)(known)
        if len(held := [name for name in model.identified_up_to_scale if name in fixed]) == 1:
            scale = fixed[held[0]] / converted[held[0]]
            converted |= {name: converted[name] * scale for name in model.identified_up_to_scale}
        for name, target in self.applied.fit.table.targets.items():
            with located(f"targets.{name}"):
                require_known("parameter", name, model.parameter_names)
                converted[name] = np.zeros(len(rows)) + _parsed(str(target))(known)
        return converted

    def match(self) -> Matched:
        structure, applied = self.structure, self.applied
        medians: dict[str, Any] = {}  # the terms that reproduce the median subject
        terms: dict[str, Any] = dict.fromkeys(structure.names, np.nan)
        for effects in structure.effects.values():
            medians |= self._solve(effects)
            same_scale = self._same_scale(effects)
            if (same_scale and effects.formula) or not self._varies(effects.name):
                terms |= {name: medians[name] for name in effects.population.names}
            # Subject terms take up whatever the population terms cannot describe, such as an omitted group.
            if effects.covariances and self._is_described(effects, medians):
                terms |= self._spread(effects, same_scale)
            self._explain(effects, terms, medians)
        for name, value in structure.fixed.items():
            if not np.isnan(self.own[name]).any() and not _close(self.own[name], value):
                self.notes.append(f"{name} is fixed at {value:g}, which is not its true value.")

        cells: dict[str, float] = {}
        for reading in applied.group:
            exact = self._where_constant(reading, self.typical)
            cells |= dict(zip(reading.labels, np.where(np.isnan(exact), reading.values(medians), exact)))
        named = applied.named_values(terms, cells)
        # Whether one condition exceeds another does not depend on the link, so the medians can tell.
        by_medians = applied.named_values(terms | medians, cells) if applied.hypotheses else {}
        subjects = None
        if applied.subjects:
            subjects = by_subject(
                applied.subjects, (self._where_constant(r, self.own) for r in applied.subjects)
            )
        hypotheses = applied.hypotheses.values()
        theta = np.column_stack(
            [self.own[name][structure.first_rows] for name in structure.model.parameter_names]
        )
        comparable = self.generator.model is structure.model and not np.isnan(list(terms.values())).any()
        return Matched(
            np.array(list(terms.values()), dtype=float),
            np.array([named[name] for name in applied.derived_names], dtype=float),
            subjects,
            np.array([hypothesis.difference(named) for hypothesis in hypotheses], dtype=float),
            np.array([hypothesis.holds(hypothesis.difference(by_medians)) for hypothesis in hypotheses]),
            theta if comparable else theta * np.nan,
            self.notes,
        )

    def _is_described(self, effects: Effects, medians: Mapping[str, float]) -> bool:
        if not effects.population.names:
            return _close(self._on_link_scale(effects, self.typical), 0.0)
        return not any(np.isnan(medians[name]) for name in effects.population.names)

    def _varies(self, name: str) -> bool:
        return self.own is not self.typical and not _close(self.own[name], self.typical[name])

    def _on_link_scale(self, effects: Effects, natural: Mapping[str, Floats]) -> Any:
        with np.errstate(all="ignore"):
            return effects.link.under(natural.get(effects.parameter.below or "")).from_natural(
                natural[effects.name]
            )

    def _solve(self, effects: Effects) -> dict[str, float]:
        """The population terms that give the median subject's values exactly, if there are any."""
        names, eta = effects.population.names, self._on_link_scale(effects, self.typical)
        if effects.formula is None:
            return {effects.name: eta[0] if len(eta) == 1 or _close(eta, eta[0]) else np.nan}
        matrix, source = effects.population.matrix[self.structure.block_of_row], self.truth.terms
        if (
            names
            and all(name in source for name in names)
            and _close(matrix @ [source[n] for n in names], eta)
        ):
            return {name: float(source[name]) for name in names}
        if np.isfinite(eta).all():
            solution, _, rank, _ = np.linalg.lstsq(matrix, eta)
            if rank == len(names) and _close(matrix @ solution, eta):
                return dict(zip(names, np.where(np.abs(solution) < 1e-12, 0.0, solution)))
        return dict.fromkeys(names, np.nan)

    def _same_scale(self, effects: Effects) -> bool:
        """Whether subjects deviate from the median subject on the fit's link scale as on the generator's."""
        source = self.truth.structure
        if effects.name not in source.effects or not source.effects[effects.name].varying.names:
            return False
        own, typical = (
            source.predictor(effects.name, self.truth.terms, d) for d in (self.truth.deviations, None)
        )
        shift = self._on_link_scale(effects, self.own) - self._on_link_scale(effects, self.typical)
        return _close(shift, (own - typical)[source.block_of_row])

    def _spread(self, effects: Effects, same_scale: bool) -> dict[str, float]:
        names = effects.spread_names
        if not self._varies(effects.name):
            return {name: 0.0 for name in names if name.startswith("sd(")}
        if not same_scale or {*effects.varying.names} != {
            *self.truth.structure.effects[effects.name].varying.names
        }:
            return {}
        source = self.truth.terms
        truths: dict[str, float] = {}
        for covariance in effects.covariances:
            # Where the generator has one SD for all groups, it holds for each.
            shared = [effects.varying.names[column] for column in covariance.columns]
            alike = next(
                (n for n in (covariance.names, shared) if all(f"sd({term})" in source for term in n)), None
            )
            if alike:
                truths |= {
                    name: float(source[f"sd({term})"]) for name, term in zip(covariance.sd_names, alike)
                }
                for name, (i, j) in zip(covariance.correlation_names, covariance.pairs):
                    either = source.get(
                        f"cor({alike[i]},{alike[j]})", source.get(f"cor({alike[j]},{alike[i]})", 0.0)
                    )
                    truths[name] = (
                        float(either) if source[f"sd({alike[i]})"] * source[f"sd({alike[j]})"] else np.nan
                    )
        return truths

    def _explain(self, effects: Effects, terms: Mapping[str, float], medians: Mapping[str, float]) -> None:
        name, source = effects.name, self.generator.model.name
        blank = [n for n in (*effects.population.names, *effects.spread_names) if np.isnan(terms[n])]
        if np.isnan(self.own[name]).any():
            why = f"nothing in {source} means the same as {name}; `targets` can state a conversion"
        elif not self._is_described(effects, medians):
            why = f"the fit's terms cannot describe how the true {name} changes between conditions or groups"
        elif not self._varies(name):
            why = "subjects do not differ, so there is no correlation"
        elif effects.formula is None:
            why = f"the true {name} differs between subjects, and the fit has one value for all"
        else:
            why = (
                "the generator's subjects vary by other terms or on another scale than the fit's "
                f"({effects.link.name} link); "
                "compare the natural-scale values of the group and the subjects instead"
            )
        if blank:
            self.notes.append(f"No truth for {', '.join(blank)}: {why}.")

    def _where_constant(self, reading: Reading, natural: Mapping[str, Floats]) -> Floats:
        """The reading's true value in each cell that has only one."""
        by_row, cells = np.asarray(reading.expression(natural), dtype=float), reading.cells
        first = by_row[cells.first_rows]
        with np.errstate(invalid="ignore"):
            differs = np.abs(by_row - first[cells.block_of_row]) > 1e-9 * np.abs(by_row)
        return np.where(np.bincount(cells.block_of_row, differs) > 0, np.nan, first)


@functools.lru_cache(maxsize=256)
def match_truth(generator: Generator, truth: Truth, applied: AppliedFit) -> Matched:
    return _Matcher(generator, truth, applied).match()
