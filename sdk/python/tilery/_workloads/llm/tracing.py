"""The graph of a whole model, for the cost of tracing one layer of each kind.

PyTorch takes half a second to trace a layer. So each that equals an earlier one is traced as a
single operator, and then given a copy of that one's nodes.
"""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import nn

from tilery import _native
from tilery._frontends.torch.aten.nodes import source_module
from tilery._frontends.torch.lowerings.registry import Call, lowers
from tilery._frontends.torch.one_graph import capture_launch
from tilery._frontends.torch.partition.segment import Segment
from tilery._ops.array import Array
from tilery._workloads.llm.survey import Layer, by_place

# Its results stand for the first `count` tensors, at an edge of the numbered layer.
torch.library.define("tilery::layer_edge", "(Tensor[] given, int count, int layer) -> Tensor[]")
_layer_edge = torch.ops.tilery.layer_edge.default


@torch.library.register_fake("tilery::layer_edge")  # type: ignore[untyped-decorator]
def _(given: Sequence[torch.Tensor], count: int, layer: int) -> list[torch.Tensor]:
    return [x.new_empty_strided(x.shape, x.stride()) for x in given[:count]]


@lowers(_layer_edge)
def _lower_edge(call: Call, given: Sequence[Array], count: int, layer: int) -> list[Array]:
    return [Array(x.graph, x.graph.reshape(x.value, x.shape)) for x in given[:count]]


def _result(layer: Layer, tensors: list[torch.Tensor]) -> Any:
    rest = list(tensors)
    results = tuple(None if form is None else rest.pop(0) for form in layer.results)
    return results if layer.returns_tuple else results[0]


@contextlib.contextmanager
def _with_edges(layer: Layer, number: int) -> Iterator[None]:
    def begin(_: nn.Module, args: Any, kwargs: dict[str, Any]) -> Any:
        given = by_place(args, kwargs)
        marked = _layer_edge([given[x] for x in layer.places], len(layer.places), number)
        given.update(zip(layer.places, marked, strict=True))
        return tuple(given[n] for n in range(len(args))), {key: given[key] for key in kwargs}

    def end(_: nn.Module, __: object, result: Any) -> Any:
        tensors = [x for x in (result if layer.returns_tuple else [result]) if x is not None]
        return _result(layer, _layer_edge(tensors, len(tensors), number))

    module = layer.module
    with (
        module.register_forward_pre_hook(begin, with_kwargs=True),
        module.register_forward_hook(end),
    ):
        yield


@contextlib.contextmanager
def _as_one_operator(layer: Layer, number: int) -> Iterator[None]:
    forms = [(x.shape, x.strides, x.dtype) for x in layer.results if x is not None]
    places = layer.places

    def call(_: nn.Module, *args: Any, **kwargs: Any) -> Any:
        given = [args[x] if isinstance(x, int) else kwargs[x] for x in places]
        like = [given[0].new_empty_strided(shape, strides, dtype=x) for shape, strides, x in forms]
        return _result(layer, _layer_edge(like + given, len(like), number))

    own = type(layer.module)
    layer.module.__class__ = type(own.__name__, (own,), {"__call__": call})
    try:
        yield
    finally:
        layer.module.__class__ = own


class _Layers(nn.ModuleList):
    """A slice would be a new module, and Dynamo would trace the adding of each layer to it."""

    def __getitem__(self, index: Any) -> Any:
        return list(self._modules.values())[index]


@contextlib.contextmanager
def _sliced_as_lists(model: nn.Module, layers: Collection[nn.Module]) -> Iterator[None]:
    lists = [x for x in model.modules() if type(x) is nn.ModuleList and any(y in layers for y in x)]
    for each in lists:
        each.__class__ = _Layers
    try:
        yield
    finally:
        for each in lists:
            each.__class__ = nn.ModuleList


def _paths(value: object, path: str, seen: set[int]) -> Iterator[tuple[torch.UntypedStorage, str]]:
    """Of the tensors that it holds, as the front end names them."""
    if isinstance(value, torch.Tensor):
        yield value.untyped_storage(), path.lstrip(".")
    elif id(value) not in seen:
        seen.add(id(value))
        parts = value if isinstance(value, dict) else getattr(value, "__dict__", {})
        for key, part in enumerate(value) if isinstance(value, list | tuple) else parts.items():
            is_hidden = key in ("_modules", "_parameters", "_buffers")
            yield from _paths(part, path if is_hidden else f"{path}.{key}", seen)


def _literals(segment: Segment, layer: Layer) -> Iterator[str]:
    """The inputs that it writes as `torch.tensor(...)`, of which each layer has its own."""
    for port in segment.inputs:
        sources = [f"{source_module(x)}." for x in port.node.users]
        if port.node.op == "get_attr" and all(x.startswith(f"{layer.path}.") for x in sources):
            yield port.name


def _calls(
    segment: Segment,
    layers: Sequence[tuple[Layer, int]],
    name_in_graph: Mapping[torch.UntypedStorage, str],
    paths: Mapping[torch.UntypedStorage, str],
) -> list[_native.LayerCall]:
    edges = collections.defaultdict(list)
    for (given, count, number), results in segment.calls_of(_layer_edge):
        edges[number].append(([x.value for x in given], [x.value for x in results], count))
    literals = {like: list(_literals(segment, layers[like][0])) for like in {n for _, n in layers}}
    calls = []
    for number, (layer, like) in enumerate(layers):
        call = _native.LayerCall()
        call.module, call.like = layer.path, like
        if like == number:
            (call.arguments, call.parameters, _), (call.returned, call.results, _) = edges[number]
        else:
            ((given, call.results, count),) = edges[number]
            call.arguments = given[count:]
        pairs = zip(layers[like][0].tensors, layer.tensors, strict=True)
        storages = [(theirs.untyped_storage(), own.untyped_storage()) for theirs, own in pairs]
        call.tensors = {
            name: paths.get(own, f"{layer.path}.{name}")
            for theirs, own in storages
            if (name := name_in_graph.get(theirs))
        }
        call.tensors |= {x: f"{layer.path}.{x}" for x in literals[like]}
        calls.append(call)
    return calls


def trace(
    model: nn.Module, arguments: Mapping[str, Any], kinds: Sequence[Sequence[Layer]]
) -> tuple[_native.Graph, Segment]:
    """`kinds` are its sets of equal layers. The segment is of only those that were traced."""
    layers: list[tuple[Layer, int]] = []  # each with the number of the first of its kind
    for kind in kinds:
        layers += [(layer, len(layers)) for layer in kind]
    with contextlib.ExitStack() as stack:
        stack.enter_context(_sliced_as_lists(model, {layer.module for layer, _ in layers}))
        for number, (layer, like) in enumerate(layers):
            stack.enter_context(
                (_with_edges if like == number else _as_one_operator)(layer, number)
            )
        segment, tensors = capture_launch(model, (), arguments)
    names = {tensor.untyped_storage(): name for name, tensor in tensors.items()}
    # A tensor with several paths goes by the first.
    paths = dict(reversed([*_paths(model, "", set()), *_paths(dict(arguments), "", set())]))
    return segment.graph.write_out_calls(_calls(segment, layers, names, paths)), segment
