"""Self-contained pages for a run and for a sweep. docs/pages.md describes them."""
