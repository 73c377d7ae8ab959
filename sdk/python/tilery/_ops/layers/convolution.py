"""Convolution: windowed views of the input, contracted with the weight.

Inputs and results are `[batch, channels, *positions]`, and weights `[filters, channels / groups,
*kernel]`, with up to three axes of positions. Results have the contraction's type.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tilery._ops.array import Array, Index, concatenate, constant, require
from tilery._ops.layers.windows import Windows


@dataclass(frozen=True)
class _Phases:
    """Along one axis of a dilated input, neighbouring results that read the same elements.

    Result `phase` of each period uses `taps` taps, from `first_tap + phase * tap_shift` on.
    """

    count: int
    taps: int
    first_tap: int
    tap_shift: int
    start: int  # the element under the first tap, in the first period


def convolve(
    x: Array,
    weight: Array,
    stride: Sequence[int],
    padding: Sequence[tuple[int, int]],
    dilation: Sequence[int],
    input_dilation: Sequence[int] | None = None,
    groups: int = 1,
) -> Array:
    """Padding is (before, after), and may be negative.

    `input_dilation` spaces the input's elements out with zeros, none of which is multiplied.
    """
    kernel = weight.shape[2:]
    require(len(kernel) <= 3, "a convolution over more than three axes")
    spacing = input_dilation or [1] * len(kernel)
    lengths = [max((n - 1) * gap + 1, 0) for n, gap in zip(x.shape[2:], spacing, strict=True)]
    positions = [
        max((n + sum(widths) - (k - 1) * d - 1) // s + 1, 0)
        for n, widths, k, d, s in zip(lengths, padding, kernel, dilation, stride, strict=True)
    ]
    windows = Windows(positions, kernel, stride, [before for before, _ in padding], dilation)
    if all(gap == 1 for gap in spacing):
        return _correlate(x, weight, windows, groups)
    return _convolve_by_phases(x, weight, windows, spacing, groups)


def convolve_transposed(
    x: Array, weight: Array, windows: Windows, positions: Sequence[int], groups: int
) -> Array:
    """The adjoint of the convolution with `weight` over these windows of `positions` elements."""
    filters, channels, *kernel = weight.shape
    axes, per_group = range(len(kernel)), filters // groups
    flipped = weight.view(
        [groups, channels, per_group, *kernel],
        [
            Index({0: per_group, 2: 1}),
            Index({1: 1}),
            *(Index({3 + a: -1}, kernel[a] - 1) for a in axes),
        ],
    ).reshape([groups * channels, per_group, *kernel])
    padding = [
        (
            (kernel[a] - 1) * windows.dilation[a] - windows.padding[a],
            positions[a] + windows.padding[a] - (x.shape[2 + a] - 1) * windows.stride[a] - 1,
        )
        for a in axes
    ]
    ones = [1] * len(kernel)
    return convolve(x, flipped, ones, padding, windows.dilation, windows.stride, groups)


def weight_gradient(x: Array, gradient: Array, windows: Windows, groups: int) -> Array:
    """Of the convolution over these windows of `x`, given the gradient of its result."""
    batch, filters, *positions = gradient.shape
    at, taps = _letters(windows)
    if groups == 1:
        return windows.over(x).contract(f"nc{at}{taps},nf{at}->fc{taps}", gradient)
    gradient = gradient.reshape([batch, groups, filters // groups, *positions])
    result = _grouped(x, windows, groups).contract(f"ngc{at}{taps},ngf{at}->gfc{taps}", gradient)
    return result.reshape([filters, *result.shape[2:]])


def _letters(windows: Windows) -> tuple[str, str]:
    return "xyz"[: len(windows.kernel)], "uvw"[: len(windows.kernel)]


def _grouped(x: Array, windows: Windows, groups: int) -> Array:
    channels = x.shape[1] // groups
    outer_index = [Index({0: 1}), Index({1: channels, 2: 1})]
    return windows.view(x, [x.shape[0], groups, channels], outer_index)


def _correlate(x: Array, weight: Array, windows: Windows, groups: int) -> Array:
    """Axes of the weight after its kernel's are kept, as the result's last."""
    filters, channels, *rest = weight.shape
    at, taps = _letters(windows)
    kept = "rst"[: len(rest) - len(taps)]
    if groups == 1:
        return windows.over(x).contract(f"nc{at}{taps},fc{taps}{kept}->nf{at}{kept}", weight)
    if groups == filters and channels == 1:
        weight = weight.reshape([groups, *rest])
        return windows.over(x).contract(f"nc{at}{taps},c{taps}{kept}->nc{at}{kept}", weight)
    weight = weight.reshape([groups, filters // groups, channels, *rest])
    y = _grouped(x, windows, groups).contract(
        f"ngc{at}{taps},gfc{taps}{kept}->ngf{at}{kept}", weight
    )
    return y.reshape([x.shape[0], filters, *y.shape[3:]])


def _phases(windows: Windows, axis: int, gap: int) -> list[_Phases]:
    """Which taps meet elements rather than gaps repeats with a period: these make up one."""
    stride, dilation = windows.stride[axis], windows.dilation[axis]
    runs: list[_Phases] = []
    for phase in range(gap // math.gcd(gap, stride)):
        origin = phase * stride - windows.padding[axis]
        taps = [t for t in range(windows.kernel[axis]) if (origin + t * dilation) % gap == 0]
        first, start = (taps[0], (origin + taps[0] * dilation) // gap) if taps else (0, 0)
        if runs and (runs[-1].taps, runs[-1].start) == (len(taps), start):
            last = runs[-1]
            shift = first - last.first_tap if last.count == 1 else last.tap_shift
            if first == last.first_tap + last.count * shift:
                runs[-1] = replace(last, count=last.count + 1, tap_shift=shift)
                continue
        runs.append(_Phases(1, len(taps), first, 0, start))
    return runs


def _convolve_by_phases(
    x: Array, weight: Array, windows: Windows, spacing: Sequence[int], groups: int
) -> Array:
    """An ordinary convolution for each combination of phases, with their results interleaved."""
    count = len(spacing)
    axes = range(count)
    runs = [_phases(windows, a, spacing[a]) for a in axes]
    period = [sum(run.count for run in runs[a]) for a in axes]
    periods = [-(-windows.positions[a] // period[a]) for a in axes]
    tap_step = [spacing[a] // math.gcd(spacing[a], windows.dilation[a]) for a in axes]
    stride = [period[a] * windows.stride[a] // spacing[a] for a in axes]
    dilation = [tap_step[a] * windows.dilation[a] // spacing[a] for a in axes]
    outer = [x.shape[0], weight.shape[0]]

    def part(chosen: Sequence[_Phases]) -> Array:
        kernel, phases = [run.taps for run in chosen], [run.count for run in chosen]
        if not all(kernel):
            dtype = "fp32" if x.is_float else "int64" if x.dtype == "int64" else "int32"
            return constant(x.graph, 0, dtype, [*outer, *periods, *phases])
        index = [
            Index({2 + a: tap_step[a], 2 + count + a: run.tap_shift}, run.first_tap)
            for a, run in enumerate(chosen)
        ]
        shape = [*weight.shape[:2], *kernel, *phases]
        taps = weight.view(shape, [Index({0: 1}), Index({1: 1}), *index])
        padding = [-run.start for run in chosen]
        return _correlate(x, taps, Windows(periods, kernel, stride, padding, dilation), groups)

    def joined(chosen: Sequence[_Phases]) -> Array:
        axis = len(chosen)
        if axis == count:
            return part(chosen)
        parts = [joined([*chosen, run]) for run in runs[axis]]
        return parts[0] if len(parts) == 1 else concatenate(parts, 2 + count + axis)

    order = itertools.chain.from_iterable((2 + a, 2 + count + a) for a in axes)
    y = (
        joined([])
        .permute([0, 1, *order])
        .reshape([*outer, *(periods[a] * period[a] for a in axes)])
    )
    for a in axes:
        y = y.slice(2 + a, 0, windows.positions[a])
    return y
