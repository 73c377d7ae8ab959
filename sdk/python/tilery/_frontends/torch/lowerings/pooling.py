"""Pooling, a reduction over windows, and its gradients."""

import math
from collections.abc import Sequence

from tilery._frontends.torch.lowerings.registry import Call, aten, lowers
from tilery._ops.array import Array, Operand, constant, iota, require
from tilery._ops.layers.indexing import put_along, take
from tilery._ops.layers.taps import Taps
from tilery._ops.layers.windows import Coverage, PerAxis, Windows


def _plane(call: Call, shape: Sequence[int]) -> Sequence[int]:
    """The part of a shape that the operator pools."""
    return shape[-3:] if "3d" in str(call.node.target) else shape[-2:]


def _dividing_windows(plane: Sequence[int], positions: Sequence[int]) -> Windows | None:
    """Adaptive pooling's windows, if they are all alike."""
    pairs = list(zip(plane, positions, strict=True))
    require(all(length and count for length, count in pairs), "pooling from or to nothing")
    if any(length % count for length, count in pairs):
        return None
    kernel = [length // count for length, count in pairs]
    return Windows.of(positions, kernel, kernel, 0, 1)


def _adaptive_taps(call: Call, length: int, count: int) -> Taps:
    longest = max(-(-(i + 1) * length // count) - i * length // count for i in range(count))
    require((length + 1) * count < 2**31, "too many windows")
    scaled = iota(call.graph, [count], 0) * length
    return Taps.between(scaled / count, (scaled + (length + count - 1)) / count, longest)


def _places(call: Call, plane: Sequence[int]) -> Array:
    return iota(call.graph, [math.prod(plane)], 0).reshape(plane)


def _largest(
    patches: Array, places: Array, axes: Sequence[int], beyond: int
) -> tuple[Array, Array]:
    """Each window's largest value, and where it is: the first such, or else the last NaN."""
    largest = patches.reduce("max", axes)
    is_largest = patches.eq(largest.unreduce(patches.shape, axes))
    first = is_largest.where(places, beyond).reduce("min", axes)
    last_nan = patches.is_nan().where(places, 0).reduce("max", axes)
    return largest, largest.is_nan().where(last_nan, first)


def _largest_in_windows(call: Call, x: Array, windows: Windows) -> tuple[Array, Array]:
    require(x.is_float, "the chip pools only floats")
    patches, places = windows.over(x, -math.inf), _places(call, _plane(call, x.shape))
    axes = range(x.rank, patches.rank)
    return _largest(patches, windows.over(places, places.size), axes, places.size)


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
    windows = Windows.of(_plane(call, call.shape), kernel, stride or kernel, padding, dilation)
    return _largest_in_windows(call, x, windows)


@lowers(aten.max_pool2d_with_indices_backward, aten.max_pool3d_with_indices_backward)
def max_pool_backward(
    call: Call,
    gradient: Array,
    x: Array,
    kernel: PerAxis,
    stride: PerAxis,
    padding: PerAxis,
    dilation: PerAxis,
    ceil_mode: bool,
    winners: Array,
) -> Array:
    """Each element looks for itself among its windows' winners, which needs no scatter."""
    windows = Windows.of(_plane(call, gradient.shape), kernel, stride or kernel, padding, dilation)
    coverage = Coverage(windows, _plane(call, x.shape))
    won = coverage.view(winners).cast("int32").eq(coverage.places(x))
    return coverage.sum(won.where(coverage.view(gradient).cast("fp32"), 0))


@lowers(aten.adaptive_max_pool2d, aten.adaptive_max_pool3d)
def adaptive_max_pool(call: Call, x: Array, size: Sequence[int]) -> tuple[Array, Array]:
    plane, positions = _plane(call, x.shape), _plane(call, call.shape)
    if windows := _dividing_windows(plane, positions):
        return _largest_in_windows(call, x, windows)
    first, places = x.rank - len(plane), _places(call, plane)
    for axis in reversed(range(len(plane))):
        at = _adaptive_taps(call, plane[axis], positions[axis]).positions
        x, places = take(x, {first + axis: at}, first + axis), take(places, {axis: at}, axis)
    return _largest(x, places, range(first + 1, x.rank, 2), math.prod(plane))


def _put_in_planes(call: Call, x: Array, places: Array, operation: str) -> Array:
    plane = _plane(call, call.shape)
    planes = math.prod(call.shape[: -len(plane)])
    zeros = constant(call.graph, 0, x.dtype, [planes, math.prod(plane)])
    rows = [planes, x.size // planes]
    return put_along(zeros, 1, places.reshape(rows), x.reshape(rows), operation).reshape(call.shape)


@lowers(aten.adaptive_max_pool2d_backward, aten.adaptive_max_pool3d_backward)
def adaptive_max_pool_backward(call: Call, gradient: Array, x: Array, winners: Array) -> Array:
    return _put_in_planes(call, gradient, winners, "add")


@lowers(aten.max_unpool2d, aten.max_unpool3d)
def max_unpool(call: Call, x: Array, places: Array, *sizes: Sequence[int]) -> Array:
    return _put_in_planes(call, x, places, "set")


def _divisors(
    call: Call, plane: Sequence[int], windows: Windows, ceil_mode: bool, count_padding: bool
) -> Operand:
    if not (ceil_mode or (any(windows.padding) and not count_padding)):
        return math.prod(windows.kernel)
    # Windows at the edges hold fewer elements: count them by pooling ones.
    if count_padding:
        plane = [n + 2 * width for n, width in zip(plane, windows.padding, strict=True)]
        windows = Windows.of(windows.positions, windows.kernel, windows.stride, 0, 1)
    return windows.reduce("sum", windows.over(constant(call.graph, 1, "fp32", plane)))


def _divided(x: Array, divisors: Operand) -> Array:
    return x * (1 / divisors) if isinstance(divisors, Array) else x / divisors


def _shared_out(gradient: Array, windows: Windows, plane: Sequence[int], among: Operand) -> Array:
    coverage = Coverage(windows, plane)
    shares = coverage.view(_divided(gradient.cast("fp32"), among))
    return coverage.sum(coverage.is_within_reach(shares).where(shares, 0))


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
    windows = Windows.of(_plane(call, call.shape), kernel, stride or kernel, padding, 1)
    total = windows.reduce("sum", windows.over(x).cast("fp32"))
    plane = _plane(call, x.shape)
    return _divided(total, divisor or _divisors(call, plane, windows, ceil_mode, count_padding))


@lowers(aten.avg_pool2d_backward, aten.avg_pool3d_backward)
def avg_pool_backward(
    call: Call,
    gradient: Array,
    x: Array,
    kernel: PerAxis,
    stride: PerAxis,
    padding: PerAxis,
    ceil_mode: bool,
    count_padding: bool,
    divisor: int | None,
) -> Array:
    windows = Windows.of(_plane(call, gradient.shape), kernel, stride or kernel, padding, 1)
    plane = _plane(call, x.shape)
    among = divisor or _divisors(call, plane, windows, ceil_mode, count_padding)
    return _shared_out(gradient, windows, plane, among)


@lowers(aten._adaptive_avg_pool2d, aten._adaptive_avg_pool3d)
def adaptive_avg_pool(call: Call, x: Array, size: Sequence[int]) -> Array:
    require(x.is_float, "the chip pools only floats")
    plane = _plane(call, x.shape)
    if windows := _dividing_windows(plane, _plane(call, call.shape)):
        return windows.reduce("sum", call.promote(windows.over(x))) / math.prod(windows.kernel)
    for axis in range(x.rank - len(plane), x.rank):
        taps = _adaptive_taps(call, x.shape[axis], call.shape[axis])
        x = taps.apply(x, axis, call.convert(1, "fp32"))
    return x


@lowers(aten._adaptive_avg_pool2d_backward, aten._adaptive_avg_pool3d_backward)
def adaptive_avg_pool_backward(call: Call, gradient: Array, x: Array) -> Array:
    plane = _plane(call, x.shape)
    if windows := _dividing_windows(plane, _plane(call, gradient.shape)):
        return _shared_out(gradient, windows, plane, math.prod(windows.kernel))
    for axis in range(x.rank - len(plane), x.rank):
        taps = _adaptive_taps(call, x.shape[axis], gradient.shape[axis])
        gradient = taps.adjoint(gradient, axis, call.convert(1, "fp32"), x.shape[axis])
    return gradient
