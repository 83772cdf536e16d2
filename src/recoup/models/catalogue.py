"""The built-in models by name."""

from recoup.errors import require_known
from recoup.models import bart, bouts, wald, wiener
from recoup.models.model import Model

_FAMILIES = (bart, wald, wiener, bouts)

MODELS = {
    value.name: value for family in _FAMILIES for value in vars(family).values() if isinstance(value, Model)
}


def find_model(model: str | Model) -> Model:
    if isinstance(model, Model):
        return model
    require_known("model", model, MODELS)
    return MODELS[model]
