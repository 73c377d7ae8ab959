"""Reductions, the positions of extremes, running totals and sorting."""

import math
from typing import Any

from tilery._frontends.jax.lowerings.registry import Call, Ints, identity, lowers, widened
from tilery._frontends.jax.lowerings.views import flipped
from tilery._ops.array import Array, constant, require
from tilery._ops.layers.indexing import first_extreme, take_along
from tilery._ops.math import folds, products

# By the binary primitive that each repeats.
_REDUCTIONS = {"add": "sum", "mul": "prod", **{n: n for n in ("max", "min", "and", "or", "xor")}}


def reduced(call: Call, operation: str, x: Array, axes: Ints) -> Array:
    """`x` is of the first operand's type. The operations are named as JAX's reductions are."""
    if operation == "prod":
        return products.product(widened(x), axes)
    if x.dtype == "bool":
        operation = {"and": "min", "or": "max"}.get(operation, operation)
    if operation in ("and", "or", "xor"):
        ones = 255 if x.dtype == "uint8" else -1
        combine = f"bit_{operation}"
        return folds.fold(lambda a, b: a.map(combine, b), ones * (operation == "and"), x, axes)
    if operation == "sum":
        return widened(x).reduce("sum", axes)
    if not math.prod(x.shape[axis] for axis in axes):
        require(x.dtype != "int64", "the extreme of no values does not fit the chip's 32 bits")
        return call.ordered(constant(call.graph, identity(x, operation), x.dtype))
    return call.ordered(call.ordered(x).reduce(operation, axes))


@lowers(*(f"reduce_{operation}" for operation in _REDUCTIONS.values()))
def reduce(call: Call, x: Array, *, axes: Ints) -> Array:
    return reduced(call, call.node.name.removeprefix("reduce_"), x, axes)


def reduction_of(jaxpr: Any) -> str:
    """The reduction that repeats a jaxpr of two scalars."""
    steps = jaxpr.eqns
    is_plain = len(steps) == 1 and len(jaxpr.invars) == 2 and jaxpr.outvars == steps[0].outvars
    is_plain = is_plain and set(map(id, steps[0].invars)) == set(map(id, jaxpr.invars))
    require(is_plain and steps[0].primitive.name in _REDUCTIONS, "a combining function of its own")
    return _REDUCTIONS[steps[0].primitive.name]


@lowers("argmax", "argmin")
def position(call: Call, x: Array, *, axes: Ints) -> Array:
    return first_extreme(call.node.name.removeprefix("arg"), call.ordered(x), axes[0])[1]


@lowers("cumsum", "cummax", "cummin", "cumprod", "cumlogsumexp")
def cumulative(call: Call, x: Array, *, axis: int, reverse: bool) -> Array:
    operation, backwards = call.node.name.removeprefix("cum"), [axis] * reverse
    x = flipped(widened(x), backwards)
    if operation == "sum":
        x = x.scan("sum", axis)
    elif operation in ("max", "min"):
        x = call.ordered(call.ordered(x).scan(operation, axis))
    else:
        x = (products.cumprod if operation == "prod" else folds.logcumsumexp)(x, axis)
    return flipped(x, backwards)


@lowers("sort")
def sort(call: Call, *operands: Array, dimension: int, num_keys: int) -> list[Array]:
    """A stable sort by each key, the least significant first."""
    *others, last = (call.ordered(key, i) for i, key in enumerate(operands[:num_keys]))
    order = last.sort(dimension)
    for key in reversed(others):
        order = take_along(order, dimension, take_along(key, dimension, order).sort(dimension))
    return [take_along(x, dimension, order) for x in operands]


@lowers("top_k")
def top_k(call: Call, x: Array, *, k: int, axis: int) -> list[Array]:
    order = call.ranked(x).sort(axis, descending=True).slice(axis, 0, k)
    return [take_along(x, axis, order), order]
