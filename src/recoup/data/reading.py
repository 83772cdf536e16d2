"""What the user says about a file: which header is which, what to derive, and which rows to keep."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from recoup.errors import RecoupError, require_known


@dataclass(frozen=True)
class Reading:
    columns: Mapping[str, str] = field(default_factory=dict)
    """--column NAME=HEADER."""
    derive: Mapping[str, str] = field(default_factory=dict)
    """--derive "NAME = EXPRESSION", worked out in order."""
    where: Sequence[str] = ()
    """--where EXPRESSION. A row is kept if all of them are true."""
    milliseconds: bool = False
    """--milliseconds. Expressions still see the times as the file has them."""
    encoding: str = "utf-8"
    """--encoding."""
    decimal: str | None = None
    """--decimal, a point or a comma. It is needed only where 1,234 could be read in two ways."""

    def __post_init__(self) -> None:
        if isinstance(self.where, str):
            object.__setattr__(self, "where", (self.where,))
        if self.decimal is not None:
            require_known("--decimal mark", self.decimal, (".", ","))
        try:
            "".encode(self.encoding)
        except LookupError:
            raise RecoupError(f"unknown --encoding '{self.encoding}'; try cp1252 or utf-16") from None
