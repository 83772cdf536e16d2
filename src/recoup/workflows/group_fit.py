"""The fit of one group of rows: its tables, and what its data say about the model."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from recoup.estimators.method import Result
from recoup.execution.summary import summarise
from recoup.execution.two_stage import fit_in_two_stages
from recoup.posterior.table import Integers
from recoup.store.columns import TABLES
from recoup.store.records import FAILED, Record
from recoup.study.seeds import stream
from recoup.workflows.cautions import cautions
from recoup.workflows.observed import Group
from recoup.workflows.text import reason

Row = dict[str, Any]

_NEED_A_TRUTH = ("truth", "rank", "holds")


@dataclass(frozen=True, eq=False)
class GroupFit:
    group: Group
    seed: int
    result: Result | None
    """None if the fit failed, or if it had two stages and so no one posterior."""
    record: Record

    @property
    def finished(self) -> bool:
        return self.record.status != FAILED

    def rows(self, table: str, statistics: Sequence[str] = ()) -> Iterator[Row]:
        """One of the tables that `recoup export` writes, with its own statistics unless others are named."""
        dimensions, prefix, _ = TABLES[table]
        labels = [self.record.labels.get(dimension, ()) for dimension in dimensions]
        shape = tuple(map(len, labels))
        arrays = {
            name: np.broadcast_to(self.record.values.get(prefix + name, math.nan), shape)
            for name in statistics or statistics_of(table)
        }
        for index in np.ndindex(shape):
            row: Row = {name: float(array[index]) for name, array in arrays.items()}
            if table != "subjects" or not math.isnan(row["estimate"]):  # a subject may lack a condition
                yield dict(zip(keys_of(table), (names[i] for names, i in zip(labels, index)))) | row

    def cautions(self) -> list[str]:
        return cautions(self.group, self.result) if self.finished else []

    def caps(self, rows: Integers, *, of_subject: bool) -> Iterator[str]:
        """The trial among these that caps each parameter: a subject's own, or those that all share."""
        for effects in self.group.applied.structure.effects.values() if self.finished else ():
            parameter = effects.parameter
            is_own = bool(effects.varying.names) or self.group.fit.table.two_stage
            if is_own != of_subject or not (parameter.cap and len(rows)):
                continue
            trial, cap, others = self.group.posterior.capping_trial(parameter, rows)
            gap = f" (without it, {others:.4g})" if cap < others < math.inf else ""
            if math.isfinite(cap):
                yield f"{parameter.name} is capped at {cap:.4g} by {self.group.origin(trial)}{gap}"


def keys_of(table: str) -> list[str]:
    return [dimension.removeprefix("subject_") for dimension in TABLES[table][0]]


def statistics_of(table: str) -> list[str]:
    return [name for name in TABLES[table][2] if name not in _NEED_A_TRUTH]


def fit_group(group: Group, seed: int) -> GroupFit:
    """Its stream depends on the seed and its label, and not on the other groups."""
    rng = stream(seed, *group.label.values(), "fit")
    try:
        if group.applied.two_stage:
            return GroupFit(group, seed, None, fit_in_two_stages(group.applied, group.columns, rng))
        result = group.fit.estimate(group.posterior, rng)
        return GroupFit(group, seed, result, summarise(group.applied, group.posterior, result))
    except Exception as error:
        if not group.label:
            raise
        return GroupFit(group, seed, None, Record(FAILED, reason(error)))
