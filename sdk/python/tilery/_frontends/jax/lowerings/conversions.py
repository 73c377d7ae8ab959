"""Changes of element type."""

from typing import Any

import jax.numpy as jnp

from tilery._frontends.jax.dtypes import chip_dtype
from tilery._frontends.jax.lowerings.registry import Call, lowers
from tilery._ops.array import FLOATS, Array, require

_SIGN = -(2**31)


def convert(x: Array, source: Any, target: Any) -> Array:
    """Between two of JAX's types. A float saturates to an integer; an integer wraps."""
    if source == target:
        return x
    dtype = chip_dtype(target)
    if source == jnp.uint16:
        x = x.cast("int32") & 0xFFFF
    elif source == jnp.uint32 and dtype in FLOATS:  # both halves are exact, so it rounds once
        high = x.map("shift_right", 16) & 0xFFFF
        x = high.cast("fp32") * 2**16 + (x & 0xFFFF).cast("fp32")
    elif source == jnp.uint32:
        require(dtype != "int64", "a uint32 may not fit the chip's 32-bit int64")
    elif x.is_float and target == jnp.uint32:
        x = x.cast("fp32")
        upper_half = (x - 2**31).cast("int32").map("bit_xor", _SIGN)
        x = (x >= 2**31).where(upper_half, x.cast("int32").map("max", 0))
    elif x.is_float and dtype in ("int16", "int8", "uint8"):
        limits = jnp.iinfo(target)
        x = x.cast("int32").map("max", int(limits.min)).map("min", int(limits.max))
    return x.cast(dtype)


def as_position(x: Array, source: Any) -> Array:
    """An index of any integer type, as one that the chip gathers with."""
    if source == jnp.uint32:
        return (x < 0).where(2**31 - 1, x)
    return x if x.dtype == "int64" else convert(x, source, jnp.dtype("int32"))


@lowers("convert_element_type")
def convert_element_type(call: Call, x: Array) -> Array:
    return convert(x, call.operand_dtype(), call.dtype)


@lowers("bitcast_convert_type")
def bitcast_convert_type(call: Call, x: Array) -> Array:
    dtype = chip_dtype(call.dtype)
    require(call.operand_dtype().itemsize == call.dtype.itemsize, "types of different widths")
    if x.dtype == dtype or not (x.is_float or dtype in FLOATS):
        return x
    require("fp16" not in (x.dtype, dtype), "the chip cannot see the bits of a float16")
    if dtype == "bf16":
        return x.cast("int32").map("shift_left", 16).bitcast("fp32")
    if x.dtype == "bf16":  # which may not have been rounded yet
        return x.cast("fp32").cast("bf16").cast("fp32").bitcast("int32").map("shift_right", 16)
    return x.bitcast(dtype)


@lowers("reduce_precision")
def reduce_precision(call: Call, x: Array, *, exponent_bits: int, mantissa_bits: int) -> Array:
    own = jnp.finfo(call.dtype)
    if exponent_bits >= own.nexp and mantissa_bits >= own.nmant:
        return x.cast("fp32").cast(x.dtype)
    require((exponent_bits, mantissa_bits) == (8, 7), "a precision other than bfloat16's")
    return x.cast("bf16")
