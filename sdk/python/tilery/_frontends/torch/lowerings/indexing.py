"""Reads at positions held in tensors. A position out of range is an error when the graph runs."""

from collections.abc import Sequence
from typing import Any

from tilery._frontends.torch.aten.progressions import progression
from tilery._frontends.torch.lowerings.registry import Call, aten, lowers
from tilery._ops.array import Array, Index, require
from tilery._ops.layers.indexing import from_end, take, take_along


def with_an_axis(x: Array) -> Array:
    """PyTorch indexes and sorts a tensor with no axes as one with a single element."""
    return x.reshape(x.shape or [1])


def is_mask(index: Array) -> bool:
    return index.dtype in ("bool", "uint8")


def advanced_index(x: Array, indices: Sequence[Array | None]) -> tuple[dict[int, Array], int]:
    """The positions along each indexed axis, and where their own axes go in the result."""
    positions = {}
    for axis, position in enumerate(indices):
        if position is not None:
            require(not is_mask(position), "the chip cannot index by a mask")
            positions[axis] = from_end(position, x.shape[axis])
    adjacent = max(positions) - min(positions) + 1 == len(positions)
    return positions, min(positions) if adjacent else 0


@lowers(aten.embedding)
def embedding(call: Call, table: Array, positions: Array, *for_gradients: object) -> Array:
    return table.gather(positions)


@lowers(aten.index_select)
def index_select(call: Call, x: Array, axis: int, positions: Array) -> Array:
    x = with_an_axis(x)
    return take(x, {x.axis(axis): positions}, x.axis(axis)).reshape(call.shape)


def _as_view(call: Call, x: Array, positions: dict[int, Array], place: int) -> Array | None:
    """Evenly spaced positions need no gather. transformers reads its padding masks so."""
    nodes: Any = call.node.args[1]
    rank = max(position.rank for position in positions.values())
    others = (axis for axis in range(len(call.shape)) if not place <= axis < place + rank)
    index = []
    for axis, length in enumerate(x.shape):
        if axis not in positions:
            index.append(Index({next(others): 1}))
            continue
        known, shape = progression(nodes[axis], call.examples), positions[axis].shape
        along = [a for a, n in enumerate(shape, place + rank - len(shape)) if n > 1]
        if not known or len(along) > 1 or not all(0 <= known[end] < length for end in (0, -1)):
            return None
        index.append(Index(dict.fromkeys(along, known.step), known.start))
    return x.view(call.shape, index)


@lowers(aten.index.Tensor)
def index(call: Call, x: Array, indices: Sequence[Array | None]) -> Array:
    positions, place = advanced_index(x, indices)
    return _as_view(call, x, positions, place) or take(x, positions, place)


def row_positions(call: Call, x: Array, axis: int, positions: Array) -> Array:
    """Of a gather or a scatter, less the last axes where they repeat along whole rows of `x`."""
    if not positions.size:
        return positions
    strides = call.example(2).stride()
    for last in range(len(strides) - 1, axis, -1):
        if strides[last] or positions.shape[last] != x.shape[last]:
            break
        positions = positions.slice(last, 0, 1).reshape(positions.shape[:last])
    return positions


@lowers(aten.gather)
def gather(call: Call, x: Array, axis: int, positions: Array, sparse_grad: bool = False) -> Array:
    x, axis = with_an_axis(x), x.axis(axis)
    rows = row_positions(call, x, axis, with_an_axis(positions))
    return take_along(x, axis, rows).reshape(call.shape)


@lowers(aten.take)
def take_flat(call: Call, x: Array, positions: Array) -> Array:
    return x.reshape([x.size]).gather(from_end(positions, x.size))
