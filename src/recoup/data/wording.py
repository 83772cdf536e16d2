"""How names are compared, and how messages list, count and quote."""

import itertools
import keyword
import unicodedata
from collections.abc import Collection


def folded(text: str) -> str:
    """Text without the differences that people do not mean: case, spacing, forms of one letter."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def shown(text: str) -> str:
    return repr(text if len(text) <= 40 else text[:40] + "…")


def listed(texts: Collection[str], limit: int = 40) -> str:
    more = f" and {len(texts) - limit:,} more" if len(texts) > limit else ""
    return ", ".join(map(shown, itertools.islice(texts, limit))) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def spelled(name: str) -> str:
    """A column's name as it is typed in an expression."""
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"`{name}`"
