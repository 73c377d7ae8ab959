"""Standard output and standard error, either of which may be full or closed."""

import contextlib
import io
import os
import sys
from typing import TextIO

from tilery._native import Error


def set_up() -> None:
    """Before any file is opened, since it would take a closed stream's descriptor."""
    if sys.stderr is None:
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115 (for the rest of the process)
    if sys.stdout is None:
        raise Error("cannot write to standard output: it is closed")
    if isinstance(sys.stdout, io.TextIOWrapper):  # the locale may lack a name's letters
        sys.stdout.reconfigure(errors="backslashreplace")


def write_output(text: str) -> None:
    """Raises `BrokenPipeError` if the reader has left, and `Error` for any other failure."""
    try:
        _write(sys.stdout, text)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Error(f"cannot write to standard output: {error.strerror}") from error


def write_error(text: str) -> None:
    """There is nowhere to report a failure of this."""
    with contextlib.suppress(OSError):
        _write(sys.stderr, text)


def _write(stream: TextIO, text: str) -> None:
    try:
        stream.write(text)
        stream.flush()
    except OSError:
        # Or Python would flush again as it exits, fail, and change the exit status.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        raise
