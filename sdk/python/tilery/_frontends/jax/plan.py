"""Dividing a body between the chip and the host.

The host steps through a loop or picks a branch only if the chip cannot hold all of it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from tilery._frontends.common.partitioner import Partitioner
from tilery._frontends.jax.dtypes import too_wide
from tilery._frontends.jax.nodes import Body, Node, Value
from tilery._frontends.jax.segment import Segment

# Says why the chip cannot run the loops of some segments, if it cannot.
Refusal = Callable[[Iterable[Segment]], str | None]


def make_plan(body: Body, refuses: Refusal) -> Plan:
    plan = Plan(body, refuses, steps_loops=False)
    if refuses(current.segment for current in plan.rounds):
        return Plan(body, refuses, steps_loops=True)
    return plan


class Plan(Partitioner[Node, Value, Segment]):
    def __init__(self, body: Body, refuses: Refusal, steps_loops: bool) -> None:
        super().__init__(Segment)
        self.body = body
        self.inner: dict[Node, list[Plan]] = {}  # of what the host steps through
        for node in body.nodes:
            self._wide |= {v: why for v in node.inputs if (why := too_wide(v.known, v.aval.dtype))}
            if not (node.bodies and steps_loops) and self._place_on_chip(node):
                continue
            if node.bodies:
                self.inner[node] = [make_plan(each, refuses) for each in node.bodies]
                for plan in self.inner[node]:
                    self.host_ops |= plan.host_ops
            else:
                self.host_ops.setdefault(node.name, self._refused[node])
            self._place_on_host(node, is_ordered=bool(node.equation.effects))
        for value in body.outputs:
            self._fetch(value)

    def _operands(self, node: Node) -> Sequence[Value]:
        return node.inputs

    def _results(self, node: Node) -> Sequence[Value]:
        return node.outputs

    def _has_64_bits(self, value: Value) -> bool:
        return str(value.aval.dtype).endswith("int64")
