"""Grouped matrix products, with which a mixture of experts applies each expert to its own rows."""

import torch
from torch import Tensor

from tilery._frontends.torch.lowerings.registry import Call, aten, lowers
from tilery._ops.array import Array, require
from tilery._ops.layers.groups import rows_by_group, sums_by_group
from tilery._ops.layers.indexing import checked


@torch.library.custom_op("tilery::split_product", mutates_args=())
def _eager_split_product(rows: Tensor, matrices: Tensor, counts: Tensor) -> Tensor:
    if counts.min() < 0 or counts.sum() != len(rows):
        raise IndexError(
            f"the choices of {len(rows)} rows among {len(matrices)} matrices, or their counts "
            f"{counts.tolist()}, are out of range"
        )
    return torch.cat(list(map(torch.mm, rows.split(counts.tolist()), matrices)))


_eager_split_product.register_fake(lambda rows, matrices, _: rows @ matrices[0])


@lowers(aten._grouped_mm, "transformers.grouped_mm_fallback")
def grouped_mm(
    call: Call,
    a: Array,
    b: Array,
    ends: Array | None = None,
    bias: Array | None = None,
    out_dtype: object = None,
) -> Array:
    require(bias is None, "a grouped product with a bias")  # which PyTorch refuses too
    if ends is None:
        return a.contract("gmk,gkn->gmn", b)
    require(ends.size, "a product of no groups")
    if a.rank == 3:
        return rows_by_group(b.permute([1, 0]), a.permute([0, 2, 1]), ends).permute([1, 0])
    return rows_by_group(a, b, ends) if b.rank == 3 else sums_by_group(a, b, ends)


@lowers("transformers.grouped_mm_fallback_backward")
def grouped_mm_backward(
    call: Call, x: Array, weights: Array, ends: Array, gradient: Array
) -> tuple[Array, Array]:
    require(x.size and ends.size, "a product of no rows or no groups")
    of_x = rows_by_group(gradient, weights.permute([0, 2, 1]), ends)
    return of_x, sums_by_group(x.permute([1, 0]), gradient, ends)


@lowers(torch.ops.tilery.split_product)
def split_product(call: Call, rows: Array, matrices: Array, counts: Array) -> Array:
    counts = counts if counts.dtype == "int64" else counts.cast("int32")
    ends = counts.scan("sum", 0)
    is_split = (counts >= 0) & ends.slice(0, ends.size - 1, 1).eq(rows.shape[0])
    return rows_by_group(rows, matrices, checked(ends, is_split))
