"""JAX's primitives as one graph."""

from __future__ import annotations

from tilery._frontends.common.segment import BaseSegment
from tilery._frontends.jax.dtypes import chip_dtype, chip_number, chip_shape, is_key
from tilery._frontends.jax.lowerings import Key, lower, require_supported
from tilery._frontends.jax.nodes import Node, Value
from tilery._native import Error
from tilery._ops.array import Array, UnsupportedError, constant


class Segment(BaseSegment[Node, Value]):
    _REPEATED_NAME = "{} #{}"

    def __init__(self) -> None:
        self.inputs: list[Value] = []
        self.outputs: list[Value] = []
        self._source = ""  # of the last node
        super().__init__(self.inputs)

    def add(self, node: Node) -> None:
        require_supported(node)
        self.graph.set_source("")
        try:
            operands = [self._operand(value) for value in node.inputs]
            self.graph.set_source(node.source)
            results = lower(self.graph, node, operands)
        except Error as error:  # a limit of graphs, such as on axes
            raise UnsupportedError(str(error)) from error
        self._arrays.update(zip(node.outputs, results, strict=True))
        self._source = node.source

    def give(self, value: Value, name: str | None = None) -> None:
        result = self._arrays[value]
        self.graph.set_source(self._source)
        array = result.joined() if isinstance(result, Key) else result
        self.graph.output(self._unique(name or value.name), array.value)
        self.outputs.append(value)

    def labels(self) -> list[str]:
        return [repr(value.name) for value in self.inputs]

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
