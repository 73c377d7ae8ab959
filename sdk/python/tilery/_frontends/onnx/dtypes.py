"""ONNX's element types on the chip.

The types that only quantised codes have are held in wider ones, an element in each.
"""

from __future__ import annotations

import functools
from typing import Any

import ml_dtypes
import numpy as np
import onnx

from tilery._frontends.onnx.nodes import Data, Value
from tilery._native import Error
from tilery._ops.array import require

WIDE_FLOATS = {"float32": "fp32", "bfloat16": "bf16", "float16": "fp16"}
_OWN = WIDE_FLOATS | {"float8_e4m3fn": "fp8", "float8_e5m2": "fp8_e5m2"}
_OWN |= {name: name for name in ("int64", "int32", "int16", "int8", "uint8", "bool")}
_HOST_NAMES = {short: name for name, short in _OWN.items()}
_BY_VALUE = {"int4": "int8", "uint4": "uint8", "int2": "int8", "uint2": "uint8", "uint16": "int32"}
_BY_BITS = {"float4_e2m1fn": "uint8", "float8_e8m0fnu": "uint8"}
_CHIP = _OWN | _BY_VALUE | _BY_BITS
# NumPy's own types, by their numbers. onnx's table of them all would import ml_dtypes.
_SPELLINGS = {"FLOAT": "float32", "DOUBLE": "float64"}
_SPELLINGS |= {
    x.upper(): x for x in ("float16", "int64", "int32", "int16", "int8", "uint8", "bool")
}
PLAIN_TYPES = {getattr(onnx.TensorProto, key): np.dtype(x) for key, x in _SPELLINGS.items()}
_PLAIN_NUMBERS = {dtype: number for number, dtype in PLAIN_TYPES.items()}


def numpy_type(number: int) -> np.dtype[Any]:
    """Of one of `TensorProto`'s types."""
    if number in PLAIN_TYPES:
        return PLAIN_TYPES[number]
    try:
        return onnx.helper.tensor_dtype_to_np_dtype(number)
    except KeyError:
        raise Error(f"onnx {onnx.__version__} knows no element type {number}") from None


def type_number(dtype: np.dtype[Any]) -> int:
    """The inverse of `numpy_type`."""
    return _PLAIN_NUMBERS.get(dtype) or onnx.helper.np_dtype_to_tensor_dtype(dtype)


@functools.cache
def host_type(dtype: str) -> np.dtype[Any]:
    """Of one of the chip's types."""
    name = _HOST_NAMES[dtype]
    return np.dtype(getattr(np, name, None) or getattr(ml_dtypes, name))


def is_code(dtype: np.dtype[Any]) -> bool:
    """Whether the chip can only move and convert it."""
    return dtype.name in _BY_VALUE or dtype.name in _BY_BITS


def is_float(dtype: np.dtype[Any]) -> bool:
    return "float" in dtype.name


def integer_range(dtype: np.dtype[Any]) -> tuple[int, int]:
    limits = ml_dtypes.iinfo(dtype)
    return int(limits.min), int(limits.max)


def dtype_name(value: Value, floats: str | None) -> str:
    """As reports spell it. `floats` is the type that replaces the file's, if any does."""
    # A lone number costs nothing to keep as it is, and PyTorch's Python scalars are kept too.
    if floats and value.dtype.name in WIDE_FLOATS and value.size != 1 and not value.is_exact:
        return floats
    return _OWN.get(value.dtype.name, value.dtype.name)


def chip_dtype(value: Value, floats: str | None) -> str:
    name = value.dtype.name
    require(name in _CHIP, f"the chip has no {'strings' if name == 'object' else name}")
    return dtype_name(value, floats) if name in _OWN else _CHIP[name]


def to_chip(data: Data, dtype: str) -> Data:
    if data.dtype.name in _BY_BITS:
        return data.view(np.uint8)
    if dtype in ("bf16", "fp16") and data.dtype != host_type(dtype):
        data = finite_mask(data, dtype)
    with np.errstate(over="ignore"):
        return data.astype(host_type(dtype), copy=False)


def finite_mask(data: Data, dtype: str) -> Data:
    """A mask's fill, the lowest fp32, must not round to an infinity: zero times that is NaN."""
    lowest = np.float32(ml_dtypes.finfo(host_type(dtype)).min)
    data = data.astype(np.float32, copy=False)
    return np.where(np.isfinite(data) & (data < lowest), lowest, data)


def empty_on_chip(value: Value, dtype: str) -> Data:
    return np.empty(value.shape, host_type(dtype))


def from_chip(data: Data, dtype: np.dtype[Any]) -> Data:
    return data.view(dtype) if dtype.name in _BY_BITS else data.astype(dtype, copy=False)


def as_bytes(data: Data) -> Data:
    return np.ascontiguousarray(data).reshape(-1).view(np.uint8)
