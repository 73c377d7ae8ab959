"""`torch.cond`, `while_loop`, `scan` and `map` as loops of the graph."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx
from torch.utils._pytree import tree_leaves

from tilery._frontends.torch.lowerings import Call
from tilery._frontends.torch.partition.counters import count_iterations
from tilery._native import Error, Graph
from tilery._ops import loops
from tilery._ops.array import Array, UnsupportedError, require

# Adds a subgraph to a graph, given its arguments and their examples, and returns its results.
Inline = Callable[[Graph, fx.GraphModule, Sequence[Any], Sequence[Any]], list[Any]]


@dataclass(frozen=True)
class _Operator:
    call: Call
    source: str
    inline: Inline

    def arrays(self, nodes: Sequence[Any]) -> list[Array]:
        arrays = list(fx.map_arg(nodes, self.call.operand))
        require(all(isinstance(x, Array) for x in arrays), "it carries a Python number")
        return arrays

    def examples(self, nodes: Sequence[Any]) -> list[Any]:
        return list(fx.map_arg(nodes, self.call.examples.__getitem__))

    def iterate(
        self,
        loop: loops.Body,
        function: fx.Node,
        own: Sequence[Array],
        examples: Sequence[Any],
        fixed: Sequence[Any],
    ) -> list[Any]:
        """The function's arguments are the loop's `own`, and then `fixed`, from outside it."""
        outer = fx.map_arg(fixed, self.call.operand)
        inner = [loop.whole(x) if isinstance(x, Array) else x for x in outer]
        module = self.call.examples[function]
        return self.inline(loop.graph, module, [*own, *inner], [*examples, *self.examples(fixed)])

    def cond(self, predicate: Any, if_true: fx.Node, if_false: fx.Node, operands: Any) -> list[Any]:
        taken = fx.map_arg(predicate, self.call.operand)
        if not isinstance(taken, Array):
            module = self.call.examples[if_true if taken else if_false]
            arguments = list(fx.map_arg(operands, self.call.operand))
            return self.inline(self.call.graph, module, arguments, self.examples(operands))
        is_made = [x is not None for x in self.call.examples[self.call.node]]

        def branch(function: fx.Node, loop: loops.Body) -> list[Array]:
            results = self.iterate(loop, function, (), (), operands)
            return [x for x, wanted in zip(results, is_made, strict=True) if wanted]

        index = taken.reshape(()).cast("bool").cast("int32")
        branches = [functools.partial(branch, function) for function in (if_false, if_true)]
        return _with_gaps(loops.switch(index, branches, self.source), is_made)

    def while_loop(self, test: fx.Node, step: fx.Node, firsts: Any, fixed: Any) -> list[Any]:
        loop, examples = loops.Body(self.call.graph, self.source), self.examples(firsts)
        carried = list(map(loop.carried, self.arrays(firsts)))
        results = self.iterate(loop, step, carried, examples, fixed)
        for old, new in zip(carried, results, strict=True):
            loop.carry(old, new)
        arguments, modules = [*firsts, *fixed], self.examples([test, step])
        operands = list(fx.map_arg(arguments, self.call.operand))
        if count := count_iterations(modules[0], modules[1], operands):
            return loop.run(loops.UNBOUNDED, count)
        loop.go_on_if(_as_flag(self.iterate(loop, test, results, examples, fixed)))
        begins = self.inline(self.call.graph, modules[0], operands, self.examples(arguments))
        return loop.run_while(_as_flag(begins))

    def scan(self, step: fx.Node, firsts: Any, stacks: Any, fixed: Any) -> list[Any]:
        loop, whole = loops.Body(self.call.graph, self.source), self.arrays(stacks)
        require(whole and whole[0].shape[0], "it has no steps")
        carried = list(map(loop.carried, self.arrays(firsts)))
        rows = [
            torch.empty(x.shape[1:], dtype=x.dtype, device="meta") for x in self.examples(stacks)
        ]
        examples = [*self.examples(firsts), *rows]
        results = self.iterate(loop, step, [*carried, *map(loop.row, whole)], examples, fixed)
        for old, new in zip(carried, results, strict=False):
            loop.carry(old, new)
        for row in results[len(carried) :]:
            if row is not None:
                loop.stack(row)
        return _with_gaps(loop.run(whole[0].shape[0]), [x is not None for x in results])

    def map_impl(self, step: fx.Node, stacks: Any, fixed: Any) -> list[Any]:
        return self.scan(step, (), stacks, fixed)


def _as_flag(results: Sequence[Any]) -> Array:
    (flag,) = tree_leaves(results)
    require(isinstance(flag, Array), "its test gives a Python value")
    return flag.reshape(()).cast("bool")


def _with_gaps(arrays: Sequence[Array], is_made: Sequence[bool]) -> list[Array | None]:
    """A gradient that is not asked for is None."""
    rest = iter(arrays)
    return [next(rest) if wanted else None for wanted in is_made]


def lower_loop(call: Call, source: str, inline: Inline) -> list[Any]:
    """For a node that `is_loop`."""
    require(not call.node.kwargs, "it changes its arguments")
    examples = tree_leaves([call.examples[x] for x in (call.node, *call.node.all_input_nodes)])
    is_complex = any(isinstance(x, torch.Tensor) and x.is_complex() for x in examples)
    require(not is_complex, "it takes or gives complex numbers")
    lowering = getattr(_Operator(call, source, inline), call.node.target.__name__)  # type: ignore[union-attr]
    try:
        return lowering(*call.node.args)
    except Error as error:  # the graph refused a node: a hand-written kernel, say
        raise UnsupportedError(str(error)) from error
