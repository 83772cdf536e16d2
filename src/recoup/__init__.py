"""Fast parameter-recovery studies for cognitive models.

The public names load on first use, so that the command line and the workers import only what they need.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from recoup.errors import RecoupError as RecoupError
    from recoup.errors import RecoupWarning as RecoupWarning
    from recoup.models.model import Column as Column
    from recoup.models.model import Model as Model
    from recoup.models.model import Parameter as Parameter
    from recoup.models.model import Setting as Setting
    from recoup.study import Study as Study
    from recoup.workflows.check import check as check
    from recoup.workflows.export import export as export
    from recoup.workflows.fit import fit as fit
    from recoup.workflows.replay import replay as replay
    from recoup.workflows.report import load as load
    from recoup.workflows.run import run as run
    from recoup.workflows.simulate import simulate as simulate
    from recoup.workflows.solve import solve as solve
    from recoup.workflows.status import status as status
    from recoup.workflows.to_pymc import to_pymc as to_pymc

_HOMES = {
    "Column": "models.model",
    "Model": "models.model",
    "Parameter": "models.model",
    "RecoupError": "errors",
    "RecoupWarning": "errors",
    "Setting": "models.model",
    "Study": "study",
    "check": "workflows.check",
    "export": "workflows.export",
    "fit": "workflows.fit",
    "load": "workflows.report",
    "replay": "workflows.replay",
    "run": "workflows.run",
    "simulate": "workflows.simulate",
    "solve": "workflows.solve",
    "status": "workflows.status",
    "to_pymc": "workflows.to_pymc",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("recoup")
    if name not in _HOMES:
        raise AttributeError(f"module 'recoup' has no attribute '{name}'")
    return getattr(importlib.import_module(f"recoup.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
