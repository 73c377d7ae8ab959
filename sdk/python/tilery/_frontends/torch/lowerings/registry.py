"""The table of lowerings, and what every one of them can rely on.

A lowering takes a `Call` and then the operator's own arguments, tensors being `Array`s. It returns
an array, or a sequence of them, of the right shape; rounding to the result's type is done for it.
It raises `UnsupportedError` for a variant it does not handle, which then runs on the host. So does
a call with an argument that the lowering does not declare.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import torch
from torch import fx
from torch.utils._pytree import tree_leaves

from tilery._frontends.torch.aten.tensors import chip_dtype, require_plain
from tilery._native import Error, Graph
from tilery._ops.array import FLOATS, Array, Operand, UnsupportedError, constant, require

aten = torch.ops.aten
prims = torch.ops.prims

Lowering = TypeVar("Lowering", bound=Callable[..., Any])


class _Entry(NamedTuple):
    lowering: Callable[..., Any]
    signature: inspect.Signature
    module: str  # that registered it, for the list of operators


_LOWERINGS: dict[object, _Entry] = {}
# These say where and how a result is stored, which the result's example already shows.
_PLACEMENT = {"dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking"}


@dataclass(frozen=True)
class Call:
    """One use of an operator. Examples are tensors without data, but with eager's strides."""

    graph: Graph
    node: fx.Node
    examples: Mapping[fx.Node, Any]
    # Gives the launch's seed, two int32, and a number that no other draw from it has.
    next_draw: Callable[[], tuple[Array, int]]
    # Gives what stands for an argument, or for any node that came before.
    operand: Callable[[fx.Node], Any]

    def example(self, argument: int) -> Any:
        return fx.map_arg(self.node.args, self.examples.__getitem__)[argument]

    @property
    def result(self) -> torch.Tensor:
        """The example of the first result."""
        return _tensors(self.examples[self.node])[0]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.result.shape)

    @property
    def dtype(self) -> str:
        return chip_dtype(self.result.dtype)

    def convert(self, operand: Operand, dtype: str) -> Array:
        if isinstance(operand, Array):
            return operand.cast(dtype)
        return constant(self.graph, operand, dtype)

    def promote(self, operand: Operand) -> Array:
        """In the type that PyTorch computes the result in: its own, or fp32 for any float."""
        return self.convert(operand, "fp32" if self.dtype in FLOATS else self.dtype)


def _tensors(example: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(example) if isinstance(leaf, torch.Tensor)]


def _family() -> str:
    """The module being imported, which may register through a helper of another."""
    frame = sys._getframe()
    while frame.f_code.co_name != "<module>" and frame.f_back:
        frame = frame.f_back
    return str(frame.f_globals.get("__name__"))


def lowers(*operators: object) -> Callable[[Lowering], Lowering]:
    """Registers a lowering for single overloads, or for all the overloads of an operator.

    Another library's operator, which may not exist yet, goes by its name: "library.operator".
    """

    def register(lowering: Lowering) -> Lowering:
        for operator in operators:
            _LOWERINGS[operator] = _Entry(lowering, inspect.signature(lowering), _family())
        return lowering

    return register


def lower(call: Call) -> Array | Sequence[Array | None]:
    """Adds the call to its graph."""
    return lower_with(call, None)


def lower_with(call: Call, args: Sequence[Any] | None) -> Array | Sequence[Array | None]:
    """With `args`, if given, in place of the node's positional arguments."""
    node, operand = call.node, call.operand
    packet = getattr(node.target, "overloadpacket", None)
    entry = _LOWERINGS.get(node.target) or _LOWERINGS.get(packet) or _LOWERINGS.get(str(packet))
    if entry is None:
        raise UnsupportedError("the chip has no such operator")
    lowering, signature, _ = entry
    expected = call.examples[node]
    for example in _tensors(expected):
        require_plain(example)
    args = fx.map_arg(node.args, operand) if args is None else args
    kwargs = {k: v for k, v in fx.map_arg(node.kwargs, operand).items() if k not in _PLACEMENT}
    try:
        signature.bind(call, *args, **kwargs)
    except TypeError:
        raise UnsupportedError("the chip has no such variant of it") from None
    has_work = any(example.numel() for example in _tensors(expected))
    try:
        if isinstance(expected, torch.Tensor):
            return _conform(call, lowering(call, *args, **kwargs) if has_work else None, expected)
        results = lowering(call, *args, **kwargs) if has_work else [None] * len(expected)
        return [
            None if example is None else _conform(call, result, example)  # a gradient not asked for
            for result, example in zip(results, expected, strict=True)
        ]
    except Error as error:  # the graph refused a node: too many axes, say
        raise UnsupportedError(str(error)) from error


def _conform(call: Call, result: Array | None, expected: torch.Tensor) -> Array:
    dtype = chip_dtype(expected.dtype)
    if expected.numel() == 0:
        return constant(call.graph, 0, dtype, expected.shape)
    if result is None:
        raise UnsupportedError("one of its results is not computed on the chip")
    require(result.shape == expected.shape, f"a result of shape {list(expected.shape)}")
    return result.cast(dtype)
