"""Recording a timeline of launches."""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Iterator

from tilery import _native


@contextlib.contextmanager
def trace(
    path: str | os.PathLike[str], *, max_slices: int = _native.Trace.DEFAULT_SLICES
) -> Iterator[None]:
    """A context manager that writes a timeline of every launch made inside its block.

    Open the file at ui.perfetto.dev. Past `max_slices` on the engines' tracks, short neighbours are
    merged. Raises `Error` on entry if `path` cannot be written. If the block raises an error, what
    ran until then is written; after Ctrl-C nothing is.
    """
    recording = _native.Trace(os.fsencode(path), max_slices)
    try:
        yield
    except Exception as error:
        try:
            recording.save()
        except _native.Error as failure:  # the block's own error matters more
            error.add_note(str(failure))
        raise
    else:
        for warning in recording.save():
            warnings.warn(warning, stacklevel=3)
    finally:
        recording.close()
