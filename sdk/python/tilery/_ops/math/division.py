"""Division that rounds down, and its remainders, for fp32 and integer arrays."""

from tilery._ops.array import Array
from tilery._ops.math.floats import copysign, divide, fmod


def truncated_remainder(a: Array, b: Array) -> Array:
    """With a's sign, as in C."""
    return fmod(a, b) if a.is_float else a.map("rem", b)


def _rounded_up(rest: Array, b: Array) -> Array:
    """Where the division that left `rest` rounded up."""
    return rest.ne(0) & (rest < 0).ne(b < 0)


def remainder(a: Array, b: Array) -> Array:
    """With b's sign, as in Python."""
    rest = truncated_remainder(a, b)
    return _rounded_up(rest, b).where(rest + b, rest)


def floor_divide(a: Array, b: Array) -> Array:
    """The floor of the exact quotient: 1 // 0.1 is 9, although 1 / 0.1 rounds to 10."""
    rest = truncated_remainder(a, b)
    excess = _rounded_up(rest, b).cast(a.dtype)
    if not a.is_float:
        return a / b - excess
    # Past 2^22 a quotient has no bits to spare, so each step rounds as Python's and PyTorch's do.
    quotient = divide(a - rest, b) - excess
    whole = quotient.map("floor")
    whole = (quotient - whole > 0.5).where(whole + 1, whole)
    rough = a * (1 / b)
    return b.eq(0).where(rough, copysign(whole, rough))


def gcd(a: Array, b: Array) -> Array:
    """Euclid's algorithm, for as many steps as two 32-bit Fibonacci numbers take."""
    a, b = abs(a), abs(b)
    for _ in range(46):
        a, b = b.eq(0).where(a, b), a.map("rem", b.eq(0).where(1, b))
    return abs(a)
