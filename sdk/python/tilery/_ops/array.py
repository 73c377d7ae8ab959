"""A value in a graph, with NumPy-like operators. Front ends write their lowerings with it."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt

from tilery._native import Graph

Number: TypeAlias = bool | int | float

FLOATS = ("fp32", "bf16", "fp16", "fp8", "fp8_e5m2")
# What the chip can hold, which for int64 is less than the type's own range.
_INTEGER_RANGES = {
    "int64": range(-(2**31), 2**31),
    "int32": range(-(2**31), 2**31),
    "int16": range(-(2**15), 2**15),
    "int8": range(-(2**7), 2**7),
    "uint8": range(2**8),
}


class UnsupportedError(Exception):
    """The chip cannot run this variant of an operator. The message says why."""


class TooWideError(UnsupportedError):
    """A number needs more bits than the chip gives an int64."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise UnsupportedError(otherwise)


class Index(NamedTuple):
    """A position along a source axis: `offset + sum(step * i[axis])` over a view's own axes."""

    steps: Mapping[int, int]
    offset: int = 0


def _binary(operation: str) -> Callable[[Array, Operand], Array]:
    return lambda x, other: x.map(operation, other)


def _reflected(operation: str) -> Callable[[Array, Operand], Array]:
    return lambda x, other: _map(operation, _unify(x, (other, x)))


class Array:
    """Operators broadcast and take Python numbers, but never convert between element types."""

    __slots__ = ("derived", "dtype", "graph", "shape", "uncast", "value")

    def __init__(self, graph: Graph, value: int) -> None:
        self.graph = graph
        self.value = value
        self.dtype, shape = graph.type(value)
        self.shape = tuple(shape)
        self.uncast: Array | None = None  # what a cast made it from
        # Work on it that later operators can share. Only one that can no longer refuse adds to it.
        self.derived: dict[Hashable, Any] = {}

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_float(self) -> bool:
        return self.dtype in FLOATS

    def axis(self, axis: int) -> int:
        """Counts a negative axis from the end."""
        return axis % max(self.rank, 1)

    def _derive(self, value: int) -> Array:
        return Array(self.graph, value)

    # Views

    def view(self, shape: Sequence[int], index: Iterable[Index], fill: Number = 0) -> Array:
        _require_fits(fill, self.dtype)
        dense = [(i.offset, [i.steps.get(axis, 0) for axis in range(len(shape))]) for i in index]
        return self._derive(self.graph.view(self.value, shape, dense, float(fill)))

    def reshape(self, shape: Sequence[int]) -> Array:
        if tuple(shape) == self.shape:
            return self
        return self._derive(self.graph.reshape(self.value, shape))

    def permute(self, order: Sequence[int]) -> Array:
        if list(order) == list(range(self.rank)):
            return self
        return self._derive(self.graph.permute(self.value, order))

    def broadcast(self, shape: Sequence[int]) -> Array:
        if tuple(shape) == self.shape:
            return self
        return self._derive(self.graph.broadcast(self.value, shape))

    def spread(self, shape: Sequence[int], axes: Iterable[int]) -> Array:
        """Repeats this array to fill `shape`, in which its own axes are `axes`, in order."""
        if tuple(shape) == self.shape:
            return self
        return self.view(shape, [Index({axis: 1}) for axis in axes])

    def slice(self, axis: int, start: int, length: int, step: int = 1, fill: Number = 0) -> Array:
        if (start, length, step) == (0, self.shape[axis], 1):
            return self
        index = [Index({a: step}, start) if a == axis else Index({a: 1}) for a in range(self.rank)]
        return self.view([*self.shape[:axis], length, *self.shape[axis + 1 :]], index, fill)

    def flip(self, axes: Sequence[int]) -> Array:
        lengths = enumerate(self.shape)
        index = [Index({a: -1}, n - 1) if a in axes else Index({a: 1}) for a, n in lengths]
        return self.view(self.shape, index)

    # Elementwise work

    def cast(self, dtype: str) -> Array:
        if dtype == self.dtype:
            return self
        result = self._derive(self.graph.cast(self.value, dtype))
        result.uncast = self
        return result

    def bitcast(self, dtype: str) -> Array:
        return self._derive(self.graph.bitcast(self.value, dtype))

    def map(self, operation: str, *others: Operand) -> Array:
        return _map(operation, _unify(self, (self, *others)))

    def where(self, chosen: Operand, otherwise: Operand) -> Array:
        """Selects by this boolean array. At least one of the choices is an array."""
        like = chosen if isinstance(chosen, Array) else otherwise
        assert isinstance(like, Array)
        return _map("select", _unify(like, (self, chosen, otherwise)))

    def is_nan(self) -> Array:
        return self.ne(self)

    def __neg__(self) -> Array:
        return self.map("neg")

    def __abs__(self) -> Array:
        return self.map("abs")

    def __invert__(self) -> Array:
        return self.map("bit_not")

    eq = _binary("eq")
    ne = _binary("ne")
    __add__ = _binary("add")
    __sub__ = _binary("sub")
    __mul__ = _binary("mul")
    __truediv__ = _binary("div")
    __and__ = _binary("bit_and")
    __or__ = _binary("bit_or")
    __lt__ = _binary("lt")
    __le__ = _binary("le")
    __rsub__ = _reflected("sub")
    __rtruediv__ = _reflected("div")
    __gt__ = _reflected("lt")
    __ge__ = _reflected("le")

    # The other primitives

    def reduce(self, operation: str, axes: Sequence[int]) -> Array:
        if not axes:
            return self
        return self._derive(self.graph.reduce(operation, self.value, sorted(axes)))

    def unreduce(self, shape: Sequence[int], axes: Sequence[int]) -> Array:
        """Repeats the result of a reduction along the `axes` that it removed from `shape`."""
        return self.spread(shape, [axis for axis in range(len(shape)) if axis not in axes])

    def contract(self, equation: str, other: Array) -> Array:
        return self._derive(self.graph.contract(equation, self.value, other.value))

    def gather(self, indices: Array) -> Array:
        return self._derive(self.graph.gather(self.value, indices.value))

    def scatter(
        self, indices: Array, updates: Array, operation: str = "set", axis: int = 0
    ) -> Array:
        """Sets or adds to `result[a..., indices[i...], j...]` from `updates[a..., i..., j...]`."""
        if axis != 0:
            end = axis + indices.rank
            rows = updates.permute([*range(axis, end), *range(axis), *range(end, updates.rank)])
            rest = range(axis + 1, self.rank)
            result = self.permute([axis, *range(axis), *rest]).scatter(indices, rows, operation)
            return result.permute([*range(1, axis + 1), 0, *rest])
        return self._derive(self.graph.scatter(operation, self.value, indices.value, updates.value))

    def sort(self, axis: int, descending: bool = False) -> Array:
        """The int32 positions that sort stably. NaN is the greatest, and -0 equals +0."""
        return self._derive(self.graph.sort(self.value, axis, descending))

    def scan(self, operation: str, axis: int) -> Array:
        return self._derive(self.graph.scan(operation, self.value, axis))


Operand: TypeAlias = Array | Number


def constant(graph: Graph, value: Number, dtype: str, shape: Sequence[int] = ()) -> Array:
    _require_fits(value, dtype)
    return Array(graph, graph.constant(float(value), dtype, shape))


def iota(graph: Graph, shape: Sequence[int], axis: int, dtype: str = "int32") -> Array:
    return Array(graph, graph.iota(axis, dtype, shape))


def concatenate(parts: Sequence[Array], axis: int) -> Array:
    graph = parts[0].graph
    return Array(graph, graph.concatenate([part.value for part in parts], axis))


def elementwise(operation: str) -> Callable[..., Array]:
    """One of the graph's own operations, as a function of arrays."""
    return lambda first, *rest: first.map(operation, *rest)


def common_shape(shapes: Sequence[Sequence[int]]) -> tuple[int, ...]:
    """What broadcasting gives. The graph checks that the shapes agree."""
    result = [1] * max(len(shape) for shape in shapes)
    for shape in shapes:
        for axis, length in enumerate(shape, len(result) - len(shape)):
            if length != 1:
                result[axis] = length
    return tuple(result)


def why_too_wide(values: npt.NDArray[np.int64]) -> str | None:
    wide = values[values != values.astype(np.int32)]
    return f"{wide[0]} does not fit the chip's 32 bits" if wide.size else None


def _require_fits(value: Number, dtype: str) -> None:
    require(isinstance(value, Number), f"a scalar of type {type(value).__name__}")
    if dtype in _INTEGER_RANGES:
        fits = math.isfinite(value) and int(value) in _INTEGER_RANGES[dtype]
        if not fits and dtype == "int64":
            raise TooWideError(f"{value} does not fit the chip's 32 bits")
        require(fits, f"{value} does not fit the chip's {dtype}")


def _unify(like: Array, operands: Sequence[Operand]) -> list[Array]:
    shape = common_shape([operand.shape for operand in operands if isinstance(operand, Array)])
    return [
        operand.broadcast(shape)
        if isinstance(operand, Array)
        else constant(like.graph, operand, like.dtype, shape)
        for operand in operands
    ]


def _map(operation: str, operands: Sequence[Array]) -> Array:
    graph = operands[0].graph
    return Array(graph, graph.map(operation, [operand.value for operand in operands]))
