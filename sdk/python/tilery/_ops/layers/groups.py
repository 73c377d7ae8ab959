"""Products of groups of rows, as in a mixture of experts.

`ends` holds where each group stops. Rows past the last end belong to no group.
"""

from tilery._ops.array import Array, constant, iota
from tilery._ops.math.folds import shifted


def rows_by_group(rows: Array, matrices: Array, ends: Array) -> Array:
    """Each row times its group's matrix, or zeros."""
    graph = rows.graph
    return Array(graph, graph.ragged_contract(rows.value, matrices.value, ends.cast("int32").value))


def sums_by_group(a: Array, b: Array, ends: Array) -> Array:
    """A product for each group of the axis that is summed over, as for the matrices' gradient.

    Groups are padded to whole blocks of the mean group's size, which at most doubles the work.
    """
    graph, inner, groups = a.graph, b.shape[0], ends.size
    sums = constant(graph, 0, "fp32" if a.is_float else "int32", [groups, a.shape[0], b.shape[1]])
    if not inner:
        return sums
    block = -(-inner // groups)
    blocks = min(inner, (inner + groups * (block - 1)) // block)
    ends = ends.cast("int32").map("max", 0).map("min", inner).scan("max", 0)
    starts = shifted(ends, 0, 1)
    block_ends = ((ends - starts + (block - 1)) / block).scan("sum", 0)
    passed = iota(graph, [blocks, groups], 0) >= block_ends
    owner = passed.cast("int32").reduce("sum", [1]).map("min", groups - 1)
    moved = (shifted(block_ends, 0, 1) * block - starts).gather(owner)  # by the padding before
    rows = iota(graph, [blocks * block], 0).reshape([blocks, block]) - moved.reshape([blocks, 1])
    is_own = (rows < ends.gather(owner).reshape([blocks, 1])).reshape([blocks, block, 1])
    left, right = (
        is_own.where(x.gather(rows.map("min", inner - 1)), 0) for x in (a.permute([1, 0]), b)
    )
    products = left.contract("bkm,bkn->bmn", right)
    return sums.cast(products.dtype).scatter(owner, products, "add")
