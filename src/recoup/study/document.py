"""A study file as dicts and lists, before anything in it has a meaning."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from recoup.errors import RecoupError

MAX_FILE_BYTES = 10_000_000
MAX_DEPTH = 20


def read_document(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise RecoupError(f"a study file may have at most {MAX_FILE_BYTES:,} bytes")
        text = path.read_text(encoding="utf-8-sig")
        return tomllib.loads(text)
    except OSError as error:
        raise RecoupError(str(error.strerror)) from None
    except UnicodeDecodeError:
        raise RecoupError("a study file must be saved as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise RecoupError(f"not valid TOML: {error}{_quoted_line(text, str(error))}") from None


def _quoted_line(text: str, complaint: str) -> str:
    """As Python writes it, which shows the no-break spaces of text that was copied from a page."""
    found = re.search(r"\(at line (\d+),", complaint)
    return ": " + repr(text.split("\n")[int(found[1]) - 1][:120]) if found else ""


def check_texts(value: Any, keys: tuple[str, ...] = ()) -> None:
    """Refuse now what would make the cube unwritable at the end: netCDF holds no NUL and no surrogate."""

    def refusal(problem: str) -> RecoupError:
        return RecoupError(f"{'.'.join(keys)}: {problem}" if keys else problem)

    if len(keys) > MAX_DEPTH:
        raise refusal("tables are nested too deeply")
    if isinstance(value, str) and re.search("[\0\ud800-\udfff]", value):
        raise refusal(f"{value!r:.60} holds a character that results cannot store")
    if isinstance(value, dict) and "" in value:
        raise refusal("a name cannot be empty")
    for item in value if isinstance(value, list | dict) else ():
        check_texts(item, keys)
    for name, item in value.items() if isinstance(value, dict) else ():
        check_texts(item, (*keys, str(name)))


def check_placement(document: Mapping[str, Any]) -> None:
    """In TOML a key belongs to the last heading above it, which is easily missed."""
    for section in ("generate", "grid"):
        for key, value in table.items() if isinstance(table := document.get(section), dict) else ():
            if key in ("title", "seed", "replicates") and not isinstance(value, dict | list):
                raise RecoupError(f"{section}.{key}: belongs at the top of the file, above the first [table]")
    for key, value in table.items() if isinstance(table := document.get("fit"), dict) else ():
        if isinstance(value, str | int | float | list):
            raise RecoupError(f"fit.{key}: belongs in a fit with a name, as under [fit.main]")


def inherit(shared: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """A named generator's table. Where both have a table under one key, its entries are merged."""
    merged = {**shared, **own}
    for key in shared.keys() & own.keys():
        if isinstance(shared[key], dict) and isinstance(own[key], dict):
            merged[key] = shared[key] | own[key]
    return merged


def words_in(value: Any) -> set[str]:
    """Of all texts among the values, and so every name that an expression could use."""
    if isinstance(value, dict | list):
        return set().union(*map(words_in, value.values() if isinstance(value, dict) else value))
    return set(re.findall(r"\w+", value)) if isinstance(value, str) else set()
