"""JAX's primitives as one graph."""

from __future__ import annotations

from tilery._frontends.common.segment import BaseSegment
from tilery._frontends.jax.dtypes import chip_dtype, chip_shape
from tilery._frontends.jax.loops import as_array, as_number, as_operand, lower_node
from tilery._frontends.jax.lowerings import Key
from tilery._frontends.jax.nodes import Node, Value
from tilery._native import Error
from tilery._ops.array import Array, UnsupportedError


class Segment(BaseSegment[Node, Value]):
    _REPEATED_NAME = "{} #{}"

    def __init__(self) -> None:
        self.inputs: list[Value] = []
        self.outputs: list[Value] = []
        self._source = ""  # of the last node
        super().__init__(self.inputs)

    def add(self, node: Node) -> None:
        try:
            results = lower_node(self.graph, node, self._operand)
        except Error as error:  # a limit of graphs, such as on axes
            raise UnsupportedError(str(error)) from error
        self._arrays.update(zip(node.outputs, results, strict=True))
        self._source = node.source
        self.has_loops |= bool(node.bodies)

    def give(self, value: Value, name: str | None = None) -> None:
        self.graph.set_source(self._source)
        self.graph.output(self._unique(name or value.name), as_array(self._arrays[value]).value)
        self.outputs.append(value)

    def labels(self) -> list[str]:
        return [repr(value.name) for value in self.inputs]

    def _operand(self, value: Value) -> Array | Key:
        dtype = chip_dtype(value.aval.dtype)
        if value.is_number:
            return as_number(self.graph, value)
        if value not in self._arrays:
            declare = self.graph.input if value.known is None else self.graph.weight
            name = self._unique(value.name)
            array = Array(self.graph, declare(name, dtype, chip_shape(value.aval)))
            self._arrays[value] = as_operand(array, value)
            self.inputs.append(value)
        return self._arrays[value]
