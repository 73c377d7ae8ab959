"""Refusing a model that is too large, before any time is spent on it."""

from tilery._base.chip import Chip
from tilery._native import Error, binary_size


def check_fits(name: str, needed: int, available: int, where: str) -> None:
    if needed > available:
        raise Error(
            f"{name} does not fit {where}: its weights and inputs alone need {needed:,} bytes "
            f"({binary_size(needed)}), and {available:,} ({binary_size(available)}) "
            "are available"
        )


def check_fits_chips(name: str, needed: int, chip: Chip, num_chips: int) -> None:
    chips = chip.name if num_chips == 1 else f"{num_chips} {chip.name} chips"
    where = f"the {chip._native.memory_name} of {chips}"
    check_fits(name, needed, num_chips * chip._native.memory_capacity, where)
