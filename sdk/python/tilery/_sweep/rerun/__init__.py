"""Running again what a report or a sweep's database describes, to compare cycles."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Run:
    name: str
    stored_cycles: int
    cycles: int | None
    reason: str = ""  # for a difference, where one is known
