"""Writes at positions held in tensors. A position out of range is an error when the graph runs."""

import math
from collections.abc import Callable, Sequence

from tilery._frontends.torch.lowerings.indexing import (
    advanced_index,
    is_mask,
    row_positions,
    with_an_axis,
)
from tilery._frontends.torch.lowerings.registry import Call, aten, lowers
from tilery._ops.array import Array, Number, Operand, constant, require
from tilery._ops.layers.indexing import from_end, put, put_along, scatter_combining, take

_OPERATIONS: dict[str | None, str] = {
    None: "set",
    "add": "add",
    "sum": "add",
    "mean": "add",
    "multiply": "mul",
    "prod": "mul",
    "amax": "max",
    "amin": "min",
}


def _reduce_into(
    x: Array,
    updates: Array,
    write: Callable[[Array, Array, str], Array],
    reduction: str | None,
    include_self: bool,
) -> Array:
    """`write(target, updates, operation)` does the scatter."""
    operation = _OPERATIONS[reduction]
    if reduction is None:
        return write(x, updates, operation)
    if x.is_float:
        x, updates = x.cast("fp32"), updates.cast("fp32")
    if not include_self:
        # An extreme is not changed by meeting one of its own candidates first.
        start = {"add": 0, "mul": 1}.get(operation)
        first = updates if start is None else constant(x.graph, start, x.dtype, updates.shape)
        x = write(x, first, "set")
    x = write(x, updates, operation)
    if reduction != "mean":
        return x
    require(x.dtype != "bool", "a mean in bool")
    counts = constant(x.graph, int(include_self), "int32", x.shape)
    counts = write(counts, constant(x.graph, 1, "int32", updates.shape), "add").map("max", 1)
    if x.is_float:
        return x / counts.cast("fp32")
    x, counts = x.cast("int64"), counts.cast("int64")
    return x / counts - (x.map("rem", counts) < 0).cast("int64")  # rounded down


@lowers(aten.scatter, aten.scatter_reduce)
def scatter(
    call: Call,
    x: Array,
    axis: int,
    positions: Array,
    source: Operand,
    reduce: str | None = None,
    include_self: bool = True,
) -> Array:
    if not positions.size:
        return x
    x, positions = with_an_axis(x), with_an_axis(positions)
    if isinstance(source, Array):
        updates = with_an_axis(source)
        for a, length in enumerate(positions.shape):
            updates = updates.slice(a, 0, length)
    else:
        updates = constant(call.graph, source, x.dtype, positions.shape)
    rows = row_positions(call, x, x.axis(axis), positions)

    def write(target: Array, values: Array, operation: str) -> Array:
        return put_along(target, x.axis(axis), rows, values, operation)

    return _reduce_into(x, updates, write, reduce, include_self).reshape(call.shape)


@lowers(aten.scatter_add)
def scatter_add(call: Call, x: Array, axis: int, positions: Array, source: Array) -> Array:
    return scatter(call, x, axis, positions, source, "add")


@lowers(aten.index_reduce, aten.index_copy)
def index_reduce(
    call: Call,
    x: Array,
    axis: int,
    positions: Array,
    source: Array,
    reduce: str | None = None,
    include_self: bool = True,
) -> Array:
    x, positions = with_an_axis(x), with_an_axis(positions)
    axis = x.axis(axis)

    def write(target: Array, values: Array, operation: str) -> Array:
        return put(target, {axis: positions}, axis, values, operation)

    return _reduce_into(x, source, write, reduce, include_self).reshape(call.shape)


@lowers(aten.index_add)
def index_add(
    call: Call, x: Array, axis: int, positions: Array, source: Array, alpha: Number = 1
) -> Array:
    if alpha != 1:
        require(x.dtype != "bool", "a scaled sum in bool")
        source = call.promote(source) * alpha
    return index_reduce(call, x, axis, positions, source, "add")


@lowers(aten.index_fill)
def index_fill(call: Call, x: Array, axis: int, positions: Array, value: Operand) -> Array:
    positions = from_end(positions, with_an_axis(x).shape[axis])
    return index_reduce(call, x, axis, positions, call.convert(value, x.dtype))


def _ranks(mask: Array) -> tuple[Array, Array]:
    """How many set elements precede each, in row-major order, and how many there are in all."""
    flags = mask.reshape([mask.size]).cast("int32")
    return (flags.scan("sum", 0) - flags).reshape(mask.shape), flags.reduce("sum", [0])


def _put_by_mask(x: Array, axis: int, mask: Array, values: Array, accumulate: bool) -> Array:
    """The mask covers axes from `axis` on, for which `values` has a single axis."""
    before, after = x.shape[:axis], x.shape[axis + mask.rank :]
    rank = len(before) + 1 + len(after)
    values = values.reshape(([1] * rank + list(values.shape))[-rank:])
    count = values.shape[axis]
    require(count, "no values to put")
    if count == 1:
        values = values.reshape([*values.shape[:axis], *[1] * mask.rank, *values.shape[axis + 1 :]])
    else:
        ranks, total = _ranks(mask)
        values = take(values, {axis: total.eq(count).where(mask.where(ranks, 0), -1)}, axis)
    if accumulate:
        values = x | values if x.dtype == "bool" else x + values
    return mask.spread(x.shape, range(axis, axis + mask.rank)).where(values, x)


@lowers(aten.index_put, aten._unsafe_index_put)
def index_put(
    call: Call, x: Array, indices: Sequence[Array | None], values: Array, accumulate: bool = False
) -> Array:
    values = values.cast(x.dtype)
    (axis, first), *rest = ((a, index) for a, index in enumerate(indices) if index is not None)
    if is_mask(first) and not rest:
        return _put_by_mask(x, axis, first.cast("bool"), values, accumulate)
    return put(x, *advanced_index(x, indices), values, "add" if accumulate else "set")


@lowers(aten.put)
def put_flat(
    call: Call, x: Array, positions: Array, source: Array, accumulate: bool = False
) -> Array:
    rows, updates = from_end(positions, x.size), source.reshape(positions.shape)
    flat = scatter_combining(x.reshape([x.size]), rows, updates, "add" if accumulate else "set")
    return flat.reshape(x.shape)


@lowers(aten.embedding_renorm)
def embedding_renorm(call: Call, table: Array, rows: Array, limit: float, order: float) -> Array:
    """Scales down those of the rows whose norm is over the limit."""
    rows = from_end(rows.reshape([rows.size]), table.shape[0])
    values = table.gather(rows).cast("fp32")
    require(0 < order < math.inf, "a norm whose order is not positive and finite")
    norm = abs(values).map("pow", order).reduce("sum", [1]).map("pow", 1 / order)
    scale = (norm > limit).where(limit / (norm + 1e-7), 1).unreduce(values.shape, [1])
    return scatter_combining(table, rows, (values * scale).cast(table.dtype), "set")


@lowers(aten.masked_scatter)
def masked_scatter(call: Call, x: Array, mask: Array, source: Array) -> Array:
    require(source.size, "no values to put")
    mask = mask.broadcast(call.shape)
    taken = source.reshape([source.size]).gather(mask.where(_ranks(mask)[0], 0))
    return mask.where(taken, x)


@lowers(aten.masked_scatter_backward)
def masked_scatter_backward(
    call: Call, gradient: Array, mask: Array, shape: Sequence[int]
) -> Array:
    mask, size = mask.broadcast(gradient.shape), math.prod(shape)
    zeros = constant(call.graph, 0, gradient.dtype, [size + 1])  # the last takes what is unset
    rows = mask.where(_ranks(mask)[0], size)
    return scatter_combining(zeros, rows, gradient, "set").slice(0, 0, size).reshape(shape)
