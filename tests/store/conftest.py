import itertools

import pytest

from recoup.store.plan import Plan
from recoup.study.grid import read_axes


@pytest.fixture(scope="session")
def plan_of():
    """A plan whose keys read "cell/fit"."""

    def make(grid, fits=("a",), replicates=3):
        axes = read_axes(grid)
        cells = len(list(itertools.product(*(axis.points for axis in axes))))
        keys = [[f"{cell}/{fit}" for fit in fits] for cell in range(cells)]
        return Plan(
            title="Títle",
            seed=1,
            replicates=replicates,
            axes=axes,
            fits={fit: {"model": "m", "method": "auto"} for fit in fits},
            study={},
            notes=[],
            versions={"recoup": "1"},
            keys=keys,
            descriptions={key: {"name": key} for row in keys for key in row},
        )

    return make
