"""Dividing a body between the chip and the host, which steps through its loops and branches."""

from __future__ import annotations

from collections.abc import Sequence

from tilery._frontends.common.partitioner import Partitioner
from tilery._frontends.jax.dtypes import too_wide
from tilery._frontends.jax.nodes import Body, Node, Value
from tilery._frontends.jax.segment import Segment


class Plan(Partitioner[Node, Value, Segment]):
    def __init__(self, body: Body) -> None:
        super().__init__(Segment)
        self.body = body
        self.inner = {node: list(map(Plan, node.bodies)) for node in body.nodes if node.bodies}
        for node in body.nodes:
            self._place(node)
        for value in body.outputs:
            self._fetch(value)

    def _place(self, node: Node) -> None:
        self._wide |= {v: why for v in node.inputs if (why := too_wide(v.known, v.aval.dtype))}
        if node.bodies:
            for plan in self.inner[node]:
                self.host_ops |= plan.host_ops
        elif self._place_on_chip(node):
            return
        else:
            self.host_ops.setdefault(node.name, self._refused[node])
        self._place_on_host(node, is_ordered=bool(node.equation.effects))

    def _operands(self, node: Node) -> Sequence[Value]:
        return node.inputs

    def _results(self, node: Node) -> Sequence[Value]:
        return node.outputs

    def _has_64_bits(self, value: Value) -> bool:
        return str(value.aval.dtype).endswith("int64")
