"""`slice`: one coordinate at a time, stepping out and shrinking (Neal 2003), as WinBUGS ran it.

It exists to reproduce published protocols, so it moves on the natural scale, keeps hierarchies centred, and
stops after a fixed number of iterations. Subjects are independent given the group, so all take their step on
a term together.
"""

from typing import NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from recoup.errors import RecoupError
from recoup.estimators.diagnostics import judge_chains
from recoup.estimators.method import Draws, Method, Settings, Start
from recoup.estimators.rough import require_close, rough_first
from recoup.estimators.starts import as_terms, given_point
from recoup.numerics.compile import compiled, internal, leaf
from recoup.numerics.pointers import call_at
from recoup.posterior.density import Density, Floats, Workspace, new_workspace, run_program
from recoup.posterior.posterior import Posterior
from recoup.posterior.program import placing_order
from recoup.posterior.tape import Slots

_MAX_STEPS_OUT = 100
_DEFAULT_SD = 0.1
_LEFT, _RIGHT, _SHRINKING, _DONE = range(4)


class SliceSettings(Settings):
    iterations: int = Field(default=2000, ge=8, le=10_000_000, description="per chain, burn-in included")
    burn_in: int | None = Field(
        default=None, ge=0, description="iterations to discard; half of them by default"
    )
    chains: int = Field(default=1, ge=1, le=64)

    @model_validator(mode="after")
    def _keeps_draws(self) -> Self:
        if self.burn_in is not None and self.burn_in >= self.iterations:
            raise ValueError(f"burn_in ({self.burn_in}) must be below iterations ({self.iterations})")
        return self


class _State(NamedTuple):
    """The coordinates that step together have one entry each in the arrays from `stage` on."""

    position: Floats
    widths: Floats
    subject_of_block: Slots
    subject_log_prior: Slots
    theta: Floats  # by (block, parameter, 1), as last evaluated
    log_likelihoods: Floats
    stage: Slots
    steps: Slots  # by (coordinate, side): how often it may still step out
    ends: Floats  # by (coordinate, side)
    origin: Floats
    level: Floats
    height: Floats


@leaf
def _measure(density: Density, work: Workspace, state: _State, count: int, by_subject: bool) -> None:
    """The conditional log density of each unfinished coordinate. Unchanged blocks are not evaluated again."""
    log_prior = run_program(density, work, state.position)
    for member in range(count):
        state.height[member] = work.values[state.subject_log_prior[member]] if by_subject else log_prior
    for block in range(len(state.theta)):
        member = state.subject_of_block[block] if by_subject else 0
        if state.stage[member] == _DONE or not state.height[member] > -np.inf:
            continue
        changed = False
        for index in range(state.theta.shape[1]):
            value = work.values[density.program.theta[block, index]]
            changed |= not abs(value - state.theta[block, index, 0]) <= 1e-14 * abs(value)
        if changed:
            for index in range(state.theta.shape[1]):
                state.theta[block, index, 0] = work.values[density.program.theta[block, index]]
            one = slice(block, block + 1)
            call_at(
                density.values_address,
                (density.buffer, density.spans[one], state.theta[one], state.log_likelihoods[one]),
            )
        state.height[member] += state.log_likelihoods[block, 0]


@leaf
def _advance(state: _State, member: int, index: int) -> None:
    """Act on the height at the point that was tried last."""
    stage, inside = state.stage[member], state.height[member] > state.level[member]
    if stage == _SHRINKING:
        side = _RIGHT if state.position[index] > state.origin[member] else _LEFT
        state.ends[member, side] = state.position[index]
        if inside or abs(state.position[index] - state.origin[member]) <= 1e-15 * abs(state.origin[member]):
            state.position[index] = state.position[index] if inside else state.origin[member]
            state.stage[member] = _DONE
    elif inside and state.steps[member, stage] > 0:
        state.ends[member, stage] += state.widths[index] if stage == _RIGHT else -state.widths[index]
        state.steps[member, stage] -= 1
    else:
        state.stage[member] += 1


@internal
def _step(
    density: Density,
    work: Workspace,
    state: _State,
    first: int,
    count: int,
    by_subject: bool,
    rng: np.random.Generator,
) -> None:
    for member in range(count):
        state.stage[member] = _LEFT
    _measure(density, work, state, count, by_subject)
    for member in range(count):
        origin, width = state.position[first + member], state.widths[first + member]
        state.origin[member], state.level[member] = origin, state.height[member] + np.log(rng.random())
        state.ends[member, _LEFT] = origin - width * rng.random()
        state.ends[member, _RIGHT] = state.ends[member, _LEFT] + width
        state.steps[member, _LEFT] = int(_MAX_STEPS_OUT * rng.random())
        state.steps[member, _RIGHT] = _MAX_STEPS_OUT - 1 - state.steps[member, _LEFT]
    unfinished = count
    while unfinished:
        for member in range(count):
            stage, left, right = state.stage[member], state.ends[member, _LEFT], state.ends[member, _RIGHT]
            if stage < _SHRINKING:
                state.position[first + member] = left if stage == _LEFT else right
            elif stage == _SHRINKING:
                state.position[first + member] = left + (right - left) * rng.random()
        _measure(density, work, state, count, by_subject)
        for member in range(count):
            if state.stage[member] != _DONE:
                _advance(state, member, first + member)
                unfinished -= state.stage[member] == _DONE


@compiled
def _run_chain(
    density: Density, state: _State, shared: int, iterations: int, burn_in: int, rng: np.random.Generator
) -> Floats:
    work, size = new_workspace(density), len(state.position)
    positions = np.empty((size, iterations - burn_in))
    for iteration in range(iterations):
        first = 0
        while first < size:
            count = 1 if first < shared else len(state.subject_log_prior)
            _step(density, work, state, first, count, first >= shared, rng)
            for index in range(first, first + count):
                if iteration < burn_in:  # the width affects only the cost of a step
                    jump = abs(state.position[index] - state.origin[index - first])
                    state.widths[index] += (4 * jump - state.widths[index]) * max(0.02, 1 / (iteration + 2))
                else:
                    positions[index, iteration - burn_in] = state.position[index]
            first += count
    return positions


def _initial_position(posterior: Posterior, start: Start) -> Floats:
    """Subjects begin at the group's start."""
    structure, pooled = posterior.structure, posterior.pooled
    values = dict(zip(pooled.structure.names, pooled.unbounded.values(given_point(pooled, start))[:, 0]))
    values |= {name: _DEFAULT_SD for name in structure.names if name.startswith("sd(")} | as_terms(
        structure, start
    )
    shared = [values.get(placed.name, 0.0) for placed in posterior.natural.recording.placed]
    own = [e.varying.names[column] for e in structure.effects.values() for column in placing_order(e.varying)]
    return np.array(
        [*shared, *np.repeat([values.get(name, 0.0) for name in own], len(structure.subjects.levels))]
    )


@rough_first
def sample(posterior: Posterior, settings: SliceSettings, start: Start, rng: np.random.Generator) -> Draws:
    space, structure, position = posterior.natural, posterior.structure, _initial_position(posterior, start)
    if not np.isfinite(space.evaluate(position[:, None])[0][0]):
        raise RecoupError(
            "the slice sampler's start is impossible under the priors and these data; give another"
        )
    burn_in = settings.iterations // 2 if settings.burn_in is None else settings.burn_in
    placed, members = space.recording.placed, max(1, len(structure.subjects.levels))
    widths = np.array([*(p.scale / 4 for p in placed), *[4 * _DEFAULT_SD] * (len(position) - len(placed))])

    def chain() -> Floats:
        cache = np.full((*space.density.program.theta.shape, 1), np.nan), np.zeros((structure.block_count, 1))
        stages = np.zeros(members, np.int64), np.zeros((members, 2), np.int64)
        subjects = structure.subjects.codes, space.recording.subject_log_prior
        state = _State(
            position.copy(),
            widths.copy(),
            *subjects,
            *cache,
            *stages,
            np.zeros((members, 2)),
            *np.zeros((3, members)),
        )
        return _run_chain(space.density, state, len(placed), settings.iterations, burn_in, rng)

    points = np.hstack([chain() for _ in range(settings.chains)])
    _, log_likelihood, values = space.evaluate(points)
    require_close(posterior, space, points, log_likelihood)
    return judge_chains("slice", posterior, values.reshape(len(values), settings.chains, -1), log_likelihood)


SLICE = Method(
    "slice", "a coordinate-wise slice sampler of fixed length, as in WinBUGS", SliceSettings, sample
)
