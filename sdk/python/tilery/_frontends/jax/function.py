"""A JAX function as the chip runs it: a plan for each jaxpr, and a report for each call."""

from __future__ import annotations

import itertools
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from tilery import _native
from tilery._base import progress
from tilery._frontends.common import host_ops
from tilery._frontends.common.launches import record
from tilery._frontends.jax.dtypes import dtype_name
from tilery._frontends.jax.eager import own_work
from tilery._frontends.jax.executor import Estimation, Execution
from tilery._frontends.jax.flatten import flatten
from tilery._frontends.jax.nodes import Value
from tilery._frontends.jax.plan import Plan, make_plan
from tilery._frontends.jax.runtime import Handover, Runtime
from tilery._frontends.jax.transforms import tilery_call
from tilery._report.report import Report

# The second call shows which results come back, so that the third finds them on the chip.
_CALLS_TO_SETTLE = 3
_ONCE = ("compile_seconds", "cache_hits", "cache_misses", "setup_runs", "setup_cycles")


class Function:
    def __init__(
        self,
        function: Callable[..., Any],
        runtime: Runtime,
        strict: bool,
        **statics: Any,
    ) -> None:
        # JAX traces, so its rules for static arguments, and for when to trace again, hold.
        self._jitted: Any = jax.jit(function, **statics)
        self._runtime, self._strict = runtime, strict
        self._plans: weakref.WeakKeyDictionary[Any, Plan] = weakref.WeakKeyDictionary()
        self._warned: set[str] = set()
        self._lock = threading.Lock()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        traced = self._jitted.trace(*args, **kwargs)
        operands = self._operands(traced, args, kwargs)
        results = tilery_call.bind(*operands, jaxpr=traced.jaxpr, run=self.run)
        return jax.tree.unflatten(traced.out_tree, results)

    def _operands(self, traced: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        """The tracers that the function closes over, and then the arguments that are not static."""
        static = {i % len(args) for i in self._jitted._jit_info.static_argnums if i < len(args)}
        dynamic = [x for i, x in enumerate(args) if i not in static]
        named = {name: kwargs[name] for name in traced.args_info[1]}
        return [*traced._consts, *jax.tree.leaves((dynamic, named))]

    @own_work()
    def run(self, jaxpr: Any, arguments: Sequence[Any]) -> list[Any]:
        runtime, handover = self._runtime, Handover()
        execution = Execution(runtime, handover)
        with progress.shown():
            plan = self._plan(jaxpr)
            host_ops.admit(plan.host_ops, self._strict, self._warned)
            given = zip(plan.body.inputs, map(runtime.result_in, arguments), strict=True)
            handover.taken = {value: result for value, result in given if result}
            try:
                results = execution.run(plan, arguments)
            finally:
                record(_native.one_call(self._heading(plan), [execution.report]))
        arrays = list(map(_as_result, results, jaxpr.out_avals))
        for value, array in zip(plan.body.outputs, arrays, strict=True):
            if value in handover.made and runtime.target != "cpu":
                runtime.follow(array, handover.made[value])
        return arrays

    @own_work()
    def estimate(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Report:
        with progress.shown():
            traced = self._jitted.trace(*args, **kwargs)
            plan = self._plan(traced.jaxpr)
            host_ops.admit(plan.host_ops, self._strict, self._warned)
            leaves = self._operands(traced, args, kwargs)
            shapes = jax.ShapeDtypeStruct, jax.core.Tracer
            arguments = [None if isinstance(x, shapes) else x for x in leaves]
            report = self._steady_call(plan, arguments, _carried(plan, traced))
        return Report(_native.one_call(self._heading(plan), [report]))

    def _steady_call(
        self, plan: Plan, arguments: Sequence[Any], carried: Mapping[Value, Value]
    ) -> _native.Report:
        """Of calls that each take the `carried` results of the one before."""
        reports, made = [], Handover().made
        for _ in range(_CALLS_TO_SETTLE if carried else 1):
            handover = Handover({old: made[new] for old, new in carried.items() if new in made})
            estimation = Estimation(self._runtime, handover)
            estimation.run(plan, arguments)
            reports.append(estimation.report)
            made = handover.made
        for name in _ONCE:
            setattr(reports[-1], name, sum(getattr(report, name) for report in reports))
        return reports[-1]

    def _plan(self, jaxpr: Any) -> Plan:
        with self._lock:
            if jaxpr not in self._plans:
                names = jaxpr.jaxpr.debug_info.safe_arg_names(len(jaxpr.in_avals))
                inputs = [
                    Value(a, n or "input") for a, n in zip(jaxpr.in_avals, names, strict=True)
                ]
                self._plans[jaxpr] = make_plan(flatten(jaxpr, inputs), self._runtime.refuses_loops)
            return self._plans[jaxpr]

    def _heading(self, plan: Plan) -> _native.Report:
        inputs = [
            _native.Input(v.name, dtype_name(v.aval.dtype), v.aval.shape) for v in plan.body.inputs
        ]
        report = self._runtime.heading(inputs, self._strict)
        report.count_samples(_batched(plan.body.inputs))
        report.host_ops = list(plan.host_ops)
        return report


def _carried(plan: Plan, traced: Any) -> dict[Value, Value]:
    """As in JAX, each donated argument goes to the first result of its shape and type."""
    donated = [info.donated for info in jax.tree.leaves(traced.args_info)]
    free, pairs = list(plan.body.outputs), {}
    for old in itertools.compress(plan.body.inputs[len(traced._consts) :], donated):
        kind = old.aval.shape, old.aval.dtype
        new = next((x for x in free if (x.aval.shape, x.aval.dtype) == kind), None)
        if new is None:
            raise _native.Error(f"{old.name} is donated, but no result has its shape and type")
        free.remove(new)
        pairs[old] = new
    return pairs


def _batched(inputs: Sequence[Value]) -> list[tuple[str, Sequence[int]]]:
    """The plain arrays after a tree of parameters, as in `f(params, x, y)`, if their lengths agree.

    In any other call, nothing tells a batch from the parameters beside it.
    """
    # Raw random keys are uint32.
    shapes = [(v.name, v.aval.shape) for v in inputs if v.aval.shape and v.aval.dtype != "uint32"]
    arrays = list(itertools.dropwhile(lambda pair: not pair[0].isidentifier(), shapes))
    is_plain = all(name.isidentifier() and shape[0] == arrays[0][1][0] for name, shape in arrays)
    return arrays if is_plain and (len(arrays) == 1 or len(arrays) < len(shapes)) else []


def _as_result(data: Any, aval: Any) -> Any:
    array = jnp.asarray(data, aval.dtype)
    if jax.typeof(array).weak_type == aval.weak_type:
        return array
    return lax.convert_element_type_p.bind(
        array, new_dtype=aval.dtype, weak_type=aval.weak_type, sharding=None
    )
