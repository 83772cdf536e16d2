"""Tables as CSV, Markdown and LaTeX, in which users' text stays text."""

import re

import pandas as pd

from recoup.report.labels import GREEK
from recoup.store.columns import inert

_LATEX = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        **{character: f"{{{character}}}" for character in "[]*"},  # after \\ these would be its options
        **{letter: f"$\\{name}$" for name, letter in GREEK.items()},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "−": "$-$",
    }
)


def to_csv(table: pd.DataFrame) -> str:
    texts = {name: table[name].map(inert) for name in table if table[name].dtype.kind in "OU"}
    return str(table.assign(**texts).rename(columns=inert).to_csv(index=False, lineterminator="\n"))


def _lines(table: pd.DataFrame) -> list[list[str]]:
    return [[" ".join(text.split()) for text in row] for row in [table.columns, *table.to_numpy().tolist()]]


def to_markdown(table: pd.DataFrame, caption: str) -> str:
    def escaped(text: str) -> str:
        text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        return re.sub(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)

    header, *rows = (f"| {' | '.join(map(escaped, row))} |" for row in _lines(table))
    return "\n".join(
        [escaped(" ".join(caption.split())), "", header, "|" + "---|" * table.shape[1], *rows, ""]
    )


def to_latex(table: pd.DataFrame, caption: str) -> str:
    """A table for the booktabs package."""

    def escaped(text: str) -> str:
        return re.sub(r"(?<!\S)-(?=\d)", "−", text).translate(_LATEX)

    header, *rows = (" & ".join(map(escaped, row)) + r" \\" for row in _lines(table))
    opening = [r"\begin{table}", r"\centering", rf"\caption{{{escaped(' '.join(caption.split()))}}}"]
    opening += [rf"\begin{{tabular}}{{{'l' * table.shape[1]}}}", r"\toprule", header, r"\midrule"]
    return "\n".join([*opening, *rows, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""])
