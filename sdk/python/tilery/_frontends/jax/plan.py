"""Dividing a body between the chip and the host.

Work alternates in rounds: host steps, then a segment. Each node takes the earliest round its
operands allow, which keeps the segments few.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from tilery._frontends.jax.dtypes import too_wide
from tilery._frontends.jax.nodes import Body, Node, Value
from tilery._frontends.jax.segment import Segment, refusal


@dataclass
class Round:
    host_steps: list[Node] = field(default_factory=list)
    segment: Segment = field(default_factory=Segment)


class Plan:
    def __init__(self, body: Body) -> None:
        self.body = body
        self.rounds: list[Round] = []
        self.inner: dict[Node, list[Plan]] = {}  # for the bodies of loops and branches
        self.host_ops: dict[str, str] = {}  # and why each is there
        self._on_chip: dict[Value, int] = {}  # the round that computes it
        self._on_host: dict[Value, int] = {}
        self._wide: dict[Value, str] = {}  # 64-bit integers that may not fit the chip, and why
        self._last_effect = 0
        for node in body.nodes:
            self._place(node)
        for value in body.outputs:
            self._fetch(value)

    def _place(self, node: Node) -> None:
        if node.bodies:
            self.inner[node] = [Plan(body) for body in node.bodies]
            for plan in self.inner[node]:
                self.host_ops |= plan.host_ops
            self._place_on_host(node)
        elif reason := self._too_wide(node) or refusal(node):
            self.host_ops.setdefault(node.name, reason)
            self._place_on_host(node)
        else:
            rounds = (self._on_chip.get(v, self._on_host.get(v, 0)) for v in node.inputs)
            number = max(rounds, default=0)
            for value in node.inputs:  # segments pass values to each other through the host
                if self._on_chip.get(value, number) != number:
                    self._fetch(value)
            self._round(number).segment.add(node)
            self._on_chip |= dict.fromkeys(node.outputs, number)

    def _too_wide(self, node: Node) -> str | None:
        """Work on a constant past 32 bits stays on the host until its result is of another type."""
        for value in node.inputs:
            if reason := self._wide.get(value) or too_wide(value.known, value.aval.dtype):
                self._wide |= {
                    v: reason for v in node.outputs if str(v.aval.dtype).endswith("int64")
                }
                return reason
        return None

    def _place_on_host(self, node: Node) -> None:
        number = max(map(self._fetch, node.inputs), default=0)
        if node.equation.effects:  # these keep their order
            number = self._last_effect = max(number, self._last_effect)
        self._round(number).host_steps.append(node)
        self._on_host |= dict.fromkeys(node.outputs, number)

    def _fetch(self, value: Value) -> int:
        """Has the host hold a value, and returns the first round in which it does."""
        if value in self._on_chip and value not in self._on_host:
            self.rounds[self._on_chip[value]].segment.give(value)
            self._on_host[value] = self._on_chip[value] + 1
        return self._on_host.get(value, 0)

    def _round(self, number: int) -> Round:
        while len(self.rounds) <= number:
            self.rounds.append(Round())
        return self.rounds[number]
