"""Convolution: one windowed view of the input, contracted with the weight."""

from collections.abc import Sequence

from tilery._array import Array, Index, require
from tilery._torch.lowerings.registry import Call, aten, lowers
from tilery._torch.lowerings.windows import Windows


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
    require(not transposed, "the chip has no transposed convolution")
    filters, channels, *kernel = weight.shape
    windows = Windows.of(call.shape[2:], kernel, stride, padding, dilation)
    at, taps = "xyz"[: len(kernel)], "uvw"[: len(kernel)]
    if groups == 1:
        y = windows.over(x).contract(f"nc{at}{taps},fc{taps}->nf{at}", weight)
    elif groups == filters and channels == 1:
        y = windows.over(x).contract(
            f"nc{at}{taps},c{taps}->nc{at}", weight.reshape([groups, *kernel])
        )
    else:
        outer_index = [Index({0: 1}), Index({1: channels, 2: 1})]
        patches = windows.view(x, [x.shape[0], groups, channels], outer_index)
        weight = weight.reshape([groups, filters // groups, channels, *kernel])
        y = patches.contract(f"ngc{at}{taps},gfc{taps}->ngf{at}", weight).reshape(call.shape)
    return y if bias is None else y + bias.cast(y.dtype).spread(y.shape, [1])
