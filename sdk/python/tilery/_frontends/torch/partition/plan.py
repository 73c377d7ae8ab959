"""Dividing a specialised stage between the chip and the host.

Work alternates in rounds: host steps, then a segment. Each operator takes the earliest round its
operands allow, which keeps the segments few. A view is free on either side, so it is repeated
wherever it is needed; on the host that also gives results eager's aliasing.
"""

from __future__ import annotations

import collections
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import fx
from torch.utils._pytree import tree_leaves

from tilery._frontends.torch.aten.nodes import (
    is_assertion,
    is_item,
    is_view,
    operator_name,
    storage_root,
)
from tilery._frontends.torch.aten.numbers import check_numbers, too_wide
from tilery._frontends.torch.aten.seed import SEED, SEED_LAYOUT
from tilery._frontends.torch.aten.tensors import Layout
from tilery._frontends.torch.partition.kernels import has_kernel
from tilery._frontends.torch.partition.segment import Context, Segment
from tilery._frontends.torch.partition.stages import Values
from tilery._native import Error
from tilery._ops.array import TooWideError, UnsupportedError


@dataclass
class Round:
    segment: Segment
    host_steps: list[fx.Node] = field(default_factory=list)


class Plan:
    """Running `rounds` in order, after `constants`, gives every value that is used later."""

    def __init__(self, nodes: Sequence[fx.Node], context: Context) -> None:
        self.context = context
        self.rounds: list[Round] = []
        self.constants: Values = {}
        self.host_ops: dict[str, str] = {}  # and why each is there
        self._inside = set(nodes)
        self._refused: dict[fx.Node, str] = {}
        self._wide: dict[fx.Node, str] = {}  # int64 results that may not fit the chip, and why
        self._on_chip: dict[fx.Node, int] = {}  # the round that computes it
        self._on_host: dict[fx.Node, int] = {}  # the first round whose host steps can read it
        self._last_host_round = 0
        for node in nodes:
            self._place(node)
        self._deliver([n for n in nodes if any(user not in self._inside for user in n.users)])
        for current in self.rounds:
            if current.segment.draws:
                context.examples[SEED] = SEED_LAYOUT.empty()
                current.host_steps.append(SEED)
            for port in current.segment.inputs:
                self._note_if_refused(port.node)

    @property
    def host_views(self) -> dict[str, str]:
        """The views and assertions that only the host can take, at no cost by themselves."""
        free = [node for node in self._refused if is_view(node) or is_assertion(node)]
        return {operator_name(node): self._refused[node] for node in free}

    def _place(self, node: fx.Node) -> None:
        examples, operands = self.context.examples, node.all_input_nodes
        numbers = {n: examples[n] for n in operands if self.context.is_constant(n)}
        check_numbers(node, examples[node], numbers)
        self._wide |= {n: reason for n in operands if (reason := too_wide(n))}
        if self.context.is_constant(node):
            self.constants[node] = self.context.examples[node]
            self._on_host[node] = 0
        elif node in self.context.varying:
            self._add_host_step(node, 0)
        elif not self._runs_on_chip(node):
            self._place_on_host(node)
        elif not is_view(node):
            number = max(map(self._chip_round, node.all_input_nodes), default=0)
            self._round(number).segment.add(node)
            self._on_chip[node] = number
            for operand in node.all_input_nodes:
                self._send(operand, number)

    def _runs_on_chip(self, node: fx.Node) -> bool:
        wide = [self._wide[operand] for operand in node.all_input_nodes if operand in self._wide]
        if wide:
            self._refuse_as_wide(node, wide[0])
            return False
        if is_item(node):
            whole = node.all_input_nodes[0]
            return whole in self._on_chip or self._is_chip_view(whole)
        try:  # in a graph of its own, so that a refusal leaves no unused input behind
            Segment(self.context, lambda _: False).add(node)
        except TooWideError as reason:
            self._refuse_as_wide(node, str(reason))
        except UnsupportedError as reason:
            self._refused[node] = str(reason)
        return node not in self._refused

    def _refuse_as_wide(self, node: fx.Node, reason: str) -> None:
        """Work on such a number stays on the host until its result is of another type."""
        if not is_item(node):
            self._refused[node] = reason
        results = tree_leaves(self.context.examples[node])
        if any(isinstance(x, torch.Tensor) and x.dtype == torch.int64 for x in results):
            self._wide[node] = reason

    def _place_on_host(self, node: fx.Node) -> None:
        if has_kernel(node) and self.context.has_chip:  # nothing may stand in for it
            raise Error(f"the kernel of {operator_name(node)} cannot run: {self._refused[node]}")
        if is_item(node) or is_view(node):
            self._add_host_step(node, 0)
            return
        # Host operators keep their order, as random numbers need.
        self._last_host_round = self._add_host_step(node, self._last_host_round)
        self._note_if_refused(node)

    def _note_if_refused(self, node: fx.Node) -> None:
        if node in self._refused and not is_assertion(node):  # reading a verdict is no work
            self.host_ops.setdefault(operator_name(node), self._refused[node])

    def _is_chip_view(self, node: fx.Node) -> bool:
        if is_item(node):
            return self._is_chip_view(node.all_input_nodes[0])
        return node in self._inside and is_view(node) and node not in self._refused

    def _round(self, number: int) -> Round:
        while len(self.rounds) <= number:
            self.rounds.append(Round(Segment(self.context, self._is_chip_view)))
        return self.rounds[number]

    def _base(self, node: fx.Node) -> fx.Node:
        while self._is_chip_view(node):
            node = node.all_input_nodes[0]
        return node

    def _chip_round(self, node: fx.Node) -> int:
        """The first round whose segment can read the node."""
        base = self._base(node)
        return self._on_chip.get(base, self._on_host.get(base, 0))

    def _send(self, node: fx.Node, number: int) -> None:
        """Segments pass values to each other through the host."""
        base = self._base(node)
        if self._on_chip.get(base, number) != number:
            self._fetch(base)

    def _add_host_step(self, node: fx.Node, earliest: int) -> int:
        number = max([earliest, *map(self._fetch, node.all_input_nodes)])
        self._round(number).host_steps.append(node)
        self._on_host[node] = number
        return number

    def _fetch(self, node: fx.Node) -> int:
        """Has the host hold the node's value, and returns the first round in which it does."""
        if node in self._inside and node not in self._on_host:
            if node in self._on_chip:
                self._give(node, self._on_chip[node])
            else:
                self._add_host_step(node, 0)
        return self._on_host.get(node, 0)

    def _give(self, node: fx.Node, number: int) -> None:
        self.rounds[number].segment.give(node, node.name)
        self._on_host[node] = number + 1

    def _deliver(self, results: Sequence[fx.Node]) -> None:
        """A view that aliases no other result is taken on the chip, so that less leaves it."""
        sharing = collections.Counter(map(storage_root, results))
        for node in results:
            base, example = self._base(node), self.context.examples[node]
            if (
                base in self._on_chip
                and base not in self._on_host
                and sharing[base] == 1
                and all(user.op == "output" or user in self._inside for user in node.users)
                and not Layout.of(example).overlaps
            ):
                self._give(node, self._on_chip[base])
        for node in results:
            self._fetch(node)
