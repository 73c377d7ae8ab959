"""What rewrites of an ATen graph share."""

from typing import Any

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq


def example_of(node: Any) -> Any:
    return node.meta["val"]


def are_equal(a: Any, b: Any) -> bool:
    """Whether two sizes, or two tuples of them, are the same at every call."""
    return statically_known_true(sym_eq(a, b))


def emit(place: fx.Node, target: Any, *args: Any, **kwargs: Any) -> fx.Node:
    """A new node, before `place` and from the same module."""
    with place.graph.inserting_before(place):
        node = place.graph.call_function(target, args, kwargs)
    examples, named = fx.map_arg((args, kwargs), example_of)
    mode = torch._guards.TracingContext.get().fake_mode
    assert mode is not None
    with mode:
        node.meta = place.meta | {"val": target(*examples, **named)}
    return node
