"""Refusing a call whose arguments share memory in another way than they did when it was captured.

AOTAutograd builds the first call's sharing into its graph, and Dynamo does not always check it
again. If one of the arguments is written, the graph would then give wrong values.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch

from tilery._native import Error

# For each two arguments that overlap, where each starts in their memory.
Overlaps = dict[tuple[int, int], tuple[int, int]]


def _span(x: torch.Tensor) -> tuple[int, int]:
    last = sum((length - 1) * stride for length, stride in zip(x.shape, x.stride(), strict=True))
    first = int(x.storage_offset())
    return first * x.itemsize, (first + last + 1) * x.itemsize


def find_overlaps(arguments: Sequence[Any]) -> Overlaps:
    sharing = collections.defaultdict(list)
    for position, x in enumerate(arguments):
        if isinstance(x, torch.Tensor) and x.layout == torch.strided and x.numel():
            sharing[x.untyped_storage()].append(position)
    found = {}
    for positions in (each for each in sharing.values() if len(each) > 1):
        spans = {position: _span(arguments[position]) for position in positions}
        for (i, a), (j, b) in itertools.combinations(spans.items(), 2):
            if a[0] < b[1] and b[0] < a[1]:
                found[i, j] = a[0], b[0]
    return found


def guard_overlaps(
    call: Callable[..., Any], captured: Overlaps, written: Collection[int], names: Sequence[str]
) -> Callable[..., Any]:
    def guarded(*arguments: Any) -> Any:
        for (i, j), _ in find_overlaps(arguments).items() ^ captured.items():
            if i in written or j in written:
                raise Error(
                    f"{names[i]!r} and {names[j]!r} share memory differently than when PyTorch "
                    "captured the call, and it writes one of them; pass a clone, or call "
                    "torch.compiler.reset() first"
                )
        return call(*arguments)

    return guarded if written else call
