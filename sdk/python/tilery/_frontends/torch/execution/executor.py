"""Running an ATen graph: a plan for each shape it meets, and a report for each call."""

from __future__ import annotations

import threading
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import fx
from torch.utils._pytree import tree_map_only

from tilery import _native
from tilery._base import progress
from tilery._frontends.common.host_ops import admit
from tilery._frontends.common.launches import record
from tilery._frontends.torch.aten.nodes import is_item, is_scalar, is_view, operator_name
from tilery._frontends.torch.aten.precision import matmul_may_use_bf16
from tilery._frontends.torch.aten.tensors import DTYPES, Layout
from tilery._frontends.torch.capture.aot import AtenGraph, Role
from tilery._frontends.torch.eager.watcher import own_work
from tilery._frontends.torch.execution.changes import Changes
from tilery._frontends.torch.execution.diagnosis import naming_the_cause
from tilery._frontends.torch.execution.estimator import Estimator, NeedsValuesError
from tilery._frontends.torch.execution.runtime import Patch, Runtime
from tilery._frontends.torch.partition.kernels import registrations
from tilery._frontends.torch.partition.known_weights import Known, KnownWeights
from tilery._frontends.torch.partition.plan import Plan
from tilery._frontends.torch.partition.segment import Context
from tilery._frontends.torch.partition.stages import (
    Stage,
    Values,
    constants,
    evaluate,
    split_into_stages,
)

# Of a stage's plans, most recent first: how many keep their executables, and at first their device
# memory. One more keeps that for each plan that is needed again after it has lost it.
_CACHED_PLANS = 256
_LOADED_PLANS = 4

_Roles = dict[fx.Node, Role]  # of the arguments whose own do not suit a call


def cut_reason(stage: Stage) -> dict[str, str]:
    return {operator_name(stage.cut): "it needs values on the host"} if stage.cut else {}


class Executor:
    def __init__(
        self,
        graph: AtenGraph,
        runtime: Runtime,
        strict: bool = False,
        warned: set[str] | None = None,
    ) -> None:
        """Executors that share `warned` warn of a host operator once between them."""
        self._graph, self._runtime, self._strict = graph, runtime, strict
        self._constants = constants(graph)
        self._stages: list[tuple[Stage, dict[Hashable, Plan]]] = [
            (stage, {}) for stage in split_into_stages(graph)
        ]
        self._warned = set() if warned is None else warned
        self._changes = None if runtime.timing_only else Changes(graph.arguments, runtime)
        self._known = KnownWeights(graph.module)
        self._loaded_plans = _LOADED_PLANS
        self._lock = threading.Lock()

    @own_work()
    def __call__(self, arguments: Sequence[Any]) -> Sequence[Any]:
        values = self._constants | dict(zip(self._graph.arguments, arguments, strict=True))
        roles = self._changed_roles(values)
        graph = self._graph.with_roles(roles)
        reports = [self._heading(graph, roles, values)]
        try:
            with progress.shown(), torch.no_grad():
                known = self._known.at_call(graph, values)
                for stage, plans in self._stages:
                    plan = self._plan(graph, roles, known, stage, plans, values)
                    self._run(stage, plan, values, reports)
        finally:
            record(_native.one_call(reports[0], reports[1:]))
        results = list(fx.map_arg(self._graph.results, values.__getitem__))
        for number, position in enumerate(graph.mutated):
            if isinstance(
                results[number], Patch
            ):  # only now, so that a failed call changes nothing
                results[number] = results[number].apply()
            self._runtime.note_copy(results[number], arguments[position])
        if self._changes is not None:
            with self._lock:
                self._changes.end()
        if isinstance(self._runtime, Estimator):  # what follows sees the old values, not zeros
            for number, position in enumerate(graph.mutated):
                results[number] = arguments[position]
                self._runtime.forget(arguments[position])
        return results

    def _changed_roles(self, values: Values) -> _Roles:
        if self._changes is None:
            return {}
        with self._lock:
            roles, is_news = self._changes.begin(values)
            # Should the changes stop, the weights are set up anew, and once.
            for _, plans in self._stages if is_news else ():
                for plan in plans.values():
                    self._unload(plan)
        return roles

    def _unload(self, plan: Plan) -> None:
        for stale in plan.rounds:
            self._runtime.unload(stale.segment)

    def _heading(self, graph: AtenGraph, roles: _Roles, values: Values) -> _native.Report:
        tensors = [
            (a, x)
            for node, a in graph.arguments.items()
            if a.role is Role.INPUT and isinstance(x := values[node], torch.Tensor)
        ]
        inputs = [
            _native.Input(a.name, DTYPES.get(x.dtype, str(x.dtype)), x.shape) for a, x in tensors
        ]
        report = self._runtime.heading(inputs, self._strict)
        tensors.sort(key=lambda pair: pair[0].place)
        report.count_samples([(a.name, x.shape) for a, x in tensors])
        report.workload.batch = report.samples
        if not graph.takes_samples:
            report.samples = 0
        if names := [graph.arguments[n].name for n, role in roles.items() if role is Role.INPUT]:
            more = f" and {len(names) - 1} more" if len(names) > 1 else ""
            report.notes = [f"New or changed at every call, and so an input: {names[0]}{more}."]
        return report

    def _plan(
        self,
        graph: AtenGraph,
        roles: _Roles,
        known: Known,
        stage: Stage,
        plans: dict[Hashable, Plan],
        values: Values,
    ) -> Plan:
        narrow = matmul_may_use_bf16()
        signature = stage.signature(values), narrow, registrations(), *roles.items(), *known.items()
        with self._lock:
            if signature in list(plans)[: -self._loaded_plans]:
                self._loaded_plans += 1
            plan = plans.pop(signature, None)
            if plan is None:
                context = Context(
                    stage.examples(values),
                    graph.arguments,
                    stage.varying,
                    graph.updates,
                    bf16_matmul=narrow,
                    has_chip=self._runtime.target != "cpu",
                    known=known,
                    shown=graph.shown,
                )
                plan = Plan(stage.nodes, context)
                if reason := self._runtime.refuses_loops(each.segment for each in plan.rounds):
                    plan = Plan(stage.nodes, replace(context, without_loops=reason))
            plans[signature] = plan
            if len(plans) > self._loaded_plans:
                self._unload(list(plans.values())[-self._loaded_plans - 1])
            if len(plans) > _CACHED_PLANS:
                del plans[next(iter(plans))]
        return plan

    def _run(self, stage: Stage, plan: Plan, values: Values, reports: list[_native.Report]) -> None:
        host_ops = plan.host_ops | cut_reason(stage)
        admit(host_ops, self._strict, self._warned)
        reports[0].host_ops = list(dict.fromkeys([*reports[0].host_ops, *host_ops]))
        values |= plan.constants
        for current in plan.rounds:
            for node in current.host_steps:
                values[node] = self._on_host(node, plan, values)
            if current.segment.outputs or current.segment.updates:
                with naming_the_cause(stage.nodes, values):
                    reports.append(self._runtime.launch(current.segment, values))
        if stage.cut is not None:
            if self._runtime.timing_only:
                raise NeedsValuesError(f"what follows {operator_name(stage.cut)} depends on values")
            values[stage.cut] = evaluate(stage.cut, values)

    def _on_host(self, node: fx.Node, plan: Plan, values: Values) -> Any:
        runtime, is_free = self._runtime, is_view(node) or is_item(node) or is_scalar(node)
        if isinstance(runtime, Estimator) and not is_free:
            example = plan.context.examples[node]
            return tree_map_only(torch.Tensor, lambda x: runtime.placeholder(Layout.of(x)), example)
        return evaluate(node, values)
