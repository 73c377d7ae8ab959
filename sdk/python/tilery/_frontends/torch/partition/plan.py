"""Dividing a specialised stage between the chip and the host.

A view is free on either side, so it is repeated wherever it is needed; on the host that also gives
results eager's aliasing.
"""

from __future__ import annotations

import collections
from collections.abc import Sequence

import torch
from torch import fx
from torch.utils._pytree import tree_leaves

from tilery._frontends.common.partitioner import Partitioner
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


class Plan(Partitioner[fx.Node, fx.Node, Segment]):
    """Running `rounds` in order, after `constants`, gives every value that is used later."""

    def __init__(self, nodes: Sequence[fx.Node], context: Context) -> None:
        super().__init__(lambda: Segment(context, self._is_chip_view))
        self.context = context
        self.constants: Values = {}
        self._inside = set(nodes)
        for node in nodes:
            self._place(node)
        self._deliver([n for n in nodes if any(user not in self._inside for user in n.users)])
        for current in self.rounds:
            if current.segment.draws:
                context.examples[SEED] = SEED_LAYOUT.empty()
                current.host_steps.append(SEED)
            for port in current.segment.inputs:
                self._note_if_refused(port.node)
        if context.shown is None:  # autograd may save the old value or the new
            self._find_patches()

    @property
    def host_views(self) -> dict[str, str]:
        """The views and assertions that only the host can take, at no cost by themselves."""
        free = [node for node in self._refused if is_view(node) or is_assertion(node)]
        return {operator_name(node): self._refused[node] for node in free}

    def _find_patches(self) -> None:
        """State whose new value is for nothing but the state, and whose old is in no result."""
        segments = [current.segment for current in self.rounds]
        read = {port.node for segment in segments for port in segment.inputs}
        read |= {
            x for each in self.rounds for step in each.host_steps for x in step.all_input_nodes
        }
        updates = [(each, *pair) for each in segments for pair in each.updates.items()]
        if not updates:
            return
        output = updates[0][2].node.graph.output_node()
        results = (x for x in tree_leaves(output.args) if isinstance(x, fx.Node))
        uses = collections.Counter(results)
        roots = set(map(storage_root, uses))
        for segment, old, new in updates:
            stays = all(user is output or user in self._inside for user in new.node.users)
            if stays and new.node not in read and uses[new.node] == 1 and old.node not in roots:
                segment.patched.add(new.node)

    def _place(self, node: fx.Node) -> None:
        examples, operands = self.context.examples, node.all_input_nodes
        numbers = {n: examples[n] for n in operands if self.context.is_constant(n)}
        check_numbers(node, examples[node], numbers)
        self._wide |= {n: reason for n in operands if (reason := too_wide(n))}
        if self.context.is_constant(node):
            self.constants[node] = self.context.examples[node]
            self._on_host[node] = 0
        elif node in self.context.varying:
            self._place_on_host(node)
        elif is_item(node) and operands[0] not in self._on_chip:
            if operands[0] in self._wide:
                self._mark_wide(node, self._wide[operands[0]])
            if not self._is_chip_view(node):
                self._place_on_host(node)
        elif is_view(node):
            # No segment may need it, so it is tried in one of its own.
            if not self._lower(node, Segment(self.context, lambda _: False)):
                self._place_on_host(node)
        elif not self._place_on_chip(node):
            if has_kernel(node) and self.context.has_chip:  # nothing may stand in for it
                reason = self._refused[node]
                raise Error(f"the kernel of {operator_name(node)} cannot run: {reason}")
            self._place_on_host(node, is_ordered=True)  # as random numbers need
            self._note_if_refused(node)

    def _note_if_refused(self, node: fx.Node) -> None:
        if node in self._refused and not is_assertion(node):  # reading a verdict is no work
            self.host_ops.setdefault(operator_name(node), self._refused[node])

    def _is_chip_view(self, node: fx.Node) -> bool:
        if is_item(node):
            return self._is_chip_view(node.all_input_nodes[0])
        return node in self._inside and is_view(node) and node not in self._refused

    def _operands(self, node: fx.Node) -> Sequence[fx.Node]:
        return node.all_input_nodes

    def _results(self, node: fx.Node) -> Sequence[fx.Node]:
        return [node]

    def _has_64_bits(self, value: fx.Node) -> bool:
        results = tree_leaves(self.context.examples[value])
        return any(isinstance(x, torch.Tensor) and x.dtype == torch.int64 for x in results)

    def _base(self, value: fx.Node) -> fx.Node:
        while self._is_chip_view(value):
            value = value.all_input_nodes[0]
        return value

    def _fetch(self, value: fx.Node) -> int:
        if value not in self._on_host and self._is_chip_view(value):
            self._place_on_host(value)
        return super()._fetch(value)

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
                self._give(node)
        for node in results:
            self._fetch(node)
