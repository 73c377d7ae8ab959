"""A matrix gathered for each row, as in `bmm(x[:, None], weights[experts])`.

Taken literally, that reads a matrix again for every row that chose it. Instead the rows are sorted
by their choices, for a ragged product, and stay so through the work on each row that follows.
"""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import statically_known_true

from tilery._frontends.torch.aten.nodes import aten, is_item, is_view, packet, storage_root
from tilery._frontends.torch.capture.editing import are_equal, emit, example_of

_MAX_GROUPS = 2**16  # of a ragged contraction
# In elements of a matrix that could be read in the same time: what sorting costs, and each row.
_SORT_COST, _ROW_COST = 2**17, 2**10
# If one of these keeps the length of the first axis, it keeps each row to itself.
_RESHAPES = (aten.view, aten.squeeze, aten.unsqueeze, aten.slice, aten.alias, aten._to_copy)


class _Product(NamedTuple):
    rows: fx.Node
    table: fx.Node
    choices: fx.Node
    is_transposed: bool  # each of the table's matrices
    unit_axis: int  # of the rows and of the result
    share: int  # the choices of each row


def _lookup(node: fx.Node) -> tuple[fx.Node, fx.Node] | None:
    """The table and the positions, if the node is `table[positions]`."""
    args: Any = node.args
    if node.target is not aten.index.Tensor or len(args[1]) != 1:
        return None
    return (
        None if example_of(args[1][0]).dtype in (torch.bool, torch.uint8) else (args[0], args[1][0])
    )


def _is_worth_sorting(table: Any, count: Any) -> bool:
    """A ragged product's table also takes work for each pair of groups."""
    if table.ndim != 3 or not all(isinstance(n, int) for n in table.shape):
        return False
    groups, each = len(table), table.shape[1] * table.shape[2]
    are_few = statically_known_true(count * each < _SORT_COST + groups**2)
    return 0 < groups <= _MAX_GROUPS and each >= max(_ROW_COST, groups) and not are_few


def _match(rows: fx.Node, matrices: fx.Node, unit_axis: int) -> _Product | None:
    """Where the matrices are transposed, several may lie side by side for one row."""
    root = storage_root(matrices)
    lookup = _lookup(root)
    if lookup is None or not _is_worth_sorting(
        example_of(lookup[0]), example_of(lookup[1]).numel()
    ):
        return None
    gathered, right = (
        example_of(root),
        example_of(matrices) if unit_axis == 1 else example_of(matrices).mT,
    )
    if right.dtype != gathered.dtype or right.is_complex():  # a view may conjugate, or reinterpret
        return None
    (batch, inner, columns), (height, width) = right.shape, gathered.shape[-2:]
    is_whole = gathered.is_contiguous() and are_equal(right.numel(), gathered.numel())
    in_order = are_equal(batch, 1) or are_equal(right.stride(0), inner * columns)
    if not (is_whole and in_order and are_equal(example_of(rows).shape[unit_axis], 1)):
        return None
    if are_equal((inner, columns, *right.stride()[1:]), (height, width, width, 1)):
        return _Product(rows, *lookup, False, unit_axis, 1)
    is_transposed = are_equal((inner, *right.stride()[1:]), (width, 1, width))
    if is_transposed and isinstance(columns, int) and columns % height == 0:
        return _Product(rows, *lookup, True, unit_axis, columns // height)
    return None


def _are_positions(node: fx.Node) -> bool:
    """Whether a top-k or a sort gave them, so that none counts from the end."""
    while is_view(node) or node.target is aten.clone.default:
        node = node.all_input_nodes[0]
    is_second = is_item(node) and node.args[1] == 1
    return bool(is_second and packet(node.all_input_nodes[0]) in (aten.topk, aten.sort))


def _before_repeating(rows: fx.Node) -> tuple[fx.Node, int]:
    """`x` and `n`, if the node is `x.repeat_interleave(n, 0)`."""
    node = rows
    for step in (aten.view, aten.clone, aten.expand, aten.unsqueeze):
        if packet(node) is not step:
            return rows, 1
        expanded, node = node, node.all_input_nodes[0]
        if step is aten.expand:
            shape = example_of(expanded).shape
    if len(shape) != 3 or not isinstance(shape[1], int) or expanded.args[1] != 1:
        return rows, 1
    shapes = (*example_of(node).shape, *example_of(rows).shape)
    is_repeated = are_equal(shapes, (shape[0], shape[2], shape[0] * shape[1], shape[2]))
    return (node, shape[1]) if is_repeated else (rows, 1)


class _Sorting:
    """Of one tensor of choices. Its own nodes go before `place`."""

    def __init__(self, place: fx.Node, choices: fx.Node, groups: int) -> None:
        self.choices, self.groups = choices, groups
        self.twins: dict[fx.Node, fx.Node] = {}  # for a node, that with its rows sorted
        flat = emit(place, aten.clone.default, choices, memory_format=torch.contiguous_format)
        flat = emit(place, aten.view.default, flat, [-1])
        if not _are_positions(choices):  # those the compiler sorts much faster, by counting
            wrapped = emit(place, aten.add.Tensor, flat, groups)
            flat = emit(place, aten.where.self, emit(place, aten.lt.Scalar, flat, 0), wrapped, flat)
        both = emit(place, aten.sort.default, flat)
        self.keys, self.order = (emit(place, operator.getitem, both, n) for n in (0, 1))
        # A choice out of range is in no count, which the product refuses.
        numbers = emit(place, aten.arange.start_step, 0, groups, device=example_of(flat).device)
        numbers = emit(place, aten.unsqueeze.default, numbers, 1)
        chosen = emit(place, aten.eq.Tensor, flat, numbers)
        self.counts = emit(place, aten.sum.dim_IntList, chosen, [1])

    def multiply(self, node: fx.Node, product: _Product) -> None:
        table = product.table
        if product.is_transposed:
            table = emit(node, aten.permute.default, table, [0, 2, 1])
        rows = self._rows(node, product)
        result = emit(node, torch.ops.tilery.split_product.default, rows, table, self.counts)
        shape = [-1, *example_of(node).shape[1:]]
        if product.share == 1:
            self._replace(node, emit(node, aten.view.default, result, shape))
        else:
            node.replace_all_uses_with(
                emit(node, aten.view.default, self._unsort(node, result), shape)
            )

    def follow(self, node: fx.Node) -> None:
        """Does its work on sorted rows, if that keeps each row to itself."""
        if not any(x in self.twins for x in node.all_input_nodes):
            return
        if torch.Tag.pointwise in getattr(node.target, "tags", ()):
            twins = {x: self._operand(node, x) for x in node.all_input_nodes}
        elif _keeps_rows(node) and node.args[0] in self.twins:
            twins = {x: self.twins.get(x, x) for x in node.all_input_nodes}
        else:
            return
        if all(twins.values()):
            args, kwargs = fx.map_arg((node.args, node.kwargs), twins.__getitem__)
            self._replace(node, emit(node, node.target, *args, **kwargs))

    def _rows(self, node: fx.Node, product: _Product) -> fx.Node:
        rows, axis = product.rows, product.unit_axis
        if rows in self.twins and product.share == 1:
            return emit(node, aten.squeeze.dims, self.twins[rows], [axis])
        is_widened = packet(rows) is aten.unsqueeze and rows.args[1] in (axis, axis - 3)
        rows = (
            rows.all_input_nodes[0] if is_widened else emit(node, aten.squeeze.dims, rows, [axis])
        )
        rows, repeats = _before_repeating(rows)
        sources = emit(
            node, aten.div.Tensor_mode, self.order, repeats * product.share, rounding_mode="trunc"
        )
        return emit(node, aten.index_select.default, rows, 0, sources)

    def _operand(self, node: fx.Node, operand: fx.Node) -> fx.Node | None:
        """Of elementwise work: sorted rows, a bias for each choice, or what all rows share."""
        example, result = example_of(operand), example_of(node)
        if not isinstance(result, torch.Tensor):
            return None
        if getattr(example, "ndim", 0) < result.ndim:
            return None if operand in self.twins else operand
        if operand in self.twins:
            return self.twins[operand] if are_equal(example.shape[0], result.shape[0]) else None
        lookup = _lookup(operand)
        if lookup and lookup[1] is self.choices and example_of(self.choices).ndim == 1:
            is_bias = are_equal(example_of(lookup[0]).shape[0], self.groups)
            return (
                emit(node, aten.index_select.default, lookup[0], 0, self.keys) if is_bias else None
            )
        return operand if are_equal(example.shape[0], 1) else None

    def _unsort(self, place: fx.Node, rows: fx.Node) -> fx.Node:
        zeros = emit(place, aten.full_like.default, rows, 0, memory_format=torch.contiguous_format)
        return emit(place, aten.index_copy.default, zeros, 0, self.order, rows)

    def _replace(self, node: fx.Node, twin: fx.Node) -> None:
        """What needs the first order gets it from the twin, unless that would change strides."""
        if not is_view(node) and example_of(node).is_contiguous():
            old, node = node, self._unsort(node, twin)
            old.replace_all_uses_with(node)
        self.twins[node] = twin


def _keeps_rows(node: fx.Node) -> bool:
    if is_item(node):
        return True
    args: Any = node.args
    if packet(node) is aten.permute:
        return bool(args[1][0] == 0)
    if packet(node) is aten.split_with_sizes:
        return len(args) > 2 and args[2] % example_of(args[0]).ndim != 0
    is_expanded = packet(node) is aten.expand and example_of(node).ndim == example_of(args[0]).ndim
    if not (is_expanded or packet(node) in _RESHAPES):
        return False
    return are_equal(example_of(node).shape[:1], example_of(args[0]).shape[:1])


def sort_rows_by_matrix(module: fx.GraphModule) -> None:
    """In an ATen graph."""
    sortings: dict[tuple[fx.Node, int], _Sorting] = {}
    for node in list(module.graph.nodes):
        args: Any = node.args
        is_product = node.target is aten.bmm.default
        if product := is_product and (_match(args[0], args[1], 1) or _match(args[1], args[0], 2)):
            key = product.choices, len(example_of(product.table))
            if key not in sortings:
                sortings[key] = _Sorting(node, *key)
            sortings[key].multiply(node, product)
        else:
            for sorting in sortings.values():
                sorting.follow(node)
    if sortings:
        module.graph.eliminate_dead_code()
