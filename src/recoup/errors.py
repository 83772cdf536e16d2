"""The error that users can fix, and the wording that its messages share."""

import difflib
from collections.abc import Collection, Iterator
from contextlib import contextmanager


class RecoupError(ValueError):
    """A mistake in a study, a data file or a call. The command line shows it without a traceback."""


class RecoupWarning(UserWarning):
    """Something legal that is probably not what the user meant."""


def unknown(kind: str, name: object, valid: Collection[str]) -> RecoupError:
    """The error for a name that is not among the valid ones, with the nearest of them."""
    by_lower_case = {option.lower(): option for option in valid}
    nearest = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1, cutoff=0.5)
    hint = f" Did you mean '{by_lower_case[nearest[0]]}'?" if nearest else ""
    options = f"Valid here: {', '.join(valid)}." if valid else "None is valid here."
    return RecoupError(f"unknown {kind} '{name}'.{hint} {options}")


def require_known(kind: str, name: str, valid: Collection[str]) -> None:
    if name not in valid:
        raise unknown(kind, name, valid)


@contextmanager
def located(where: object) -> Iterator[None]:
    """Put a file name or a key in front of any RecoupError raised inside."""
    try:
        yield
    except RecoupError as error:
        raise RecoupError(f"{where}: {error}") from None
