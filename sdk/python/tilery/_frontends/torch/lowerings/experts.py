"""Grouped matrix products, with which a mixture of experts applies each expert to its own rows.

`ends` holds where each group stops. Rows past the last end belong to no group, and give zeros.
"""

from collections.abc import Callable
from typing import cast

import torch
from torch import fx

from tilery._frontends.torch.aten.nodes import packet
from tilery._frontends.torch.lowerings.registry import Call, aten, lowers
from tilery._ops.array import Array, iota, require
from tilery._ops.math.folds import shifted

# Multiplies each block of rows by the matrix of the group with the given number.
_Product = Callable[[Array, Array], Array]
_BLOCKS = "bmk,bkn->bmn"

# About how many rows a chip multiplies by a matrix in the time it takes to read that matrix.
_ROWS_PER_READ = 256


def _group_of(count: int, ends: Array) -> Array:
    places = iota(ends.graph, [count, ends.size], 0)
    return (places >= ends).cast("int32").reduce("sum", [1])


def _from_integers(call: Call) -> _Product | None:
    """For matrices that are `integers.to(dtype) * scales`, gathers the integers as they are.

    Otherwise the set-up program would widen them all, into a copy of twice the size.
    """
    node, order = call.node.args[1], [0, 1, 2]
    assert isinstance(node, fx.Node)
    if packet(node) is aten.permute:
        node, order = node.all_input_nodes[0], cast("list[int]", node.args[1])
    if packet(node) is not aten.mul or len(node.all_input_nodes) != 2:
        return None
    widened, scales = node.all_input_nodes
    if packet(widened) is not aten._to_copy:
        return None
    stored = widened.all_input_nodes[0], scales
    if any(x.op != "placeholder" for x in stored):
        return None
    examples = [call.examples[x] for x in (*stored, widened)]
    if [x.dtype for x in examples] != [torch.int8, *2 * [call.examples[node].dtype]]:
        return None
    if any(x.ndim != 3 or x.shape[order[0]] != call.example(1).shape[0] for x in examples):
        return None
    if 1 not in (examples[1].shape[order[1]], examples[1].shape[order[2]]):
        return None

    def product(rows: Array, groups: Array) -> Array:
        integers, factors = (call.operand(x).permute(order).gather(groups) for x in stored)
        if factors.shape[1] == 1:
            return rows.contract(_BLOCKS, integers.cast(rows.dtype)) * factors.cast("fp32")
        return (rows * factors.permute([0, 2, 1])).contract(_BLOCKS, integers.cast(rows.dtype))

    return product


def _by_blocks(x: Array, product: _Product, ends: Array, block: int, blocks: int) -> Array:
    """Pads each group to whole blocks of rows, and gathers a matrix for each block."""
    rows, last = x.shape[0], ends.size - 1
    starts = shifted(ends, 0, 1)
    block_ends = ((ends - starts + (block - 1)) / block).scan("sum", 0)
    moved = shifted(block_ends, 0, 1) * block - starts  # how far padding moves a group's rows
    owner = _group_of(blocks, block_ends).map("min", last)
    slots = iota(x.graph, [blocks * block], 0).reshape([blocks, block])
    sources = (slots - moved.gather(owner).spread(slots.shape, [0])).map("min", rows - 1)
    y = product(x.gather(sources), owner)
    slot = iota(x.graph, [rows], 0) + moved.gather(_group_of(rows, ends).map("min", last))
    return y.reshape([slots.size, y.shape[2]]).gather(slot.map("min", slots.size - 1))


def _rows_by_group(x: Array, weights: Array, ends: Array, product: _Product | None = None) -> Array:
    """Shapes are static, so some products are wasted either way: this takes the cheaper way."""

    def plain(block: Array, owner: Array) -> Array:
        return block.contract(_BLOCKS, weights.gather(owner))

    rows, groups = x.shape[0], ends.size
    ends = ends.cast("int32")
    group = _group_of(rows, ends)
    block = -(-rows // groups)
    blocks = min(rows, (rows + groups * (block - 1)) // block)
    if blocks * max(block, _ROWS_PER_READ) < groups * max(rows, _ROWS_PER_READ):
        y = _by_blocks(x, product or plain, ends, block, blocks)
    else:
        every = x.contract("mk,gkn->mgn", weights).reshape([rows * groups, weights.shape[2]])
        y = every.gather(iota(x.graph, [rows], 0) * groups + group.map("min", groups - 1))
    return (group < groups).spread(y.shape, [0]).where(y, 0)


def _sums_by_group(a: Array, b: Array, ends: Array) -> Array:
    """A product for each group of the axis that is summed over."""
    inner, groups = b.shape[0], ends.size
    member = _group_of(inner, ends.cast("int32")).eq(iota(a.graph, [groups, inner], 0))
    a = member.reshape([groups, 1, inner]).where(a, 0)
    return a.contract("gmk,gkn->gmn", member.reshape([groups, inner, 1]).where(b, 0))


@lowers(aten._grouped_mm, "transformers.grouped_mm_fallback")
def grouped_mm(
    call: Call,
    a: Array,
    b: Array,
    ends: Array | None = None,
    bias: Array | None = None,
    out_dtype: object = None,
) -> Array:
    require(bias is None, "a grouped product with a bias")
    if ends is None:
        return a.contract("gmk,gkn->gmn", b)
    require(ends.size, "a product of no groups")
    if a.rank == 3:
        return _rows_by_group(b.permute([1, 0]), a.permute([0, 2, 1]), ends).permute([1, 0])
    if b.rank == 3:
        return _rows_by_group(a, b, ends, _from_integers(call))
    return _sums_by_group(a, b, ends)


@lowers("transformers.grouped_mm_fallback_backward")
def grouped_mm_backward(
    call: Call, x: Array, weights: Array, ends: Array, gradient: Array
) -> tuple[Array, Array]:
    require(x.size and ends.size, "a product of no rows or no groups")
    of_x = _rows_by_group(gradient, weights.permute([0, 2, 1]), ends)
    return of_x, _sums_by_group(x.permute([1, 0]), gradient, ends)
