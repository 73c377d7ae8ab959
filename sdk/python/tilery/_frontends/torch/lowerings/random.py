"""Random numbers and dropout, from Threefry.

The key is the launch's seed, and the counter is the element's position and the draw's number within
the launch. So a seed gives the same numbers on every chip, though not eager PyTorch's.
"""

import math
from collections.abc import Sequence

from tilery._frontends.torch.lowerings.registry import Call, aten, lowers
from tilery._ops.array import (
    Array,
    Index,
    Number,
    Operand,
    UnsupportedError,
    constant,
    iota,
    require,
)
from tilery._ops.layers.indexing import checked
from tilery._ops.math.random import threefry2x32

_SIGNIFICANT_BITS = {"fp32": 24, "fp16": 11, "bf16": 8}
_WIDEST_RANGE = 2**24  # of integers, unless it is a power of two


def _words(call: Call, shape: Sequence[int]) -> tuple[Array, Array]:
    size = math.prod(shape)
    require(size < 2**31, "too many random numbers at once")
    seed, draw = call.next_draw()
    key0, key1 = (seed.view([], [Index({}, half)]) for half in (0, 1))
    places = iota(call.graph, [size], 0).reshape(shape)
    return threefry2x32(key0, key1, places, constant(call.graph, draw, "int32"))


def _fraction(word: Array, bits: int = 24) -> Array:
    """In [0, 1)."""
    return (word & (2**bits - 1)).cast("fp32") * 2.0**-bits


def _open_fraction(word: Array) -> Array:
    """In (0, 1)."""
    return _fraction(word | 1)


def _exponential(call: Call, shape: Sequence[int]) -> Array:
    return -(-_open_fraction(_words(call, shape)[0])).map("log1p")


def _chance(call: Call, p: Operand) -> Array:
    return _fraction(_words(call, call.shape)[0]) < p


@lowers(aten.rand.default, aten.rand_like.default, aten.uniform.default)
def uniform(call: Call, like: object, low: float = 0, high: float = 1) -> Array:
    require(call.dtype in _SIGNIFICANT_BITS and low <= high, "no floats in its range")
    x = _fraction(_words(call, call.shape)[0], _SIGNIFICANT_BITS[call.dtype])
    if (low, high) == (0, 1):
        return x
    x = (x * (high - low) + low).cast(call.dtype)
    return (x < high).where(x, low)  # rounding may reach the end that is excluded


@lowers(aten.normal)
def normal(call: Call, mean: Operand, deviation: Operand = 1, shape: object = None) -> Array:
    """By the Box-Muller transform."""
    first, second = _words(call, call.shape)
    radius = (_open_fraction(first).map("log") * -2).map("max", 0).map("sqrt")
    x = radius * (_fraction(second) * math.tau).map("cos")
    if isinstance(deviation, Array):
        deviation = checked(deviation, deviation >= 0)
    else:
        require(deviation >= 0, "a negative deviation")
    return x * call.promote(deviation) + call.promote(mean)


@lowers(aten.randn.default, aten.randn_like.default, aten.normal_functional)
def randn(call: Call, like: object, mean: float = 0, deviation: float = 1) -> Array:
    return normal(call, mean, deviation)


@lowers(aten.log_normal)
def log_normal(call: Call, like: Array, mean: float = 1, deviation: float = 2) -> Array:
    return normal(call, mean, deviation).map("exp")


@lowers(aten.exponential)
def exponential(call: Call, like: Array, rate: float = 1) -> Array:
    require(rate > 0, "a rate that is not positive")
    return _exponential(call, call.shape) / rate


def _integers(call: Call, low: int, high: int | None) -> Array:
    if not isinstance(high, int) or not 0 < high - low < 2**31:
        raise UnsupportedError("a range that is empty, open or wider than the chip's integers")
    count = high - low
    spare = 2**31 % count
    require(count <= _WIDEST_RANGE or not spare, "a range too wide to draw from evenly")
    if call.dtype in _SIGNIFICANT_BITS:
        require(max(-low, high) <= 2 ** _SIGNIFICANT_BITS[call.dtype], "integers that would round")
    else:
        call.convert(low, call.dtype), call.convert(high - 1, call.dtype)  # both must fit
        require(call.dtype != "bool" or 0 <= low < high <= 2, "a range that bool cannot hold")
    first, second = (word & (2**31 - 1) for word in _words(call, call.shape))
    # A word among the few that would favour some results gives way to the other.
    return (first < spare).where(second, first).map("rem", count) + low


lowers(aten.randint.default)(lambda call, high, shape: _integers(call, 0, high))
lowers(aten.randint.low)(lambda call, low, high, shape: _integers(call, low, high))
lowers(aten.randint_like.default, aten.random.to)(lambda call, x, high: _integers(call, 0, high))
lowers(aten.randint_like.low_dtype, getattr(aten.random, "from"))(
    lambda call, x, low, high: _integers(call, low, high)
)


@lowers(aten.bernoulli)
def bernoulli(call: Call, x: Array, p: Operand | None = None) -> Array:
    p = x if p is None else p
    if isinstance(p, Array):
        return _chance(call, checked(p, (p >= 0) & (p <= 1)).cast("fp32"))
    require(0 <= p <= 1, "a probability out of range")
    return _chance(call, p)


@lowers(aten.native_dropout)
def dropout(call: Call, x: Array, p: Number, training: bool | None) -> tuple[Array, Array]:
    require(x.is_float and 0 <= p <= 1, "a type or a probability out of range")
    if training is False:
        return x, constant(call.graph, True, "bool", x.shape)
    kept = _chance(call, 1 - p)
    return x.cast("fp32") * (kept.cast("fp32") * (1 / (1 - p) if p < 1 else 0)), kept


@lowers(aten.randperm.default)
def randperm(call: Call, length: int) -> Array:
    minor, major = _words(call, [length])  # 64 bits a key, so that ties are too rare to matter
    order = minor.sort(0)
    return order.gather(major.gather(order).sort(0))


@lowers(aten.multinomial)
def multinomial(call: Call, weights: Array, count: int, replacement: bool = False) -> Array:
    """A race: each category waits an exponential time at its own rate."""
    *rows, categories = weights.shape
    require(replacement or count <= categories, "more samples than categories")
    weights, last = weights.cast("fp32"), len(rows)
    total = weights.reduce("sum", [last]).unreduce(weights.shape, [last])
    weights = checked(weights, (weights >= 0) & (weights < math.inf) & (total > 0))
    if count > 1 and not replacement:
        speeds = weights / _exponential(call, weights.shape)
        return speeds.sort(last, descending=True).slice(last, 0, count)
    shape = [*rows, count, categories]
    speeds = weights.unreduce(shape, [last]) / _exponential(call, shape)
    wins = speeds.eq(speeds.reduce("max", [last + 1]).unreduce(shape, [last + 1]))
    return wins.where(iota(call.graph, shape, last + 1), categories).reduce("min", [last + 1])
