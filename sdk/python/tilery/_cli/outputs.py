"""What the commands print, and the files that their flags ask for."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from tilery import _native
from tilery._base.chip import Chip
from tilery._base.settings import MAPPINGS
from tilery._native import Error
from tilery._report.report import Report
from tilery._report.trace import trace

_OUTPUTS = ("save_mappings", "html", "trace", "csv")
_INPUTS = ("model", "chip", "assumptions", "report", "study", "requests", "rivals")


def check_outputs(
    arguments: argparse.Namespace, inputs: Sequence[Path] = (), to_make: Path | None = None
) -> None:
    """Before the work, so that none is lost to a mistyped path, and no input to an output.

    The flags' own inputs are known. `to_make` is a folder that the command will make.
    """
    given = [str(getattr(arguments, name, None) or "") for name in _INPUTS]
    given += [given[0].rpartition(":")[0], *map(str, inputs)]
    mappings = arguments.settings.to_dict()[MAPPINGS]
    taken: dict[str, str] = {}
    for name in _OUTPUTS:
        if (path := getattr(arguments, name, None)) is None:
            continue
        flag = "--" + name.replace("_", "-")
        for source in given if name == "save_mappings" else [*given, mappings]:
            if (os.path.isfile(source) or Path(source) in inputs) and _is_same(path, source):
                raise Error(f"{flag} '{path}' would overwrite the input '{source}'")
        if _is_chip_file(path):
            raise Error(f"{flag} '{path}' would overwrite a chip file")
        if (other := taken.setdefault(os.path.realpath(path), flag)) != flag:
            raise Error(f"{other} and {flag} name the same file, '{path}'")
        if os.path.isdir(path) or (to_make and _is_same(path, to_make)):
            raise Error(f"cannot write {flag} '{path}': it is a folder")
        if not (os.path.isdir(path.parent) or (to_make and _is_same(path.parent, to_make))):
            raise Error(f"cannot write {flag} '{path}': there is no folder '{path.parent}'")


def _is_chip_file(path: Path) -> bool:
    """Any one may be a base of the chip that was given."""
    try:
        return os.path.isfile(path) and Chip.load(path.absolute()) is not None
    except Error:
        return False


def _is_same(path: Path, other: Path | str) -> bool:
    if os.path.exists(path) and os.path.exists(other):
        return path.samefile(other)
    return os.path.realpath(path) == os.path.realpath(other)


def traced(arguments: argparse.Namespace) -> contextlib.AbstractContextManager[None]:
    path = getattr(arguments, "trace", None)
    return contextlib.nullcontext() if path is None else trace(path)


def write_page(facts: Callable[[], dict[str, Any]], arguments: argparse.Namespace) -> None:
    if arguments.html is not None:
        from tilery._report.html.run import run_page

        _native.write_file(str(arguments.html), run_page(facts()), "page")


def printed(report: Report, arguments: argparse.Namespace) -> str:
    write_page(report.to_dict, arguments)
    if arguments.json:
        native = report._native
        text = native.explained_json() if arguments.explain_cost else native.to_json()
        return json.dumps(json.loads(text), indent=2)
    return f"{report}\n\n{report.explain_cost()}" if arguments.explain_cost else str(report)
