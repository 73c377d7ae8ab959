"""Positions that are padded to a fixed number, and then only mark a mask.

Sparse attention does so where it has fewer keys than it may select. The padding of a row marks one
place over and over, so a single column of it is enough.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import fx

from tilery._frontends.torch.aten.nodes import aten
from tilery._frontends.torch.capture.editing import are_equal, emit, example_of


def _width(node: fx.Node) -> Any:
    shape = getattr(node.meta.get("val"), "shape", ())
    return shape[-1] if shape else 1


def _is_static(node: fx.Node) -> bool:
    example = node.meta.get("val")
    return isinstance(example, torch.Tensor) and all(isinstance(n, int) for n in example.shape)


def _pads_rows(node: fx.Node) -> bool:
    """Whether it adds several integers to the end of each row, and no more."""
    if node.target is not aten.constant_pad_nd.default or not _is_static(node):
        return False
    source, widths = node.all_input_nodes[0], node.args[1]
    is_plain = widths == [0, _width(node) - _width(source)] and example_of(source).numel() > 0
    return (
        is_plain and _width(node) > _width(source) + 1 and not example_of(node).is_floating_point()
    )


def _keeps_columns(node: fx.Node, pad: fx.Node, padded: set[fx.Node]) -> bool:
    """Whether its rows are whole rows of the pad, with the same work done on every column."""
    if not _is_static(node) or _width(node) % _width(pad):
        return False
    others = [x for x in node.all_input_nodes if x not in padded]
    if node.target is aten.searchsorted.Tensor:
        return node.args[0] in others and node.kwargs.get("sorter") not in padded
    tags = getattr(node.target, "tags", ())
    is_elementwise = torch.Tag.pointwise in tags and torch.Tag.nondeterministic_seeded not in tags
    if is_elementwise or node.target in (aten._to_copy.default, aten.view.default):
        return all(are_equal(_width(x), 1) for x in others)
    return False


def _narrowed(
    place: fx.Node, pad: fx.Node, part: fx.Node, padded: set[fx.Node], node: fx.Node
) -> fx.Node:
    """What `node` would be with `part` for the pad. The new nodes go before `place`."""
    needed, pending = set(), [node]
    while pending:
        needed.add(each := pending.pop())
        pending += padded.intersection(each.all_input_nodes) - needed
    copies = {pad: part}
    for each in sorted(needed - {pad}):
        args, kwargs = fx.map_arg((each.args, each.kwargs), lambda x: copies.get(x, x))
        if each.target is aten.view.default:
            width = _width(each) // _width(pad) * _width(part)
            args = args[0], [*example_of(each).shape[:-1], width]
        copies[each] = emit(place, each.target, *args, **kwargs)
    return copies[node]


def _marks_by(node: fx.Node, pad: fx.Node, padded: set[fx.Node]) -> bool:
    args: Any = node.args
    if node.target is not aten.scatter.value or args[2] not in padded or args[0] in padded:
        return False
    return (args[1] + 1) % example_of(node).ndim == 0 and bool(_width(args[2]) == _width(pad))


def mark_padding_once(module: fx.GraphModule) -> None:
    """In an ATen graph."""
    graph, changed = module.graph, False
    for pad in graph.find_nodes(op="call_function", target=aten.constant_pad_nd.default):
        padded = {pad} if _pads_rows(pad) else set()
        for node in list(graph.nodes) if padded else ():
            if _marks_by(node, pad, padded):
                target, axis, positions, value = node.args
                own = emit(
                    node, aten.clone.default, pad.args[0], memory_format=torch.contiguous_format
                )
                shape, fill = [*example_of(pad).shape[:-1], 1], (*pad.args, 0)[2]
                like = {"dtype": example_of(pad).dtype, "device": example_of(pad).device}
                column = emit(node, aten.full.default, shape, fill, **like)
                once, rest = (_narrowed(node, pad, x, padded, positions) for x in (column, own))
                node.args = emit(node, node.target, target, axis, once, value), axis, rest, value
                changed = True
            elif padded.intersection(node.all_input_nodes) and _keeps_columns(node, pad, padded):
                padded.add(node)
    if changed:
        graph.eliminate_dead_code()
