"""Telling the user of operators that the chip lacks. Each comes with the reason."""

from __future__ import annotations

import warnings
from collections.abc import Mapping

from tilery._native import Error


def explain(host_ops: Mapping[str, str]) -> str:
    return ", ".join(f"{name} ({reason})" for name, reason in host_ops.items())


def admit(host_ops: Mapping[str, str], strict: bool, warned: set[str]) -> None:
    """Refuses them if `strict`. Otherwise warns of those not yet in `warned`, and adds them."""
    if host_ops and strict:
        raise Error(f"strict is set, and the chip cannot run {explain(host_ops)}")
    new = {name: reason for name, reason in host_ops.items() if name not in warned}
    if new:
        warned.update(new)
        warnings.warn(f"Tilery leaves to the host, untimed: {explain(new)}", stacklevel=1)
