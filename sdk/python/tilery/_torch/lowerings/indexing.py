"""Reads at positions held in tensors. A position out of range is an error when the graph runs."""

import math
from collections.abc import Sequence

from tilery._array import Array, iota, require
from tilery._torch.lowerings.registry import Call, aten, lowers


def _take(x: Array, positions: dict[int, Array], result_axis: int) -> Array:
    """Indexes each axis in `positions`, and puts the positions' own axes at `result_axis`."""
    others = [axis for axis in range(x.rank) if axis not in positions]
    rows = math.prod(x.shape[axis] for axis in positions)
    table = x.permute([*positions, *others]).reshape([rows, *(x.shape[axis] for axis in others)])
    (first_axis, row), *rest = positions.items()
    if rest:  # one position out of range must not pass for a neighbouring row
        valid = _in_range(row, x.shape[first_axis])
        for axis, position in rest:
            valid &= _in_range(position, x.shape[axis])
            row = row.cast("int64") * x.shape[axis] + position.cast("int64")
        row = valid.where(row, -1)
    taken = table.gather(row)
    order = list(range(row.rank, taken.rank))
    order[result_axis:result_axis] = range(row.rank)
    return taken.permute(order)


def _in_range(position: Array, length: int) -> Array:
    return (position >= 0) & (position < length)


@lowers(aten.embedding)
def embedding(call: Call, table: Array, positions: Array, *for_gradients: object) -> Array:
    return table.gather(positions)


@lowers(aten.index_select)
def index_select(call: Call, x: Array, axis: int, positions: Array) -> Array:
    x = x.reshape(x.shape or [1])
    return _take(x, {x.axis(axis): positions}, x.axis(axis)).reshape(call.shape)


@lowers(aten.index.Tensor)
def index(call: Call, x: Array, indices: Sequence[Array | None]) -> Array:
    positions = {}
    for axis, position in enumerate(indices):
        if position is not None:
            require(position.dtype in ("int32", "int64"), "the chip cannot index by a mask")
            positions[axis] = (position < 0).where(position + x.shape[axis], position)
    adjacent = max(positions) - min(positions) + 1 == len(positions)
    return _take(x, positions, min(positions) if adjacent else 0)


@lowers(aten.gather)
def gather(call: Call, x: Array, axis: int, positions: Array, sparse_grad: bool = False) -> Array:
    x, positions = x.reshape(x.shape or [1]), positions.reshape(positions.shape or [1])
    axis = x.axis(axis)
    strides = [math.prod(x.shape[a + 1 :]) for a in range(x.rank)]
    flat = positions * strides[axis]
    for other in range(x.rank):
        if other != axis and positions.shape[other] > 1:
            flat += iota(call.graph, positions.shape, other, positions.dtype) * strides[other]
    flat = _in_range(positions, x.shape[axis]).where(flat, -1)
    return x.reshape([x.size]).gather(flat).reshape(call.shape)
