"""Timing a graph on the simulator, and its roofline."""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

from tilery import Chip, _native
from tilery._base.progress import observe

Report = dict[str, Any]  # the keys of docs/report.md


@contextlib.contextmanager
def cold_cache() -> Iterator[None]:
    """Compiles with an empty cache of executables, and leaves the user's alone."""
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict(os.environ, TILERY_CACHE_DIR=folder, TILERY_CACHE_MIB="512"),
    ):
        yield


@dataclass
class Work:
    """A graph, with the type and shape of each of its arguments."""

    graph: _native.Graph = field(default_factory=_native.Graph)
    arguments: list[tuple[str, list[int]]] = field(default_factory=list)


def simulate(work: Work, chip: Chip, effort: str = "normal") -> Report:
    """Compiles, and times one launch on a new device."""
    options = _native.CompilerSettings.parse({"compiler.effort": effort})
    device = _native.Device.open(chip._native, "sim", True, observe, options)
    program = device.compile(work.graph, observe)
    buffers = [device.allocate(dtype, shape, observe) for dtype, shape in work.arguments]
    return json.loads(device.run(program, buffers, observe)[1].to_json())


def roofline_seconds(flops: int, tensor_bytes: int, chip: Chip) -> float:
    facts = chip.to_dict()
    return max(flops / facts["peak_flops"]["bf16"], tensor_bytes / facts["dram_bandwidth"])
