"""Where one step's weights and cache lie, for another step, whose batch or context differs."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tilery._native import Executable, Graph, Placement, Split, Tensor, input_shapes


def placed_like(anchor: Executable, graph: Graph) -> list[Placement | None]:
    """For each input of the graph that is one of the anchor's weights, or part of its cache."""
    kept = {x.name: x for x in anchor.inputs if x.is_weight or x.is_updated}
    return [
        rescaled(kept[name], shape) if name in kept else None for name, shape in input_shapes(graph)
    ]


def rescaled(tensor: Tensor, shape: Sequence[int]) -> Placement | None:
    """Divides a tensor of another shape along the same axes. None if it has no such division."""
    placement, old, new = tensor.placement, list(tensor.shape), list(shape)
    if old == new or not placement.splits:
        return placement
    splits = []
    for split in placement.splits:
        axis = _axis_of(split, old) if len(old) == len(new) else None
        if axis is None:
            return None
        units, positions = split.units, split.block // math.prod(old[axis + 1 :])
        if units * positions == old[axis] != new[axis]:
            keeps_units = positions > 1 and new[axis] % units == 0
            units = units if keeps_units else new[axis]
            positions = new[axis] // units
        if new[axis] % (units * positions):
            return None
        splits.append(
            Split(split.ways, split.stride, units, positions * math.prod(new[axis + 1 :]))
        )
        old[axis] = old[axis] // split.units * split.held()
        new[axis] = new[axis] // units * splits[-1].held()
    return Placement(placement.first_chip, placement.chips, splits)


def _axis_of(split: Split, shape: Sequence[int]) -> int | None:
    for axis in range(len(shape)):
        inner = math.prod(shape[axis + 1 :])
        if split.block % inner == 0 and (shape[axis] * inner) % (split.units * split.block) == 0:
            return axis
    return None


def identity(placement: Placement) -> tuple[object, ...]:
    """Equal for placements that give every chip the same elements."""
    splits = []
    for x in placement.splits:
        merged = x.units // x.ways if x.units % x.ways == 0 else 1
        if x.units > 1:
            splits.append((x.ways, x.stride, x.units // merged, x.block * merged))
    return placement.first_chip, placement.chips, *splits


def lies_alike(first: Tensor, other: Tensor) -> bool:
    wanted = rescaled(first, other.shape)
    return wanted is not None and identity(wanted) == identity(other.placement)
