"""From Dynamo's graph to functional ATen graphs, through AOTAutograd."""

from __future__ import annotations

import enum
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import fx
from torch._decomp import core_aten_decompositions
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.source import DictGetItemSource, GetItemSource, GradSource, LocalSource
from torch._dynamo.symbolic_convert import InstructionTranslator
from torch._functorch._aot_autograd.descriptors import (
    BufferAOTInput,
    ParamAOTInput,
    PlainAOTInput,
    SubclassGetAttrAOTInput,
)
from torch._guards import Source
from torch.utils._pytree import tree_leaves

from tilery._frontends.torch.aten.nodes import aten, storage_root
from tilery._frontends.torch.aten.numbers import keep_integers_exact
from tilery._frontends.torch.capture.exported import restore_attention
from tilery._frontends.torch.capture.flex import open_flex_attention
from tilery._frontends.torch.capture.foreach import foreach_decompositions
from tilery._frontends.torch.capture.fused_layers import open_fused_layers
from tilery._frontends.torch.capture.gathered_matrices import sort_rows_by_matrix
from tilery._frontends.torch.capture.meta_attention import fuse_meta_attention
from tilery._frontends.torch.capture.modules import name_as_the_model_does
from tilery._frontends.torch.capture.overlaps import find_overlaps, guard_overlaps
from tilery._frontends.torch.capture.padded_marks import mark_padding_once
from tilery._frontends.torch.capture.product_gradients import replace_product_gradients
from tilery._frontends.torch.capture.recomputed_draws import seed_recomputed_draws
from tilery._frontends.torch.capture.recurrent import scan_recurrent_layers, unrolling_lstm
from tilery._frontends.torch.capture.scales import narrow_scales, scale_decompositions
from tilery._frontends.torch.capture.shared_heads import share_heads
from tilery._frontends.torch.capture.split_products import join_split_products
from tilery._frontends.torch.capture.torchao_formats import tracing_torchao
from tilery._frontends.torch.capture.value_checks import insert_value_checks, with_value_checks
from tilery._frontends.torch.lowerings.attention import (
    keep_attention_whole,
    twice_differentiable_attention,
)


class Role(enum.Enum):
    INPUT = enum.auto()
    WEIGHT = enum.auto()
    VARIABLE = enum.auto()  # a weight that other calls keep updating, so that set-up is no use
    STATE = enum.auto()  # updated by each call and kept for the next, such as a KV cache
    FLOAT = enum.auto()  # a Python float, which Dynamo passes as a float64 tensor with no axes


@dataclass(frozen=True)
class Argument:
    name: str
    role: Role = Role.INPUT
    is_kept: bool = False  # whether the same tensor is expected at the next call
    place: float = math.inf  # among what the caller passed, in the order of the signature
    is_trained: bool = False  # whether a backward pass would give it a gradient

    @property
    def is_weight(self) -> bool:
        return self.role in (Role.WEIGHT, Role.VARIABLE)


@dataclass(frozen=True)
class AtenGraph:
    """A graph that changes none of its arguments."""

    module: fx.GraphModule
    arguments: dict[fx.Node, Argument]
    # The first results are new values for these arguments, which AOTAutograd copies into them.
    mutated: Sequence[int] = ()
    # A backward pass and an optimiser's step work on samples that the forward pass has counted.
    takes_samples: bool = True
    # In training, the memory of the results that are meant for the caller. The others are saved
    # activations and gradients, which later launches may take. None for any other graph.
    shown: frozenset[fx.Node] | None = None

    @property
    def updates(self) -> dict[fx.Node, fx.Node]:
        """For each result that is the new value of some state, that argument."""
        nodes = list(self.arguments)
        pairs = zip(self.results, (nodes[position] for position in self.mutated), strict=False)
        return {new: old for new, old in pairs if self.arguments[old].role is Role.STATE}

    def with_roles(self, roles: Mapping[fx.Node, Role]) -> AtenGraph:
        changed = {node: replace(self.arguments[node], role=role) for node, role in roles.items()}
        return replace(self, arguments=self.arguments | changed) if roles else self

    @property
    def results(self) -> Sequence[Any]:
        return self.module.graph.output_node().args[0]  # type: ignore[return-value]


Runner = Callable[[Sequence[Any]], Sequence[Any]]


@functools.cache
def _decompositions() -> dict[Any, Callable[..., Any]]:
    table = with_value_checks(core_aten_decompositions()) | foreach_decompositions()
    for kept in (
        aten._scaled_dot_product_flash_attention_for_cpu.default,  # has a lowering
        aten.silu.default,  # its decomposition hides the result's type from the sigmoid
        aten.bernoulli.default,  # its decomposition takes any number for a probability
        # These decompositions take an index out of range for another.
        *(aten.index_add.default, aten.index_copy.default),
        *(aten.index_fill.int_Scalar, aten.index_fill.int_Tensor),
        *(aten.max_unpool2d.default, aten.max_unpool3d.default),
        aten.take.default,  # its decomposition raises on valid input
        # These decompositions gather element by element.
        *(aten.reflection_pad1d.default, aten.replication_pad1d.default),
        *(aten.reflection_pad2d.default, aten.replication_pad2d.default),
        *(aten.reflection_pad3d.default, aten.replication_pad3d.default),
    ):
        table.pop(kept, None)
    return table


def _is_call_argument(source: Source) -> bool:
    """Whether the caller passed the tensor, by itself or in lists, tuples and dictionaries."""
    while isinstance(source, GetItemSource | DictGetItemSource):
        source = source.base
    return isinstance(source, LocalSource) and source.is_input


def _describe(node: fx.Node) -> Argument:
    """Names a weight as in the model's `state_dict`, and anything else as the caller did."""
    passed = node.meta.get("grapharg")
    if passed is None or passed.source is None:
        return Argument(node.name)
    path = node.meta["path"]
    if passed.pass_arg_as_tensor:
        return Argument(path, Role.FLOAT)
    is_static = node.meta.get("tensor_dict", {}).get("_dynamo_static_input_type")
    if is_static and not _is_call_argument(passed.source):
        return Argument(path.partition(".")[2] or path, Role.WEIGHT, is_kept=True)
    is_fresh = _is_call_argument(passed.source) or isinstance(passed.source, GradSource)
    return Argument(path.removeprefix("kwargs."), is_kept=bool(is_static) or not is_fresh)


def _describe_all(module: fx.GraphModule, example_inputs: Sequence[Any]) -> list[Argument]:
    """Placeholders come in the order of their use, so places are read from the traced frame."""
    frame = InstructionTranslator.current_tx()
    passed = tree_leaves([frame.f_locals.get(name) for name in frame.f_code.co_varnames])
    places = {id(x): place for place, x in reversed(list(enumerate(passed)))}
    nodes = module.graph.find_nodes(op="placeholder")
    return [
        replace(
            _describe(node),
            place=places.get(id(x), math.inf),
            is_trained=getattr(x, "requires_grad", False),
        )
        for node, x in zip(nodes, example_inputs, strict=True)
    ]


def _describe_origin(origin: object, name: str, described: Sequence[Argument]) -> Argument:
    if isinstance(origin, PlainAOTInput):
        return described[origin.idx]
    if isinstance(origin, SubclassGetAttrAOTInput):  # such as a quantised weight's integers
        whole = _describe_origin(origin.base, name, described)
        return replace(whole, name=f"{whole.name}.{origin.attr}")
    # An optimiser's tensors are held by Dynamo's graph itself.
    return Argument(name, is_kept=isinstance(origin, ParamAOTInput | BufferAOTInput))


def _describe_aten(
    node: fx.Node, described: Sequence[Argument], is_mutated: bool, is_training: bool
) -> Argument:
    argument = _describe_origin(node.meta.get("desc"), node.name, described)
    if is_mutated:  # what changes at every call is no weight: work on it must be counted every time
        return replace(argument, role=Role.STATE if argument.is_kept else Role.INPUT)
    if is_training and argument.is_trained and argument.is_weight:
        return replace(argument, role=Role.VARIABLE)
    return argument


def _saved_weights(graph: AtenGraph) -> dict[str, Argument]:
    """The results that are weights or views of them, by the names that the backward pass uses."""
    results = (result for result in graph.results if isinstance(result, fx.Node))
    roots = {result.name: graph.arguments.get(storage_root(result)) for result in results}
    return {name: root for name, root in roots.items() if root and root.is_weight}


def _drop_type_checks(module: fx.GraphModule) -> None:
    """Tracing has passed them, and they would bring each tensor they name to the host."""
    graph = module.graph
    checks = graph.find_nodes(op="call_function", target=aten._assert_tensor_metadata.default)
    for node in checks:
        graph.erase_node(node)
    if checks:
        graph.eliminate_dead_code()


def compile_aten(
    module: fx.GraphModule, example_inputs: Sequence[Any], build: Callable[[AtenGraph], Runner]
) -> Callable[..., Any]:
    """A Dynamo back end that leaves each ATen graph, forward or backward, to `build`."""
    name_as_the_model_does(module)
    described = _describe_all(module, example_inputs)
    reads_gradients = any(argument.name.endswith(".grad") for argument in described)
    overlaps = find_overlaps(example_inputs)
    written: set[int] = set()
    saved: dict[str, Argument] = {}

    def forward(aten_module: fx.GraphModule, _: object, is_training: bool = True) -> Runner:
        _drop_type_checks(aten_module)
        seed_recomputed_draws(aten_module)
        narrow_scales(aten_module)
        share_heads(aten_module)
        sort_rows_by_matrix(aten_module)
        mark_padding_once(aten_module)
        placeholders = aten_module.graph.find_nodes(op="placeholder")
        metadata = torch._guards.TracingContext.get().fw_metadata
        assert metadata is not None
        mutated = metadata.mutated_inp_runtime_indices
        for origin in (placeholders[position].meta.get("desc") for position in mutated):
            # Arguments that overlap arrive as one, which is not plain.
            if isinstance(origin, PlainAOTInput):
                written.add(origin.idx)
            else:
                written.update(*overlaps)
        arguments = {
            node: _describe_aten(node, described, position in mutated, is_training)
            for position, node in enumerate(placeholders)
        }
        graph = AtenGraph(aten_module, arguments, mutated, not reads_gradients)
        if is_training:
            returned = graph.results[: metadata.num_forward]
            roots = (storage_root(x) for x in returned if isinstance(x, fx.Node))
            graph = replace(graph, shown=frozenset(roots))
        saved.update(_saved_weights(graph))
        return _boxed(build(graph))

    def backward(aten_module: fx.GraphModule, _: object) -> Runner:
        _drop_type_checks(aten_module)
        seed_recomputed_draws(aten_module)
        placeholders = aten_module.graph.find_nodes(op="placeholder")
        arguments = {node: saved.get(node.name, Argument(node.name)) for node in placeholders}
        return _boxed(
            build(AtenGraph(aten_module, arguments, takes_samples=False, shown=frozenset()))
        )

    open_fused_layers(module)
    scan_recurrent_layers(module)
    insert_value_checks(module)
    keep_integers_exact(module)
    replace_product_gradients(module)
    open_flex_attention(module)
    restore_attention(module)
    keep_attention_whole(module)
    join_split_products(module)
    fuse_meta_attention()
    module.recompile()  # the rewrites above change only its graph
    backend = aot_autograd(
        fw_compiler=forward,
        bw_compiler=backward,
        inference_compiler=functools.partial(forward, is_training=False),
        decompositions=_decompositions() | scale_decompositions(),
    )
    with (
        unrolling_lstm(module),
        twice_differentiable_attention(module, example_inputs),
        tracing_torchao(),
    ):
        call = backend(module, example_inputs)
    return guard_overlaps(call, overlaps, written, [argument.name for argument in described])


def _boxed(runner: Runner) -> Runner:
    def call(arguments: Sequence[Any]) -> Sequence[Any]:
        return runner(arguments)

    call._boxed_call = True  # type: ignore[attr-defined]
    return call
