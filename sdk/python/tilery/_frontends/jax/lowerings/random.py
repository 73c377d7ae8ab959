"""`jax.random`'s default generator, bit for bit."""

import math
from collections.abc import Sequence

import jax

from tilery._frontends.jax.lowerings.conversions import convert
from tilery._frontends.jax.lowerings.registry import Call, Key, lowers
from tilery._ops.array import Array, constant, iota, require
from tilery._ops.math.random import threefry2x32


def _hash_positions(key: Key, shape: Sequence[int]) -> tuple[Array, Array]:
    """For each key, the hash of every position in `shape`."""
    require(jax.threefry_partitionable.value, "jax_threefry_partitionable is off")
    graph, outer, count = key.first.graph, key.first.shape, math.prod(shape)
    require(count < 2**31, "more random numbers than the chip can count")
    flat = [*outer, count]
    first, second = (word.spread(flat, range(len(outer))) for word in key)
    low, high = threefry2x32(
        first, second, constant(graph, 0, "int32"), iota(graph, flat, len(outer))
    )
    return low.reshape([*outer, *shape]), high.reshape([*outer, *shape])


@lowers("random_seed")
def random_seed(call: Call, seed: Array) -> Key:
    low = convert(seed, call.operand_dtype(), jax.numpy.dtype("uint32"))
    return Key(low.map("shift_right", 31) if seed.dtype == "int64" else low & 0, low)


@lowers("random_wrap")
def random_wrap(call: Call, words: Array) -> Key:
    return Key.of(words)


@lowers("random_unwrap")
def random_unwrap(call: Call, key: Key) -> Array:
    return key.joined()


@lowers("random_split")
def random_split(call: Call, key: Key, *, shape: Sequence[int]) -> Key:
    return Key(*_hash_positions(key, shape))


@lowers("random_fold_in")
def random_fold_in(call: Call, key: Key, data: Array) -> Key:
    return Key(*threefry2x32(*key, constant(call.graph, 0, "int32"), data))


@lowers("random_bits")
def random_bits(call: Call, key: Key, *, shape: Sequence[int]) -> Array:
    low, high = _hash_positions(key, shape)
    return low.map("bit_xor", high)


@lowers("threefry2x32")
def threefry(call: Call, *words: Array) -> list[Array]:
    return list(threefry2x32(*words))
