"""A compiled function as a JAX primitive, so that `grad`, `jvp` and `vmap` apply from outside.

Each rule transforms the function's jaxpr, and has the chip run the result.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core
from jax.interpreters import ad, batching, mlir

from tilery._native import Error

tilery_call = core.Primitive("tilery_call")
tilery_call.multiple_results = True

_derived: weakref.WeakKeyDictionary[Any, dict[Hashable, Any]] = weakref.WeakKeyDictionary()


def _call_derived(
    jaxpr: Any, run: Any, how: Hashable, function: Callable[..., Any], operands: Sequence[Any]
) -> list[Any]:
    """Traces `function` once for each way of deriving it, so that it also compiles once."""
    avals = tuple(map(jax.typeof, operands))
    known = _derived.setdefault(jaxpr, {})
    if (how, avals) not in known:
        known[how, avals] = jax.make_jaxpr(function)(*avals)
    return tilery_call.bind(*operands, jaxpr=known[how, avals], run=run)


def _replaced(items: Sequence[Any], positions: Sequence[int], others: Sequence[Any]) -> list[Any]:
    replacements = dict(zip(positions, others, strict=True))
    return [replacements.get(i, item) for i, item in enumerate(items)]


def _batch(operands: Any, axes: Any, *, jaxpr: Any, run: Any) -> tuple[list[Any], list[int]]:
    mapped = jax.vmap(core.jaxpr_as_fun(jaxpr), tuple(axes))
    results = _call_derived(jaxpr, run, ("vmap", *axes), mapped, operands)
    return results, [0] * len(results)


def _jvp(primals: Any, tangents: Any, *, jaxpr: Any, run: Any) -> tuple[list[Any], list[Any]]:
    """Tangents come from a call of their own, which is linear in them and so can be transposed."""
    moving = [i for i, tangent in enumerate(tangents) if not isinstance(tangent, ad.Zero)]
    inexact = [i for i, a in enumerate(jaxpr.out_avals) if jnp.issubdtype(a.dtype, jnp.inexact)]
    count = len(primals)

    def push(*operands: Any) -> Any:
        def restricted(*moved: Any) -> list[Any]:
            results = core.jaxpr_as_fun(jaxpr)(*_replaced(operands[:count], moving, moved))
            return [results[i] for i in inexact]

        return jax.jvp(restricted, tuple(operands[i] for i in moving), operands[count:])[1]

    results = tilery_call.bind(*primals, jaxpr=jaxpr, run=run)
    operands = [*primals, *(tangents[i] for i in moving)]
    pushed = _call_derived(jaxpr, run, ("jvp", *moving), push, operands)
    zeros = [ad.Zero(aval.to_tangent_aval()) for aval in jaxpr.out_avals]
    return results, _replaced(zeros, inexact, pushed)


def _transpose(cotangents: Any, *operands: Any, jaxpr: Any, run: Any) -> list[Any]:
    linear = [i for i, x in enumerate(operands) if ad.is_undefined_primal(x)]
    fixed = [i for i in range(len(operands)) if i not in linear]
    live = [i for i, cotangent in enumerate(cotangents) if not isinstance(cotangent, ad.Zero)]

    def pull(*given: Any) -> Any:
        arguments = _replaced(jaxpr.in_avals, fixed, given[: len(fixed)])

        def restricted(*varied: Any) -> tuple[Any, ...]:
            results = core.jaxpr_as_fun(jaxpr)(*_replaced(arguments, linear, varied))
            return tuple(results[i] for i in live)

        transposed = jax.linear_transpose(restricted, *(arguments[i] for i in linear))
        return transposed(given[len(fixed) :])

    given = [*(operands[i] for i in fixed), *(cotangents[i] for i in live)]
    pulled = _call_derived(jaxpr, run, ("transpose", tuple(linear), tuple(live)), pull, given)
    return _replaced([None] * len(operands), linear, pulled)


def _refuse_xla(*operands: Any, **params: Any) -> Any:
    raise Error(
        "XLA cannot compile a call of a tilery.jax.jit function, as jax.jit or a loop of jax.lax "
        "around it asks; apply tilery.jax.jit to the outermost function"
    )


tilery_call.def_impl(lambda *operands, jaxpr, run: run(jaxpr, operands))
tilery_call.def_effectful_abstract_eval(lambda *_, jaxpr, run: (jaxpr.out_avals, jaxpr.effects))
batching.primitive_batchers[tilery_call] = _batch
ad.primitive_jvps[tilery_call] = _jvp
ad.primitive_transposes[tilery_call] = _transpose
mlir.register_lowering(tilery_call, _refuse_xla)
