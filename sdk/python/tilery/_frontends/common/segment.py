"""A run of operators that is one graph, and so one launch."""

from __future__ import annotations

import abc
from typing import Any, ClassVar, Generic, TypeVar

from tilery._native import Graph
from tilery._ops.array import UnsupportedError

Node = TypeVar("Node")  # a framework's operator
Value = TypeVar("Value")  # one of its operands or results


class BaseSegment(abc.ABC, Generic[Node, Value]):
    """Builds a graph. An operand that no node of it makes becomes an input or a weight."""

    _REPEATED_NAME: ClassVar[str]  # made of a name that is taken, and a count

    def __init__(self, *records: list[Any] | dict[Any, Any]) -> None:
        """`records` are whatever else `add` appends to."""
        self.graph = Graph()
        self.has_loops = False
        self._arrays: dict[Value, Any] = {}
        self._names: dict[str, None] = {}
        self._records = [self._arrays, self._names, *records]

    @abc.abstractmethod
    def add(self, node: Node) -> None:
        """Lowers a node, or raises `UnsupportedError`."""

    @abc.abstractmethod
    def give(self, value: Value, name: str | None = None) -> None:
        """Makes a value an output, under its own name by default."""

    @abc.abstractmethod
    def labels(self) -> list[str]:
        """What the user knows each input as."""

    def add_whole(self, node: Node) -> None:
        """As `add`, but a refusal leaves nothing behind, not even an unused input."""
        nodes, lengths = self.graph.node_count, list(map(len, self._records))
        try:
            self.add(node)
        except UnsupportedError:
            self.graph.truncate(nodes)
            for record, length in zip(self._records, lengths, strict=True):
                while len(record) > length:
                    record.popitem() if isinstance(record, dict) else record.pop()
            raise

    def _unique(self, wanted: str) -> str:
        name, count = wanted, 1
        while name in self._names:
            count += 1
            name = self._REPEATED_NAME.format(wanted, count)
        self._names[name] = None
        return name
