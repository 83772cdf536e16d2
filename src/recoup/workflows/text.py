"""Plain text and aligned columns, which read the same in a terminal, a notebook and a file."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from recoup.errors import RecoupError
from recoup.models.user_code import explain


def reason(error: Exception) -> str:
    """Why something failed, with the line of the user's own code if it lay there."""
    return str(error) if isinstance(error, RecoupError) else explain(error)


def figure(value: float) -> str:
    """Three decimals where they say enough, and else three digits."""
    if math.isnan(value):
        return ""
    return f"{value:.3f}" if value == 0 or 0.0995 <= abs(value) < 1e5 else f"{value:#.3g}"


def aligned(rows: Iterable[Sequence[str]], left: int | None = None) -> list[str]:
    """Indented lines, without empty columns. The first `left` columns, or else all, are flush left."""
    cells = [[" ".join(cell.split()) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]

    def padded(index: int, cell: str) -> str:
        return cell.ljust(widths[index]) if left is None or index < left else cell.rjust(widths[index])

    return [
        ("  " + "  ".join(padded(i, cell) for i, cell in enumerate(row) if widths[i])).rstrip()
        for row in cells
    ]


def tabulated(rows: Sequence[Mapping[str, Any]], titles: Mapping[str, str]) -> list[str]:
    """The columns that `titles` names and that are not empty. Those of text come first."""

    def shown(name: str, value: Any) -> str:
        if isinstance(value, str):
            return value
        return f"{value:.0f}" if name.startswith("ess") and math.isfinite(value) else figure(value)

    columns = {name: [shown(name, row.get(name, "")) for row in rows] for name in titles}
    filled = [name for name in titles if any(columns[name])]
    is_text = [all(isinstance(row.get(name, ""), str) for row in rows) for name in filled]
    lines = [[titles[name] for name in filled], *zip(*(columns[name] for name in filled))]
    return aligned(lines, [*is_text, False].index(False))


def section(title: str, lines: Sequence[str]) -> list[str]:
    return ["", title, *lines] if any(line.strip() for line in lines) else []
