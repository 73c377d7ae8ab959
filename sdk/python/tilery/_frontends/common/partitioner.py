"""Dividing a framework's graph between the chip and the host.

Work alternates in rounds: host steps, then a segment. Each operator takes the earliest round its
operands allow, which keeps the segments few. Lowering it there shows whether the chip can run it.
"""

from __future__ import annotations

import abc
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from tilery._frontends.common.segment import BaseSegment, Node, Value
from tilery._ops.array import TooWideError, UnsupportedError

Segment = TypeVar("Segment", bound=BaseSegment[Any, Any])


@dataclass
class Round(Generic[Node, Segment]):
    segment: Segment
    host_steps: list[Node] = field(default_factory=list)


class Partitioner(abc.ABC, Generic[Node, Value, Segment]):
    """A front end places its nodes in order, and then fetches the results."""

    def __init__(self, new_segment: Callable[[], Segment]) -> None:
        self._new_segment = new_segment
        self.rounds: list[Round[Node, Segment]] = []
        self.host_ops: dict[str, str] = {}  # and why each is there
        self._refused: dict[Node, str] = {}
        self._wide: dict[Value, str] = {}  # 64-bit integers that may not fit the chip, and why
        self._on_chip: dict[Value, int] = {}  # the round that computes it
        self._on_host: dict[Value, int] = {}  # the first round whose host steps can read it
        self._last_ordered = 0

    @abc.abstractmethod
    def _operands(self, node: Node) -> Sequence[Value]: ...

    @abc.abstractmethod
    def _results(self, node: Node) -> Sequence[Value]: ...

    @abc.abstractmethod
    def _has_64_bits(self, value: Value) -> bool:
        """Whether it is such an integer, or holds one."""

    def _base(self, value: Value) -> Value:
        """What a segment must have to read it: the value itself, or the one that it views."""
        return value

    def _place_on_chip(self, node: Node) -> bool:
        """False if the chip cannot run it. `_refused` then has the reason."""
        bases = [self._base(value) for value in self._operands(node)]
        number = max((self._on_chip.get(x, self._on_host.get(x, 0)) for x in bases), default=0)
        if not self._lower(node, self._round(number).segment):
            return False
        self._on_chip |= dict.fromkeys(self._results(node), number)
        for base in bases:  # segments pass values to each other through the host
            if self._on_chip.get(base, number) != number:
                self._fetch(base)
        return True

    def _lower(self, node: Node, segment: Segment) -> bool:
        try:
            for value in self._operands(node):
                if value in self._wide:
                    raise TooWideError(self._wide[value])
            segment.add_whole(node)
        except UnsupportedError as reason:
            self._refused[node] = str(reason)
            if isinstance(reason, TooWideError):
                self._mark_wide(node, str(reason))
        return node not in self._refused

    def _mark_wide(self, node: Node, reason: str) -> None:
        """Work on such a number stays on the host until its result is of another type."""
        self._wide |= dict.fromkeys(filter(self._has_64_bits, self._results(node)), reason)

    def _place_on_host(self, node: Node, is_ordered: bool = False) -> None:
        """Nodes that are ordered, as those with effects must be, keep their order."""
        number = max(map(self._fetch, self._operands(node)), default=0)
        if is_ordered:
            number = self._last_ordered = max(number, self._last_ordered)
        self._round(number).host_steps.append(node)
        self._on_host |= dict.fromkeys(self._results(node), number)

    def _fetch(self, value: Value) -> int:
        """Has the host hold a value, and returns the first round in which it does."""
        if value in self._on_chip and value not in self._on_host:
            self._give(value)
        return self._on_host.get(value, 0)

    def _give(self, value: Value) -> None:
        number = self._on_chip[self._base(value)]
        self.rounds[number].segment.give(value)
        self._on_host[value] = number + 1

    def _round(self, number: int) -> Round[Node, Segment]:
        while len(self.rounds) <= number:
            self.rounds.append(Round(self._new_segment()))
        return self.rounds[number]
