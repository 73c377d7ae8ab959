"""Triangular systems of equations."""

import math

from tilery._frontends.torch.lowerings.registry import Call, aten, lowers
from tilery._ops.array import Array
from tilery._ops.math.triangular import triangular_solver


@lowers(aten.linalg_solve_triangular)
def linalg_solve_triangular(
    call: Call, a: Array, b: Array, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Array:
    batch = call.shape[:-2]
    order = [0, 1, 2] if left else [0, 2, 1]  # x @ a = b is the transpose of such a system

    def stacked(x: Array) -> Array:
        matrix = x.shape[-2:]
        x = call.promote(x).broadcast([*batch, *matrix])
        return x.reshape([math.prod(batch), *matrix]).permute(order)

    system = triangular_solver, batch, upper, left, unitriangular
    solve = a.derived.get(system) or triangular_solver(stacked(a), upper == left, unitriangular)
    x = solve(stacked(b)).permute(order).reshape(call.shape)
    a.derived[system] = solve
    return x
