"""The quadratic approximation of the likelihood that guides a hierarchy's coordinates."""

import itertools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from recoup.posterior.guided import Guide
from recoup.posterior.posterior import Posterior
from recoup.posterior.program import placing_order
from recoup.posterior.table import Floats


def expand(posterior: Posterior, terms: Mapping[str, Floats], deviations: Mapping[str, Floats]) -> Guide:
    """Average the curvature over some points: terms by (point,) and deviations by (point, subject)."""
    structure = posterior.structure
    subjects, count = structure.subjects.codes, len(structure.subjects.levels)
    eta = np.array(
        [np.atleast_2d(structure.predictor(name, terms, deviations)) for name in structure.effects]
    )
    slopes, curvatures = zip(*(_derivatives(posterior, eta[:, point]) for point in range(eta.shape[1])))

    shared, own = (
        [
            (row, part.names[column], part.matrix[:, column])
            for row, effects in enumerate(structure.effects.values())
            for part in [getattr(effects, kind)]
            for column in placing_order(part)
            if part.names[column] not in posterior.pinned
        ]
        for kind in ("population", "varying")
    )
    rows = [row for row, _, _ in shared + own]
    design = np.array([column for _, _, column in shared + own]).T
    slope, curvature = np.mean(slopes, axis=0)[:, rows], np.mean(curvatures, axis=0)
    precision, linear = np.zeros((count, len(rows), len(rows))), np.zeros((count, len(rows)))
    np.add.at(linear, subjects, design * slope)
    for index, row in enumerate(rows):
        np.add.at(precision[:, index], subjects, design[:, [index]] * curvature[:, row, rows] * design)
    precision = _without_negative_curvature(precision)
    centre = np.column_stack(
        [np.full(count, terms[name].mean()) for _, name, _ in shared]
        + [deviations[name].mean(axis=0) for _, name, _ in own]
    )
    linear += np.einsum("sij,sj->si", precision, centre)
    for index, (_, name, _) in enumerate(shared):
        low, middle, high = posterior.prior.terms[name].quartiles
        share = (1.349 / (high - low)) ** 2 / count
        precision[:, index, index] += share
        linear[:, index] += share * middle
    return Guide(precision, linear)


def _derivatives(posterior: Posterior, eta: Floats) -> tuple[Floats, Floats]:
    """Each block's gradient and negative Hessian on the link scale. Blocks at a wall get zeros."""
    structure, size = posterior.structure, len(eta)
    steps, units = 1e-4 * np.maximum(np.abs(eta), 0.1), np.eye(size)
    pairs = list(itertools.combinations(range(size), 2))
    moves = np.array([*units, *(units[i] + units[j] for i, j in pairs)]).T
    probes = eta[:, :, None] + steps[:, :, None] * np.hstack([np.zeros((size, 1)), moves, -moves])[:, None, :]
    held = [name in posterior.pinned for name in structure.effects]
    probes[held] = eta[held][:, :, None]
    natural: dict[str, Any] = {
        name: np.full(probes.shape[1:], value) for name, value in structure.fixed.items()
    }
    for effects, probe in zip(structure.effects.values(), probes):
        natural[effects.name] = effects.to_natural(probe, natural)
    precise = replace(posterior.likelihood, is_single=False)  # differences need every digit
    values = precise.values(np.stack([natural[name] for name in structure.model.parameter_names], axis=1))
    values[~np.isfinite(values).all(axis=1)] = 0
    ahead, behind = np.split(values[:, 1:], 2, axis=1)
    bends = 2 * values[:, :1] - ahead - behind
    curvature = bends[:, :size, None] * units
    for index, (i, j) in enumerate(pairs, start=size):
        curvature[:, i, j] = curvature[:, j, i] = (bends[:, index] - bends[:, i] - bends[:, j]) / 2
    return (ahead - behind)[:, :size] / (2 * steps.T), curvature / (steps.T[:, :, None] * steps.T[:, None, :])


def _without_negative_curvature(precision: Floats) -> Floats:
    scale = np.sqrt(np.abs(np.einsum("sii->si", precision))) + 1e-6
    outer = scale[:, :, None] * scale[:, None, :]
    values, vectors = np.linalg.eigh(precision / outer)
    return np.einsum("sik,sk,sjk->sij", vectors, np.maximum(values, 0), vectors) * outer  # type: ignore[no-any-return]
