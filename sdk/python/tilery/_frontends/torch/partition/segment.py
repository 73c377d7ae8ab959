"""ATen's operators as one graph."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import fx
from torch.utils._pytree import tree_leaves

from tilery._frontends.common.segment import BaseSegment
from tilery._frontends.torch.aten.nodes import (
    is_item,
    is_loop,
    is_scalar,
    is_view,
    operator_name,
    source_module,
    storage_root,
    takes_as_value,
)
from tilery._frontends.torch.aten.numbers import as_tensor, check_numbers, sent_type
from tilery._frontends.torch.aten.precision import float32_factors
from tilery._frontends.torch.aten.seed import SEED, SEED_LAYOUT, from_seed
from tilery._frontends.torch.aten.tensors import Layout, require_plain, stored_form
from tilery._frontends.torch.capture.aot import Argument, Role
from tilery._frontends.torch.lowerings import Call, lower
from tilery._frontends.torch.lowerings.byte_formats import has_byte_format, lower_byte_format
from tilery._frontends.torch.lowerings.complex_numbers import is_complex, lower_complex
from tilery._frontends.torch.lowerings.quantisers import FLOAT32_SCALE
from tilery._frontends.torch.partition.kernels import has_kernel, lower_kernel
from tilery._frontends.torch.partition.known_weights import Known
from tilery._frontends.torch.partition.loops import lower_loop
from tilery._frontends.torch.partition.ports import from_port, port_type, to_port
from tilery._frontends.torch.partition.stages import Values, subgraph_examples
from tilery._native import Graph
from tilery._ops.array import Array, UnsupportedError, require
from tilery._ops.math.quantised import within


@dataclass(frozen=True)
class Port:
    """An input or output of a graph, and the node whose value passes through it."""

    name: str
    node: fx.Node
    layout: Layout
    is_weight: bool = False
    is_number: bool = False  # a Python number, converted to the layout's type as it is sent
    # The operators that take that number, each with the example of its result.
    users: dict[fx.Node, Any] = field(default_factory=dict, compare=False)

    def describe(self) -> str:
        """What the user knows it as."""
        if self.node.op != "call_function":
            return f"the {'weight' if self.is_weight else 'input'} {self.name!r}"
        maker = self.node.all_input_nodes[0] if is_item(self.node) else self.node
        return f"the result of {operator_name(maker)}"

    def packed(self, values: Values) -> torch.Tensor:
        value = values[self.node]
        if self.is_number:
            for user, result in self.users.items():
                check_numbers(user, result, values)
            value = as_tensor(value, self.layout.dtype)
        elif value.dtype == torch.float64:  # a scale
            value = value.float()
        return self.layout.pack(value)


@dataclass(frozen=True)
class Context:
    """What the segments of one specialised stage share."""

    examples: Values
    arguments: Mapping[fx.Node, Argument]
    varying: Collection[fx.Node]
    # Results that replace an argument on the device, and that argument.
    updates: Mapping[fx.Node, fx.Node] = field(default_factory=dict)
    # Whether tensors cross row-major, rather than in the order of eager's strides.
    row_major: bool = False
    # Whether float32 matrix products round their factors to bfloat16.
    bf16_matmul: bool = False
    # Whether the target can run hand-written kernels.
    has_chip: bool = True
    # Why loops and branches are left to the host, if they are.
    without_loops: str | None = None
    known: Known = field(default_factory=dict)
    shown: Collection[fx.Node] | None = None  # as in `AtenGraph`

    def is_constant(self, node: fx.Node) -> bool:
        return is_scalar(node) and node not in self.varying

    def is_python_float(self, node: fx.Node) -> bool:
        return node in self.varying and self.examples[node].dtype == torch.float64


def _unwrapped(call: Call) -> Call:
    """The random operator that a call of `from_seed` makes."""
    node, graph = call.node, fx.Graph()
    seed, operator, *args = node.args
    assert isinstance(seed, fx.Node)
    assert callable(operator)
    stand_ins = {each: graph.placeholder(each.name) for each in node.all_input_nodes}
    inner = graph.call_function(
        operator, *fx.map_arg((tuple(args), node.kwargs), stand_ins.__getitem__)
    )
    outer = {stand_in: each for each, stand_in in stand_ins.items()} | {inner: node}
    draws = itertools.count()
    return Call(
        call.graph,
        inner,
        {own: call.examples[each] for own, each in outer.items()},
        lambda: (call.operand(seed), next(draws)),
        lambda own: call.operand(outer[own]),
    )


class Segment(BaseSegment[fx.Node, fx.Node]):
    """An operand that `is_free` is repeated here, rather than made an input."""

    _REPEATED_NAME = "{}_{}"

    def __init__(self, context: Context, is_free: Callable[[fx.Node], bool]) -> None:
        self.inputs: list[Port] = []
        self.outputs: list[Port] = []
        self.updates: dict[Port, Port] = {}  # an input, and the result that is left in its buffer
        self.patched: set[fx.Node] = set()  # those results that the host needs only as changes
        self.draws: list[fx.Node] = []  # the maker of each draw of random numbers
        self._context, self._is_free = context, is_free
        self._declared: dict[fx.Node, tuple[Port, Array]] = {}
        self._numbers: dict[tuple[fx.Node, torch.dtype], tuple[Port, Array]] = {}
        super().__init__(self.inputs, self.draws, self._declared, self._numbers)

    def keeps(self, port: Port) -> bool:
        """Whether an input stays on the device between launches."""
        return port.is_weight or port in self.updates

    def hands_over(self, port: Port, takes_results: bool) -> bool:
        """Whether later launches may take an output. What is made of gradients is like them."""
        shown = self._context.shown
        return takes_results if shown is None else storage_root(port.node) not in shown

    def add(self, node: fx.Node) -> None:
        if is_item(node):
            self._arrays[node] = self._operand(node.all_input_nodes[0], node)[node.args[1]]
            return

        def operand(argument: fx.Node) -> Any:
            known = self._context.known.get((node, argument))
            if isinstance(known, int | float):
                return known
            array = self._operand(argument, node)
            self.graph.set_source(source)
            if known is not None:
                return within(array, known[0], known[-1])
            return array.cast("bf16") if argument in rounded else array

        rounded = float32_factors(node) if self._context.bf16_matmul else ()
        source = self._source_of(node)
        self.graph.set_source(source)
        call = Call(self.graph, node, self._context.examples, lambda: self._draw(node), operand)
        if has_kernel(node):
            require(self._context.has_chip, "its kernel is for a chip, and the target is 'cpu'")
            self._arrays[node] = lower_kernel(call)
        elif node.target is from_seed:
            self._arrays[node] = lower(_unwrapped(call))
        elif is_loop(node):
            require(not self._context.without_loops, self._context.without_loops or "")
            inline = functools.partial(_inline, self._context, source)
            self._arrays[node] = lower_loop(call, source, inline)
            self.has_loops = True
        elif has_byte_format(call):
            self._arrays[node] = lower_byte_format(call)
        else:
            self._arrays[node] = lower_complex(call) if is_complex(call) else lower(call)

    def add_whole(self, node: fx.Node) -> None:
        try:
            super().add_whole(node)
        except UnsupportedError:
            for port, _ in self._numbers.values():
                port.users.pop(node, None)
            raise

    def calls_of(self, operator: object) -> list[tuple[Any, Any]]:
        """The arguments and the result of each, with arrays for tensors."""
        nodes = [x for x in self._arrays if getattr(x, "target", None) is operator]
        return [(fx.map_arg(x.args, self._arrays.__getitem__), self._arrays[x]) for x in nodes]

    def labels(self) -> list[str]:
        return [port.describe() for port in self.inputs]

    def give(self, value: fx.Node, name: str | None = None) -> None:
        """A value that replaces an argument becomes the update of that."""
        port = Port(self._unique(name or value.name), value, self._layout(value))
        array = self._operand(value, value)
        state = self._replaced_by(value)
        self.graph.set_source(source_module(value))
        if state is None:
            self.graph.output(port.name, to_port(array, port.layout).value)
            self.outputs.append(port)
        else:
            old_port, old = self._declared[state]
            self.graph.update(old.value, to_port(array, old_port.layout).value)
            self.updates[old_port] = port

    def _source_of(self, node: fx.Node) -> str:
        return source_module(node)

    def _replaced_by(self, node: fx.Node) -> fx.Node | None:
        """The argument, now an input, whose buffer can take the node's value."""
        state = self._context.updates.get(node)
        # `out=` overwrites one that the graph does not read.
        if state is None or state not in self._context.examples:
            return None
        old, new = self._context.examples[state], self._context.examples[node]
        if (old.dtype, old.shape) != (new.dtype, new.shape) or not new.numel():
            return None
        self._operand(state, node)
        return state

    def _operand(self, node: fx.Node, user: fx.Node) -> Any:
        example = self._context.examples[node]
        if example is None or self._context.is_constant(node):
            return example
        if is_scalar(node) or (self._context.is_python_float(node) and takes_as_value(user, node)):
            return self._number(node, user)
        if user.target is FLOAT32_SCALE and user is not node:
            return self._take(node, self._layout(user))
        if node not in self._arrays:
            if self._is_free(node):
                self.add(node)
            else:
                self._arrays[node] = self._take(node, self._layout(node))
        return self._arrays[node]

    def _draw(self, node: fx.Node) -> tuple[Array, int]:
        if not self.draws:
            self._arrays[SEED] = self._take(SEED, SEED_LAYOUT)
        self.draws.append(node)
        return self._arrays[SEED], len(self.draws)

    def _number(self, node: fx.Node, user: fx.Node) -> Array:
        """A launch argument. An integer that becomes a float is sent as one, and may be large."""
        dtype = sent_type(user, self._context.examples)
        if (node, dtype) not in self._numbers:
            array = self._take(node, Layout(dtype, (), (), torch.device("cpu")), is_number=True)
            self._numbers[node, dtype] = self.inputs[-1], array
        port, array = self._numbers[node, dtype]
        port.users[user] = self._context.examples[user]
        return array

    def _take(self, node: fx.Node, layout: Layout, is_number: bool = False) -> Any:
        role = Role.WEIGHT if node.op == "get_attr" else Role.INPUT
        argument = self._context.arguments.get(node, Argument(node.name.lstrip("_"), role))
        is_weight = argument.is_weight
        port = Port(self._unique(argument.name), node, layout, is_weight, is_number)
        declare = self.graph.weight if is_weight else self.graph.input
        self.graph.set_source("")
        packed = Array(self.graph, declare(port.name, *port_type(layout)))
        if argument.role is Role.VARIABLE and self._context.has_chip:
            self.graph.update(packed.value, packed.value)  # which keeps it out of the set-up
        self.inputs.append(port)
        self._declared[node] = port, packed
        return from_port(packed, layout)

    def _layout(self, node: fx.Node) -> Layout:
        example = self._context.examples[node]
        require(isinstance(example, torch.Tensor), "an operand that is no tensor")
        require_plain(stored_form(example))
        layout = Layout.of(example)
        return layout.contiguous() if self._context.row_major else layout


class _Subgraph(Segment):
    """Adds a function that a loop calls to a graph that has its arguments already."""

    def __init__(self, context: Context, graph: Graph, arguments: Values, source: str) -> None:
        super().__init__(context, is_view)
        self.graph, self._source = graph, source
        self._arrays.update(arguments)

    def results(self, output: fx.Node) -> list[Any]:
        return tree_leaves(fx.map_arg(output.args, lambda node: self._operand(node, output)))

    def _source_of(self, node: fx.Node) -> str:
        own = source_module(node)
        return own if own.startswith(self._source) else self._source

    def _draw(self, node: fx.Node) -> tuple[Array, int]:
        raise UnsupportedError("it draws random numbers")

    def _take(self, node: fx.Node, layout: Layout, is_number: bool = False) -> Array:
        raise UnsupportedError("it holds a constant tensor")


def _inline(
    outer: Context,
    source: str,
    graph: Graph,
    module: fx.GraphModule,
    arguments: Sequence[Any],
    examples: Sequence[Any],
) -> list[Any]:
    context = replace(outer, examples=subgraph_examples(module, examples), varying=())
    given = dict(zip(module.graph.find_nodes(op="placeholder"), arguments, strict=True))
    subgraph = _Subgraph(context, graph, given, source)
    for node in module.graph.nodes:
        if node.op == "call_function" and not (is_view(node) or context.is_constant(node)):
            try:
                subgraph.add(node)
            except UnsupportedError as reason:
                raise UnsupportedError(f"{operator_name(node)} is in it: {reason}") from reason
    return subgraph.results(module.graph.output_node())
