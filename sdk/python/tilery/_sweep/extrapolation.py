"""Which of a design's sizes lie beyond those whose cycles were checked against the RTL."""

from __future__ import annotations

import functools

from tilery._base.chip import Chip
from tilery._base.settings import NUM_CHIPS
from tilery._base.tables import flattened
from tilery._report.facts import chip_texts
from tilery._sweep.space import Design

# The largest chip of docs/validation.md, and the keys that size what the RTL has.
LARGEST_CHECKED = "edge"
SIZES = (
    "core.count",
    "core.matrix.count",
    "core.matrix.rows",
    "core.matrix.columns",
    "core.vector.lanes",
    "core.accumulators.size",
    "core.scratchpad.size",
    "network.port_width",
)


@functools.cache
def _checked() -> dict[str, int]:
    keys = flattened(Chip.load(LARGEST_CHECKED).to_dict())
    return {key: keys[key] for key in SIZES} | {NUM_CHIPS: 1}


def extrapolated(design: Design) -> list[str]:
    sizes = flattened(design.chip.to_dict()) | {NUM_CHIPS: int(design.options.get(NUM_CHIPS, 1))}
    beyond = {key: limit for key, limit in _checked().items() if sizes[key] > limit}
    return [f"{key} is over {text}" for key, text in chip_texts(beyond).items()] if beyond else []
