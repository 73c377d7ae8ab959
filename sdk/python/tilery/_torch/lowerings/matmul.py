"""Matrix products. The weight, where there is one, is the second operand."""

from tilery._array import Array, Number
from tilery._torch.lowerings.registry import Call, aten, lowers


@lowers(aten.mm, aten._int_mm)
def mm(call: Call, a: Array, b: Array) -> Array:
    return a.contract("mk,kn->mn", b)


@lowers(aten.bmm)
def bmm(call: Call, a: Array, b: Array) -> Array:
    return a.contract("bmk,bkn->bmn", b)


@lowers(aten.addmm, aten.addmv)
def addmm(
    call: Call, bias: Array, a: Array, b: Array, *, beta: Number = 1, alpha: Number = 1
) -> Array:
    product = a.contract("mk,kn->mn" if b.rank == 2 else "mk,k->m", b)
    if alpha != 1:
        product *= alpha
    if beta == 0:  # even a NaN in the bias is ignored
        return product
    bias = bias.cast(product.dtype)
    return product + (bias if beta == 1 else bias * beta)
