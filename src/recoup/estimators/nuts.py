"""`nuts`: chains that warm up together, and share one metric and one step size."""

from typing import Any

import numpy as np
from pydantic import Field

from recoup.estimators.bfgs import laplace_factor
from recoup.estimators.diagnostics import judge_chains
from recoup.estimators.guiding import first_guided_space, guided_around
from recoup.estimators.method import Draws, Method, Settings, Start
from recoup.estimators.rough import require_close, rough_first
from recoup.estimators.starts import find_maxima, given_point, starting_points
from recoup.estimators.trajectories import Chain, Metric, run_chain
from recoup.posterior.posterior import Posterior, Space
from recoup.posterior.table import Floats

_MAX_DENSE = 60
_WARMUP_SHARES = (0.15, 0.25, 0.4, 0.2)  # the metric is renewed between these windows


class NutsSettings(Settings):
    chains: int = Field(default=4, ge=1, le=64)
    warmup: int = Field(
        default=300, ge=20, le=1_000_000, description="iterations per chain that adapt and are discarded"
    )
    draws: int = Field(default=1000, ge=8, le=1_000_000, description="kept iterations per chain")
    target_accept: float = Field(default=0.9, gt=0, lt=1)
    max_depth: int = Field(default=10, ge=1, le=15)


class Sampler:
    def __init__(
        self, posterior: Posterior, settings: NutsSettings, start: Start, rng: np.random.Generator
    ) -> None:
        self.posterior, self.rng, self.max_depth = posterior, rng, settings.max_depth
        self.step_size = 0.3
        self._latest = np.empty(0)  # the draws of the last warm-up window
        if posterior.structure.varying_names:
            space, centre = first_guided_space(posterior, start, rng)
            self._begin(space, centre, settings.chains)
            self.adapt(settings.warmup // 3, min(settings.target_accept, 0.8), max_depth=7)
            space, centre = guided_around(posterior, space, self._latest)
            self._begin(space, centre, settings.chains)
        else:
            space = posterior.unbounded
            mode = find_maxima(space, starting_points(posterior, space, start, rng, 4), 1e-3)[0][0]
            self._begin(space, mode, settings.chains, laplace_factor(space.density, mode, len(mode)))
            if start:
                self.positions = [given_point(posterior, start)[:, 0]] * settings.chains
        self.adapt(settings.warmup, settings.target_accept)

    def _begin(self, space: Space, centre: Floats, chains: int, factor: Floats | None = None) -> None:
        """Scatter the chains around a centre."""
        self.space = space
        if factor is None:
            factor = np.eye(min(len(self.posterior.structure.names) - len(self.posterior.pinned), _MAX_DENSE))
            factor *= 0.5
        self.metric = Metric(np.ascontiguousarray(factor), np.ones(space.dimension - len(factor)))
        noise = self.rng.standard_normal((space.dimension, chains))
        noise[: len(factor)] = factor @ noise[: len(factor)]
        possible = np.isfinite(space.evaluate(centre[:, None] + noise)[0])
        self.positions = list(np.ascontiguousarray((centre[:, None] + noise * possible).T))

    def _run(self, length: int, target_accept: float, max_depth: int) -> list[Chain]:
        arguments = (length, self.step_size, target_accept, min(max_depth, self.max_depth), self.rng)
        chains = [
            run_chain(self.space.density, self.metric, np.array(at), *arguments) for at in self.positions
        ]
        self.positions = [chain.positions[-1] for chain in chains]
        return chains

    def adapt(self, iterations: int, target_accept: float, max_depth: int = 15) -> None:
        """Warm up from where the chains are. Draws kept so far are forgotten."""
        rows = 1 + len(self.space.density.program.outputs)
        self._kept = np.empty((rows, len(self.positions), 0))  # the log-likelihood, and then each value
        self._divergences = 0
        for window, share in enumerate(_WARMUP_SHARES, start=1):
            chains = self._run(max(4, round(share * iterations)), target_accept, max_depth)
            self.step_size = float(np.exp(np.mean([np.log(chain.step_size) for chain in chains])))
            skip = len(chains[0].positions) // 2 if window == 1 else 0
            self._latest = np.vstack([chain.positions[skip:] for chain in chains])
            if window < len(_WARMUP_SHARES):
                gradients = np.vstack([chain.gradients[skip:] for chain in chains])
                self.metric = _fitted_metric(self.metric, self._latest, gradients)

    def sample(self, length: int) -> Draws:
        """Lengthen every chain, and judge all the draws since the warm-up."""
        chains = self._run(length, 0.0, self.max_depth)
        points = np.vstack([chain.positions for chain in chains]).T
        _, log_likelihood, values = self.space.evaluate(points)
        require_close(self.posterior, self.space, points, log_likelihood)
        latest = np.vstack([log_likelihood, values]).reshape(-1, len(chains), length)
        self._divergences += sum(chain.divergences for chain in chains)
        self._kept = kept = np.concatenate([self._kept, latest], axis=2)
        return judge_chains("nuts", self.posterior, kept[1:], kept[0], self._divergences)


def _fitted_metric(old: Metric, positions: Floats, gradients: Floats) -> Metric:
    """The geometric mean of the draws' covariance and the inverse of the gradients' covariance.

    For a normal posterior it is exact from very few draws. Both are shrunk towards the old metric.
    """
    head, count = len(old.dense), len(positions)
    old_share = 3 / (count + 3)

    def shrunk(whitened: Any) -> Floats:
        centred = whitened - whitened.mean(axis=0)
        return (1 - old_share) * (centred.T @ centred) / count + old_share * np.eye(head)  # type: ignore[no-any-return]

    def power(matrix: Floats, exponent: float) -> Floats:
        values, vectors = np.linalg.eigh(matrix)
        return (vectors * np.maximum(values, 1e-12 * values.max()) ** exponent) @ vectors.T  # type: ignore[no-any-return]

    spread = shrunk(np.linalg.solve(old.dense, positions[:, :head].T).T)
    steepness = shrunk(gradients[:, :head] @ old.dense)
    root = power(steepness, 0.5)
    dense = old.dense @ power(steepness, -0.5) @ power(root @ spread @ root, 0.25)
    variances = (1 - old_share) * positions[:, head:].var(axis=0) + old_share * old.diagonal**2
    precisions = (1 - old_share) * gradients[:, head:].var(axis=0) + old_share / old.diagonal**2
    return Metric(np.ascontiguousarray(dense), (variances / precisions) ** 0.25)


@rough_first
def sample(posterior: Posterior, settings: NutsSettings, start: Start, rng: np.random.Generator) -> Draws:
    return Sampler(posterior, settings, start, rng).sample(settings.draws)


NUTS = Method("nuts", "the No-U-Turn sampler, wholly in compiled code", NutsSettings, sample)
