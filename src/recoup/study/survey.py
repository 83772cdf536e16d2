"""Every cell tried out before any work starts: the names that it offers, and what a user should be told."""

from collections.abc import Iterator, Sequence

import numpy as np

from recoup.errors import located
from recoup.study.cells import Cell
from recoup.study.fit import apply_fit
from recoup.study.generator import Truth
from recoup.study.grid import GENERATOR, Axis, show
from recoup.study.matching import match_truth


class Survey:
    """Its dicts are ordered sets."""

    def __init__(self) -> None:
        self.notes: dict[str, None] = {}
        self.true_names: dict[str, None] = {}
        self.parameters: dict[str, None] = {}
        self.hypotheses: dict[str, None] = {}

    def add(self, cell: Cell, generator_key: str) -> None:
        generator = cell.generator
        with located(generator_key):
            truth = generator.check()
        self.true_names |= dict.fromkeys(truth.structure.names)
        of_generator = f" of generator {cell.values[GENERATOR]}" if GENERATOR in cell.values else ""
        for name, fit in cell.fits.items():
            with located(f"fit.{name}"):
                applied = apply_fit(fit, truth.structure.table)
                applied.check(generator.experiment.trial_settings)
                found = [*_differences(cell, name, truth), *match_truth(generator, truth, applied).notes]
            self.notes |= dict.fromkeys(f"Fit {name}{of_generator}: {note}" for note in found)
            labels = (label for reading in applied.subjects for label in reading.labels)
            self.parameters |= dict.fromkeys([*applied.structure.names, *applied.derived_names, *labels])
            self.hypotheses |= dict.fromkeys(applied.hypotheses)
        self.notes |= dict.fromkeys(_beyond_priors(cell, truth))
        if generator.experiment.subjects > 1 and not truth.deviations:
            self.notes["The generator has no subject terms, so its subjects are identical."] = None
        if generator.pilot:
            self.notes[generator.pilot.note] = None


def _differences(cell: Cell, name: str, truth: Truth) -> Iterator[str]:
    fit, generator = cell.fits[name], cell.generator
    if fit.model is not generator.model:
        yield f"it fits {fit.model.name} to data from {generator.model.name}."
    for setting, value in fit.table.design.items():
        if not isinstance(value, str) and value != generator.constants.get(setting, value):
            yield f"it assumes {setting} = {show(value)}, which the generator does not."
    yield from fit.specification.cautions(truth.structure.table)


def _beyond_priors(cell: Cell, truth: Truth) -> Iterator[str]:
    rng = np.random.default_rng(0)
    truths = [cell.generator.draw(rng) for _ in range(20)] if cell.generator.is_random else [truth]
    for fit_name, fit in cell.fits.items():
        for name, prior in fit.specification.priors.items():
            if fit.model is cell.generator.model and not fit.is_own and name in truth.terms:
                values = np.array([drawn.terms[name] for drawn in truths])
                if ((values < prior.lower) | (values > prior.upper)).any():
                    yield f"Fit {fit_name}: a true {name} lies outside its prior, {prior}."


def idle_axes(axes: Sequence[Axis], cells: Sequence[Cell]) -> Iterator[Axis]:
    """Those along which no generator and no fit changes, so that their cells are copies of each other."""
    by_index = {cell.index: cell for cell in cells}
    for at, axis in enumerate(axes):
        pairs = ((c, by_index[(*c.index[:at], 0, *c.index[at + 1 :])]) for c in cells if c.index[at])
        if len(axis.points) > 1 and all(a.describe(f) == b.describe(f) for a, b in pairs for f in a.fits):
            yield axis
