"""Products of groups of rows, as in a mixture of experts.

`ends` holds where each group stops. Rows past the last end belong to no group.
"""

from tilery._ops.array import Array, iota


def rows_by_group(rows: Array, matrices: Array, ends: Array) -> Array:
    """Each row times its group's matrix, or zeros."""
    graph = rows.graph
    return Array(graph, graph.ragged_contract(rows.value, matrices.value, ends.cast("int32").value))


def sums_by_group(a: Array, b: Array, ends: Array) -> Array:
    """A product for each group of the axis that is summed over, as for the matrices' gradient."""
    inner, groups = b.shape[0], ends.size
    passed = iota(a.graph, [inner, groups], 0) >= ends.cast("int32")
    member = passed.cast("int32").reduce("sum", [1]).eq(iota(a.graph, [groups, inner], 0))
    a = member.reshape([groups, 1, inner]).where(a, 0)
    return a.contract("gmk,gkn->gmn", member.reshape([groups, inner, 1]).where(b, 0))
