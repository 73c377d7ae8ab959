"""Rows split by counts that are only known at run time, with a matrix for each part:

    torch.cat([linear(part, weights[i]) for i, part in enumerate(rows.split(counts.tolist()))])

That is one ragged product, whose shape does not depend on the counts.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx

from tilery._frontends.torch.aten.nodes import aten, function_name, is_transformed


class _Match(NamedTuple):
    inner: list[fx.Node]  # what the product replaces, before the `cat`
    items: list[fx.Node]  # the counts as Python numbers
    arguments: tuple[fx.Node, fx.Node | list[fx.Node], fx.Node, bool]  # of `_product`


def _product(
    rows: Tensor, matrices: Tensor | list[Tensor], counts: Tensor, is_linear: bool
) -> Tensor:
    stack = matrices if isinstance(matrices, Tensor) else torch.stack(matrices)
    product: Tensor = torch.ops.tilery.split_product(rows, stack.mT if is_linear else stack, counts)
    return product


def _example(node: fx.Node) -> Any:
    return node.meta["example_value"]


def _whole(parts: Sequence[Any]) -> fx.Node | None:
    """`x`, if these are `x[0]`, `x[1]` and so on to its end."""
    if not all(getattr(part, "target", None) is operator.getitem for part in parts):
        return None
    whole: fx.Node = parts[0].args[0]
    in_order = all(part.args == (whole, number) for number, part in enumerate(parts))
    return whole if in_order and len(_example(whole)) == len(parts) else None


def _along_rows(node: fx.Node, arguments: int) -> bool:
    """Whether its so many arguments are followed by nothing, or by axis 0."""
    rest = [*node.args[arguments:], *node.kwargs.values()]
    return len(node.args) >= arguments and rest in ([], [0])


def _is_product(node: fx.Node) -> bool:
    """Of two matrices, with no bias, cast or derivative."""
    is_plain = node.target is operator.matmul or function_name(node) in ("mm", "matmul")
    if not (is_plain or node.target is torch.nn.functional.linear):
        return False
    if node.kwargs or node.args[2:] not in ((), (None,)):
        return False
    result, factors = _example(node), map(_example, node.all_input_nodes)
    is_uncast = all(x.ndim == 2 and x.dtype == result.dtype for x in factors)
    return is_uncast and not (result.requires_grad or is_transformed(node))


def _match(joined: fx.Node) -> _Match | None:
    products: Any = joined.args[0] if _along_rows(joined, 1) else None
    if not isinstance(products, list | tuple) or not all(map(_is_product, products)):
        return None
    parts, matrices = ([x.args[side] for x in products] for side in (0, 1))
    split: Any = _whole(parts) if len({x.target for x in products}) == 1 else None
    if split is None or function_name(split) != "split" or not _along_rows(split, 2):
        return None
    rows, items = split.args[:2]
    if not isinstance(items, list | tuple) or any(getattr(x, "target", 0) != "item" for x in items):
        return None
    counts = _whole([item.args[0] for item in items])
    if counts is None or not isinstance(_example(counts), Tensor):
        return None
    stack = _whole(matrices)
    is_stack = stack is not None and isinstance(_example(stack), Tensor)
    is_linear = products[0].target is torch.nn.functional.linear
    arguments = rows, stack if stack and is_stack else matrices, counts, is_linear
    return _Match([split, *parts, *products], list(items), arguments)


def _with_checks(numbers: Iterable[fx.Node]) -> set[fx.Node]:
    """With the arithmetic on them, and the checks of that, which tracing has added."""
    found, pending = set(), list(numbers)
    while pending:
        found.add(node := pending.pop())
        pending += [
            user
            for user in node.users.keys() - found
            if user.target is aten._assert_scalar.default
            or isinstance(user.meta.get("example_value"), torch.SymInt | torch.SymBool)
        ]
    return found


def _is_undisturbed(match: _Match, joined: fx.Node, gone: set[fx.Node]) -> bool:
    """Whether nothing from the split to the `cat` could change an operand, or the grad mode."""
    node = match.inner[0]
    while node in gone or node.target is operator.getitem or node.op in ("placeholder", "get_attr"):
        node = node.next
    return node is joined


def join_split_products(module: fx.GraphModule) -> None:
    """In Dynamo's graph, unless something else needs the counts or the parts."""
    graph = module.graph
    joins = graph.find_nodes(op="call_function", target=torch.cat)
    matches = {node: match for node in joins if (match := _match(node))}
    gone = _with_checks(item for match in matches.values() for item in match.items)
    gone.update(node for match in matches.values() for node in match.inner)
    if not all(user in gone or user in matches for node in gone for user in node.users):
        return
    if not all(_is_undisturbed(match, node, gone) for node, match in matches.items()):
        return
    for node, match in matches.items():
        rows, matrices, counts, is_linear = match.arguments
        with graph.inserting_before(match.items[0]):  # the counts may change once they are read
            kept = graph.call_function(torch.clone, (counts,))
        kept.meta["example_value"] = _example(counts)
        node.target, node.args, node.kwargs = _product, (rows, matrices, kept, is_linear), {}
    for node in sorted(gone, reverse=True):
        graph.erase_node(node)
