"""Grouped-query attention that a model has written out, by repeating its keys and values.

transformers does so whenever there is a mask. Taken literally, it copies the KV cache at each step.
"""

from __future__ import annotations

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

from tilery._frontends.torch.aten.nodes import aten, packet


def _source(node: object, *operators: object) -> fx.Node | None:
    """The first operand, if one of `operators` made the node."""
    return (
        node.all_input_nodes[0] if isinstance(node, fx.Node) and packet(node) in operators else None
    )


def _before_repeating(repeated: fx.Node) -> fx.Node | None:
    """`x`, if this is `x[:, :, None].expand(b, h, n, t, d).reshape(b, h * n, t, d)`."""
    copied = _source(repeated, aten.view)
    expanded = _source(copied, aten.clone) or copied
    widened = _source(expanded, aten.expand)
    x = _source(widened, aten.unsqueeze)
    if x is None or widened is None or expanded is None or widened.args[1] != 2:
        return None
    if (x.meta["val"].ndim, expanded.meta["val"].ndim) != (4, 5):
        return None
    (b, h, t, d), n = x.meta["val"].shape, expanded.meta["val"].shape[2]
    shapes = (*expanded.meta["val"].shape, *repeated.meta["val"].shape)
    return x if statically_known_true(sym_eq(shapes, (b, h, n, t, d, b, h * n, t, d))) else None


def share_heads(module: fx.GraphModule) -> None:
    """Gives attention, in an ATen graph, each head of keys and values once."""
    graph, changed = module.graph, False
    for node in graph.find_nodes(op="call_function", target=torch.ops.tilery.attention.default):
        query, *repeated = node.args[:3]
        key, value = map(_before_repeating, repeated)
        if key is None or value is None or query.meta["val"].ndim != 4:
            continue
        heads = [x.meta["val"].shape[1] for x in (query, query, key, *repeated, value)]
        if statically_known_true(sym_eq(heads[:3], heads[3:])):
            given = node.args[3:7]
            node.args = (query, key, value, *given, *(None, 0.0, False, None)[len(given) :], True)
            changed = True
    if changed:
        graph.eliminate_dead_code()
