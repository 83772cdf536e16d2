"""Numbers in; figures, tables and HTML out. The figures are in `recoup.report.figures`."""

from recoup.report.page import Report, write_report
from recoup.report.summary import print_summary

__all__ = ["Report", "print_summary", "write_report"]
