"""Triangular systems of equations, solved by matrix products."""

import functools
from collections.abc import Callable

from tilery._ops.array import Array, concatenate, iota

# Inverting takes log2(n) pairs of n x n products, so larger systems are split first.
_MAX_INVERTED = 64
_PRODUCT = "bmk,bkn->bmn"


def triangular_solver(
    a: Array, is_upper: bool, has_unit_diagonal: bool
) -> Callable[[Array], Array]:
    """Takes any b to the x of `a @ x = b`, for fp32 stacks of matrices.

    The rest of `a` may hold anything. The work on `a` alone is done here, once for every b.
    """
    size = a.shape[1]
    if size <= _MAX_INVERTED:
        return functools.partial(_inverse(a, is_upper, has_unit_diagonal).contract, _PRODUCT)
    # Block substitution: one half of the unknowns needs nothing of the other.
    half = -(-size // (2 * _MAX_INVERTED)) * _MAX_INVERTED
    halves = [(0, half), (half, size - half)]
    first, second = reversed(halves) if is_upper else halves
    solve_first, solve_second = (
        triangular_solver(a.slice(1, *part).slice(2, *part), is_upper, has_unit_diagonal)
        for part in (first, second)
    )
    coupling = a.slice(1, *second).slice(2, *first)

    def solve(b: Array) -> Array:
        known = solve_first(b.slice(1, *first))
        rest = solve_second(b.slice(1, *second) - coupling.contract(_PRODUCT, known))
        return concatenate([rest, known] if is_upper else [known, rest], 1)

    return solve


def _inverse(a: Array, is_upper: bool, has_unit_diagonal: bool) -> Array:
    """Doubles the blocks on the diagonal that are inverted.

    With X the inverse of those, and C the corners that join them in pairs, the next is X - X C X.
    """
    size = a.shape[1]
    row, column = (iota(a.graph, [size, size], axis) for axis in (0, 1))
    in_triangle = row < column if is_upper else row > column
    apart = row.map("bit_xor", column)

    def corners(block: int) -> Array:
        return (in_triangle & (apart >= block) & (apart < 2 * block)).where(a, 0)

    if has_unit_diagonal:
        x = row.eq(column).where(1, -corners(1))
    else:  # X is diagonal at first, so multiplying by it only scales
        diagonal = row.eq(column).where(a, 0).reduce("sum", [2])
        of_row, of_column = (diagonal.unreduce(a.shape, [axis]) for axis in (2, 1))
        x = row.eq(column).where(1, -corners(1) / of_column) / of_row
    for power in range(1, (size - 1).bit_length()):
        x -= x.contract(_PRODUCT, corners(2**power).contract(_PRODUCT, x))
    return x
