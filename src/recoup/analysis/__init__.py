"""Cube in, numbers out. Every table is a plain function of the cube."""

from recoup.analysis.calibration import calibration
from recoup.analysis.correlations import correlations
from recoup.analysis.cube import select
from recoup.analysis.measures import MEASURES
from recoup.analysis.model_choice import model_recovery
from recoup.analysis.published import declared_table
from recoup.analysis.tables import fit_counts, measure, paired_differences, power, problems, recovery
from recoup.analysis.verdicts import overall_verdicts, verdicts

__all__ = [
    "MEASURES",
    "calibration",
    "correlations",
    "declared_table",
    "fit_counts",
    "measure",
    "model_recovery",
    "overall_verdicts",
    "paired_differences",
    "power",
    "problems",
    "recovery",
    "select",
    "verdicts",
]
