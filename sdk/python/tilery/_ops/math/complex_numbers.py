"""Complex numbers, as two fp32 arrays."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from tilery._ops.array import Array, constant, iota
from tilery._ops.math.elementary import atan2, hypot
from tilery._ops.math.folds import shifted


@dataclass(frozen=True)
class Complex:
    """Both parts have one shape. Operators broadcast, as those of `Array` do."""

    real: Array
    imag: Array
    # The same numbers with their parts alternating along the last axis, where that came first.
    # Strided access moves an element at a time, so a product is worked out in this form too.
    interleaved: Array | None = None

    @staticmethod
    def from_real(x: Array) -> Complex:
        return Complex(x.cast("fp32"), constant(x.graph, 0, "fp32", x.shape))

    @staticmethod
    def from_polar(length: Array, angle: Array) -> Complex:
        return Complex(length * angle.map("cos"), length * angle.map("sin"))

    @staticmethod
    def from_pairs(pairs: Array) -> Complex:
        """The last axis holds a real and an imaginary part, as memory does."""
        *shape, _ = pairs.shape
        real, imag = (pairs.slice(len(shape), part, 1).reshape(shape) for part in (0, 1))
        return Complex(real, imag, _merged(pairs))

    def pairs(self) -> Array:
        """The inverse of `from_pairs`. It selects, since that fuses with the work on the parts."""
        shape, last = [*self.real.shape, 2], self.real.rank
        if self.interleaved is not None:
            return self.interleaved.reshape(shape)
        real, imag = (part.unreduce(shape, [last]) for part in (self.real, self.imag))
        return iota(real.graph, shape, last).eq(0).where(real, imag)

    def each(self, function: Callable[[Array], Array]) -> Complex:
        return Complex(function(self.real), function(self.imag))

    def conjugate(self) -> Complex:
        return Complex(self.real, -self.imag)

    def angle(self) -> Array:
        return atan2(self.imag, self.real)

    def exp(self) -> Complex:
        return Complex.from_polar(self.real.map("exp"), self.imag)

    def product(self, other: Complex, multiply: Callable[[Array, Array], Array]) -> Complex:
        """By any `multiply` that is linear in each operand, such as a contraction."""
        return Complex(
            multiply(self.real, other.real) - multiply(self.imag, other.imag),
            multiply(self.real, other.imag) + multiply(self.imag, other.real),
        )

    def __abs__(self) -> Array:
        return hypot(self.real, self.imag)

    def __add__(self, other: Complex) -> Complex:
        return Complex(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: Complex) -> Complex:
        return Complex(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: Complex) -> Complex:
        z = self.product(other, Array.__mul__)
        for x, factor in ((self, other), (other, self)):
            if x.interleaved is not None and x.real.shape == z.real.shape:
                return Complex(z.real, z.imag, _turned(x.interleaved, factor))
        return z

    def __truediv__(self, other: Complex) -> Complex:
        """The divisor is scaled to about 1 first, so that its square stays in range."""
        scale = abs(other.real).map("max", abs(other.imag))
        is_zero = scale.eq(0)
        unit = Complex(is_zero.where(1, other.real / scale), is_zero.where(0, other.imag / scale))
        square = unit.real * unit.real + unit.imag * unit.imag
        return (self * unit.conjugate().each(lambda x: x / square)).each(lambda x: x / scale)


def _merged(pairs: Array) -> Array:
    """The last two axes as one."""
    return pairs.reshape([*pairs.shape[:-2], math.prod(pairs.shape[-2:])])


def _turned(x: Array, factor: Complex) -> Array:
    """Interleaved numbers times `factor`, which is often far smaller, as rotary embeddings are."""
    last = x.rank - 1
    is_real = (iota(x.graph, x.shape, last) & 1).eq(0)
    swapped = is_real.where(shifted(x, last, -1), shifted(x, last, 1))
    factor = factor.each(lambda part: part.broadcast([*part.shape[:-1], x.shape[last] // 2]))
    cosines, sines = Complex(factor.real, factor.real), Complex(-factor.imag, factor.imag)
    return x * _merged(cosines.pairs()) + swapped * _merged(sines.pairs())
