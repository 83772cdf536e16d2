import pytest

from recoup.data import Reading, load
from recoup.errors import RecoupError
from recoup.models.bart import bart_2par, bart_4par
from recoup.models.bouts import berm
from recoup.models.wiener import wiener

MODELS = {
    "choices": wiener,
    "pauses": berm,
    "balloons": bart_4par,
    "known risk": bart_2par,
}


@pytest.fixture
def read(tmp_path):
    """Load text or bytes as x.csv, or any other source as it is."""

    def read(source, model="choices", *, labels=(), predictors=(), settings=None, **reading):
        if isinstance(source, str | bytes):
            (tmp_path / "x.csv").write_bytes(source.encode() if isinstance(source, str) else source)
            source = tmp_path / "x.csv"
        roles = {"labels": labels, "predictors": predictors, "settings": settings}
        return load(source, MODELS.get(model, model), Reading(**reading), **roles)

    return read


@pytest.fixture
def refusal(read):
    def refusal(*arguments, **options):
        with pytest.raises(RecoupError) as caught:
            read(*arguments, **options)
        return str(caught.value)

    return refusal
