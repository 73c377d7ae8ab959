"""`torch.compile(model, backend="tilery")`, found through the package's entry point."""

from __future__ import annotations

import collections
import weakref
from collections.abc import Callable, Mapping, Sequence
from types import CodeType
from typing import Any

from torch import fx

from tilery._frontends.common.launches import record
from tilery._frontends.torch.capture.aot import AtenGraph, compile_aten
from tilery._frontends.torch.eager.graph_breaks import Origin
from tilery._frontends.torch.execution.executor import Executor
from tilery._frontends.torch.execution.runtime import Runtime
from tilery._frontends.torch.options import forget_chip_files, resolve
from tilery._native import Error

# The host operators that each function has warned of, however often Dynamo has compiled it.
_warned: weakref.WeakKeyDictionary[CodeType, set[str]] = weakref.WeakKeyDictionary()


class _Compiled:
    """Reads the options at each call. Dynamo reuses a graph for any `torch.compile` whose options
    compare equal, though the dictionary or the chip file has changed since."""

    def __init__(self, graph: AtenGraph, options: Mapping[str, Any], origin: Origin) -> None:
        self._graph, self._options, self._origin = graph, options, origin
        self._latest: tuple[tuple[Runtime, bool], Executor] | None = None

    def __call__(self, arguments: Sequence[Any]) -> Sequence[Any]:
        runtime, strict = resolve(self._options)
        graph_break = self._origin.graph_break()
        if graph_break and strict:
            raise Error(f"strict is set, and {graph_break}")
        if graph_break:
            report = runtime.native.empty_report()
            report.mark_incomplete(f"{graph_break}. What it left eager is not counted.")
            record(report)
        return self._executor(runtime, strict)(arguments)

    def _executor(self, runtime: Runtime, strict: bool) -> Executor:
        latest = self._latest
        if latest is None or latest[0] != (runtime, strict):
            warned = _warned.setdefault(self._origin.code, set())
            self._latest = latest = (
                (runtime, strict),
                Executor(self._graph, runtime, strict, warned),
            )
        return latest[1]


def backend(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    options: dict[str, Any] | None = None,
    **others: Any,
) -> Callable[..., Any]:
    live = collections.ChainMap({} if options is None else options, others)
    origin = Origin.of(module)
    return compile_aten(module, example_inputs, lambda graph: _Compiled(graph, live, origin))


def _reset() -> None:
    _warned.clear()
    forget_chip_files()


backend.reset = _reset  # type: ignore[attr-defined]  # torch.compiler.reset() calls it
