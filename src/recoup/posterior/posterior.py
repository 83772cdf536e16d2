"""A prior joined with one data set: all that an estimator sees."""

import copy
import functools
from collections.abc import Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from recoup.errors import RecoupError
from recoup.models.kernels import Likelihood, bind, roughened
from recoup.models.model import Data, Parameter
from recoup.posterior.coordinates import Coordinates, NaturalCoordinates
from recoup.posterior.density import Density, Program, evaluate
from recoup.posterior.guided import Guide, GuidedCoordinates
from recoup.posterior.priors import JointPrior
from recoup.posterior.program import Recording, record
from recoup.posterior.table import Floats, members
from recoup.posterior.tape import Node


@dataclass(frozen=True)
class Space:
    """The posterior in one system of coordinates."""

    density: Density
    recording: Recording

    @property
    def dimension(self) -> int:
        return len(self.density.program.coordinates)

    def weighted(self, *, prior: bool) -> "Space":
        """What optimisers maximise, which does not depend on the coordinates."""
        return Space(Density(*self.density[:-2], float(prior), 0.0), self.recording)

    def on(self, likelihood: Likelihood) -> "Space":
        """The same coordinates, with another form of the likelihood."""
        return Space(_density(self.density.program, likelihood, *self.density[-2:]), self.recording)

    def evaluate(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        """For points by (coordinate, point): log densities, log-likelihoods and values.

        Values are by (name, point): the structure's names, then each subject term's deviations.
        """
        return evaluate(self.density, np.ascontiguousarray(points), self.density.program.outputs, True)

    def values(self, points: Floats, slots: Any = None) -> Floats:
        slots = self.density.program.outputs if slots is None else np.ravel(slots)
        return evaluate(self.density, np.ascontiguousarray(points), slots, False)[2]

    def locate(self, values: Mapping[str, Any], points: Floats) -> Floats:
        """The points, moved so that the named parameters have these values. NaN marks an impossible one."""
        points = points.copy()
        for index, placed in enumerate(self.recording.placed):
            if placed.name in values:
                present = (
                    self.values(points, x.slots)[0] if isinstance(x, Node) else x
                    for x in (placed.lower, placed.upper, placed.unit)
                )
                with np.errstate(all="ignore"):
                    points[index] = placed.coordinate(np.asarray(values[placed.name], dtype=float), *present)
        return points


def _density(program: Program, likelihood: Likelihood, *weights: float) -> Density:
    return Density(program, likelihood.buffer, likelihood.spans, *likelihood.addresses, *weights)


class Posterior:
    exact_likelihood: Likelihood | None = None
    """Set if `likelihood` is a rough one."""

    def __init__(self, prior: JointPrior, data: Data) -> None:
        """`data` has the trials of the table's first row, then those of its second, and so on."""
        self.prior, self.structure, self.model = prior, prior.structure, prior.structure.model
        self.rows = len(data[self.model.columns[0].name])
        per_trial = {
            name: data[name] for name, s in self.model.all_settings.items() if s.per_trial and name in data
        }
        settings = self.model.complete_settings({**prior.specification.settings, **per_trial}, for_fit=True)
        columns = {column.name: data[column.name] for column in self.model.columns}
        self.data = {**columns, **self.model.spread(settings, self.rows)}

    @functools.cached_property
    def rows_of_blocks(self) -> list[Any]:
        if self.structure.block_count == 1:
            return [slice(None)]
        return members(np.repeat(self.structure.block_of_row, self.structure.table.weights.astype(int)))

    def select(self, rows: Any) -> dict[str, Any]:
        return {
            name: value[rows] if isinstance(value, np.ndarray) else value for name, value in self.data.items()
        }

    @functools.cached_property
    def blocks(self) -> list[dict[str, Any]]:
        return [self.select(rows) for rows in self.rows_of_blocks]

    @functools.cached_property
    def likelihood(self) -> Likelihood:
        return bind(self.model, self.blocks)

    @functools.cached_property
    def rough(self) -> "Posterior":
        """Almost the same posterior at less cost, if the model allows that."""
        likelihood = roughened(self.likelihood)
        twin = copy.copy(self)
        if likelihood is not self.likelihood:
            twin.likelihood, twin.exact_likelihood = likelihood, self.likelihood
            for name in ("unbounded", "natural"):
                vars(twin).pop(name, None)
        return twin

    @functools.cached_property
    def caps(self) -> dict[str, Floats]:
        """By block, the value that the data keep a parameter below."""
        capped = [parameter for parameter in self.model.parameters if parameter.cap]
        return {
            p.name: np.array([float(p.cap(SimpleNamespace(**block))) for block in self.blocks])
            for p in capped
            if p.cap
        }

    def capping_trial(self, parameter: Parameter, rows: Any) -> tuple[int, float, float]:
        """The trial among these that caps a parameter, the cap, and what it would be without that trial."""

        def cap(some: Any) -> float:
            return (
                float(parameter.cap(SimpleNamespace(**self.select(some))))
                if parameter.cap and len(some)
                else np.inf
            )

        suspects = rows
        while len(suspects) > 1:
            suspects = min(np.array_split(suspects, 2), key=cap)
        return int(suspects[0]), cap(rows), cap(rows[rows != suspects[0]])

    @functools.cached_property
    def pinned(self) -> frozenset[str]:
        """Parameters that the data hold at their lower bound, as a zero interval does a refractory period."""
        pinned = set()
        for name, caps in self.caps.items():
            parameter, cap, effects = self.model.parameter(name), caps.min(), self.structure.effects.get(name)
            if effects is None:
                if self.structure.fixed[name] > cap:
                    raise RecoupError(
                        f"{name} is fixed at {self.structure.fixed[name]:g}; the data allow at most {cap:g}"
                    )
            elif cap == parameter.lower and parameter.closed and not effects.formula:
                pinned.add(name)
            elif cap <= (lowest := self.prior.specification.priors[name].lower):
                raise RecoupError(f"the data keep {name} below {cap:g}, but its prior begins at {lowest:g}")
        return frozenset(pinned)

    @functools.cached_property
    def unbounded(self) -> Space:
        """For a fit without subject terms."""
        return self._space(self._recording(Coordinates))

    @functools.cached_property
    def natural(self) -> Space:
        return self._space(self._recording(NaturalCoordinates))

    def guided(self, guide: Guide) -> Space:
        return self._space(self._recording(GuidedCoordinates, *guide.linear.shape), guide.inputs)

    @functools.cached_property
    def pooled(self) -> "Posterior":
        """The same data from identical subjects."""
        if not self.structure.varying_names:
            return self
        pooled = Posterior(self.prior.pooled, self.data)
        return pooled.rough if self.exact_likelihood else pooled

    def _recording(self, coordinates: type[Coordinates], *shape: int) -> Recording:
        key = (coordinates, self.pinned)
        if key not in self.prior.programs:
            self.prior.programs[key] = record(self.prior, coordinates(*shape), self.pinned)
        return self.prior.programs[key]  # type: ignore[no-any-return]

    def _space(self, recording: Recording, guide: Mapping[str, Floats] = {}) -> Space:
        program = recording.program
        if recording.inputs:
            constants = program.code.constants.copy()
            for name, slots in recording.inputs.items():
                constants[slots] = self._caps_on_link_scale(name) if name in self.caps else guide[name]
            program = program._replace(code=program.code._replace(constants=constants))
        return Space(_density(program, self.likelihood), recording)

    def _caps_on_link_scale(self, name: str) -> Floats:
        link, caps = self.structure.effects[name].link, self.caps[name]
        uncapped = caps >= link.ceiling
        if uncapped.any():  # bounds must be finite, so take one that the prior all but never reaches
            far = self.prior.specification.priors[name].quantile(1 - 1e-12)
            caps = np.where(uncapped, max(far, caps[~uncapped].max(initial=far)), caps)
        return caps if link.name == "fraction" else link.from_natural(caps)
