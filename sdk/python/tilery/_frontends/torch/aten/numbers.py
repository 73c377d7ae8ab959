"""Python numbers as operands: the type in which a changing one is sent, and those eager refuses.

The host knows every number before a launch, so neither costs the chip anything.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import fx
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves

from tilery._frontends.torch.aten.nodes import COMPARISONS, FILLS, aten, packet
from tilery._native import Error
from tilery._ops.array import Number, why_too_wide

# Where each operator has the numbers that eager converts to the result's type with a check. The
# operands of arithmetic and comparisons are not among them: those wrap, in eager too.
_CHECKED: dict[object, tuple[int | str, ...]] = {
    aten.scalar_tensor: (0,),
    aten.full: (1,),
    aten.full_like: (1,),
    aten.clamp: (1, 2),
    aten.hardtanh: (1, 2),
    aten.constant_pad_nd: (2,),
    aten.index_fill: (3,),
    aten.scatter: (3,),
    aten.add: (2, "alpha"),
    aten.sub: (2, "alpha"),
    aten.index_add: ("alpha",),
}
# These are decomposed into the operators above, and check a float as those do. Other
# decompositions may hold one that eager would have rounded to infinity.
_CHECK_FLOATS = {
    *_CHECKED,
    *(aten.masked_fill, aten.fill, aten.new_full, aten.clamp_min, aten.clamp_max),
    *(aten.rsub, aten.threshold),
}


def _origin(node: fx.Node) -> object:
    """The operator that the program called, before it was decomposed."""
    return getattr(node.meta.get("original_aten"), "overloadpacket", packet(node))


def compared_type(*operands: Any) -> torch.dtype:
    """Of two examples. A float64 one stands for a Python float, which promotes nothing to it."""
    return torch.result_type(
        *(0.0 if getattr(x, "dtype", None) == torch.float64 else x for x in operands)
    )


def sent_type(user: fx.Node, examples: Mapping[fx.Node, Any]) -> torch.dtype:
    """The widest type of the kind that `user` converts its changing number to."""
    if packet(user) in COMPARISONS:
        dtype = compared_type(*fx.map_arg(user.args, examples.__getitem__))
    else:
        dtype = examples[user].dtype
    if dtype == torch.bool:
        return dtype
    return torch.float32 if dtype.is_floating_point or dtype.is_complex else torch.int64


def as_tensor(value: Number | torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    if dtype == torch.int64 and not -(2**63) <= value < 2**63:
        raise Error(f"the number {value} does not fit int64")
    return torch.as_tensor(value, dtype=dtype, device="cpu")


def too_wide(node: fx.Node) -> str | None:
    """Why the chip cannot hold it, if it is a constant tensor such as `torch.tensor(2**40)`."""
    if node.op != "get_attr":
        return None
    x = operator.attrgetter(str(node.target))(node.graph.owning_module)
    if type(x) is not torch.Tensor or x.dtype != torch.int64 or not x.is_cpu or x.is_sparse:
        return None
    return why_too_wide(x.numpy())


def _overflows(value: Number, dtype: torch.dtype) -> bool:
    """As `c10::overflows` has it, which lets a negative integer wrap to an unsigned type."""
    if dtype == torch.bool:
        return False
    if dtype.is_floating_point or dtype.is_complex:
        return math.isfinite(value) and abs(value) > torch.finfo(dtype).max
    limits = torch.iinfo(dtype)
    least = -limits.max if limits.min == 0 and isinstance(value, int) else limits.min
    return not least <= value <= limits.max


def _checked_operands(node: fx.Node, result: torch.Tensor) -> Iterator[Any]:
    target, origin = packet(node), _origin(node)
    places = _CHECKED.get(target, ())
    if result.is_floating_point():
        is_single = target in FILLS and result.numel() == 1 and origin is not aten.masked_fill
        if origin not in _CHECK_FLOATS or (is_single and result.element_size() < 4):
            return  # eager fills a single 16-bit float by way of a double
    elif target is aten.mul and origin is aten.addcmul:
        places = (0, 1)
    elif target is aten.pow or (target is aten.le and origin is aten.threshold):
        places = (1,)
    for place, operand in (*enumerate(node.args), *node.kwargs.items()):
        if place in places:
            yield operand


def _check_exponent(exponent: object, dtype: torch.dtype) -> None:
    if not isinstance(exponent, int):
        return
    if exponent < 0 and not dtype.is_floating_point:
        raise Error(f"pow: an integer cannot be raised to the negative power {exponent}")
    # Rounding would make it even, and so change the sign of the result.
    if dtype == torch.float32 and abs(exponent) > 2**24 and exponent % 2:
        raise Error(f"pow: the odd exponent {exponent} does not fit float32")


def check_numbers(node: fx.Node, result: Any, known: Mapping[fx.Node, Any]) -> None:
    """Raises where eager would, for the node's constants and those of its numbers in `known`."""
    if not (isinstance(result, torch.Tensor) and result.numel()):
        return
    if node.target is aten.pow.Tensor_Scalar and not result.is_complex():
        _check_exponent(known.get(node.args[1], node.args[1]), result.dtype)  # type: ignore[arg-type]
    dtype = node.all_input_nodes[0].meta["val"].dtype if packet(node) is aten.le else result.dtype
    for operand in _checked_operands(node, result):
        value = known.get(operand) if isinstance(operand, fx.Node) else operand
        if isinstance(value, Number) and _overflows(value, dtype):
            name = str(dtype).removeprefix("torch.")
            raise Error(f"{_origin(node)}: {value} cannot be converted to {name} without overflow")


def _integer_linspace(*args: Any, dtype: torch.dtype, **kwargs: Any) -> torch.Tensor:
    bounds = [*args, *(kwargs.pop(name) for name in ("start", "end", "steps") if name in kwargs)]
    if not all(isinstance(x, int | float) for x in bounds):
        return torch.linspace(*bounds, dtype=torch.float64, **kwargs).to(dtype)
    with _disable_current_modes():
        values = torch.linspace(*bounds, dtype=dtype, device="cpu").tolist()
    return torch.tensor(values, dtype=dtype, device=kwargs.get("device"))


def keep_integers_exact(module: fx.GraphModule) -> None:
    """In Dynamo's graph, for calls that PyTorch's tracing would freeze or round."""
    for node in module.graph.find_nodes(op="call_function", target=torch.as_tensor):
        given = tree_leaves(fx.map_arg(node.args, lambda x: x.meta.get("example_value")))
        if len(node.args) == 1 and any(isinstance(x, torch.SymInt) for x in given):
            node.target = torch._refs.tensor  # as Dynamo has it for `torch.tensor`
    for node in module.graph.find_nodes(op="call_function", target=torch.linspace):
        dtype = node.kwargs.get("dtype")
        if isinstance(dtype, torch.dtype) and not (dtype.is_floating_point or dtype.is_complex):
            node.target = _integer_linspace
