"""Reductions over sliding windows, and their derivatives."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from jax import lax

from tilery._frontends.jax.lowerings.reductions import reduced, reduction_of
from tilery._frontends.jax.lowerings.registry import Call, Ints, identity, lowers, widened
from tilery._frontends.jax.lowerings.views import dilated
from tilery._ops.array import Array, Index, Number, concatenate, iota, require
from tilery._ops.layers.indexing import first_extreme


def _sliding(params: Mapping[str, Any]) -> dict[int, int]:
    """The windows' length along each axis on which it is more than one."""
    return {axis: n for axis, n in enumerate(params["window_dimensions"]) if n != 1}


def _windows(params: Mapping[str, Any], x: Array, positions: Ints, fill: Number) -> Array:
    """A view whose axes are `positions`, and then the taps."""
    ones, taps = [1] * x.rank, _sliding(params)
    steps = [{axis: stride} for axis, stride in enumerate(params["window_strides"])]
    for tap_axis, axis in enumerate(taps, x.rank):
        steps[axis][tap_axis] = params.get("window_dilation", ones)[axis]
    index = [Index(step, -low) for step, (low, _) in zip(steps, params["padding"], strict=True)]
    x = dilated(x, params.get("base_dilation", ones), fill)
    return x.view([*positions, *taps.values()], index, fill)


@lowers("reduce_window_sum", "reduce_window_max", "reduce_window_min")
def reduce_window(call: Call, x: Array, *, padding: Sequence[Ints], base_dilation: Ints) -> Array:
    operation = call.node.name.removeprefix("reduce_window_")
    x = x if operation == "sum" else call.ordered(x)
    if operation != "sum" and (any(map(any, padding)) or math.prod(base_dilation) > 1):
        require(x.dtype != "int64", "its padding does not fit the chip's 32 bits")
    viewed = widened(_windows(call.node.params, x, call.shape, identity(x, operation)))
    result = viewed.reduce(operation, range(x.rank, viewed.rank))
    return result if operation == "sum" else call.ordered(result)


def _with_initial(call: Call, operation: str, x: Array, axes: Ints, initial: Array) -> Array:
    result = reduced(call, operation, x, axes).cast(x.dtype).broadcast(call.shape)
    pair = [part.broadcast(call.shape).reshape([1, *call.shape]) for part in (result, initial)]
    return reduced(call, operation, concatenate(pair, 0), [0])


@lowers("reduce_window")
def reduce_window_from(call: Call, x: Array, *others: Array, jaxpr: Any) -> Array:
    operation, fill = reduction_of(jaxpr), call.number(1)
    require(fill is not None, "an initial value that is not a constant")
    # XLA leaves open how often the initial value counts, so it must not matter.
    neutral = {"sum": 0, "xor": 0, "prod": 1}.get(operation, fill)
    require(fill == neutral, "an initial value that changes the result")
    viewed = _windows(call.node.params, x, call.shape, fill or 0)
    return _with_initial(call, operation, viewed, range(x.rank, viewed.rank), others[0])


@lowers("reduce")
def reduce_from(call: Call, x: Array, *others: Array, jaxpr: Any, dimensions: Ints) -> Array:
    return _with_initial(call, reduction_of(jaxpr.jaxpr), x, dimensions, others[0])


def _flat_windows(call: Call, x: Array, positions: Ints, fill: Number) -> Array:
    viewed = _windows(call.node.params, x, positions, fill)
    return viewed.reshape([*positions, math.prod(viewed.shape[x.rank :])])


def _winners(call: Call, x: Array, positions: Ints) -> Array:
    """For each window, the number of the first tap that holds its extreme."""
    operation = "max" if call.node.params["select_prim"] is lax.ge_p else "min"
    taps = _flat_windows(call, x, positions, identity(x, operation))
    return first_extreme(operation, taps, x.rank)[1]


@lowers("select_and_gather_add")
def select_and_gather_add(call: Call, tangent: Array, x: Array) -> Array:
    taps = _flat_windows(call, tangent, call.shape, 0)
    winners = _winners(call, x, call.shape).unreduce(taps.shape, [x.rank])
    return winners.eq(iota(call.graph, taps.shape, x.rank)).where(taps, 0).reduce("sum", [x.rank])


@lowers("select_and_scatter_add")
def select_and_scatter_add(
    call: Call, source: Array, x: Array, *, window_strides: Ints, padding: Sequence[Ints]
) -> Array:
    """Each element sums the windows that cover it and in which it won."""
    taps = _sliding(call.node.params)
    shape = [*x.shape, *taps.values()]
    steps = [{axis: 1} for axis in range(x.rank)]
    for tap_axis, axis in enumerate(taps, x.rank):
        steps[axis][tap_axis] = -1
    index = [Index(step, low) for step, (low, _) in zip(steps, padding, strict=True)]

    def covering(of_windows: Array, fill: Number) -> Array:
        return dilated(of_windows, window_strides, fill).view(shape, index, fill)

    numbers = iota(call.graph, [math.prod(taps.values())], 0).reshape(list(taps.values()))
    won = covering(_winners(call, x, source.shape), -1).eq(numbers)
    return won.where(widened(covering(source, 0)), 0).reduce("sum", range(x.rank, len(shape)))
