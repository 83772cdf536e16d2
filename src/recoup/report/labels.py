"""Names and numbers as a reader should see them."""

import math
import re
import unicodedata
from collections.abc import Mapping

from recoup.study.grid import Value, show

GREEK = {
    unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda"): letter
    for letter in "αβγδεζηθικλμνξπρστφχψω"
}
_HEADINGS = {
    "rmse": "RMSE",
    "empirical_se": "empirical SE",
    "mean_sd": "posterior SD",
    "sd_ratio": "posterior SD / actual",
    "truth_sd": "SD of truths",
    "mean": "mean estimate",
    "median": "median estimate",
    "bic": "BIC",
    "aic": "AIC",
    "elpd_loo": "PSIS-LOO",
}


def greek(name: str) -> str:
    """Spell the words of a name that are Greek letters: sd(gamma_Intercept) is sd(γ_Intercept).

    A call, such as the distribution gamma(2, 1), is no letter.
    """
    return re.sub(r"[A-Za-z]+(?![A-Za-z]|\()", lambda word: GREEK.get(word[0], word[0]), name)


def heading(measure: str) -> str:
    return _HEADINGS.get(measure, measure.replace("_", " "))


def cell_label(cell: Mapping[str, Value]) -> str:
    return ", ".join(f"{greek(name)} = {show(value)}" for name, value in cell.items())


def number(value: float, error: float = math.nan, *, with_error: bool = True, most_decimals: int = 99) -> str:
    """A value to the precision of its Monte Carlo error, in at most four digits. Blank if unknown."""
    if not math.isfinite(value):
        return ""
    if not (math.isfinite(error) and error > 0):
        return f"{value + 0:.4g}"
    decimals = -math.floor(math.log10(max(error / 2, abs(value) / 1e3)))
    decimals = min(decimals, most_decimals)
    if not -4 <= decimals <= 6:
        return f"{value:.3g} ± {error:.2g}" if with_error else f"{value:.3g}"
    decimals = max(decimals, 0)
    return f"{value:z.{decimals}f}" + (f" ± {error:.{decimals}f}" if with_error else "")
