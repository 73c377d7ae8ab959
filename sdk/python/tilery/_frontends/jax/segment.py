"""A run of primitives that is one graph, and so one launch."""

from __future__ import annotations

import collections

from tilery._frontends.jax.dtypes import chip_dtype, chip_number, chip_shape, is_key
from tilery._frontends.jax.lowerings import Key, lower, require_supported
from tilery._frontends.jax.nodes import Node, Value
from tilery._native import Error, Graph
from tilery._ops.array import Array, UnsupportedError, constant


class Segment:
    """Builds a graph. An operand that no node of it makes becomes an input or a weight."""

    def __init__(self) -> None:
        self.graph = Graph()
        self.inputs: list[Value] = []
        self.outputs: list[Value] = []
        self._arrays: dict[Value, Array | Key] = {}
        self._names: collections.Counter[str] = collections.Counter()

    def add(self, node: Node) -> None:
        """Lowers a node, or raises `UnsupportedError`."""
        require_supported(node)
        self.graph.set_source("")
        operands = [self._operand(value) for value in node.inputs]
        self.graph.set_source(node.source)
        self._arrays.update(zip(node.outputs, lower(self.graph, node, operands), strict=True))

    def give(self, value: Value) -> None:
        """Makes a node's result an output."""
        result = self._arrays[value]
        array = result.joined() if isinstance(result, Key) else result
        self.graph.output(self._unique(value.name), array.value)
        self.outputs.append(value)

    def _operand(self, value: Value) -> Array | Key:
        dtype = chip_dtype(value.aval.dtype)
        if value.is_number:
            return constant(self.graph, chip_number(value.known, value.aval.dtype), dtype)
        if value not in self._arrays:
            declare = self.graph.input if value.known is None else self.graph.weight
            name = self._unique(value.name)
            array = Array(self.graph, declare(name, dtype, chip_shape(value.aval)))
            self._arrays[value] = Key.of(array) if is_key(value.aval.dtype) else array
            self.inputs.append(value)
        return self._arrays[value]

    def _unique(self, name: str) -> str:
        self._names[name] += 1
        return name if self._names[name] == 1 else f"{name} #{self._names[name]}"


def refusal(node: Node) -> str | None:
    """Why the chip cannot run a node, if it cannot."""
    try:
        Segment().add(node)
    except (UnsupportedError, Error) as reason:  # an `Error` is a limit of graphs, such as on axes
        return str(reason)
    return None
