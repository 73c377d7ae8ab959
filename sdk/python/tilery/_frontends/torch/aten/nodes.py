"""What can be told about a node of an ATen graph without knowing its shapes."""

import functools
import operator
import re
from collections.abc import Callable

import torch
from torch import fx
from torch._C._functorch import is_functorch_wrapped_tensor
from torch._functorch.predispatch import _make_dual
from torch.utils._pytree import tree_leaves

aten = torch.ops.aten

_SCALAR_TYPES = (bool, int, float, torch.SymBool, torch.SymInt, torch.SymFloat)
_CHECKS = (aten._assert_scalar, aten.sym_constrain_range, aten.sym_constrain_range_for_size)
COMPARISONS = (aten.eq, aten.ne, aten.lt, aten.le, aten.gt, aten.ge)
FILLS = (aten.scalar_tensor, aten.full, aten.full_like)
# These take a number as they would a tensor with no axes.
_TAKE_VALUES = {aten.add, aten.sub, aten.mul, aten.div, aten.clamp, *COMPARISONS, *FILLS}
_LOOPS = ("cond", "while_loop", "scan", "map_impl")


def packet(node: fx.Node) -> object:
    """The operator, whichever its overload."""
    return getattr(node.target, "overloadpacket", node.target)


def is_item(node: fx.Node) -> bool:
    """Whether it picks one of an operator's several results."""
    return node.target is operator.getitem


def is_assertion(node: fx.Node) -> bool:
    """Whether it only raises if a tensor of one element is false, as in `one_hot`."""
    return packet(node) is aten._assert_async


def is_view(node: fx.Node) -> bool:
    if is_item(node):
        return is_view(node.all_input_nodes[0])
    return isinstance(node.target, torch._ops.OpOverload) and node.target.is_view


def storage_root(node: fx.Node) -> fx.Node:
    """The node whose memory this one's result lies in."""
    while is_view(node):
        node = node.all_input_nodes[0]
    return node


def is_scalar(node: fx.Node) -> bool:
    """Whether it is arithmetic on Python numbers, such as sizes, or a check of them."""
    return isinstance(node.meta.get("val"), _SCALAR_TYPES) or packet(node) in _CHECKS


def takes_as_value(user: fx.Node, scalar: fx.Node) -> bool:
    """Whether `scalar` could change without changing any shape or the work that `user` does."""
    operands = user.args[:2] if packet(user) is not aten.clamp else user.args
    others = tree_leaves([[a for a in user.args if a is not scalar], dict(user.kwargs)])
    return packet(user) in _TAKE_VALUES and scalar in operands and scalar not in others


def is_loop(node: fx.Node) -> bool:
    """Whether it is control flow that the graph's loop can stand for."""
    is_higher = isinstance(node.target, torch._ops.HigherOrderOperator)
    return is_higher and node.target.__name__ in _LOOPS  # type: ignore[union-attr]


def depends_on_data(node: fx.Node) -> bool:
    """Whether only running it can tell its result's shape, or the Python number it returns."""
    if node.target is aten.index.Tensor:
        return any(
            n.meta["val"].dtype in (torch.bool, torch.uint8) for n in node.all_input_nodes[1:]
        )
    if is_loop(node):
        owner = node.graph.owning_module
        parts = [getattr(owner, str(n.target)) for n in node.all_input_nodes if n.op == "get_attr"]
        modules = [part for part in parts if isinstance(part, fx.GraphModule)]
        inner = (each for module in modules for each in module.graph.nodes)
        return bool(node.meta.get("unbacked_bindings")) or any(map(depends_on_data, inner))
    tags = getattr(node.target, "tags", ())
    return (
        torch.Tag.data_dependent_output in tags
        or torch.Tag.dynamic_output_shape in tags
        or isinstance(node.target, torch._ops.HigherOrderOperator)
        or bool(node.meta.get("unbacked_bindings"))
    )


def function_name(node: fx.Node) -> str:
    """Of the method or the function of `torch` that a node of Dynamo's graph calls, or ""."""
    if node.op == "call_method":
        return str(node.target)
    name = getattr(node.target, "__name__", "")
    return name if vars(torch).get(name) is node.target else ""


def is_transformed(node: fx.Node) -> bool:
    """Whether a node of Dynamo's graph is under `vmap`, `grad` or `jvp`, or may carry a tangent."""
    results = tree_leaves(node.meta["example_value"])
    return any(x is not None and is_functorch_wrapped_tensor(x) for x in results) or bool(
        node.graph.find_nodes(op="call_function", target=_make_dual)
    )


def operator_name(node: fx.Node) -> str:
    """Such as `aten.sort.default`."""
    return str(node.target) if hasattr(node.target, "namespace") else node.name


def plain_path(source: str) -> str:
    """Dynamo's `L['self']._modules['fc']._parameters['bias']` as `self.fc.bias`."""
    source = re.sub(
        r"^[LG]\[|\.__dict__\b|(\.|\[')_(modules|parameters|buffers)\b|\bgetattr\(|slice\(.*?\)",
        " ",
        source,
    )
    return ".".join(re.findall(r"\w+", source))


def source_module(node: fx.Node) -> str:
    """The path, within the model, of the innermost module that made the node.

    One that lies outside its caller, as a global or one that layers share does, counts as part of
    that caller.
    """
    stack = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack") or {}
    source = ""
    for path, _ in stack.values():
        inner = _within_model(path)
        if not source or inner.startswith(f"{source}."):
            source = inner
    return source


@functools.lru_cache(maxsize=4096)
def _within_model(path: str) -> str:
    # Dynamo's paths start at a variable, and those of torch.export inside the model.
    return plain_path(path).partition(".")[2] if re.search(r"\b[LG]\[", path) else path


def replace_call(node: fx.Node, function: Callable[..., object]) -> None:
    """Puts a call of `function`, with the same arguments, in the node's place."""
    with node.graph.inserting_before(node):
        call = node.graph.call_function(function, node.args, node.kwargs)
    call.meta = node.meta
    node.replace_all_uses_with(call)
    node.graph.erase_node(node)
