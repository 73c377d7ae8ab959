"""Strided slices that are stacked together again, as in `stack((-x[..., 1::2], x[..., ::2]), -1)`.

Rotary embeddings are often written so. Strided access moves one element at a time, whereas the
same result is a choice among shifted copies of `x`.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from torch import fx

from tilery._frontends.torch.aten.nodes import packet
from tilery._frontends.torch.lowerings.registry import Call, aten
from tilery._ops.array import Array, iota
from tilery._ops.math.folds import shifted


class _Part(NamedTuple):
    source: fx.Node
    start: int
    is_negated: bool


def reinterleaved(call: Call) -> Array | None:
    """The result of a `cat`, if it is of that kind."""
    nodes: Any = call.node.args[0]
    step = len(nodes)
    if len(call.shape) < 2 or call.shape[-1] != step:
        return None
    parts = [part for node in nodes if (part := _as_part(call, node))]
    if len(parts) < step or len({part.source for part in parts}) > 1:
        return None
    x = call.operand(parts[0].source)
    if not isinstance(x, Array):  # complex numbers
        return None
    places, result = iota(call.graph, x.shape, x.rank - 1).map("rem", step), x
    for place, part in enumerate(parts):
        own = shifted(x, x.rank - 1, place - part.start)
        own = -own if part.is_negated else own
        result = places.eq(place).where(own, result) if place else own
    return result.reshape(call.shape)


def _as_part(call: Call, node: fx.Node) -> _Part | None:
    """If it is `x[..., start::step, None]`, or minus that, where `step` counts the parts."""
    *outer, count, step = call.shape

    def has_shape(x: fx.Node, *last: int) -> bool:
        """A node from before this stage of the graph has no example."""
        return x in call.examples and call.examples[x].shape == (*outer, *last)

    if packet(node) is not aten.unsqueeze or not has_shape(node, count, 1):
        return None
    node = node.all_input_nodes[0]
    is_negated = packet(node) is aten.neg
    if is_negated:
        node = node.all_input_nodes[0]
    if node.target is not aten.slice.Tensor or node.args[4:] != (step,):
        return None
    source, start = node.all_input_nodes[0], node.args[2]
    if not (isinstance(start, int) and 0 <= start < step):
        return None
    is_whole = has_shape(source, count * step) and has_shape(node, count)
    return _Part(source, start, is_negated) if is_whole else None
