"""Reads and writes at positions held in arrays.

A position out of range, or negative, is an error when the graph runs.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence

from tilery._ops.array import Array, iota
from tilery._ops.math.floats import ldexp, split_exponent
from tilery._ops.math.folds import shifted
from tilery._ops.math.products import SAFE_DOUBLINGS


def in_range(position: Array, length: int) -> Array:
    return (position >= 0) & (position < length)


def from_end(position: Array, length: int) -> Array:
    """Counts a negative position from the end."""
    return (position < 0).where(position + length, position)


def checked(x: Array, valid: Array) -> Array:
    """`x`, whose use is an index error unless `valid` holds everywhere."""
    if not valid.size:
        return x
    return x.reshape([1, *x.shape]).gather(valid.reduce("min", range(valid.rank)).cast("int32") - 1)


def first_extreme(operation: str, x: Array, axis: int) -> tuple[Array, Array]:
    """The "max" or the "min" along an axis, and the first position of it or of a NaN."""
    best = x.reduce(operation, [axis])
    is_best = x.eq(best.unreduce(x.shape, [axis]))
    if x.is_float:
        is_best |= x.is_nan()
    return best, is_best.where(iota(x.graph, x.shape, axis), x.shape[axis]).reduce("min", [axis])


def take(x: Array, positions: Mapping[int, Array], result_axis: int) -> Array:
    """Indexes each axis in `positions`, and puts the positions' own axes at `result_axis`."""
    table, rows = _as_table(x, positions)
    taken = table.gather(rows)
    order = list(range(rows.rank, taken.rank))
    order[result_axis:result_axis] = range(rows.rank)
    return taken.permute(order)


def put(
    x: Array, positions: Mapping[int, Array], result_axis: int, updates: Array, operation: str
) -> Array:
    """Combines `updates`, broadcast, into the elements that `take` would read."""
    table, rows = _as_table(x, positions)
    shape = list(table.shape[1:])
    shape[result_axis:result_axis] = rows.shape
    own = range(result_axis, result_axis + rows.rank)
    extra = max(updates.rank - len(shape), 0)  # leading axes of one element
    updates = updates.reshape(updates.shape[extra:]).broadcast(shape)
    if operation == "set" and list(positions) == [result_axis] and updates.size:
        return x.scatter(rows, updates, axis=result_axis)  # which can be done in place
    updates = updates.permute([*own, *(a for a in range(len(shape)) if a not in own)])
    order = _indexed_first(x, positions)
    result = scatter_combining(table, rows, updates, operation).reshape([x.shape[a] for a in order])
    return result.permute([order.index(axis) for axis in range(x.rank)])


def take_along(x: Array, axis: int, positions: Array) -> Array:
    """`result[i, j, k] = x[i, positions[i, j, k], k]`, for axis 1.

    The last axes of `x` are taken whole if `positions` lacks them.
    """
    table, rows = _as_table_along(x, axis, positions)
    return table.gather(rows)


def put_along(x: Array, axis: int, positions: Array, updates: Array, operation: str) -> Array:
    """Combines `updates` into the elements that `take_along` would read."""
    table, rows = _as_table_along(x, axis, positions)
    return scatter_combining(table, rows, updates, operation).reshape(x.shape)


def scatter_combining(target: Array, rows: Array, updates: Array, operation: str) -> Array:
    """`Array.scatter`, with the operations "mul", "max" and "min" as well as "set" and "add"."""
    if not updates.size:
        return target
    if target.dtype == "bool":
        operation = {"add": "max", "mul": "min"}.get(operation, operation)
    if operation in ("set", "add"):
        return target.scatter(rows, updates, operation)
    # Sorting brings a row's updates together. The last of them then gathers in the rest, by
    # doubling, and is the one that the scatter keeps.
    rows = rows.reshape([rows.size])
    order = rows.sort(0)
    rows, updates = rows.gather(order), updates.reshape([rows.size, *target.shape[1:]])
    totals = updates.gather(order)
    if operation == "mul" and target.is_float:
        return _scatter_product(target, rows, totals)
    if operation == "mul" and target.dtype == "int64":  # no overflow on the way to a zero
        zeros = target.eq(0).cast("int32").scatter(rows, totals.eq(0).cast("int32"), "add")
        totals = (zeros.gather(rows) > 0).where(0, totals)
    for distance, same in _doublings(rows, totals.shape):
        totals = same.where(totals.map(operation, shifted(totals, 0, distance)), totals)
    return target.scatter(rows, target.gather(rows).map(operation, totals), "set")


def _doublings(rows: Array, shape: Sequence[int]) -> Iterator[tuple[int, Array]]:
    """Each distance, and whether the update that far back is for the same one of sorted `rows`."""
    for power in range((rows.size - 1).bit_length()):
        yield 2**power, rows.eq(shifted(rows, 0, 2**power, -1)).spread(shape, [0])


def _scatter_product(target: Array, rows: Array, factors: Array) -> Array:
    """Exponents are added apart, so that only a result can overflow. `rows` are sorted."""
    totals, exponents = split_exponent(factors.cast("fp32"))
    for step, (distance, same) in enumerate(_doublings(rows, totals.shape), 1):
        totals = same.where(totals * shifted(totals, 0, distance), totals)
        exponents = same.where(exponents + shifted(exponents, 0, distance), exponents)
        if step % SAFE_DOUBLINGS == 0:
            totals, carried = split_exponent(totals)
            exponents += carried
    own, exponent = split_exponent(target.gather(rows).cast("fp32"))
    return target.scatter(rows, ldexp(own * totals, exponent + exponents).cast(target.dtype), "set")


def _indexed_first(x: Array, positions: Mapping[int, Array]) -> list[int]:
    return [*positions, *(axis for axis in range(x.rank) if axis not in positions)]


def _as_table(x: Array, positions: Mapping[int, Array]) -> tuple[Array, Array]:
    """`x` with the indexed axes merged into its first, and the positions along that."""
    table = x.permute(_indexed_first(x, positions))
    count = len(positions)
    table = table.reshape([math.prod(table.shape[:count]), *table.shape[count:]])
    (first_axis, rows), *rest = positions.items()
    if rest:  # one position out of range must not pass for a neighbouring row
        valid = in_range(rows, x.shape[first_axis])
        rows = valid.where(rows, 0).cast("int64")
        for axis, position in rest:
            inside = in_range(position, x.shape[axis])
            valid &= inside
            rows = rows * x.shape[axis] + inside.where(position, 0).cast("int64")
        rows = valid.where(rows, -1)
    return table, rows


def _as_table_along(x: Array, axis: int, positions: Array) -> tuple[Array, Array]:
    """`x` with the axes of `positions` merged into its first, and the positions along that."""
    shape = x.shape[: max(positions.rank, 1)]  # a vector takes positions of any rank
    table = x.reshape([math.prod(shape), *x.shape[len(shape) :]])
    if len(shape) == 1:
        return table, positions
    strides = [math.prod(shape[a + 1 :]) for a in range(len(shape))]
    valid = in_range(positions, shape[axis])
    flat = valid.where(positions, 0) * strides[axis]
    for other, length in enumerate(positions.shape):
        if other != axis and length > 1:
            flat += iota(flat.graph, flat.shape, other, flat.dtype) * strides[other]
    return table, valid.where(flat, -1)
