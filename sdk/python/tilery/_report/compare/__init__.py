"""What changed between two reports: `tilery compare`. docs/pages.md has the keys."""

from __future__ import annotations

from typing import Any

from tilery import _native
from tilery._native import Error
from tilery._report import facts
from tilery._report.compare.changes import FORMAT_VERSION, of_generations, of_reports
from tilery._report.facts import GENERATION_VERSION, Facts
from tilery._report.report import Report

_KINDS = {False: "a report", True: "a result of tilery llm"}


def compare(a: object, b: object, names: tuple[str, str]) -> dict[str, Any]:
    """Of two parsed reports, or two results of `tilery llm`. An `Error` names the one at fault."""
    first, second = _opened(a, names[0]), _opened(b, names[1])
    kinds = [facts.is_generation(result) for result in (first, second)]
    if kinds[0] != kinds[1]:
        each = [f"'{name}', {_KINDS[kind]}" for name, kind in zip(names, kinds, strict=True)]
        raise Error(f"cannot compare {each[0]}, with {each[1]}")
    heading = {"format_version": FORMAT_VERSION, "tilery_version": _native.version}
    changes = (of_generations if kinds[0] else of_reports)(first, second)
    return heading | {"names": list(names)} | changes


def _opened(stored: object, name: str) -> Facts:
    try:
        if not isinstance(stored, dict):
            raise Error("it is not a JSON object")
        if "points" in stored:
            raise Error("it is a sweep; compare the `report` of one of its `points`")
        is_generation = facts.is_generation(stored)
        result = _generation(stored) if is_generation else _report(stored)
        # Whatever is damaged shows now, while it is clear which file has it.
        (of_generations if is_generation else of_reports)(result, result)
    except Error as error:
        raise Error(f"cannot compare '{name}': {error}") from error
    except KeyError as error:
        raise Error(f"cannot compare '{name}': it lacks the key {error}") from error
    except (TypeError, ValueError, AttributeError, OverflowError) as error:
        raise Error(f"cannot compare '{name}': it is damaged: {error}") from error
    return result


def _report(stored: Facts) -> Facts:
    """Checked, and with the keys that an earlier release left out."""
    return Report.from_dict(stored).to_dict() | {"tilery_version": stored.get("tilery_version")}


def _generation(stored: Facts) -> Facts:
    if stored["format_version"] != GENERATION_VERSION:
        raise Error(
            f"it has format version {stored['format_version']!r}, "
            f"and this Tilery reads version {GENERATION_VERSION}"
        )
    decode = None if stored["decode"] is None else _report(stored["decode"])
    return {**stored, "prefill": _report(stored["prefill"]), "decode": decode}
