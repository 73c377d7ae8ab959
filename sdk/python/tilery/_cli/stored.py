"""The commands that read stored reports: `tilery price` and `tilery compare`."""

from __future__ import annotations

import argparse
import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tilery._cli.outputs import printed
from tilery._native import Error
from tilery._report.facts import is_serving
from tilery._report.report import Report

_MAX_MIB = 256


@contextlib.contextmanager
def opening(path: Path) -> Iterator[Any]:
    """The file's JSON. An `Error` in the block is put down to the file."""
    try:
        with path.open("rb") as file:  # it may be a pipe, which has no size
            if len(text := file.read(_MAX_MIB * 2**20 + 1)) > _MAX_MIB * 2**20:
                raise Error(f"it is larger than the limit of {_MAX_MIB} MiB")
        stored = json.loads(text)
        if isinstance(stored, dict) and is_serving(stored):
            raise Error("it is a result of `tilery serving`; run that again, which is quick")
        yield stored
    except OSError as error:
        raise Error(f"cannot read the report '{path}': {error.strerror}") from error
    except (Error, ValueError, RecursionError) as error:
        raise Error(f"cannot open the report '{path}': {error}") from error


def price(arguments: argparse.Namespace) -> str:
    with opening(arguments.report) as stored:
        report = Report.from_dict(stored)
    if arguments.cost_options or stored.get("cost") is None:
        report = report.reprice(arguments.cost_options)
    return printed(report, arguments)


def compare(arguments: argparse.Namespace) -> str:
    from tilery._report.compare import compare
    from tilery._report.compare.text import to_text

    reports = []
    for path in (arguments.before, arguments.after):
        with opening(path) as stored:
            reports.append(stored)
    changes = compare(reports[0], reports[1], (str(arguments.before), str(arguments.after)))
    return json.dumps(changes, indent=2) if arguments.json else to_text(changes)
