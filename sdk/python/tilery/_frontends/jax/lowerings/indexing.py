"""Reading and writing blocks at positions held in arrays.

Out of range, JAX moves a block back inside, fills it or drops it; it never fails.
"""

import math
from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
from jax import lax

from tilery._frontends.jax.dtypes import chip_number, is_key
from tilery._frontends.jax.lowerings.conversions import as_position
from tilery._frontends.jax.lowerings.registry import Call, Ints, identity, lowers
from tilery._frontends.jax.lowerings.views import placed
from tilery._ops.array import Array, Number, constant, iota, require
from tilery._ops.layers.indexing import scatter_combining

_Mode = lax.GatherScatterMode


class _Blocks:
    """A block of `sizes` elements of `x` for each place in a batch, as rows of a table.

    `starts` has the blocks' first positions along some axes; along the others it is 0.
    `batching` pairs axes of `x` with the axes of the batch whose position they take.
    """

    def __init__(
        self,
        x: Array,
        sizes: Ints,
        batch: Ints,
        starts: Mapping[int, Array],
        batching: Mapping[int, int],
    ) -> None:
        whole = [a for a in range(x.rank) if sizes[a] == x.shape[a] and a not in batching]
        indexed = [a for a in range(x.rank) if a not in whole]
        self._x, self._sizes, self._batch, self._order = x, sizes, batch, [*indexed, *whole]
        self._row_shape = [x.shape[a] for a in whole]
        count = math.prod(x.shape[a] for a in indexed)
        require(0 < count < 2**31, f"indexing among {count} rows")
        self.table = x.permute(self._order).reshape([count, *self._row_shape])

        self.inside = constant(x.graph, True, "bool", batch)
        for axis, start in starts.items():
            self.inside &= (start >= 0) & (start <= x.shape[axis] - sizes[axis])

        spanning = [a for a in indexed if sizes[a] != 1]
        shape = [*batch, *(sizes[a] for a in spanning)]
        terms = []
        for place, axis in enumerate(indexed):
            along = []
            if axis in starts:
                start = starts[axis].map("max", 0).map("min", x.shape[axis] - sizes[axis])
                along.append(start.cast("int32").spread(shape, range(len(batch))))
            if axis in batching:
                along.append(iota(x.graph, shape, batching[axis]))
            if axis in spanning:
                along.append(iota(x.graph, shape, len(batch) + spanning.index(axis)))
            stride = math.prod(x.shape[a] for a in indexed[place + 1 :])
            terms += [term if stride == 1 else term * stride for term in along]
        self.rows = sum(terms[1:], terms[0]) if terms else constant(x.graph, 0, "int32", shape)

    def per_block(self, flags: Array, shape: Ints) -> Array:
        return flags.spread(shape, range(len(self._batch)))

    def read(self) -> Array:
        """Of shape `[*batch, *sizes]` but for axes of one element. Blocks are moved inside."""
        taken, first = self.table.gather(self.rows), len(self._batch)
        kept = [a for a in self._order if self._sizes[a] != 1]
        taken = taken.reshape([*self._batch, *(self._sizes[a] for a in kept)])
        return taken.permute([*range(first), *(first + kept.index(a) for a in sorted(kept))])

    def as_rows(self, blocks: Array) -> Array:
        """The inverse of what `read` does after gathering."""
        first, kept = len(self._batch), [a for a in self._order if self._sizes[a] != 1]
        blocks = blocks.reshape([*self._batch, *(self._sizes[a] for a in sorted(kept))])
        blocks = blocks.permute([*range(first), *(first + sorted(kept).index(a) for a in kept)])
        return blocks.reshape([*self.rows.shape, *self._row_shape])

    def restore(self, table: Array) -> Array:
        permuted = table.reshape([self._x.shape[a] for a in self._order])
        return permuted.permute([self._order.index(a) for a in range(self._x.rank)])


def _starts(call: Call, indices: Array, axes: Ints) -> dict[int, Array]:
    indices, last = as_position(indices, call.operand_dtype(1)), indices.rank - 1
    return {a: indices.slice(last, i, 1).reshape(indices.shape[:-1]) for i, a in enumerate(axes)}


def _gather_fill(call: Call, fill_value: Any) -> Number:
    require(not is_key(call.dtype), "filling with a random key")
    if fill_value is not None:
        return chip_number(fill_value, call.dtype)
    if jnp.issubdtype(call.dtype, jnp.integer):
        limits = jnp.iinfo(call.dtype)
        return chip_number(limits.min or limits.max, call.dtype)
    return True if call.dtype == jnp.bool else math.nan


@lowers("gather", moves=True)
def gather(
    call: Call,
    x: Array,
    indices: Array,
    *,
    dimension_numbers: Any,
    slice_sizes: Ints,
    mode: Any,
    fill_value: Any,
) -> Array:
    numbers, batch = dimension_numbers, indices.shape[:-1]
    batching = zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims, strict=True)
    starts = _starts(call, indices, numbers.start_index_map)
    blocks = _Blocks(x, slice_sizes, batch, starts, dict(batching))
    taken = blocks.read()
    if mode not in (_Mode.CLIP, _Mode.PROMISE_IN_BOUNDS):
        require(mode == _Mode.FILL_OR_DROP, f"the mode {mode.name}")
        fill = _gather_fill(call, fill_value)
        taken = blocks.per_block(blocks.inside, taken.shape).where(taken, fill)
    axes = range(len(call.shape))
    order = [*(a for a in axes if a not in numbers.offset_dims), *numbers.offset_dims]
    return taken.reshape([call.shape[a] for a in order]).permute([order.index(a) for a in axes])


@lowers(
    "scatter", "scatter-add", "scatter-sub", "scatter-mul", "scatter-min", "scatter-max", moves=True
)
def scatter(
    call: Call,
    x: Array,
    indices: Array,
    updates: Array,
    *,
    dimension_numbers: Any,
    mode: Any,
    update_jaxpr: Any,
) -> Array:
    operation = call.node.name.partition("-")[2] or "set"
    require(operation != "set" or update_jaxpr is None, "a combining function of its own")
    if not updates.size:
        return x
    numbers, window = dimension_numbers, dimension_numbers.update_window_dims
    lengths = iter(updates.shape[a] for a in window)
    single = (*numbers.inserted_window_dims, *numbers.operand_batching_dims)
    sizes = [1 if axis in single else next(lengths) for axis in range(x.rank)]
    updates = updates.permute([*(a for a in range(updates.rank) if a not in window), *window])
    if operation == "sub":
        operation, updates = "add", -updates
    if x.dtype == "bool" and operation != "set":
        operation = {"add": "max", "mul": "min"}.get(operation, operation)
    if operation in ("min", "max"):
        x, updates = call.ordered(x), call.ordered(updates)

    pairs = zip(numbers.operand_batching_dims, numbers.scatter_indices_batching_dims, strict=True)
    starts = _starts(call, indices, numbers.scatter_dims_to_operand_dims)
    blocks = _Blocks(x, sizes, indices.shape[:-1], starts, dict(pairs))
    table, rows, updates = blocks.table, blocks.rows, blocks.as_rows(updates)
    if mode != _Mode.CLIP and operation == "set":
        rows, updates = _only(blocks.per_block(blocks.inside, rows.shape), table, rows, updates)
    elif mode != _Mode.CLIP:
        neutral = {"add": -0.0 if x.is_float else 0, "mul": 1}.get(operation)
        nothing = identity(x, operation) if neutral is None else neutral
        updates = blocks.per_block(blocks.inside, updates.shape).where(updates, nothing)
    result = blocks.restore(scatter_combining(table, rows, updates, operation).cast(x.dtype))
    return call.ordered(result) if operation in ("min", "max") else result


def _only(kept: Array, table: Array, rows: Array, updates: Array) -> tuple[Array, Array]:
    """Each write that is not `kept` repeats the last that is or, if none is, changes nothing."""
    count = rows.size
    kept, own = kept.reshape([count]), iota(rows.graph, [count], 0)
    chosen = kept.where(own, kept.where(own, 0).reduce("max", [0]))
    rows = rows.reshape([count]).gather(chosen)
    updates = updates.reshape([count, *table.shape[1:]]).gather(chosen)
    return rows, kept.reduce("max", [0]).where(updates, table.gather(rows))


def _known_starts(call: Call, x: Array, sizes: Ints) -> list[int | None]:
    """Of a block whose starts are the last operands: those that are known, moved inside."""
    starts = call.node.inputs[len(call.node.inputs) - x.rank :]
    return [
        min(max(int(start.known), 0), n - size) if start.is_number else 0 if n == size else None
        for start, n, size in zip(starts, x.shape, sizes, strict=True)
    ]


def _block(call: Call, x: Array, sizes: Ints, starts: Mapping[int, Array]) -> _Blocks:
    dtype = call.operand_dtype(-1)
    return _Blocks(x, sizes, (), {a: as_position(at, dtype) for a, at in starts.items()}, {})


@lowers("dynamic_slice", moves=True)
def dynamic_slice(call: Call, x: Array, *starts: Array, slice_sizes: Ints) -> Array:
    varying = {}
    for axis, start in enumerate(_known_starts(call, x, slice_sizes)):
        if start is None:
            varying[axis] = starts[axis]
        else:
            x = x.slice(axis, start, slice_sizes[axis])
    return _block(call, x, slice_sizes, varying).read().reshape(call.shape) if varying else x


@lowers("dynamic_update_slice", moves=True)
def dynamic_update_slice(call: Call, x: Array, update: Array, *starts: Array) -> Array:
    if not update.size:
        return x
    known = [start for start in _known_starts(call, x, update.shape) if start is not None]
    if len(known) == x.rank:
        covered = placed(constant(call.graph, True, "bool", update.shape), known, x.shape, False)
        return covered.where(placed(update, known, x.shape, 0), x)
    block = _block(call, x, update.shape, dict(enumerate(starts)))
    return block.restore(block.table.scatter(block.rows, block.as_rows(update), "set"))
