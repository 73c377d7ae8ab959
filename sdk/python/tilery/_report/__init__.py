"""Reports, and what is made of them: comparisons, pages and timelines."""

from tilery._report.report import Report

__all__ = ["Report"]  # pickles of version 1 name it so
