"""A jaxpr without nested calls, in which each value is made once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(eq=False)
class Value:
    aval: Any
    name: str
    known: Any = None  # a literal, or a constant that the function closes over

    @property
    def is_number(self) -> bool:
        """Whether it is written into the graph. Any other known value is a weight."""
        return self.known is not None and self.aval.shape == () and hasattr(self.aval.dtype, "kind")


@dataclass(eq=False)
class Node:
    equation: Any
    inputs: Sequence[Value]
    outputs: Sequence[Value]
    source: str
    bodies: Sequence[Body] = ()  # of a loop or a branch

    @property
    def name(self) -> str:
        return self.equation.primitive.name

    @property
    def params(self) -> Mapping[str, Any]:
        return self.equation.params


@dataclass(eq=False)
class Body:
    inputs: Sequence[Value]
    nodes: Sequence[Node]
    outputs: Sequence[Value]


def split_scan_operands(node: Node, operands: Sequence[Any]) -> tuple[list[Any], ...]:
    """What every step reads, the first carry, and what the steps read a row of each."""
    first = node.params["num_consts"]
    last = first + node.params["num_carry"]
    return list(operands[:first]), list(operands[first:last]), list(operands[last:])
