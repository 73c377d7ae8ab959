"""What kinds of work a jaxpr that XLA ran holds."""

from __future__ import annotations

import math
import os
import re
import weakref
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import jax
from jax._src.core import jaxprs_in_params

from tilery._frontends.common.tally import Call, Kind

_PRODUCTS = re.compile(
    r".*dot.*|conv_general_dilated|.*matmul.*|.*attention.*|.*rnn.*|fft|.*_solve|cholesky.*|lu|qr"
    r"|geq(rf|p3)|ormqr|householder_product|eigh?|svd|schur|hessenberg|tridiagonal"
)
_CHOICES = re.compile(r"argmax|argmin|(approx_)?top_k")
_NO_ARITHMETIC = re.compile(
    r"reshape|(un)?squeeze|transpose|rev|broadcast_in_dim|tile|(dynamic_(update_)?)?slice|split"
    r"|concatenate|(un)?stack|pad|gather|scatter|convert_element_type|copy|device_put"
    r"|bitcast_convert_type|iota|empty2?|random_.*|threefry.*|rng_.*|stop_gradient|name|debug_.*"
    r"|sharding_constraint|reshard|optimization_barrier|get|swap|new_ref|freeze"
)
_RANDOM = os.path.join(os.path.dirname(jax.__file__), "_src", "random")

_known: weakref.WeakKeyDictionary[Any, list[Call]] = weakref.WeakKeyDictionary()


def calls_of(jaxpr: Any) -> list[Call]:
    """Every branch of a `cond` is in it, and one step of a `while_loop`."""
    if jaxpr not in _known:
        # Drawing random numbers is creation, whatever arithmetic shapes their distribution.
        draws = _RANDOM in (jaxpr.debug_info.func_src_info or "")
        _known[jaxpr] = [] if draws else [call for e in jaxpr.eqns for call in _calls(e)]
    return _known[jaxpr]


def _calls(equation: Any) -> Iterator[Call]:
    primitive = equation.primitive.name
    name = f"jax.{primitive}"
    if _PRODUCTS.fullmatch(primitive):
        yield Call(name, Kind.WORK, flops=_flops(equation))
        return
    inner = list(jaxprs_in_params(equation.params))
    if inner and not primitive.startswith(("scatter", "reduce", "select_and")):
        steps = equation.params["length"] if primitive == "scan" else 1
        calls = [call for jaxpr in inner for call in calls_of(jaxpr) if steps]
        if primitive == "while":  # nothing bounds its work
            calls = [replace(call, kind=Kind.WORK) for call in calls]
        yield from (replace(call, count=call.count * steps) for call in calls)
        return
    inputs, outputs = _arrays(equation.invars), _arrays(equation.outvars)
    if _NO_ARITHMETIC.fullmatch(primitive) or not (inputs and outputs):
        return
    if all(x.dtype == bool for x in outputs):
        yield Call(name, Kind.MASK)
        return
    kind = Kind.CHOICE if _CHOICES.fullmatch(primitive) else Kind.OTHER
    yield Call.over(name, kind, [(x.size, x.dtype.itemsize) for x in (*inputs, *outputs)])


def _arrays(variables: Any) -> list[Any]:
    return [v.aval for v in variables if isinstance(v.aval, jax.core.ShapedArray)]


def _flops(equation: Any) -> int:
    """0 for anything but a plain product or convolution."""
    numbers = equation.params.get("dimension_numbers")
    if equation.primitive.name == "dot_general":
        depth = math.prod(equation.invars[0].aval.shape[axis] for axis in numbers[0][0])
    elif equation.primitive.name == "conv_general_dilated":
        depth = math.prod(equation.invars[1].aval.shape[axis] for axis in numbers.rhs_spec[1:])
    else:
        return 0
    return 2 * depth * equation.outvars[0].aval.size
