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
    nearest = difflib.get_close_matches(name, names, n=1)
    hint = f"did you mean {nearest[0]}? " if nearest else ""
    raise Error(f"unknown {what} {given!r}; {hint}It is one of {', '.join(names)}")
