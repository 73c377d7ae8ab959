"""The counter of a `while_loop`, if that alone decides when it stops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torch import fx
from torch.utils._pytree import tree_leaves

from tilery._frontends.torch.aten.nodes import aten, packet
from tilery._ops.array import Array
from tilery._ops.loops import count_steps

_COMPARISONS: dict[object, str] = {aten.lt: "lt", aten.le: "le", aten.gt: "gt", aten.ge: "ge"}
_SIGNS: dict[object, int] = {aten.add: 1, aten.sub: -1}


def _ends(module: fx.GraphModule) -> tuple[list[fx.Node], list[Any]]:
    """Its arguments and its results."""
    results = tree_leaves(module.graph.output_node().args)
    return list(module.graph.find_nodes(op="placeholder")), list(map(_uncopied, results))


def _uncopied(node: Any) -> Any:
    while isinstance(node, fx.Node) and node.target is aten.clone.default:
        node = node.args[0]
    return node


def _increase(old: fx.Node, new: Any) -> int | None:
    if new is old:
        return 0
    sign = _SIGNS.get(packet(new)) if isinstance(new, fx.Node) else None
    if sign is None or new.kwargs or len(new.args) != 2 or _uncopied(new.args[0]) is not old:
        return None
    return sign * new.args[1] if type(new.args[1]) is int else None


def count_iterations(
    test: fx.GraphModule, step: fx.GraphModule, operands: Sequence[Any]
) -> Array | None:
    """`operands` are the first values of what is carried, and then the rest."""
    (arguments, (flag,)), (old, new) = _ends(test), _ends(step)
    if not isinstance(flag, fx.Node) or packet(flag) not in _COMPARISONS:
        return None
    increases = dict(zip(arguments, map(_increase, old, new), strict=False))
    given = dict(zip(arguments, operands, strict=True))
    counter, bound = flag.args
    is_fixed = not isinstance(bound, fx.Node) or (bound in given and increases.get(bound, 0) == 0)
    if not (isinstance(counter, fx.Node) and is_fixed and (increase := increases.get(counter))):
        return None
    limit: Any = given[bound] if isinstance(bound, fx.Node) else bound
    return count_steps(given[counter], _COMPARISONS[packet(flag)], limit, increase)
