"""Work on bits, and division with XLA's answers for a divisor of zero."""

from tilery._frontends.jax.dtypes import is_held_signed
from tilery._frontends.jax.lowerings.registry import Call, bit_count, lowers
from tilery._ops.array import Array, constant

for _name in ("not", "and", "or", "xor"):
    lowers(_name)(lambda call, x, *others: x.map(f"bit_{call.node.name}", *others))


@lowers("shift_right_logical")
def shift_right_logical(call: Call, x: Array, count: Array) -> Array:
    known, width = call.number(1), bit_count(x)
    if known is not None and 0 < known < width:
        return x.map("shift_right", count) & (2 ** (width - known) - 1)
    if x.dtype == "uint8":
        return x.map("shift_right", count)
    sign = constant(call.graph, -(2 ** (width - 1)), x.dtype)
    copies_of_sign = sign.map("shift_right", count).map("shift_left", 1)
    shifted = x.map("shift_right", count) & ~copies_of_sign
    return ((count < 0) | (count >= width)).where(0, shifted)


@lowers("shift_right_arithmetic")
def shift_right_arithmetic(call: Call, x: Array, count: Array) -> Array:
    if x.dtype == "uint8":
        x, count = x.cast("int8"), count.cast("int8")
    return x.map("shift_right", count)


def _low_bits(x: Array) -> Array:
    width = bit_count(x)
    return x if width == 32 else x.cast("int32") & (2**width - 1)


def _count_ones(word: Array) -> Array:
    for distance, mask in ((1, 0x55555555), (2, 0x33333333), (4, 0x0F0F0F0F)):
        word = (word & mask) + (word.map("shift_right", distance) & mask)
    return (word * 0x01010101).map("shift_right", 24)


@lowers("population_count")
def population_count(call: Call, x: Array) -> Array:
    return _count_ones(_low_bits(x))


@lowers("clz")
def count_leading_zeros(call: Call, x: Array) -> Array:
    word = _low_bits(x)
    for distance in (1, 2, 4, 8, 16):
        word |= word.map("shift_right", distance)
    return bit_count(x) - _count_ones(word)


def _divide_unsigned(call: Call, a: Array, b: Array) -> Array:
    """Half the dividend is not negative, and doubling its quotient is at most one short."""
    half = a.map("shift_right", 1) & (2 ** (bit_count(a) - 1) - 1)
    estimate = (b < 0).where(0, half / b).map("shift_left", 1)
    return estimate + (call.ordered(a - estimate * b) >= call.ordered(b)).cast(a.dtype)


def quotient(call: Call, a: Array, b: Array) -> Array:
    divisor = b.eq(0).where(1, b)
    result = _divide_unsigned(call, a, divisor) if is_held_signed(call.dtype) else a / divisor
    return b.eq(0).where(255 if a.dtype == "uint8" else -1, result)


def remainder(call: Call, a: Array, b: Array) -> Array:
    if is_held_signed(call.dtype):
        return a - quotient(call, a, b) * b
    return b.eq(0).where(a, a.map("rem", b.eq(0).where(1, b)))
