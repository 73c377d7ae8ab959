"""Counter-based random bits. An int32 array stands for the unsigned words with the same bits."""

from __future__ import annotations

from tilery._ops.array import Array

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_KEY_PARITY = 0x1BD11BDA


def threefry2x32(key0: Array, key1: Array, count0: Array, count1: Array) -> tuple[Array, Array]:
    """Threefry-2x32 with 20 rounds (Salmon et al., 2011), as in JAX. The operands broadcast."""
    keys = (key0, key1, key0.map("bit_xor", key1).map("bit_xor", _KEY_PARITY))
    low, high = count0 + key0, count1 + key1
    for group in range(1, 6):
        for distance in _ROTATIONS[(group - 1) % 2]:
            low = low + high
            high = _rotate_left(high, distance).map("bit_xor", low)
        low = low + keys[group % 3]
        high = high + (keys[(group + 1) % 3] + group)
    return low, high


def _rotate_left(word: Array, distance: int) -> Array:
    # The mask clears the copies of the sign that the right shift brings in.
    wrapped = word.map("shift_right", 32 - distance) & (2**distance - 1)
    return word.map("shift_left", distance) | wrapped
