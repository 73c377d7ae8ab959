"""Activations that PyTorch does not already write in simpler operators."""

import math

from tilery._frontends.torch.lowerings.pointwise import scaled, unary
from tilery._frontends.torch.lowerings.registry import Call, aten, lowers
from tilery._ops.array import Array
from tilery._ops.math.elementary import logistic

unary(aten.relu, lambda x: x.map("max", 0))
unary(aten.sigmoid, logistic)


@lowers(aten.gelu)
def gelu(call: Call, x: Array, approximate: str = "none") -> Array:
    x = call.promote(x)
    if approximate == "tanh":
        gate = ((x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)).map("tanh")
    else:
        gate = (x * math.sqrt(0.5)).map("erf")
    return x * 0.5 * (gate + 1)


@lowers(aten.leaky_relu)
def leaky_relu(call: Call, x: Array, slope: float = 0.01) -> Array:
    x = call.promote(x)
    return (x > 0).where(x, x * slope)


@lowers(aten.elu)
def elu(call: Call, x: Array, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Array:
    x = call.promote(x)
    negative = scaled(scaled(x, input_scale).map("expm1"), alpha * scale)
    return (x > 0).where(scaled(x, scale), negative)


@lowers(aten.hardshrink_backward, aten.softshrink_backward)
def shrink_backward(call: Call, gradient: Array, x: Array, threshold: float) -> Array:
    return (abs(x) <= threshold).where(0, gradient)
