"""The flags' narrow formats, by the rules that `quantise.codes` has for PyTorch models."""

from __future__ import annotations

import functools
import math
from typing import Any

import ml_dtypes
import numpy as np

from tilery._frontends.onnx import host
from tilery._frontends.onnx.dtypes import WIDE_FLOATS, host_type
from tilery._frontends.onnx.lowerings.registry import Call, Ints, lowers, widened
from tilery._frontends.onnx.nodes import Data, Value
from tilery._ops.array import Array
from tilery._ops.math.quantised import dequantise, from_e8m0, unpack_nibbles
from tilery._workloads.formats import FORMATS, INT4_ZERO, LARGEST, TINY, TINY_SCALES, WHOLE, Format
from tilery._workloads.onnx.narrow import ROUND, WEIGHT

NVFP4_RANGE = LARGEST["fp4"] * LARGEST["fp8"]
_ELEMENTS = {"int8": "int8", "fp8": "fp8", "int4": "uint8", "fp4": "uint8"}


class Matrix:
    """A weight as `[rows, blocks, elements]`, which the host encodes when it is first needed."""

    def __init__(self, weight: Value, format: str, block: int, axes: Ints, floats: str | None):
        self._weight, self.format = weight, FORMATS[format]
        self._dtype = floats or WIDE_FLOATS[weight.dtype.name]
        self._order = [*(a for a in range(len(weight.shape)) if a not in axes), *axes]
        depth = math.prod(weight.shape[axis] for axis in axes)
        self.shape = weight.size // depth, depth // (block or depth), block or depth
        self._scale_type = {"e8m0": "uint8", "e4m3": "fp8"}.get(self.format.scale, self._dtype)

    @functools.cached_property
    def _encoded(self) -> dict[str, Data]:
        format, stored = self.format, host_type(self._scale_type)
        blocks = host.data_of(self._weight).astype(host_type(self._dtype)).astype(np.float32)
        blocks = blocks.transpose(self._order).reshape(self.shape)
        amax, outer = np.abs(blocks).max(2, keepdims=True), np.ones((1, 1, 1), np.float32)
        if format.scale == "e8m0":
            scales = np.maximum((amax.view(np.int32) >> 23) - 2, 1).astype(stored)
        else:
            scales = amax * np.float32(1 / LARGEST[format.element])
            if format.scale == "e4m3":
                outer = np.maximum(amax.max(keepdims=True) * np.float32(1 / NVFP4_RANGE), TINY)
                scales = np.minimum(scales * (1 / outer), LARGEST["fp8"])
            scales = np.maximum(scales, TINY_SCALES.get(self._scale_type, TINY)).astype(stored)
        codes = _codes(blocks / (self._factors(scales) * outer), format.element)
        if format.bits == 4:
            codes = codes[..., ::2] | codes[..., 1::2] << 4
        return {"codes": codes, "scales": scales, "outer_scale": outer}

    def _factors(self, scales: Data) -> Data:
        is_exponent = self.format.scale == "e8m0"
        return (scales.view(ml_dtypes.float8_e8m0fnu) if is_exponent else scales).astype(np.float32)

    def _part(self, call: Call, name: str, dtype: np.dtype[Any], shape: Ints) -> Array:
        value = Value(f"{self._weight.name}.{name}", dtype, tuple(shape), True, is_exact=True)
        value.load = lambda: self._encoded[name].reshape(shape)
        return call.array(value)

    def _restored(self, x: Any, permute: Any) -> Any:
        x = x.reshape([self._weight.shape[axis] for axis in self._order])
        return permute(x, [self._order.index(axis) for axis in range(len(self._order))])

    def on_chip(self, call: Call) -> Array:
        format, (rows, blocks, elements) = self.format, self.shape
        width = blocks * elements * format.bits // 8
        codes = self._part(call, "codes", host_type(_ELEMENTS[format.element]), [rows, width])
        codes = (unpack_nibbles(codes) if format.bits == 4 else codes).reshape(self.shape)
        scales = self._part(call, "scales", host_type(self._scale_type), [rows, blocks, 1])
        values = dequantise(
            codes.map("from_fp4") if format.element == "fp4" else codes,
            from_e8m0(scales) if format.scale == "e8m0" else scales,
            INT4_ZERO if format.element == "int4" else 0,
        )
        if format.scale == "e4m3":
            values *= self._part(call, "outer_scale", np.dtype(np.float32), [])
        return self._restored(values, Array.permute)

    def on_host(self) -> Data:
        codes, scales, outer = self._encoded.values()
        if self.format.bits == 4:
            codes = np.stack([codes & 15, codes >> 4], -1).reshape(self.shape)
        if self.format.element == "fp4":
            codes = codes.view(ml_dtypes.float4_e2m1fn)
        values = codes.astype(np.float32) - (INT4_ZERO if self.format.element == "int4" else 0)
        values = (values * self._factors(scales) * outer).astype(self._weight.dtype)
        return self._restored(values, np.transpose)


def _codes(steps: Data, element: str) -> Data:
    if element == "int4":
        return (np.rint(steps) + INT4_ZERO).clip(0, 15).astype(np.uint8)
    if element == "int8":
        return np.rint(steps).clip(-128, 127).astype(np.int8)
    steps = steps.clip(-LARGEST[element], LARGEST[element])
    if element == "fp8":
        return steps.astype(ml_dtypes.float8_e4m3fn)
    return steps.astype(ml_dtypes.float4_e2m1fn).view(np.uint8)


def rounded_weight(weight: Value, floats: str | None, format: str, block: int, axes: Ints) -> Data:
    if format in WIDE_FLOATS:
        return host.data_of(weight).astype(host_type(WIDE_FLOATS[format])).astype(weight.dtype)
    return Matrix(weight, format, block, axes, floats).on_host()


@lowers(WEIGHT, lazy=[0])
def _weight(call: Call, weight: Value, *, format: str, block: int, axes: Ints) -> Array:
    if format not in WIDE_FLOATS:
        return Matrix(weight, format, block, axes, call.options.floats).on_chip(call)
    dtype = host_type(WIDE_FLOATS[format])
    held = Value(weight.name, dtype, weight.shape, is_constant=True, is_exact=True)
    held.load = lambda: host.data_of(weight).astype(dtype)
    return call.array(held)


@lowers(ROUND)
def _round(call: Call, x: Array, *, format: str, depth: int, window_axes: int, to: int) -> Array:
    """A window sums over positions, so a convolution's one scale covers a whole sample."""
    own = FORMATS[format]
    if own.depth == WHOLE:
        return _rounded(widened(x), own, range(x.rank - 1 - window_axes, x.rank))
    last = [0, *range(2, x.rank), 1] if window_axes else list(range(x.rank))
    x = widened(x.permute(last))
    blocks = x.reshape([*x.shape[:-1], depth // own.depth, own.depth])
    y = _rounded(blocks, own, [x.rank]).reshape(x.shape)
    return y.permute([last.index(axis) for axis in range(x.rank)])


def _rounded(x: Array, format: Format, axes: Ints) -> Array:
    amax = abs(x).reduce("max", axes)
    factors = [(amax * (1 / LARGEST[format.element]))]
    if format.scale == "e8m0":
        exponents = (amax.bitcast("int32").map("shift_right", 23) - 2).map("max", 1)
        factors = [from_e8m0(exponents.cast("uint8"))]
    elif format.scale == "e4m3":  # under a second scale for each token
        blocks = [amax.rank - 1]
        outer = (amax.reduce("max", blocks) * (1 / NVFP4_RANGE)).map("max", TINY)
        inner = factors[0] * (1 / outer).unreduce(amax.shape, blocks)
        inner = inner.map("min", LARGEST["fp8"]).map("max", TINY_SCALES["fp8"])
        factors = [widened(inner.cast("fp8")), outer.unreduce(amax.shape, blocks)]
    else:
        factors = [factors[0].map("max", TINY)]
    steps = x * (1 / functools.reduce(Array.__mul__, factors)).unreduce(x.shape, axes)
    if format.element == "fp4":
        values = steps.map("to_fp4").map("from_fp4")
    else:
        codes = steps.map("round") if format.element == "int8" else steps
        values = codes.cast(format.element).cast("fp32")
    for factor in factors:
        values *= factor.unreduce(x.shape, axes)
    return values
