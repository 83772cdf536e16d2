"""The study file, its grid, true values and seeds: plain data."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from recoup.study.study import Cell as Cell
    from recoup.study.study import Study as Study
    from recoup.study.study import as_study as as_study


def __getattr__(name: str) -> Any:
    """Import Numba and SciPy only when a study is wanted: stored results need just the grid."""
    if name not in ("Cell", "Study", "as_study"):
        raise AttributeError(name)
    from recoup.study import study

    return getattr(study, name)
