"""Self-contained pages for a run and for a sweep. docs/pages.md describes them."""

from tilery._report.html.run import run_page
from tilery._report.html.sweep import sweep_page

__all__ = ["run_page", "sweep_page"]
