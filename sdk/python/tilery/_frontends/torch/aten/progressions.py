"""Evenly spaced integers that are known without running, such as `arange(n)[:, None]`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from torch import fx

from tilery._frontends.torch.aten.nodes import aten, packet


def progression(node: fx.Node, examples: Mapping[fx.Node, Any]) -> range | None:
    """Its elements in row-major order, if they are so spaced."""
    example = examples[node]
    if node.op != "call_function" or node.kwargs.get("alpha", 1) != 1:
        return None
    if any(operand not in examples for operand in node.all_input_nodes):  # from an earlier stage
        return None
    first: Any = node.args[0] if node.args else None
    rest: Any = fx.map_arg(node.args[1:], examples.__getitem__)
    if example.is_floating_point() or example.element_size() < 4 or not example.numel():
        return None
    if node.target is aten.arange.start_step and type(first) is int:
        step = rest[1] if len(rest) > 1 else 1
        return range(first, first + example.numel() * step, step) if type(step) is int else None
    if not isinstance(first, fx.Node) or node.target is aten.view.dtype:
        return None
    if packet(node) in (aten.unsqueeze, aten.view, aten.alias, aten.slice, aten.expand):
        return progression(first, examples) if examples[first].numel() == example.numel() else None
    if packet(node) is aten.add and len(node.all_input_nodes) == 1 and [*map(type, rest)] == [int]:
        before = progression(first, examples)
        if before is not None:
            return range(before.start + rest[0], before.stop + rest[0], before.step)
    return None
