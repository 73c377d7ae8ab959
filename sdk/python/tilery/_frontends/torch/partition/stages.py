"""Making shapes static. A graph is cut wherever a shape depends on data, and each stage between
the cuts is specialised on the shapes that reach it."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch
from torch import fx
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv, has_free_symbols

from tilery._frontends.torch.aten.nodes import aten, depends_on_data, is_scalar, takes_as_value
from tilery._frontends.torch.capture.aot import AtenGraph, Role

Values: TypeAlias = dict[fx.Node, Any]


def evaluate(node: fx.Node, values: Mapping[fx.Node, Any]) -> Any:
    """Runs one node in eager PyTorch."""
    assert callable(node.target)
    args, kwargs = fx.map_arg((node.args, node.kwargs), values.__getitem__)
    return node.target(*args, **kwargs)


def _attributes(module: fx.GraphModule) -> Values:
    return {
        node: functools.reduce(getattr, str(node.target).split("."), module)
        for node in module.graph.find_nodes(op="get_attr")
    }


def constants(graph: AtenGraph) -> Values:
    return _attributes(graph.module)


def subgraph_examples(module: fx.GraphModule, arguments: Sequence[Any]) -> Values:
    """As `Stage.examples`, for a function that a loop calls with arguments like these."""
    # A `while_loop` within it asks for the shape environment.
    mode = FakeTensorMode(allow_non_fake_inputs=True, shape_env=ShapeEnv(), static_shapes=True)
    examples = _attributes(module)
    with mode, torch.no_grad():
        for node, x in zip(module.graph.find_nodes(op="placeholder"), arguments, strict=True):
            is_tensor = isinstance(x, torch.Tensor)
            examples[node] = torch.empty(x.shape, dtype=x.dtype) if is_tensor else x
        for node in module.graph.nodes:
            if node.op == "call_function":
                examples[node] = evaluate(node, examples)
    return examples


@dataclass(frozen=True)
class Stage:
    nodes: Sequence[fx.Node]
    inputs: Sequence[fx.Node]
    # Numbers that shape nothing, and arithmetic on them. They reach the chip as launch arguments.
    varying: frozenset[fx.Node]
    is_static: bool
    # The node that follows the stage and depends on data, if any.
    cut: fx.Node | None

    def signature(self, values: Values) -> Hashable:
        """Equal for calls that can share one plan."""
        if self.is_static:
            return None
        return tuple(_signature(values[node]) for node in self.inputs if node not in self.varying)

    def examples(self, values: Values) -> Values:
        """For each node, a tensor without data but with this call's shape, or a Python number."""
        if self.is_static:
            given = {n: values[n] if n.op == "get_attr" else n.meta["val"] for n in self.inputs}
            return given | {node: node.meta.get("val") for node in self.nodes}
        mode = FakeTensorMode(allow_non_fake_inputs=True)

        def fake(value: Any) -> Any:
            is_tensor = isinstance(value, torch.Tensor)
            return mode.from_tensor(value.detach(), static_shapes=True) if is_tensor else value

        examples: Values = {n: fx.node.map_aggregate(values[n], fake) for n in self.inputs}
        with mode, torch.no_grad():
            for node in self.nodes:
                examples[node] = evaluate(node, examples)
        return examples


def _signature(value: Any) -> Hashable:
    if isinstance(value, torch.Tensor):
        strided = value.layout == torch.strided
        return value.dtype, value.shape, (value.stride(), value.storage_offset()) if strided else ()
    if isinstance(value, list | tuple):
        return tuple(_signature(item) for item in value)
    return repr(value)  # tells 1 from 1.0 and 0.0 from -0.0


def _structural(nodes: Sequence[fx.Node]) -> set[fx.Node]:
    """The Python numbers that a shape, or some other fixed part of a program, depends on."""
    structural: set[fx.Node] = set()

    def is_free_use(user: fx.Node, scalar: fx.Node) -> bool:
        if is_scalar(user) and all(map(is_scalar, user.all_input_nodes)):
            return user not in structural
        return user.op == "output" or takes_as_value(user, scalar)

    for node in reversed(nodes):
        if is_scalar(node) and not all(is_free_use(user, node) for user in node.users):
            structural.add(node)
    return structural


def _runs(graph: AtenGraph) -> Iterator[tuple[list[fx.Node], fx.Node | None]]:
    run: list[fx.Node] = []
    for node in graph.module.graph.nodes:
        if node.op != "call_function":
            continue
        if depends_on_data(node):
            yield run, node
            run = []
        else:
            run.append(node)
    yield run, None


def split_into_stages(graph: AtenGraph) -> list[Stage]:
    structural = _structural(list(graph.module.graph.nodes))
    floats = {node for node, argument in graph.arguments.items() if argument.role is Role.FLOAT}
    runs = list(_runs(graph))
    is_static = len(runs) == 1 and not any(
        isinstance(value, torch.Tensor | torch.SymInt | torch.SymFloat | torch.SymBool)
        and has_free_symbols(value)
        for value in (node.meta.get("val") for node in graph.arguments)
    )
    stages = []
    for nodes, cut in runs:
        inside = set(nodes)
        inputs = list({i: None for n in nodes for i in n.all_input_nodes if i not in inside})
        varying = {n for n in inputs if n in floats or (is_scalar(n) and n not in structural)}
        for node in nodes:
            used = [operand in varying for operand in node.all_input_nodes]
            if is_scalar(node) and any(used):
                varying.add(node)
            elif (all(used) and _is_python_float_arithmetic(node)) or _starts_such_work(node):
                floats.add(node)
                varying.add(node)
        stages.append(Stage(nodes, inputs, frozenset(varying), is_static, cut))
    return stages


def _is_python_float_arithmetic(node: fx.Node) -> bool:
    """Whether it is work in float64 on single numbers, or the conversion that ends such work."""
    result = node.meta.get("val")
    if not (isinstance(result, torch.Tensor) and result.ndim == 0):
        return False
    if not node.all_input_nodes and node.target is not aten.scalar_tensor.default:
        return False
    types = [getattr(n.meta["val"], "dtype", None) for n in (node, *node.all_input_nodes)]
    return torch.float64 in types


def _starts_such_work(node: fx.Node) -> bool:
    """Whether it is a single number written in the program, as in `numpy.sqrt(2)`."""
    if node.target is not aten.lift_fresh_copy.default or not node.meta["val"].is_cpu:
        return False
    is_converted = all(user.target is aten._to_copy.default for user in node.users)
    return all(map(_is_python_float_arithmetic, node.users if is_converted else [node]))
