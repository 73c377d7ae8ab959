"""Which kernel of one report is which of another.

A name ends in the kernel's place in the program, so it shifts as soon as an earlier kernel comes or
goes. Kernels are known by their module, kind and flops, and by their order.
"""

from __future__ import annotations

import collections
import difflib
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from fractions import Fraction

from tilery._report.facts import Facts

Pair = tuple[Facts | None, Facts | None]


def _kind(kernel: Facts) -> str:
    return re.sub(r"_\d+$", "", kernel["name"])


def _work(a: Sequence[Facts], b: Sequence[Facts]) -> list[list[Fraction]]:
    """Each kernel's flops; or its share of all, if that tallies better, as at another batch."""

    def over(kernels: Sequence[Facts], whole: int) -> list[Fraction]:
        return [Fraction(kernel["flops"], whole or 1) for kernel in kernels]

    flops = [over(side, 1) for side in (a, b)]
    shares = [over(side, sum(kernel["flops"] for kernel in side)) for side in (a, b)]
    return max(flops, shares, key=lambda work: len(set(work[0]) & set(work[1])))


def _equal_places(a: list[Hashable], b: list[Hashable]) -> Iterator[tuple[int, int]]:
    """Runs that are alike first, and then what has moved, in order."""
    places: dict[int, int] = {}
    for i, j, size in difflib.SequenceMatcher(None, a, b).get_matching_blocks():
        places |= {i + k: j + k for k in range(size)}
    yield from places.items()
    waiting: dict[Hashable, collections.deque[int]] = collections.defaultdict(collections.deque)
    for j in sorted(set(range(len(b))) - set(places.values())):
        waiting[b[j]].append(j)
    for i, key in enumerate(a):
        if i not in places and waiting[key]:
            yield i, waiting[key].popleft()


# From the surest to the loosest. Kernels of two modules are never matched.
_KEYS: list[Callable[[Facts, Fraction], Hashable]] = [
    lambda kernel, work: (kernel["source"], _kind(kernel), work),
    lambda kernel, work: (kernel["source"], _kind(kernel)),
    # A kernel is named after its longest part, which another chip may change.
    lambda kernel, work: (kernel["source"], work) if work else object(),
]


def match(a: Sequence[Facts], b: Sequence[Facts]) -> list[Pair]:
    """Has every kernel of both once, beside None if the other report has nothing like it."""
    work_a, work_b = _work(a, b)
    left, right = list(zip(a, work_a, strict=True)), list(zip(b, work_b, strict=True))
    pairs: list[Pair] = []
    for key in _KEYS:
        places = dict(_equal_places([key(*k) for k in left], [key(*k) for k in right]))
        pairs += [(left[i][0], right[j][0]) for i, j in sorted(places.items())]
        taken = set(places.values())
        left = [kernel for i, kernel in enumerate(left) if i not in places]
        right = [kernel for j, kernel in enumerate(right) if j not in taken]
    return [*pairs, *((k, None) for k, _ in left), *((None, k) for k, _ in right)]
