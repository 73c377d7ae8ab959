"""Antialiased resizing, sampling at a grid's points, and the gradient of replicated edges.

PyTorch's decompositions serve for nearest, linear and bicubic resizing, and for padding itself.
"""

import math
from collections.abc import Callable, Iterator, Sequence

from tilery._frontends.torch.lowerings.registry import Call, aten, lowers
from tilery._ops.array import Array, constant, iota, require
from tilery._ops.layers.indexing import put
from tilery._ops.layers.taps import Taps

_LINEAR, _NEAREST, _CUBIC = range(3)
_TAPS = {_LINEAR: 2, _NEAREST: 1, _CUBIC: 4}
_ZEROS, _BORDER, _REFLECTION = range(3)


def _triangle(distance: Array) -> Array:
    return (1 - distance).map("max", 0)


def _cubic(distance: Array, a: float = -0.5) -> Array:
    """Keys's cubic convolution kernel."""
    near = (distance * (a + 2) - (a + 3)) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * a
    return (distance < 1).where(near, (distance < 2).where(far, 0))


def _lanczos(distance: Array) -> Array:
    angle = distance * math.pi
    lobes = angle.map("sin") * (angle / 3).map("sin") * 3 / (angle * angle)
    return (distance < 1e-6).where(1, (distance < 3).where(lobes, 0))


def _antialiased(name: str, radius: int, kernel: Callable[[Array], Array]) -> None:
    """Registers resizing with a kernel that widens as the image shrinks, and its gradient."""

    def filters(
        call: Call,
        lengths: Sequence[int],
        counts: Sequence[int],
        align_corners: bool,
        factors: Sequence[float | None],
    ) -> Iterator[tuple[int, Taps, Array]]:
        require(call.result.is_floating_point(), "the chip resizes only floats")
        for axis, length, count, factor in zip((2, 3), lengths, counts, factors, strict=True):
            if length == count:
                continue
            if align_corners:
                scale = (length - 1) / (count - 1) if count > 1 else 0
            else:
                scale = 1 / factor if factor else length / count
            width = max(scale, 1)
            centres = (iota(call.graph, [count], 0).cast("fp32") + 0.5) * scale
            starts = (centres - radius * width + 0.5).cast("int32").map("max", 0)
            ends = (centres + radius * width + 0.5).cast("int32").map("min", length)
            taps = Taps.between(starts, ends, min(2 * math.ceil(radius * width) + 1, length))
            offsets = taps.positions.cast("fp32") - centres.reshape([count, 1]) + 0.5
            yield axis, taps, kernel(abs(offsets) * (1 / width))

    @lowers(getattr(aten, name).default)
    def resize(
        call: Call,
        x: Array,
        size: Sequence[int],
        align_corners: bool,
        rows: float | None = None,
        columns: float | None = None,
    ) -> Array:
        for axis, taps, weights in filters(call, x.shape[2:], size, align_corners, (rows, columns)):
            x = taps.apply(x, axis, weights)
        return x

    @lowers(getattr(aten, f"{name}_backward").default)
    def resize_backward(
        call: Call,
        gradient: Array,
        size: Sequence[int],
        shape: Sequence[int],
        align_corners: bool,
        rows: float | None = None,
        columns: float | None = None,
    ) -> Array:
        for axis, taps, weights in filters(call, shape[2:], size, align_corners, (rows, columns)):
            gradient = taps.adjoint(gradient, axis, weights, shape[axis])
        return gradient


_antialiased("_upsample_bilinear2d_aa", 1, _triangle)
_antialiased("_upsample_bicubic2d_aa", 2, _cubic)
_antialiased("_upsample_lanczos2d_aa", 3, _lanczos)


def _brought_inside(place: Array, length: int, padding: int, align_corners: bool) -> Array:
    if padding == _REFLECTION and length > 1:
        low, span = (0, length - 1) if align_corners else (-0.5, length)
        place = place - low
        place = abs(place - (place / (2 * span)).map("round") * (2 * span)) + low
    return place if padding == _ZEROS else place.map("max", 0).map("min", length - 1)


def _neighbours(
    coordinate: Array, length: int, mode: int, padding: int, align_corners: bool
) -> tuple[Array, Array]:
    """The positions that each sample reads along one axis, as floats, and their weights.

    Both take the place of the coordinates' last axis, which has one element.
    """
    place = (coordinate + 1) * ((length - align_corners) / 2) - (0 if align_corners else 0.5)
    if mode == _CUBIC:
        at = place.map("floor") + (iota(place.graph, [4], 0) - 1).cast("fp32")
        return _brought_inside(at, length, padding, align_corners), _cubic(abs(place - at), -0.75)
    place = _brought_inside(place, length, padding, align_corners)
    if mode == _NEAREST:
        return place.map("round"), constant(place.graph, 1, "fp32", place.shape)
    at = place.map("floor") + iota(place.graph, [2], 0).cast("fp32")
    return at, 1 - abs(place - at)


@lowers(aten.grid_sampler_2d, aten.grid_sampler_3d)
def grid_sample(
    call: Call, x: Array, grid: Array, mode: int, padding: int, align_corners: bool
) -> Array:
    batch, channels, *lengths = x.shape
    count = len(lengths)
    table = x.permute([0, *range(2, x.rank), 1]).reshape([batch * math.prod(lengths), channels])
    grid = grid.reshape([batch, math.prod(grid.shape[1:-1]), count]).cast("fp32")
    shape = [*grid.shape[:2], *[_TAPS[mode]] * count]
    row = iota(call.graph, shape, 0)
    weight, inside = constant(call.graph, 1, "fp32"), constant(call.graph, True, "bool")
    for axis, length in enumerate(lengths):
        found = _neighbours(
            grid.slice(2, count - 1 - axis, 1), length, mode, padding, align_corners
        )
        place, share = (part.spread(shape, [0, 1, 2 + axis]) for part in found)
        inside &= (place >= 0) & (place < length)
        row = row * length + inside.where(place, 0).cast("int32")
        weight *= share
    read = inside.reshape([*shape, 1]).where(table.gather(row).cast("fp32"), 0)
    total = (read * weight.reshape([*shape, 1])).reduce("sum", range(2, len(shape)))
    return total.permute([0, 2, 1]).reshape(call.shape)


@lowers(
    aten.replication_pad1d_backward,
    aten.replication_pad2d_backward,
    aten.replication_pad3d_backward,
)
def replication_backward(call: Call, gradient: Array, x: Array, widths: Sequence[int]) -> Array:
    gradient = gradient.cast("fp32")
    for axis, before in zip(reversed(range(x.rank)), widths[::2], strict=False):
        sources = iota(call.graph, [gradient.shape[axis]], 0) - before
        sources = sources.map("max", 0).map("min", x.shape[axis] - 1)
        zeros = constant(call.graph, 0, "fp32", [*gradient.shape[:axis], *x.shape[axis:]])
        gradient = put(zeros, {axis: sources}, axis, gradient, "add")
    return gradient
