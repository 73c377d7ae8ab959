"""Grouped matrix products, with which a mixture of experts applies each expert to its own rows.

`ends` holds where each group stops. Rows past the last end belong to no group, and give zeros.
"""

from tilery._array import Array, iota, require
from tilery._layers.indexing import shifted
from tilery._torch.lowerings.registry import Call, aten, lowers

# About how many rows a chip multiplies by a matrix in the time it takes to read that matrix.
_ROWS_PER_READ = 128


def _group_of(count: int, ends: Array) -> Array:
    places = iota(ends.graph, [count, ends.size], 0)
    return (places >= ends).cast("int32").reduce("sum", [1])


def _by_blocks(x: Array, weights: Array, ends: Array, block: int, blocks: int) -> Array:
    """Pads each group to whole blocks of rows, and gathers a matrix for each block."""
    rows, last = x.shape[0], ends.size - 1
    starts = shifted(ends, 0, 1)
    block_ends = ((ends - starts + (block - 1)) / block).scan("sum", 0)
    moved = shifted(block_ends, 0, 1) * block - starts  # how far padding moves a group's rows
    owner = _group_of(blocks, block_ends).map("min", last)
    slots = iota(x.graph, [blocks * block], 0).reshape([blocks, block])
    sources = (slots - moved.gather(owner).spread(slots.shape, [0])).map("min", rows - 1)
    y = x.gather(sources).contract("bmk,bkn->bmn", weights.gather(owner))
    slot = iota(x.graph, [rows], 0) + moved.gather(_group_of(rows, ends).map("min", last))
    return y.reshape([slots.size, y.shape[2]]).gather(slot.map("min", slots.size - 1))


def _rows_by_group(x: Array, weights: Array, ends: Array) -> Array:
    """Shapes are static, so some products are wasted either way: this takes the cheaper way."""
    rows, groups = x.shape[0], ends.size
    ends = ends.cast("int32")
    group = _group_of(rows, ends)
    block = -(-rows // groups)
    blocks = min(rows, (rows + groups * (block - 1)) // block)
    # Gathering a matrix reads it and writes it before the product reads it again.
    gathering = blocks * (2 * _ROWS_PER_READ + max(block, _ROWS_PER_READ))
    if gathering < groups * max(rows, _ROWS_PER_READ):
        y = _by_blocks(x, weights, ends, block, blocks)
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
    return _rows_by_group(a, b, ends) if b.rank == 3 else _sums_by_group(a, b, ends)


@lowers("transformers.grouped_mm_fallback_backward")
def grouped_mm_backward(
    call: Call, x: Array, weights: Array, ends: Array, gradient: Array
) -> tuple[Array, Array]:
    require(x.size and ends.size, "a product of no rows or no groups")
    of_x = _rows_by_group(gradient, weights.permute([0, 2, 1]), ends)
    return of_x, _sums_by_group(x.permute([1, 0]), gradient, ends)
