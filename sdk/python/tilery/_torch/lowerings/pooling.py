"""Pooling: a reduction over windows."""

import math
from collections.abc import Sequence

from tilery._array import Array, constant, iota, require
from tilery._torch.lowerings.registry import Call, aten, lowers
from tilery._layers.windows import PerAxis, Windows

_THREE_DIMENSIONAL = (aten.max_pool3d_with_indices.default, aten.avg_pool3d.default)


def _positions(call: Call) -> Sequence[int]:
    return call.shape[-3:] if call.node.target in _THREE_DIMENSIONAL else call.shape[-2:]


def _dividing_windows(x: Array, positions: Sequence[int]) -> Windows:
    pairs = list(zip(x.shape[-len(positions) :], positions, strict=True))
    require(all(count and length % count == 0 for length, count in pairs), "unequal windows")
    kernel = [length // count for length, count in pairs]
    return Windows.of(positions, kernel, kernel, 0, 1)


def _largest(x: Array, windows: Windows) -> tuple[Array, Array]:
    """Each window's largest value, and where it is: the first such, or else the last NaN."""
    require(x.is_float, "the chip pools only floats")
    patches = windows.over(x, -math.inf)
    largest = windows.reduce("max", patches)
    plane = x.shape[-len(windows.kernel) :]
    beyond = math.prod(plane)
    places = windows.over(iota(x.graph, [beyond], 0).reshape(plane), beyond)
    is_largest = patches.eq(largest.spread(patches.shape, range(x.rank)))
    first = windows.reduce("min", is_largest.where(places, beyond))
    last_nan = windows.reduce("max", patches.is_nan().where(places, 0))
    return largest, largest.is_nan().where(last_nan, first)


@lowers(aten.max_pool2d_with_indices, aten.max_pool3d_with_indices)
def max_pool(
    call: Call,
    x: Array,
    kernel: PerAxis,
    stride: PerAxis = (),
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
) -> tuple[Array, Array]:
    return _largest(x, Windows.of(_positions(call), kernel, stride or kernel, padding, dilation))


@lowers(aten.adaptive_max_pool2d, aten.adaptive_max_pool3d)
def adaptive_max_pool(call: Call, x: Array, positions: Sequence[int]) -> tuple[Array, Array]:
    return _largest(x, _dividing_windows(x, positions))


@lowers(aten.avg_pool2d, aten.avg_pool3d)
def avg_pool(
    call: Call,
    x: Array,
    kernel: PerAxis,
    stride: PerAxis = (),
    padding: PerAxis = 0,
    ceil_mode: bool = False,
    count_padding: bool = True,
    divisor: int | None = None,
) -> Array:
    require(x.is_float, "the chip pools only floats")
    windows = Windows.of(_positions(call), kernel, stride or kernel, padding, 1)
    total = windows.reduce("sum", windows.over(x).cast("fp32"))
    if divisor is not None or not (ceil_mode or (any(windows.padding) and not count_padding)):
        return total / (divisor or math.prod(windows.kernel))
    # Windows at the edges hold fewer elements: count them by pooling ones.
    plane = x.shape[-len(windows.kernel) :]
    if count_padding:
        plane = tuple(n + 2 * width for n, width in zip(plane, windows.padding, strict=True))
        windows = Windows.of(windows.positions, windows.kernel, windows.stride, 0, 1)
    return total * (1 / windows.reduce("sum", windows.over(constant(call.graph, 1, "fp32", plane))))


@lowers(aten._adaptive_avg_pool2d, aten._adaptive_avg_pool3d)
def adaptive_avg_pool(call: Call, x: Array, positions: Sequence[int]) -> Array:
    windows = _dividing_windows(x, positions)
    return windows.reduce("sum", call.promote(windows.over(x))) / math.prod(windows.kernel)
