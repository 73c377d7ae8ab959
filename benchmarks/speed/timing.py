"""Timing a graph on the simulator, and its roofline."""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator
from typing import Any
from unittest import mock

from tilery import Chip, _native
from tilery._base.progress import observe
from tilery._base.settings import Settings

Report = dict[str, Any]  # the keys of docs/report.md


@contextlib.contextmanager
def cold_cache() -> Iterator[None]:
    """Compiles with an empty cache of executables, and leaves the user's alone."""
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict(os.environ, TILERY_CACHE_DIR=folder, TILERY_CACHE_MIB="512"),
    ):
        yield


def simulate(graph: _native.Graph, chip: Chip, effort: str = "normal") -> Report:
    """Compiles, and times one launch on a new device."""
    runtime = Settings.parse({"compiler.effort": effort}).open_runtime(chip)
    arguments = [(None, None, None) for _ in graph.inputs()]
    return json.loads(runtime.launch(runtime.add_graph(graph), arguments, [], observe).to_json())


def roofline_seconds(flops: int, tensor_bytes: int, chip: Chip) -> float:
    facts = chip.to_dict()
    return max(flops / facts["peak_flops"]["bf16"], tensor_bytes / facts["dram_bandwidth"])
