"""Text files that users write."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from tilery._native import Error


@contextlib.contextmanager
def opened_text(path: Path, max_bytes: int) -> Iterator[TextIO]:
    """A failure to read it, in the block too, is an `Error`."""
    try:
        if path.exists() and not path.is_file():
            raise Error(f"'{path}' is not a regular file")
        if path.stat().st_size > max_bytes:
            limit = f"{max_bytes >> 30} GiB" if max_bytes >> 30 else f"{max_bytes >> 10:,} KiB"
            raise Error(f"'{path}' is larger than the limit of {limit}")
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except OSError as error:
        raise Error(f"cannot read '{path}': {error.strerror}") from None
    except UnicodeError:
        raise Error(f"'{path}' is not UTF-8 text; save it as that") from None
    except ValueError as error:
        raise Error(f"cannot read {str(path)!r}: {error}") from None


def read_text(path: Path, max_bytes: int) -> str:
    with opened_text(path, max_bytes) as file:
        return file.read()
