"""The two-stage analysis: each subject's own model, and the least squares that join their estimates.

The second stage has cluster-robust errors with the correction of Bell and McCaffrey (2002), and
Satterthwaite's degrees of freedom over the groups of subjects. In a factorial design these are exactly the
one-sample, the paired and Welch's t-test.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace

import numpy as np

from recoup.errors import RecoupError
from recoup.posterior.formulas import Terms
from recoup.posterior.priors import JointPrior
from recoup.posterior.specification import Specification
from recoup.posterior.structure import Effects, Structure
from recoup.posterior.table import Factor, Floats, Integers, Table, distinct_rows


@dataclass(frozen=True, eq=False)
class _Prepared(Specification):
    """A specification whose structure is given."""

    prepared: Structure

    def structure(self, table: Table) -> Structure:
        return self.prepared


@dataclass(frozen=True, eq=False)
class Subject:
    prior: JointPrior
    """Over the population terms that this subject's own trials can tell apart."""
    blocks: Integers
    loadings: Floats
    """What those terms are expected to be, as a matrix on all population terms."""


class TwoStage:
    def __init__(self, specification: Specification, hierarchy: Structure, subject_column: str) -> None:
        table = hierarchy.table
        # Subjects get their own blocks, even where no formula has subject terms.
        self.structure = Structure(
            hierarchy.model,
            table,
            formulas=specification.formulas,
            links=specification.links,
            fixed=specification.fixed,
            split_by=[subject_column, *(() if hierarchy.model.independent_trials else specification.resets)],
        )
        self.structure.subjects = table.factor(subject_column)[self.structure.first_rows]
        self._specification = specification
        self._effects = [
            self.structure.effects[n] for n in hierarchy.model.parameter_names if n not in hierarchy.fixed
        ]
        self.terms = [name for effects in self._effects for name in effects.population.names]
        if len(self.structure.subjects.levels) < 2:
            raise RecoupError("a t-test needs at least two subjects")
        for effects in self._effects:
            both = np.hstack([effects.population.matrix, effects.varying.matrix])
            if not np.linalg.matrix_rank(both) == len(effects.population.names) > 0:
                raise RecoupError(
                    f"the population terms of {effects.name} must be distinct, and include its subject terms"
                )

    @functools.cached_property
    def subjects(self) -> list[Subject]:
        return [self._subject(code) for code in range(len(self.structure.subjects.levels))]

    def _subject(self, code: int) -> Subject:
        whole = self.structure
        blocks = np.flatnonzero(whole.subjects.codes == code)
        rows = np.isin(whole.block_of_row, blocks)
        own = whole.restricted(blocks)
        for cached in ("names", "varying_names"):
            vars(own).pop(cached, None)
        own.table, own.weights = whole.table.select(rows), whole.weights[blocks]
        own.block_of_row = np.searchsorted(blocks, whole.block_of_row[rows])
        own.first_rows = np.unique(own.block_of_row, return_index=True)[1]
        own.subject_column, own.subjects = None, Factor((), np.zeros(len(blocks), np.int64))
        loadings = []
        for name in (effects.name for effects in self._effects):
            effects, none = own.effects[name], Terms((), np.empty((len(blocks), 0)), ())
            terms = _distinct_terms(effects.population)
            own.effects[name] = replace(effects, population=terms, varying=none, covariances=())
            loadings.append(np.zeros((len(terms.names), len(self.terms))))
            loadings[-1][:, self._places(effects)] = np.linalg.lstsq(terms.matrix, effects.population.matrix)[
                0
            ]
        keys = {field.name: getattr(self._specification, field.name) for field in fields(Specification)}
        return Subject(JointPrior(_Prepared(**keys, prepared=own), own.table), blocks, np.vstack(loadings))

    def _places(self, effects: Effects) -> list[int]:
        return [self.terms.index(name) for name in effects.population.names]

    def groups(self, involved: Floats) -> Integers:
        """Each subject's cell in the between-subject factors of the parameters that have these terms."""
        structure, factors = self.structure, []
        first_blocks = np.unique(structure.subjects.codes, return_index=True)[1]
        for effects in self._effects:
            if effects.formula and involved[self._places(effects)].any():
                for factor in effects.formula.factors(structure.table).values():
                    by_block = factor[structure.first_rows]
                    if (by_block.codes == by_block.codes[first_blocks][structure.subjects.codes]).all():
                        factors.append(by_block[first_blocks])
        return distinct_rows(list(factors), len(first_blocks))[1]


def _distinct_terms(terms: Terms) -> Terms:
    """A basis among the columns. The main ones come first, as they carry the parameter's prior."""
    kept: list[int] = []
    for column in dict.fromkeys([*terms.main, *range(len(terms.names))]):
        if np.linalg.matrix_rank(terms.matrix[:, [*kept, column]]) > len(kept):
            kept.append(column)
    main = tuple(place for place, column in enumerate(kept) if column in terms.main)
    return Terms(tuple(terms.names[column] for column in kept), terms.matrix[:, kept], main)


class SecondStage:
    def __init__(self, design: TwoStage, estimates: Mapping[int, Floats]) -> None:
        """`estimates` has the terms of each subject whose fit has a result."""
        self._design, self._codes = design, np.array(list(estimates), int)
        loadings = [design.subjects[code].loadings for code in estimates]
        information = sum((own.T @ own for own in loadings), np.zeros((len(design.terms),) * 2))
        too_few = RecoupError(
            f"{len(loadings)} subject(s) with a result are too few for a t-test of every term"
        )
        if np.linalg.matrix_rank(information) < len(design.terms):
            raise too_few
        self._pulls = [np.linalg.solve(information, own.T) for own in loadings]
        self.estimate: Floats = np.sum([pull @ own for pull, own in zip(self._pulls, estimates.values())], 0)
        self._leverages = [own @ pull for own, pull in zip(loadings, self._pulls)]
        self._residuals = []
        for own, leverage, estimate in zip(loadings, self._leverages, estimates.values()):
            freedom, directions = np.linalg.eigh(np.eye(len(leverage)) - leverage)
            if freedom.min() < 1e-9:
                raise too_few
            self._residuals.append(
                directions / np.sqrt(freedom) @ directions.T @ (estimate - own @ self.estimate)
            )
        self._influence = np.array([pull @ own for pull, own in zip(self._pulls, self._residuals)])
        self.covariance: Floats = self._influence.T @ self._influence

    def error(self, contrast: Floats) -> tuple[float, float]:
        """The standard error of a weighted sum of the terms, and its degrees of freedom."""
        shares = (self._influence @ contrast) ** 2
        if not shares.sum() > 0:
            return float(shares.sum()), np.inf
        pulls = [contrast @ pull for pull in self._pulls]
        spent = np.array([p @ h @ p / max(p @ p, 1e-300) for p, h in zip(pulls, self._leverages)])
        groups = self._design.groups(contrast != 0)[self._codes]
        variances, freedom = np.bincount(groups, shares), np.bincount(groups, 1 - spent)
        spread = (variances[freedom > 0] ** 2 / freedom[freedom > 0]).sum()
        return float(np.sqrt(shares.sum())), float(shares.sum() ** 2 / spread)

    def spreads(self) -> dict[str, float]:
        """The SDs and correlations of the subjects' estimates, which include their errors of estimation."""
        design, found = self._design, dict[str, float]()
        for name, effects in design.structure.effects.items():
            deviations = np.full((len(design.subjects), len(effects.varying.names)), np.nan)
            for code, residuals in zip(self._codes, self._residuals) if effects.covariances else ():
                subject = design.subjects[code]
                own = subject.prior.structure
                shift = own.predictor(name, dict(zip(own.names, residuals)))
                solution, _, rank, _ = np.linalg.lstsq(effects.varying.matrix[subject.blocks], shift)
                deviations[code] = solution if rank == len(solution) else np.nan
            for covariance in effects.covariances:
                chosen = deviations[covariance.subjects][:, covariance.columns]
                chosen = chosen[~np.isnan(chosen).any(axis=1)]
                with np.errstate(all="ignore"):
                    products = chosen.T @ chosen / len(chosen)
                    sds = np.sqrt(products.diagonal())
                    found |= dict(zip(covariance.sd_names, sds))
                    for label, (i, j) in zip(covariance.correlation_names, covariance.pairs):
                        found[label] = products[i, j] / (sds[i] * sds[j])
        return found
