"""Hand-written kernels for custom operators: the table of them, and their nodes in the graph."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx
from torch._library.custom_ops import CustomOpDef
from torch.utils._pytree import tree_leaves, tree_map_only

from tilery._frontends.torch.aten.tensors import require_plain
from tilery._frontends.torch.lowerings import Call
from tilery._frontends.torch.lowerings.complex_numbers import is_complex
from tilery._native import Error
from tilery._ops.array import Array, require


@dataclass(frozen=True)
class Kernel:
    code: str | Callable[..., str]
    flops: int | Callable[..., int] | None


_kernels: dict[object, Kernel] = {}
_registrations = 0


def register(operator: object, kernel: Kernel) -> None:
    global _registrations
    if not isinstance(operator, CustomOpDef):
        raise Error(f"a kernel is for what torch.library.custom_op returns, not for {operator!r}")
    overload = operator._opoverload
    schema = overload._schema
    if schema.is_mutable:
        raise Error(f"{schema.name} changes an argument, and a kernel may write only its result")
    if [str(result.type) for result in schema.returns] != ["Tensor"]:
        raise Error(f"a kernel returns one tensor, which does not suit {schema}")
    if not (isinstance(kernel.code, str) or callable(kernel.code)):
        kind = type(kernel.code).__name__
        raise Error(f"a kernel's code is a string or a function that returns one, not {kind}")
    _kernels[overload] = kernel
    _registrations += 1


def registrations() -> int:
    """Rises with each, so that what was planned before it can be told."""
    return _registrations


def has_kernel(node: fx.Node) -> bool:
    return node.target in _kernels


def _arguments(node: fx.Node) -> dict[str, Any]:
    """By name, in the order of the signature. Tracing leaves out those at their defaults."""
    assert isinstance(node.target, torch._ops.OpOverload)
    arguments = {each.name: each.default_value for each in node.target._schema.arguments}
    return arguments | dict(zip(arguments, node.args, strict=False)) | dict(node.kwargs)


def _definitions(schema: torch.FunctionSchema, examples: dict[str, Any]) -> str:
    """Names for the numbers. They share the code's first line, so that errors count lines right."""
    text = ""
    for argument in schema.arguments:
        value = examples[argument.name]
        if isinstance(value, bool | int | float):
            is_real = isinstance(value, float) or "float" in str(argument.type)
            text += f"let {argument.name} = {float(value) if is_real else int(value)}; "
        elif "Tensor" not in str(argument.type):
            raise Error(
                f"assembly has no name for {argument.name}={value!r} of {schema.name}; "
                "register a function that takes the arguments and returns the code"
            )
    return text


def lower_kernel(call: Call) -> Array:
    """Adds the call to its graph, or raises `UnsupportedError` for a tensor that no chip holds."""
    node = call.node
    assert isinstance(node.target, torch._ops.OpOverload)
    kernel, schema, arguments = _kernels[node.target], node.target._schema, _arguments(node)
    examples = dict(fx.map_arg(arguments, call.examples.__getitem__))
    examples = tree_map_only(torch.Tensor, _on_meta, examples)

    def given(part: Any) -> Any:
        if not callable(part):
            return part
        named = {each.name: examples[each.name] for each in schema.arguments if each.kwarg_only}
        return part(*(x for name, x in examples.items() if name not in named), **named)

    code, flops = given(kernel.code), given(kernel.flops)
    if not isinstance(code, str):
        raise Error(f"the code of {schema.name} must be a string, not {type(code).__name__}")
    if flops is not None and not (isinstance(flops, int) and 0 <= flops < 2**63):
        raise Error(f"the flops of {schema.name} must be a count, not {flops!r}")
    if isinstance(kernel.code, str):
        code = _definitions(schema, examples) + code.removeprefix("\ufeff")

    require_plain(call.result)
    require(not is_complex(call), "a kernel takes no complex tensor")
    leaves = tree_leaves(fx.map_arg(list(arguments.values()), call.operand))
    operands = [leaf.value for leaf in leaves if isinstance(leaf, Array)]
    require(operands, "it takes no tensor")
    name = schema.name.partition("::")[2]
    result = call.graph.custom(name, code, flops, operands, call.dtype, call.shape)
    return Array(call.graph, result)


def _on_meta(example: torch.Tensor) -> torch.Tensor:
    return torch.empty(example.shape, dtype=example.dtype, device="meta")
