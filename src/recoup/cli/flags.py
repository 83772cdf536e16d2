"""From the text of flags to the values that a study file would hold."""

import re
import tomllib
from collections.abc import Iterable, Sequence
from typing import Any

from recoup.errors import RecoupError, unknown

Many = list[str] | None


def pairs(flag: str, texts: Many) -> dict[str, str]:
    found = []
    for text in texts or ():
        match = re.fullmatch(r"\s*([^=]*[^=\s])\s*=(?!=)\s*(\S.*?)\s*", text, re.DOTALL)
        if not match:
            raise RecoupError(f"{flag} takes NAME=VALUE, not '{text}'")
        found.append((match[1], match[2]))
    return _once_each(flag, found)


def values(flag: str, texts: Many) -> dict[str, Any]:
    return {name: _value(text) for name, text in pairs(flag, texts).items()}


def _once_each(flag: str, found: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for name, value in found:
        if result.setdefault(name, value) != value:
            raise RecoupError(f"{flag} gives {name} twice")
    return result


def _value(text: str) -> Any:
    """As a study file would read it, or else as text."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def named_tests(texts: Many) -> dict[str, Any]:
    """In 'a = b' the sign compares, and in 'same = a = b' the first one names."""
    matches = ((re.fullmatch(r"\s*([\w -]+?)\s*[=:](?!=)\s*(.*[<>=].*)", text), text) for text in texts or ())
    return _once_each("--hypothesis", ((m[1], _value(m[2])) if m else (text, text) for m, text in matches))


def method_settings(
    arguments: Sequence[str], method: str, flags: Sequence[str]
) -> tuple[list[str], dict[str, Any]]:
    """The positional arguments, and the settings that stood among them."""
    from recoup.estimators.catalogue import find_method, methods

    own = {f"--{name.replace('_', '-')}": name for name in find_method(method).settings.model_fields}
    positional, settings, remaining = [], {}, iter(arguments)
    for argument in remaining:
        if not argument.startswith("--"):
            positional.append(argument)
            continue
        flag, _, text = argument.partition("=")
        name = flag[2:].replace("-", "_")
        if name in ("target", "targets"):
            raise RecoupError(f"{flag}: real data have no true values to compare with; use --derived")
        if name not in own.values():
            if takers := [other.name for other in methods().values() if name in other.settings.model_fields]:
                raise RecoupError(f"{flag} is not a setting of {method}; add --method {' or '.join(takers)}")
            raise unknown("option", flag, [*flags, *own])
        if not (text := text or next(remaining, "")):
            raise RecoupError(f"{flag} needs a value")
        settings[name] = _value(text)
    return positional, settings
