"""Reading one of a few names, as people type it."""

from __future__ import annotations

import difflib
from collections.abc import Collection

from tilery._native import Error


def choose(given: object, names: Collection[str], what: str) -> str:
    """The one of `names` that is `given`, in any letter case. Otherwise an `Error` lists them."""
    name = str(given).strip().lower()
    if name in names:
        return name
    raise Error(f"unknown {what} {given!r}; {_hint(name, names)}It is one of {', '.join(names)}")


def unknown_model(what: str, given: str, built_in: Collection[str], others: str) -> Error:
    """For a MODEL that is neither built in nor written as one of the `others`."""
    choices = ", ".join([*built_in, others])
    return Error(f"unknown {what} {given!r}; {_hint(given, built_in)}MODEL is one of {choices}")


def _hint(given: str, names: Collection[str]) -> str:
    nearest = difflib.get_close_matches(given, names, n=1)
    return f"did you mean {nearest[0]}? " if nearest else ""
