"""`scan`, `while_loop` and `cond` as loops of the graph."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence

from tilery._frontends.jax.dtypes import chip_dtype, chip_number, is_key, too_wide
from tilery._frontends.jax.lowerings import Key, lower, require_supported
from tilery._frontends.jax.nodes import Body, Node, Value, split_scan_operands
from tilery._native import Graph
from tilery._ops import loops
from tilery._ops.array import Array, TooWideError, constant, require

# Gives an operand, or any known value, in the graph at hand.
Lookup = Callable[[Value], Array | Key]


def as_array(x: Array | Key) -> Array:
    return x.joined() if isinstance(x, Key) else x


def as_operand(x: Array, value: Value) -> Array | Key:
    return Key.of(x) if is_key(value.aval.dtype) else x


def as_number(graph: Graph, value: Value) -> Array:
    dtype = value.aval.dtype
    return constant(graph, chip_number(value.known, dtype), chip_dtype(dtype))


def lower_node(graph: Graph, node: Node, lookup: Lookup) -> list[Array | Key]:
    if node.bodies:
        require(not node.equation.effects, "it has effects")
        results = _CONTROL[node.name](graph, node, lookup)
        return list(map(as_operand, results, node.outputs))
    require_supported(node)
    graph.set_source("")
    operands = list(map(lookup, node.inputs))
    graph.set_source(node.source)
    return lower(graph, node, operands)


def _evaluate(
    graph: Graph, body: Body, given: Mapping[Value, Array], others: Lookup
) -> list[Array]:
    values = {value: as_operand(x, value) for value, x in given.items()}

    def lookup(value: Value) -> Array | Key:
        if reason := too_wide(value.known, value.aval.dtype):
            raise TooWideError(reason)
        if value.is_number:
            return as_number(graph, value)
        if value not in values:
            values[value] = others(value)
        return values[value]

    for node in body.nodes:
        values.update(zip(node.outputs, lower_node(graph, node, lookup), strict=True))
    return [as_array(lookup(value)) for value in body.outputs]


def _around(body: Body, operands: Sequence[Value], lookup: Lookup) -> Lookup:
    """A body's first inputs are these operands of its node."""
    outer = dict(zip(body.inputs, operands, strict=False))
    return lambda value: lookup(outer.get(value, value))


def _iterate(
    loop: loops.Body, body: Body, fixed: Sequence[Value], own: Sequence[Array], lookup: Lookup
) -> list[Array]:
    """The body's inputs are `fixed`, from outside the loop, and then the loop's `own`."""
    around = _around(body, fixed, lookup)
    return _evaluate(
        loop.graph,
        body,
        dict(zip(body.inputs[len(fixed) :], own, strict=True)),
        lambda value: as_operand(loop.whole(as_array(around(value))), value),
    )


def _scan(graph: Graph, node: Node, lookup: Lookup) -> list[Array]:
    fixed, firsts, stacks = split_scan_operands(node, node.inputs)
    loop = loops.Body(graph, node.source)
    carried = [loop.carried(as_array(lookup(value))) for value in firsts]
    rows = [loop.row(as_array(lookup(value))) for value in stacks]
    results = _iterate(loop, node.bodies[0], fixed, [*carried, *rows], lookup)
    for old, new in zip(carried, results, strict=False):
        loop.carry(old, new)
    for row in results[len(carried) :]:
        loop.stack(row)
    return loop.run(node.params["length"], reverse=node.params["reverse"])


def _origin(body: Body, value: Value) -> tuple[Value, Node | None]:
    """A single value and its maker, past what leaves it as it is."""
    node = next((node for node in body.nodes if value in node.outputs), None)
    if node and node.name in ("reduce_or", "convert_element_type"):
        (source,) = node.inputs
        if source.aval.shape == () and source.aval.dtype == value.aval.dtype:
            return _origin(body, source)
    return value, node


def _count_iterations(graph: Graph, node: Node, lookup: Lookup) -> Array | None:
    """Of a `while` that only a counter stops, as in `fori_loop`."""
    goes_on, step = node.bodies
    test, first = _origin(goes_on, goes_on.outputs[0])[1], len(node.inputs) - len(node.outputs)
    if test is None or test.name not in ("lt", "le", "gt", "ge"):
        return None
    # Each carried value of the test's, with the step's name for it and its next value.
    pairs = zip(step.inputs[first:], step.outputs, strict=True)
    carried = dict(zip(goes_on.inputs[first:], pairs, strict=True))
    (counter, _), (bound, maker) = (_origin(goes_on, x) for x in test.inputs)
    stays = bound not in carried or carried[bound][0] is carried[bound][1]
    if counter not in carried or counter.aval.dtype != "int32" or maker or not stays:
        return None
    old, new = carried[counter]
    update = _origin(step, new)[1]
    if update is None or update.name not in ("add", "sub"):
        return None
    if update.inputs[0] is not old or not update.inputs[1].is_number:
        return None
    increase = int(update.inputs[1].known) * (1 if update.name == "add" else -1)
    around = _around(goes_on, node.inputs, lookup)
    start, end = _evaluate(graph, Body([], [], [counter, bound]), {}, around)
    return loops.count_steps(start, test.name, end, increase)


def _while(graph: Graph, node: Node, lookup: Lookup) -> list[Array]:
    goes_on, step = node.bodies
    fixed = node.inputs[: len(node.inputs) - len(node.outputs)]
    loop = loops.Body(graph, node.source)
    carried = [loop.carried(as_array(lookup(value))) for value in node.inputs[len(fixed) :]]
    results = _iterate(loop, step, fixed, carried, lookup)
    for old, new in zip(carried, results, strict=True):
        loop.carry(old, new)
    if count := _count_iterations(graph, node, lookup):
        return loop.run(loops.UNBOUNDED, count)
    loop.go_on_if(_iterate(loop, goes_on, fixed, results, lookup)[0])
    return loop.run_while(_evaluate(graph, goes_on, {}, _around(goes_on, node.inputs, lookup))[0])


def _cond(_: Graph, node: Node, lookup: Lookup) -> list[Array]:
    index, *operands = node.inputs
    branches = [
        functools.partial(_iterate, body=body, fixed=operands, own=(), lookup=lookup)
        for body in node.bodies
    ]
    return loops.switch(as_array(lookup(index)), branches, node.source)


_CONTROL = {"scan": _scan, "while": _while, "cond": _cond}
