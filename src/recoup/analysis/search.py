"""The search for the smallest or the cheapest design. It asks for readings, and runs nothing itself.

A search is a generator that yields the probes it wants next and is sent their readings. That lets the
searches of all cells share each round of work, and makes each a pure function of its readings.
"""

import math
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from recoup.analysis.crossing import FALSE_HYPOTHESIS, Line, Reading, gap
from recoup.study.goals import Target

CONFIRMED, UNCONFIRMED, OUT_OF_REACH, NOT_APPLICABLE = (
    "confirmed",
    "unconfirmed",
    "out of reach",
    "not applicable",
)

_SCOUTS = 40  # replicates at each size, while the answer may still be far off
_STRIDE = 3
_SEARCH_BUDGET = 4  # times the replicates of the confirmation
_CLEAR = 3.0  # standard errors; more than usual, as a search looks many times
_CONFIRMING = -2.0
_MOST_ROUNDS = 40
_CURVE_POINTS, _REFINEMENTS = 6, 2


class Probe(NamedTuple):
    """Replicates 1 to `replicates` of one design, on the seeds of one stage."""

    values: tuple[tuple[str, Any], ...]
    stage: str
    replicates: int


Found = TypeVar("Found")
Search = Generator[list[Probe], Mapping[Probe, Reading], Found]


@dataclass
class Sizing:
    """The least size of one setting that meets the target, with the other values held."""

    target: Target
    held: Mapping[str, Any]
    setting: str
    low: int
    high: int
    found: dict[int, Reading] = field(default_factory=dict)
    answer: int | None = None
    interval: tuple[int | None, int | None] = (None, None)
    obstacle: str = ""
    confirmations: list[tuple[int, Reading]] = field(default_factory=list)
    _centre: int = 0

    @property
    def spent(self) -> int:
        return sum(reading.planned for reading in self.found.values())

    @property
    def design(self) -> dict[str, Any]:
        return {**self.held, self.setting: self.answer}

    @property
    def status(self) -> str:
        if self.answer is None:
            return NOT_APPLICABLE if self.obstacle not in ("", FALSE_HYPOTHESIS) else OUT_OF_REACH
        distance, error = gap(self.target, self.confirmations[-1][1]) if self.confirmations else (math.nan, 1)
        return CONFIRMED if distance >= _CONFIRMING * error else UNCONFIRMED

    def _probe(self, size: int, stage: str, replicates: int) -> Probe:
        return Probe(tuple({**self.held, self.setting: size}.items()), stage, replicates)

    def _add(self, replicates: Mapping[int, int]) -> Search[None]:
        probes = {
            size: self._probe(size, "search", more + (self.found[size].planned if size in self.found else 0))
            for size, more in replicates.items()
        }
        readings = yield list(probes.values())
        self.found |= {size: readings[probe] for size, probe in probes.items()}

    def _climb(self) -> Search[None]:
        """Up from the cheapest size, so that large designs are tried only if they are needed."""
        size = self.low
        while True:
            yield from self._add({size: _SCOUTS})
            self.obstacle = self.found[size].obstacle
            if self.obstacle == FALSE_HYPOTHESIS and not self.target.at_least:  # a bound on false positives
                self.obstacle = ""
            if self.obstacle or size == self.high or gap(self.target, self.found[size])[0] >= 0:
                break
            size = min(_STRIDE * size, self.high)
        self._centre = Line(self.target, self.found, size, self.low, self.high).smallest() or size

    def narrow(self, budget: int, tolerance: float) -> Search[None]:
        """Spend up to `budget` more replicates at the best guess and on both sides of it."""
        if not self.found:
            yield from self._climb()
        end, batch = self.spent + budget, max(2 * _SCOUTS, self.spent // 3)
        for _ in range(0 if self.obstacle else _MOST_ROUNDS):
            centre, spread = self._centre, 1.5 if batch < 8 * _SCOUTS else 1.3
            sides = max(math.floor(centre / spread), self.low), min(math.ceil(centre * spread), self.high)
            yield from self._add({**dict.fromkeys(sides, batch // 4), centre: batch // 2})
            line = Line(self.target, self.found, centre, self.low, self.high)
            self.answer = line.smallest()
            self.interval = lower, upper = line.interval(self.answer) if self.answer else (None, None)
            self._centre = self.answer or min(2 * centre, self.high)
            settled = 1 / spread <= self._centre / centre <= spread or abs(self._centre - centre) <= 1
            if (
                centre in (self.low, self.high)
                and line.margin(centre) * (-1 if centre == self.high else 1) > _CLEAR
            ):
                break
            if settled and lower and upper and upper - lower <= 2 * tolerance * self._centre:
                break
            if settled and self.spent >= end:
                break
            batch = max(2 * _SCOUTS, min(batch * (2 if settled else 1), end - self.spent))

    def finish(self, replicates: int, tolerance: float) -> Search[None]:
        """Find the answer, and try it on fresh seeds. One that fails there gets one more search."""
        for attempt in (1, 2):
            yield from self.narrow(_SEARCH_BUDGET * replicates, tolerance / attempt)
            if self.answer is None:
                return
            probe = self._probe(self.answer, f"confirmation {attempt}", replicates)
            self.confirmations.append((self.answer, (yield [probe])[probe]))
            if self.status == CONFIRMED:
                return


def together(searches: Sequence[Search[Found]]) -> Search[list[Found]]:
    """Several searches as one, with a round of each in every round."""
    results: dict[int, Found] = {}
    readings: Any = None
    while True:
        probes = []
        for index, search in enumerate(searches):
            if index not in results:
                try:
                    probes += search.send(readings)
                except StopIteration as finished:
                    results[index] = finished.value
        if not probes:
            return [results[index] for index in range(len(searches))]
        readings = yield probes


class Answer(NamedTuple):
    best: Sizing
    curve: list[Sizing]
    """With two settings: the least size of one, for several sizes of the other."""


def find_design(
    target: Target,
    cell: Mapping[str, Any],
    ranges: Mapping[str, Sequence[int]],
    cost: Callable[[Mapping[str, Any]], float],
    replicates: int,
    tolerance: float,
) -> Search[Answer]:
    # More subjects keep helping where more trials no longer do, so their number is the one to solve for.
    inner, *others = sorted(ranges, key=lambda name: name != "subjects")

    def sizing(setting: str, **held: int) -> Sizing:
        return Sizing(target, {**cell, **held}, setting, *ranges[setting])  # type: ignore[arg-type]

    if not others:
        only = sizing(inner)
        yield from only.finish(replicates, tolerance)
        return Answer(only, [])

    def price(point: Sizing) -> float:
        return math.inf if point.answer is None else cost(point.design)

    outer, curve = others[0], dict[int, Sizing]()
    sizes = np.geomspace(ranges[outer][0], ranges[outer][1], _CURVE_POINTS).round().astype(int).tolist()
    for _ in range(1 + _REFINEMENTS):
        fresh = {size: sizing(inner, **{outer: size}) for size in sizes if size not in curve}
        yield from together([point.narrow(replicates, tolerance) for point in fresh.values()])
        curve = dict(sorted((curve | fresh).items()))
        tried = list(curve)
        place = min(range(len(tried)), key=lambda index: price(curve[tried[index]]))
        if curve[tried[place]].answer is None:
            return Answer(curve[tried[-1]], list(curve.values()))
        sizes = [round(math.sqrt(tried[place] * other)) for other in tried[max(place - 1, 0) : place + 2]]
    points = list(curve.values())
    if any(
        point.answer == point.low for point in points
    ):  # there the curve ends, and only `outer` can shrink
        points.append(sizing(outer, **{inner: ranges[inner][0]}))
        yield from points[-1].narrow(replicates, tolerance)
    # The cheapest may only have been lucky, so whichever leads is searched in full until one stays ahead.
    finished: list[Sizing] = []
    while (best := min(points, key=price)).answer and not any(best is point for point in finished):
        yield from best.finish(replicates, tolerance)
        finished.append(best)
        if len(finished) == 3 and any(point.answer for point in finished):
            best = min(finished, key=price)
            break
    return Answer(best, points)
