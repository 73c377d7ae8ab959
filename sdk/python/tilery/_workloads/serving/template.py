"""The graph of a step of any size, from those of two sizes.

Tracing takes seconds, and a server needs dozens of programs. Their graphs differ only in numbers,
each a constant times a product of the step's sizes. With sizes that share no factor, the ratio of
a number's two values tells which product that is.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
import re
from dataclasses import dataclass
from fractions import Fraction

from tilery._workloads.serving.shapes import Shape

_SIZES = ("ranks", "decodes", "rows", "row_tokens", "width", "pool", "tokens", "picks")
_TRACED = ((2, 3, 5, 7, 11, 13), (17, 19, 23, 29, 31, 37))
_MAX_FACTORS = 5
_OFFSETS = (0, -1, 1)
_NUMBER = re.compile(r"(\d+)")


@dataclass(frozen=True)
class Template:
    text: str  # with a field for each of `numbers`
    numbers: list[tuple[int, list[str], int]]  # a factor, the sizes that it multiplies, an offset

    def fill(self, shape: Shape) -> str:
        values = (x * _product(shape, sizes) + offset for x, sizes, offset in self.numbers)
        return self.text.format(*values)


def traced_shapes(shape: Shape) -> tuple[Shape, Shape]:
    """The two whose template serves this one. A part that it lacks, they lack too."""
    absent = {} if shape.rows else {"rows": 0, "row_tokens": 0}
    absent |= {} if shape.decodes else {"decodes": 0}
    first, second = (Shape(*x, shape.decode_tokens if shape.decodes else 1) for x in _TRACED)
    return dataclasses.replace(first, **absent), dataclasses.replace(second, **absent)


def _product(shape: Shape, sizes: list[str]) -> int:
    return math.prod(getattr(shape, x) for x in sizes)


def _products_by_ratio(first: Shape, second: Shape) -> dict[Fraction, list[str]]:
    # In a step with one part, the sums are products of the others.
    names = [x for x in _SIZES[: None if first.decodes and first.rows else -2] if getattr(first, x)]
    return {
        Fraction(_product(second, list(sizes)), _product(first, list(sizes))): list(sizes)
        for count in range(_MAX_FACTORS, 0, -1)
        for sizes in itertools.combinations_with_replacement(names, count)
    }


def generalise(shapes: tuple[Shape, Shape], texts: tuple[str, str]) -> Template | None:
    """None if the graphs differ in any other way."""
    products = _products_by_ratio(*shapes)
    numbers: list[tuple[int, list[str], int]] = []

    @functools.cache
    def field(a: str, b: str) -> str:
        for offset in _OFFSETS if a.isdecimal() and b.isdecimal() else ():
            x, y = int(a) - offset, int(b) - offset
            sizes = products.get(Fraction(y, x)) if x > 0 else None
            if sizes and x % _product(shapes[0], sizes) == 0:
                numbers.append((x // _product(shapes[0], sizes), sizes, offset))
                return f"{{{len(numbers) - 1}}}"
        raise ValueError(a, b)

    def line(a: str, b: str) -> str:
        pairs = zip(_NUMBER.split(a), _NUMBER.split(b), strict=True)
        return a if a == b else "".join(x if x == y else field(x, y) for x, y in pairs)

    first, second = (x.replace("{", "{{").replace("}", "}}").split("\n") for x in texts)
    try:
        return Template("\n".join(line(*x) for x in zip(first, second, strict=True)), numbers)
    except ValueError:
        return None
