"""Programs from `torch.export`. As modules, they take the same way in as any other model."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import fx
from torch.nn.functional import scaled_dot_product_attention

from tilery._frontends.torch.aten.nodes import aten, replace_call
from tilery._native import Error


def exported_call(
    program: torch.export.ExportedProgram, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[Callable[..., Any], Sequence[Any], Mapping[str, Any]]:
    """The program as a module, and its example inputs unless others are given."""
    if not (args or kwargs) and program.graph_signature.user_inputs:
        if program.example_inputs is None:
            raise Error("the exported program holds no example inputs")
        args, kwargs = program.example_inputs
    return program.module(), args, kwargs


def restore_attention(module: fx.GraphModule) -> None:
    """Export records the operator behind the function that Dynamo would have kept."""
    exported = aten.scaled_dot_product_attention.default
    for node in list(module.graph.find_nodes(op="call_function", target=exported)):
        replace_call(node, scaled_dot_product_attention)
