"""Records the way from a sampler's coordinates to the log prior and to each block's parameters.

Constraints become bounds on coordinates. A main term is placed after the other terms of its formula, so its
bounds can be whatever keeps all its blocks inside the model. Subjects' own main terms do the same for them.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from recoup.expressions import Expression
from recoup.posterior.coordinates import Coordinates, Placed, walls
from recoup.posterior.density import Program
from recoup.posterior.formulas import Terms
from recoup.posterior.priors import JointPrior, cholesky_rows, correlations
from recoup.posterior.structure import Covariance, Effects
from recoup.posterior.table import Integers
from recoup.posterior.tape import LINEAR, Node, Slots, dot, log, smallest

_CORRELATION_QUARTILES = np.array([-0.5, 0.0, 0.5])


@dataclass(frozen=True)
class Recording:
    program: Program
    placed: list[Placed]
    inputs: Mapping[str, Slots]
    """The constants that each data set fills in: caps on the link scale, and what defines the coordinates."""
    subject_log_prior: Slots


def placing_order(terms: Terms) -> list[int]:
    return sorted(range(len(terms.names)), key=lambda column: column in terms.main)


def record(prior: JointPrior, coordinates: Coordinates, pinned: Collection[str] = ()) -> Recording:
    """`pinned` parameters are held at their lower bound, because the data leave them no room."""
    return _Recorder(prior, coordinates, pinned).run()


class _Recorder:
    def __init__(self, prior: JointPrior, coordinates: Coordinates, pinned: Collection[str]) -> None:
        self.prior, self.structure, self.pinned = prior, prior.structure, pinned
        self.coordinates, self.tape = coordinates, coordinates.tape
        self.subjects, self.subject_count = self.structure.subjects.codes, len(self.structure.subjects.levels)
        blocks = self.structure.block_count
        self.caps = {
            e.name: self.tape.node(np.zeros(blocks))
            for e in self.structure.effects.values()
            if e.parameter.cap
        }
        self.values: dict[str, Any] = {}  # group-level parameters
        self.deviations: dict[str, Node] = {}
        self.typical_eta: dict[str, Any] = {}
        # Natural values by block: those of the median subject, and the subjects' own.
        self.typical: dict[str, Any] = {
            name: np.full(blocks, value) for name, value in self.structure.fixed.items()
        }
        self.own: dict[str, Any] = dict(self.typical)

    def run(self) -> Recording:
        everything = list(self.structure.effects.values())
        whitening = {c: self._spread(c) for effects in everything for c in effects.covariances}
        if whitening:
            self.coordinates.begin_terms(self._precision(whitening))
        for effects in everything:
            self._population(effects)
        for effects in everything:
            if effects.name not in self.own:
                self._subjects(effects)
            for covariance in effects.covariances:
                self._subject_prior(effects, covariance, whitening[covariance])

        tape, coordinates = self.tape, self.coordinates
        by_subject = tape.stack([np.zeros(self.subject_count), *coordinates.subject_log_prior]).sum(axis=-1)
        log_prior = tape.join([*coordinates.log_prior, by_subject]).sum()
        log_jacobian = tape.join(coordinates.log_jacobian).sum()
        theta = tape.stack([self.own[name] for name in self.structure.model.parameter_names])
        outputs = [
            *(self.values[n] for n in self.structure.names),
            *(self.deviations[n] for n in self.structure.varying_names),
        ]
        slots = (
            tape.join(coordinates.nodes).slots,
            np.ascontiguousarray(theta.slots),
            tape.join(outputs).slots,
        )
        program = Program(tape.finish(), *slots, int(log_prior.slots), int(log_jacobian.slots))
        inputs = {name: node.slots for name, node in (self.caps | coordinates.inputs).items()}
        return Recording(program, coordinates.placed, inputs, by_subject.slots)

    def _spread(self, covariance: Covariance) -> list[list[Any]]:
        """Place SDs and correlations. Returns the triangle that makes deviations standard normal."""
        for name in covariance.sd_names:
            prior = self.prior.terms[name]
            self.values[name] = self.coordinates.spread(name, *prior.limits, prior.quartiles)
            self.coordinates.log_prior.append(prior.distribution.log_density(self.values[name]))
        partials = []
        for name, shape in zip(
            covariance.correlation_names, self.prior.partial_correlation_shapes(covariance)
        ):
            partials.append(self.coordinates.spread(name, -1.0, 1.0, _CORRELATION_QUARTILES))
            if shape != 1:
                self.coordinates.log_prior.append(log(1 - partials[-1] * partials[-1]) * (shape - 1))
        factor = cholesky_rows(covariance, partials)
        self.values |= correlations(covariance, factor)
        inverse: list[list[Any]] = []
        for i, (row, name) in enumerate(zip(factor, covariance.sd_names)):
            earlier = [-sum(row[k] * inverse[k][j] for k in range(j, i)) / row[i] for j in range(i)]
            inverse.append([*earlier, 1 / (self.values[name] * row[i])])
        return inverse

    def _precision(self, whitening: Mapping[Covariance, list[list[Any]]]) -> Node:
        order = [(e, column) for e in self.structure.effects.values() for column in placing_order(e.varying)]
        slots = np.full((self.subject_count, len(order), len(order)), self.tape.node(0.0).slots)
        for effects in self.structure.effects.values():
            for covariance in effects.covariances:
                rows, places = whitening[covariance], [order.index((effects, c)) for c in covariance.columns]
                for i, j in zip(*np.tril_indices(len(rows))):
                    entry = self.tape.node(sum(row[i] * row[j] for row in rows[i:])).slots
                    slots[covariance.subjects, places[i], places[j]] = entry
                    slots[covariance.subjects, places[j], places[i]] = entry
        return Node(self.tape, slots)

    def _population(self, effects: Effects) -> None:
        terms = effects.population
        alike = not effects.varying.names and (
            effects.link.name != "fraction" or effects.parameter.below in self.own
        )
        others = [column for column in range(len(terms.names)) if column not in terms.main]
        for column in others:
            self._term(effects, column, [], [], 0.0)
        rest = self._weigh(terms.matrix, terms.names, others)
        floors, ceilings = self._limits(effects, self.typical, capped=alike)
        for column in terms.main:
            centring = self.prior.terms[terms.names[column]].centring
            shift = 0.0 if centring is None else self._weigh(centring, terms.names, others)
            blocks = np.flatnonzero(terms.matrix[:, column])
            room = ([(limit - rest)[blocks] for limit in limits] for limits in (floors, ceilings))
            self._term(effects, column, *room, shift)  # type: ignore[call-arg]
        eta = self._weigh(terms.matrix, terms.names, terms.main) + rest
        eta = self.typical_eta[effects.name] = eta if terms.names else np.zeros(self.structure.block_count)
        self.typical[effects.name] = effects.to_natural(eta, self.typical)
        if terms.names and (not terms.main or effects.link.name == "fraction"):
            self.coordinates.log_prior += self._walls(effects, self.typical, capped=alike)
        if alike:
            self.own[effects.name] = self.typical[effects.name]

    def _weigh(self, matrix: Any, names: tuple[str, ...], columns: Collection[int]) -> Any:
        if not columns:
            return 0.0
        return dot(
            matrix[..., list(columns)], self.tape.stack([self.values[names[column]] for column in columns])
        )

    def _term(
        self, effects: Effects, column: int, floors: list[Any], ceilings: list[Any], shift: Any
    ) -> None:
        name = effects.population.names[column]
        if name in self.pinned:
            self.values[name] = self.tape.node(effects.parameter.lower)
            return
        prior = self.prior.terms[name]
        own_floor, own_ceiling = (
            [np.full(1, limit) - shift] if math.isfinite(limit) else [] for limit in prior.limits
        )
        lower, upper = self._tightest(floors + own_floor, -1), self._tightest(ceilings + own_ceiling, 1)
        unit = self._unit(effects) if lower == 0 and not isinstance(upper, Node) else None
        if isinstance(unit, Node):
            self.values[name] = self.coordinates.ratio(name, upper, prior.quartiles, unit)
        else:
            self.values[name] = self.coordinates.population(name, lower, upper, prior.quartiles)
        link, eta = prior.link, self.values[name] + shift
        if link.name == "fraction":
            link = link.under(
                self.typical[str(effects.parameter.below)][effects.population.matrix[:, column].argmax()]
            )
            self.coordinates.log_prior += walls(
                link.to_natural(eta), prior.distribution.lower, prior.distribution.upper
            )
        self.coordinates.log_prior += [
            prior.distribution.log_density(link.to_natural(eta)),
            link.log_slope(eta),
        ]

    def _unit(self, effects: Effects) -> Any:
        """Formulas bring links of their own."""
        if effects.parameter.unit and self.structure.is_plain:
            return Expression(effects.parameter.unit)({**self.structure.fixed, **self.values})
        return None

    def _tightest(self, limits: list[Any], sign: int) -> Any:
        """The lowest of the ceilings (sign 1) or the highest of the floors (sign -1)."""
        constant = min(
            (float(np.min(sign * limit)) for limit in limits if not isinstance(limit, Node)), default=math.inf
        )
        moving = [limit * sign for limit in limits if isinstance(limit, Node)]
        if not moving:
            return sign * constant
        joined = self.tape.join([*moving, constant] if math.isfinite(constant) else moving)
        return smallest(joined, np.zeros(joined.slots.size, np.int64), 1)[0] * sign

    def _limits(
        self, effects: Effects, known: Mapping[str, Any], *, capped: bool
    ) -> tuple[list[Any], list[Any]]:
        """The floors and ceilings on the link scale, by block, that follow from what has been placed."""
        parameter, link = effects.parameter, effects.link
        if link.name == "fraction":
            return [], []
        bounds = (link.limit(parameter.lower), link.limit(parameter.upper))
        floors, ceilings = (
            [np.full(self.structure.block_count, b)] if math.isfinite(b) else [] for b in bounds
        )
        if parameter.below and parameter.below in known:
            ceilings.append(link.from_natural(known[parameter.below]))
        for other in self.structure.model.parameters:
            if other.below == parameter.name and other.name in known:
                floors.append(link.from_natural(known[other.name]))
        return floors, [*ceilings, self.caps[effects.name]] if capped and parameter.cap else ceilings

    def _walls(self, effects: Effects, known: Mapping[str, Any], *, capped: bool) -> list[Node]:
        """Constraints by block, for a formula with no main term to keep them."""
        value = self.tape.node(known[effects.name])
        if effects.link.name == "fraction":
            cap = walls(value, -math.inf, self.caps[effects.name]) if capped and effects.parameter.cap else []
            return cap + walls(value, -math.inf, effects.parameter.upper)
        eta = effects.link.from_natural(value)
        floors, ceilings = self._limits(effects, known, capped=capped)
        return [w for f in floors for w in walls(eta, f, math.inf)] + [
            w for c in ceilings for w in walls(eta, -math.inf, c)
        ]

    def _subjects(self, effects: Effects) -> None:
        terms, eta = effects.varying, self.typical_eta[effects.name]
        floors, ceilings = self._limits(effects, self.own, capped=True)
        for column in placing_order(terms):
            name, blocks = terms.names[column], np.flatnonzero(terms.matrix[:, column])
            lower, upper = -math.inf, math.inf
            if column in terms.main:
                lower = self._tightest_by_subject([limit - eta for limit in floors], blocks, -1)
                upper = self._tightest_by_subject([limit - eta for limit in ceilings], blocks, 1)
            self.deviations[name] = self.coordinates.deviations(
                self.subject_count, lower, upper, self.values.get(name, 0.0)
            )
            eta = dot(terms.matrix[:, [column]], self.deviations[name][self.subjects, None]) + eta
        self.own[effects.name] = effects.to_natural(eta, self.own)
        if not terms.main or effects.link.name == "fraction":
            for by_block in self._walls(effects, self.own, capped=True):
                self._add_by_subject(by_block, self.subjects)

    def _tightest_by_subject(self, limits: list[Any], blocks: Integers, sign: int) -> Any:
        if not limits:
            return sign * math.inf
        joined = self.tape.join([limit[blocks] for limit in limits]) * sign
        return smallest(joined, np.tile(self.subjects[blocks], len(limits)), self.subject_count) * sign

    def _subject_prior(self, effects: Effects, covariance: Covariance, whitening: list[list[Any]]) -> None:
        deviations = [
            self.deviations[effects.varying.names[c]][covariance.subjects] for c in covariance.columns
        ]
        standard = [
            sum(weight * deviation for weight, deviation in zip(row, deviations)) for row in whitening
        ]
        log_density = sum(z * z for z in standard) * -0.5 + sum(log(row[-1]) for row in whitening)
        self._add_by_subject(log_density, covariance.subjects)

    def _add_by_subject(self, terms: Any, subjects: Integers) -> None:
        if not np.array_equal(subjects, np.arange(self.subject_count)):
            terms = self.tape.reduce(LINEAR, terms.slots, 1.0, subjects, self.subject_count)
        self.coordinates.subject_log_prior.append(terms)
