"""Tensors made from nothing, copies and conversions."""

from collections.abc import Sequence

from tilery._array import FLOATS, Array, Number, Operand, constant, iota, require
from tilery._torch.lowerings.registry import Call, aten, lowers, prims


@lowers(aten.scalar_tensor)
def fill(call: Call, value: Operand) -> Array:
    if isinstance(value, Array):
        return value.cast(call.dtype).broadcast(call.shape)
    return constant(call.graph, value, call.dtype, call.shape)


lowers(aten.full, aten.full_like)(lambda call, shape, value: fill(call, value))
lowers(aten.copy)(lambda call, destination, source, non_blocking=False: fill(call, source))
lowers(prims.convert_element_type)(lambda call, x, dtype: x)
lowers(aten._to_copy, aten.clone, aten.lift_fresh_copy)(lambda call, x: x)


@lowers(aten.empty.memory_format, aten.empty_strided, aten.empty_permuted)
def empty(call: Call, shape: Sequence[int], layout: Sequence[int] = ()) -> Array:
    return fill(call, 0)


def _progression(call: Call, start: Number, step: Number) -> Array:
    whole = isinstance(start, int) and isinstance(step, int)
    require(whole or call.dtype in FLOATS, "fractional steps in an integer type")
    x = call.promote(iota(call.graph, call.shape, 0))
    x = x if step == 1 else x * step
    return x if start == 0 else x + start


@lowers(aten.arange.start_step)
def arange(call: Call, start: Number, end: Number, step: Number = 1) -> Array:
    return _progression(call, start, step)


@lowers(prims.iota)
def steps(call: Call, length: int, *, start: int, step: int, requires_grad: bool) -> Array:
    return _progression(call, start, step)
