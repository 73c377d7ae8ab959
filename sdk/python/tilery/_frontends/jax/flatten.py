"""Turning a jaxpr into a `Body`: calls are inlined and dead work is dropped.

A loop or a branch keeps bodies of its own.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core

from tilery._frontends.jax.nodes import Body, Node, Value, split_scan_operands
from tilery._frontends.jax.segment import Segment
from tilery._ops.array import UnsupportedError

# Primitives that only call a jaxpr, and the parameter that holds it.
_CALLS = {
    "jit": "jaxpr",
    "remat2": "jaxpr",
    "composite": "jaxpr",
    "call": "call_jaxpr",
    "closed_call": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
    "custom_vmap_call": "call",
    "tilery_call": "jaxpr",
}
_IDENTITIES = {
    "copy",
    "device_put",
    "name",
    "optimization_barrier",
    "random_clone",
    "reshard",
    "sharding_constraint",
    "stage",
    "stop_gradient",
}
# Enough arithmetic to follow an unrolled loop's counter, so that what it indexes is a plain slice.
_FOLDS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "lt": np.less,
    "clamp": lambda low, x, high: min(max(low, x), high),
    "select_n": lambda which, *cases: cases[min(max(int(which), 0), len(cases) - 1)],
}


def flatten(jaxpr: Any, inputs: Sequence[Value], source: str = "") -> Body:
    builder = _Builder()
    outputs = builder.inline(jaxpr, inputs, source)
    needed, nodes = set(outputs), []
    for node in reversed(builder.nodes):
        if node.equation.effects or not needed.isdisjoint(node.outputs):
            needed.update(node.inputs)
            nodes.append(node)
    return Body(inputs, nodes[::-1], outputs)


def _body(jaxpr: Any, fixed: Sequence[Value], source: str) -> Body:
    """The first inputs are `fixed`, so those of them that are weights stay so."""
    others = [Value(aval, "the state of a loop") for aval in jaxpr.in_avals[len(fixed) :]]
    return flatten(jaxpr, [*map(replace, fixed), *others], source)


def _is_light(node: Node) -> bool:
    """Whether the chip can run it, and cheaply enough to do so in a branch that is not taken."""
    if node.bodies or node.name in ("dot_general", "conv_general_dilated"):
        return False
    try:
        Segment().add(node)
    except UnsupportedError:
        return False
    return True


def _folded(equation: Any, inputs: Sequence[Value]) -> Any:
    name = equation.primitive.name
    if name == "platform_index":  # the chip takes the branch that serves any platform, or the CPU's
        platforms = equation.params["platforms"]
        fitting = [i for i, names in enumerate(platforms) if names is None or "cpu" in names]
        return np.int32(fitting[-1]) if fitting else None
    if name not in (*_FOLDS, "convert_element_type") or not all(v.is_number for v in inputs):
        return None
    numbers = [np.asarray(v.known, v.aval.dtype) for v in inputs]
    dtype = equation.outvars[0].aval.dtype
    whole = all(number.dtype.kind in "biu" for number in numbers)
    with np.errstate(over="ignore"):
        if name == "convert_element_type":
            rounds = jnp.issubdtype(dtype, jnp.floating) and numbers[0].dtype.kind != "c"
            return numbers[0].astype(dtype) if whole or rounds else None
        folds = whole and equation.params.get("out_dtype") is None
        return np.asarray(_FOLDS[name](*numbers)) if folds else None


def _unclipped(name: str, inputs: Sequence[Value]) -> Value | None:
    """The operand of a `max` or `min` with int64's own limit, which the chip could not hold."""
    limit = {"max": -(2**63), "min": 2**63 - 1}.get(name)
    if limit is not None:
        for bound, x in (inputs, inputs[::-1]):
            if bound.is_number and bound.aval.dtype == np.int64 and int(bound.known) == limit:
                return x
    return None


class _Builder:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._constants: dict[int, Value] = {}

    def inline(self, jaxpr: Any, inputs: Sequence[Value], source: str) -> list[Value]:
        values = {}
        if isinstance(jaxpr, core.ClosedJaxpr):
            for variable, known in zip(jaxpr.jaxpr.constvars, jaxpr.consts, strict=True):
                values[variable] = self._constant(variable.aval, known)
            jaxpr = jaxpr.jaxpr
        values.update(zip(jaxpr.invars, inputs, strict=True))

        def read(atom: Any) -> Value:
            is_literal = isinstance(atom, core.Literal)
            return self._constant(atom.aval, atom.val) if is_literal else values[atom]

        for equation in jaxpr.eqns:
            scope = "/".join(filter(None, [source, str(equation.source_info.name_stack)]))
            outputs = self._add(equation, [read(atom) for atom in equation.invars], scope)
            values.update(zip(equation.outvars, outputs, strict=True))
        return [read(atom) for atom in jaxpr.outvars]

    def _constant(self, aval: Any, known: Any) -> Value:
        value = Value(aval, "constant", known)
        return value if value.is_number else self._constants.setdefault(id(known), value)

    def _trace(self, function: Any, inputs: Sequence[Value], source: str) -> list[Value]:
        return self.inline(jax.make_jaxpr(function)(*(v.aval for v in inputs)), inputs, source)

    def _add(self, equation: Any, inputs: list[Value], source: str) -> Sequence[Value]:
        name = equation.primitive.name
        if name in _CALLS:
            return self.inline(equation.params[_CALLS[name]], inputs, source)
        if name in _IDENTITIES:
            return inputs
        if (operand := _unclipped(name, inputs)) is not None:
            return [operand]
        if (known := _folded(equation, inputs)) is not None:
            return [Value(equation.outvars[0].aval, "constant", known)]
        node = Node(equation, inputs, [Value(v.aval, name) for v in equation.outvars], source)
        control = {"scan": self._scan, "cond": self._cond, "while": self._while}.get(name)
        if control and (written_out := control(node)) is not None:
            return written_out
        self.nodes.append(node)
        return node.outputs

    def _scan(self, node: Node) -> list[Value] | None:
        jaxpr, length = node.params["jaxpr"], node.params["length"]
        fixed, carry, rows = split_scan_operands(node, node.inputs)
        if length == 0:
            empty = [value.aval for value in node.outputs[len(carry) :]]
            return carry + self._trace(lambda: [jnp.zeros_like(x) for x in empty], [], node.source)
        if 0 < node.params["unroll"] < length:
            node.bodies = [_body(jaxpr, fixed, node.source)]
            return None
        columns = [self._trace(jnp.unstack, [x], node.source) for x in rows]
        results = {}
        for step in range(length)[:: -1 if node.params["reverse"] else 1]:
            operands = [*fixed, *carry, *(column[step] for column in columns)]
            outputs = self.inline(jaxpr, operands, node.source)
            carry, results[step] = outputs[: len(carry)], outputs[len(carry) :]
        for column in zip(*(results[step] for step in range(length)), strict=True):
            carry += self._trace(lambda *parts: jnp.stack(parts), column, node.source)
        return carry

    def _cond(self, node: Node) -> list[Value] | None:
        branches, (index, *operands) = node.params["branches"], node.inputs
        if index.is_number:
            return self.inline(branches[int(index.known)], operands, node.source)
        node.bodies = [_body(branch, operands, node.source) for branch in branches]
        if not all(_is_light(inner) for body in node.bodies for inner in body.nodes):
            return None
        results = [self.inline(branch, operands, node.source) for branch in branches]
        return [
            self._trace(lax.select_n, [index, *cases], node.source)[0]
            for cases in zip(*results, strict=True)
        ]

    def _while(self, node: Node) -> None:
        """Both bodies take all of the loop's operands."""
        fixed = node.inputs[: node.params["cond_nconsts"] + node.params["body_nconsts"]]
        avals = [v.aval for v in node.inputs]
        node.bodies = [
            _body(jax.make_jaxpr(functools.partial(part, node))(*avals), fixed, node.source)
            for part in (_goes_on, _step)
        ]


def _predicate(loop: Node, operands: Sequence[Any]) -> Any:
    """Under `vmap`, there is one for each member of the batch."""
    own, others = loop.params["cond_nconsts"], loop.params["body_nconsts"]
    test = core.jaxpr_as_fun(loop.params["cond_jaxpr"])
    return test(*operands[:own], *operands[own + others :])[0]


def _goes_on(loop: Node, *operands: Any) -> Any:
    return jnp.any(_predicate(loop, operands))


def _step(loop: Node, *operands: Any) -> list[Any]:
    after = core.jaxpr_as_fun(loop.params["body_jaxpr"])(*operands[loop.params["cond_nconsts"] :])
    if not loop.params["cond_jaxpr"].out_avals[0].shape:
        return after
    active = _predicate(loop, operands)
    return [
        lax.select(lax.broadcast_in_dim(active, new.shape, range(active.ndim)), new, old)
        for new, old in zip(after, operands[-len(after) :], strict=True)
    ]
