"""Tensors made from nothing, copies and conversions."""

import math
from collections.abc import Sequence

from tilery._frontends.torch.lowerings.pointwise import scaled
from tilery._frontends.torch.lowerings.registry import Call, aten, lowers, prims
from tilery._ops.array import FLOATS, Array, Number, Operand, concatenate, constant, iota, require


@lowers(aten.scalar_tensor)
def fill(call: Call, value: Operand) -> Array:
    if isinstance(value, Array):
        return value.cast(call.dtype).broadcast(call.shape)
    if call.dtype == "bool":
        value = bool(value)
    elif isinstance(value, float) and math.isfinite(value) and call.dtype not in FLOATS:
        value = int(value)
    return constant(call.graph, value, call.dtype, call.shape)


lowers(aten.full, aten.full_like)(lambda call, shape, value: fill(call, value))
lowers(aten.copy)(lambda call, destination, source, non_blocking=False: fill(call, source))
lowers(prims.convert_element_type)(lambda call, x, dtype: x)
lowers(aten.clone, aten.conj_physical, aten.detach_copy, aten.lift_fresh_copy)(lambda call, x: x)
# Beside a tensor with no axes, `vmap` converts a Python number as if that were one too.
lowers(aten._to_copy)(lambda call, x: x if isinstance(x, Array) else fill(call, x))


@lowers(aten.empty.memory_format, aten.empty_strided, aten.empty_permuted)
def empty(call: Call, shape: Sequence[int], layout: Sequence[int] = ()) -> Array:
    return fill(call, 0)


lowers(aten.new_empty_strided)(lambda call, like, shape, strides: fill(call, 0))
lowers(aten._new_zeros_with_same_feature_meta)(lambda call, *like, **_: fill(call, 0))  # a tangent


def _progression(call: Call, start: Number, step: Number) -> Array:
    whole = isinstance(start, int) and isinstance(step, int)
    require(whole or call.dtype in FLOATS, "fractional steps in an integer type")
    x = scaled(call.promote(iota(call.graph, call.shape, 0)), step)
    return x if start == 0 else x + start


@lowers(aten.arange.start_step)
def arange(call: Call, start: Number, end: Number, step: Number = 1) -> Array:
    return _progression(call, start, step)


@lowers(prims.iota)
def steps(call: Call, length: int, *, start: int, step: int, requires_grad: bool) -> Array:
    return _progression(call, start, step)


def _phase(call: Call, length: int, periodic: bool) -> Array:
    """How far along a window each point is. A lone point is at its peak."""
    if length == 1:
        return constant(call.graph, 0.5, "fp32", [1])
    return call.promote(iota(call.graph, [length], 0)) / (length if periodic else length - 1)


@lowers(aten.bartlett_window)
def bartlett_window(call: Call, length: int, periodic: bool = True) -> Array:
    return 1 - abs(_phase(call, length, periodic) * 2 - 1)


@lowers(aten.blackman_window)
def blackman_window(call: Call, length: int, periodic: bool = True) -> Array:
    angle = _phase(call, length, periodic) * math.tau
    return (angle * 2).map("cos") * 0.08 - angle.map("cos") * 0.5 + 0.42


@lowers(aten.hamming_window)
def hamming_window(
    call: Call, length: int, periodic: bool = True, alpha: float = 0.54, beta: float = 0.46
) -> Array:
    if length == 1:
        return fill(call, 1)
    return alpha - (_phase(call, length, periodic) * math.tau).map("cos") * beta


def triangle_positions(
    call: Call, rows: int, columns: int, offset: int, is_upper: bool
) -> tuple[Array, Array]:
    """The row and the column of each element of a triangle. The result has as many columns."""
    count = call.shape[-1]
    edge = iota(call.graph, [rows], 0) + max(-rows, min(offset + (not is_upper), columns))
    edge = edge.map("max", 0).map("min", columns)
    lengths = columns - edge if is_upper else edge
    ends = lengths.scan("sum", 0)
    ones = constant(call.graph, 1, "int32", [rows])
    ending = constant(call.graph, 0, "int32", [count + 1]).scatter(ends, ones, "add")
    row = ending.slice(0, 0, count).scan("sum", 0)
    origins = ends - (columns if is_upper else lengths)
    return row, iota(call.graph, [count], 0) - origins.gather(row)


@lowers(aten.tril_indices, aten.triu_indices)
def triangle_indices(call: Call, rows: int, columns: int, offset: int = 0) -> Array:
    is_upper = call.node.target is aten.triu_indices.default
    positions = triangle_positions(call, rows, columns, offset, is_upper)
    return concatenate([each.reshape([1, each.size]) for each in positions], 0)
