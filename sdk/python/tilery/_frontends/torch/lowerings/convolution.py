"""Convolution, transposed or not, and its gradients."""

from collections.abc import Sequence

from tilery._frontends.torch.lowerings.registry import Call, aten, lowers
from tilery._ops.array import Array
from tilery._ops.layers.convolution import convolve, convolve_transposed, weight_gradient
from tilery._ops.layers.windows import Windows


def _convolve(
    x: Array, weight: Array, windows: Windows, groups: int, positions: Sequence[int]
) -> Array:
    """Stops at `positions`: output padding may leave room for one window more."""
    padding = [(width, width) for width in windows.padding]
    y = convolve(x, weight, windows.stride, padding, windows.dilation, groups=groups)
    for axis, length in enumerate(positions, 2):
        y = y.slice(axis, 0, length)
    return y


@lowers(aten.convolution)
def convolution(
    call: Call,
    x: Array,
    weight: Array,
    bias: Array | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Array:
    positions = call.shape[2:]
    windows = Windows.of(
        x.shape[2:] if transposed else positions, weight.shape[2:], stride, padding, dilation
    )
    if transposed:
        y = convolve_transposed(x, weight, windows, positions, groups)
    else:
        y = _convolve(x, weight, windows, groups, positions)
    return y if bias is None else y + bias.cast(y.dtype).spread(y.shape, [1])


@lowers(aten.convolution_backward)
def convolution_backward(
    call: Call,
    gradient: Array,
    x: Array,
    weight: Array,
    bias_shape: Sequence[int] | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
    wanted: Sequence[bool],
) -> tuple[Array, Array, Array]:
    """Gives all three gradients: one that nothing reads is never computed."""
    windowed, per_window = (gradient, x) if transposed else (x, gradient)
    windows = Windows.of(per_window.shape[2:], weight.shape[2:], stride, padding, dilation)
    if transposed:
        of_x = _convolve(gradient, weight, windows, groups, x.shape[2:])
    else:
        of_x = convolve_transposed(gradient, weight, windows, x.shape[2:], groups)
    of_bias = gradient.cast("fp32").reduce("sum", [0, *range(2, x.rank)])
    return of_x, weight_gradient(windowed, per_window, windows, groups), of_bias
