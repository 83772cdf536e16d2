"""What is kept of one fit. Its variables become the cube's, behind the grid, replicate and fit dimensions."""

from dataclasses import dataclass, field
from typing import Any

# Summaries of one quantity's posterior, each beside the truth that means the same thing.
STATISTICS = ("truth", "estimate", "median", "sd", "lower", "upper", "rank")
HYPOTHESIS_STATISTICS = (
    "truth",
    "estimate",
    "sd",
    "lower",
    "upper",
    "probability",
    "evidence_ratio",
    "accepted",
    "holds",
)

# Each variable's own dimensions. All hold floats.
VARIABLES: dict[str, tuple[str, ...]] = {
    **dict.fromkeys((*STATISTICS, "ess", "ess_tail", "rhat", "prior_sd"), ("parameter",)),
    "correlation": ("parameter", "other_parameter"),
    **{f"derived_{name}": ("derived",) for name in STATISTICS},
    **{f"subject_{name}": ("subject", "subject_parameter") for name in STATISTICS},
    **{f"hypothesis_{name}": ("hypothesis",) for name in HYPOTHESIS_STATISTICS},
    **dict.fromkeys(("loglik", "aic", "bic", "loglik_rank", "divergences", "rows"), ()),
    **dict.fromkeys(("elpd_loo", "pareto_k_max", "rows_excluded", "subjects_failed", "subjects_flagged"), ()),
}

OK = "ok"
FAILED = "failed"


@dataclass
class Record:
    status: str
    """`ok`; `failed` for a fit with no result; or the check that a result did not pass, such as `low_ess`."""
    message: str = ""
    """Why it is not ok."""
    method: str = ""
    """The route that gave the result, which `auto` chooses."""
    labels: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The coordinates of each dimension in use."""
    values: dict[str, Any] = field(default_factory=dict)
    """A number or an array for each variable in use. The others are blank."""
