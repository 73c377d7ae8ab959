"""A decoder's graphs, from the cache on disk or else captured."""

from __future__ import annotations

import dataclasses
import functools
import importlib.util
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tilery._base import progress
from tilery._native import Error
from tilery._workloads.formats import AS_STORED, NarrowTypes
from tilery._workloads.keeping.store import Store
from tilery._workloads.llm.decoder import Decoder
from tilery._workloads.llm.steps import Captured, Outline, Step

if TYPE_CHECKING:
    from tilery._workloads.llm.capture import Tracer


def announce_loading() -> None:
    """Before PyTorch and transformers are imported, which takes seconds."""
    progress.announce("load")
    for name in "torch", "transformers":
        if importlib.util.find_spec(name) is None:
            raise Error(f"this model needs {name}: pip install {name}")


class Graphs:
    """They know no chip, so one of these can serve many estimates."""

    def __init__(
        self,
        model: str | Decoder,
        dtype: str = "bfloat16",
        narrow: NarrowTypes = AS_STORED,
        use_cache: bool = True,
    ) -> None:
        """`dtype` is PyTorch's name."""
        self.decoder = Decoder.find(model) if isinstance(model, str) else model
        self.dtype, self.narrow = dtype, narrow
        self._store = Store(
            [self.decoder.config or self.decoder.name, dtype, vars(narrow)], use_cache
        )
        self._captured: dict[Step, Captured] = {}
        # As plain data, all that has been asked for. Another of these can start from it.
        self.known: dict[str, Any] = {}

    @functools.cached_property
    def outline(self) -> Outline:
        return Outline(**self._recall("outline", lambda: self._tracer.outline))

    def of(self, step: Step) -> Captured:
        if step not in self._captured:
            self._captured[step] = Captured(
                **self._recall(repr(step), lambda: self._tracer.capture(step))
            )
        return self._captured[step]

    @functools.cached_property
    def _tracer(self) -> Tracer:
        announce_loading()
        from tilery._workloads.llm.capture import Tracer

        return Tracer(self.decoder, self.dtype, self.narrow)

    def _recall(self, what: str, make: Callable[[], Any]) -> dict[str, Any]:
        if what not in self.known:
            self.known[what] = self._store.recall(what, lambda: dataclasses.asdict(make()))
        return self.known[what]
