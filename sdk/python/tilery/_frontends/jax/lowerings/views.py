"""Rearranging, joining, splitting and padding."""

import itertools
from collections.abc import Sequence

from tilery._frontends.jax.lowerings.registry import Call, Ints, lowers
from tilery._ops.array import Array, Index, Number, concatenate, constant, iota


@lowers("iota")
def iota_(call: Call, *, dimension: int) -> Array:
    return iota(call.graph, call.shape, dimension)


@lowers("empty", "empty2")
def empty(call: Call) -> Array:
    return constant(call.graph, 0, "int32")


@lowers("broadcast_in_dim", moves=True)
def broadcast_in_dim(call: Call, x: Array, *, broadcast_dimensions: Ints) -> Array:
    axes = zip(broadcast_dimensions, x.shape, strict=True)
    return x.view(call.shape, [Index({axis: int(length != 1)}) for axis, length in axes])


@lowers("reshape", "squeeze", moves=True)
def reshape(call: Call, x: Array, *, dimensions: Ints | None) -> Array:
    transposes = call.node.name == "reshape" and dimensions is not None
    return (x.permute(dimensions or ()) if transposes else x).reshape(call.shape)


@lowers("transpose", moves=True)
def transpose(call: Call, x: Array, *, permutation: Ints) -> Array:
    return x.permute(permutation)


@lowers("slice", moves=True)
def slice_(call: Call, x: Array, *, start_indices: Ints, strides: Ints | None) -> Array:
    steps = strides or [1] * x.rank
    return x.view(call.shape, [Index({a: steps[a]}, at) for a, at in enumerate(start_indices)])


def flipped(x: Array, axes: Ints) -> Array:
    return x.flip(axes) if axes else x


@lowers("rev", moves=True)
def rev(call: Call, x: Array, *, dimensions: Ints) -> Array:
    return flipped(x, dimensions)


@lowers("tile", moves=True)
def tile(call: Call, x: Array, *, reps: Ints) -> Array:
    for axis, count in enumerate(reps):
        before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
        if count != 1:
            copies = x.unreduce([*before, count, length, *after], [axis])
            x = copies.reshape([*before, count * length, *after])
    return x


@lowers("concatenate", moves=True)
def concatenate_(call: Call, *parts: Array, dimension: int) -> Array:
    return concatenate(parts, dimension)


@lowers("stack", moves=True)
def stack(call: Call, *parts: Array, axis: int) -> Array:
    return concatenate([x.reshape([*x.shape[:axis], 1, *x.shape[axis:]]) for x in parts], axis)


@lowers("split", moves=True)
def split(call: Call, x: Array, *, sizes: Ints, axis: int) -> list[Array]:
    ends = itertools.accumulate(sizes)
    return [x.slice(axis, end - size, size) for end, size in zip(ends, sizes, strict=True)]


@lowers("unstack", moves=True)
def unstack(call: Call, x: Array, *, axis: int) -> list[Array]:
    return [x.slice(axis, i, 1).reshape(call.shape) for i in range(x.shape[axis])]


def dilated(x: Array, steps: Ints, fill: Number) -> Array:
    """Follows each element with `step - 1` fills along each axis."""
    for axis, step in enumerate(steps):
        before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
        if step != 1:
            x = x.reshape([*before, length, 1, *after])
            index = [Index({a: 1}) for a in range(x.rank)]
            x = x.view([*before, length, step, *after], index, fill)
            x = x.reshape([*before, length * step, *after])
    return x


def placed(x: Array, offsets: Ints, shape: Ints, fill: Number) -> Array:
    """`x` at `offsets`, which may be negative, in an array that is otherwise `fill`."""
    if not x.size:
        return constant(x.graph, fill, x.dtype, shape)
    return x.view(shape, [Index({a: 1}, -offset) for a, offset in enumerate(offsets)], fill)


@lowers("pad", moves=True)
def pad(call: Call, x: Array, fill: Array, *, padding_config: Sequence[Ints]) -> Array:
    offsets = [low for low, _, _ in padding_config]
    steps = [interior + 1 for _, _, interior in padding_config]

    def padded(inner: Array, number: Number) -> Array:
        return placed(dilated(inner, steps, number), offsets, call.shape, number)

    if (known := call.number(1)) is not None:
        return padded(x, known)
    return padded(constant(call.graph, True, "bool", x.shape), False).where(padded(x, 0), fill)
