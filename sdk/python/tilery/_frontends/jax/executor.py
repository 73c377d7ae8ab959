"""Running a plan once: its launches, its host operators, and any loops left to the host."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from tilery._frontends.jax.dtypes import is_key
from tilery._frontends.jax.nodes import Node, Value, split_scan_operands
from tilery._frontends.jax.plan import Plan
from tilery._frontends.jax.runtime import Handover, Runtime


class Execution:
    """Adds what it runs to `report`."""

    def __init__(self, runtime: Runtime, handover: Handover | None = None) -> None:
        self._runtime, self._handover = runtime, handover or Handover()
        self.report = runtime.native.empty_report()

    def run(self, plan: Plan, arguments: Sequence[Any]) -> list[Any]:
        values = dict(zip(plan.body.inputs, arguments, strict=True))

        def read(wanted: Sequence[Value]) -> list[Any]:
            return [values[value] if value.known is None else value.known for value in wanted]

        for current in plan.rounds:
            for node in current.host_steps:
                results = self._on_host(node, plan.inner.get(node, []), read(node.inputs))
                values.update(zip(node.outputs, results, strict=True))
            if (segment := current.segment).outputs:
                results, report = self._runtime.launch(
                    segment, read(segment.inputs), self._handover
                )
                values.update(zip(segment.outputs, results, strict=True))
                self.report += report
        return read(plan.body.outputs)

    def _on_host(self, node: Node, plans: Sequence[Plan], operands: list[Any]) -> list[Any]:
        if not plans:
            return _evaluate(node, operands)
        if node.name == "scan":
            return self._scan(node, plans[0], operands)
        if node.name == "cond":
            return self.run(plans[int(operands[0])], operands[1:])
        goes_on, step = plans
        first = len(operands) - len(node.outputs)
        while self.run(goes_on, operands)[0]:
            operands[first:] = self.run(step, operands)
        return operands[first:]

    def _scan(self, node: Node, step: Plan, operands: Sequence[Any]) -> list[Any]:
        fixed, carry, rows = split_scan_operands(node, operands)
        rows = [x if is_key(x.dtype) else np.asarray(x) for x in rows]
        order = -1 if node.params["reverse"] else 1
        results = []
        for i in range(node.params["length"])[::order]:
            outputs = self.run(step, [*fixed, *carry, *(x[i] for x in rows)])
            results.append(outputs[len(carry) :])
            carry = outputs[: len(carry)]
        columns = zip(node.outputs[len(carry) :], zip(*results[::order], strict=True), strict=True)
        return carry + [
            jnp.stack(parts) if is_key(value.aval.dtype) else np.array(parts, value.aval.dtype)
            for value, parts in columns
        ]


class Estimation(Execution):
    """An execution that computes no values. Any that it was not given is None."""

    def _on_host(self, node: Node, plans: Sequence[Plan], operands: list[Any]) -> list[Any]:
        reports = []
        for plan in plans:
            inner = Estimation(self._runtime)
            inner.run(plan, [None] * len(plan.body.inputs))
            reports.append(inner.report)
        if node.name == "scan":
            steps, count = reports[0], node.params["length"] - 1
            if count >= 0:
                self.report += steps
            steps.setup_runs = steps.setup_cycles = 0  # the first step has set the weights up
            while count > 0:  # by doubling
                if count % 2:
                    self.report += steps
                steps, count = steps + steps, count // 2
        elif node.name == "cond":
            self.report += max(reports, key=lambda report: report.cycles())
            self._note("Which branch runs depends on values: the estimate counts the slowest.")
        elif node.name == "while":
            self.report += reports[0] + reports[1]
            self._note(
                "How long a while loop runs depends on values: the estimate counts one step."
            )
        return [None] * len(node.outputs)

    def _note(self, reason: str) -> None:
        if reason not in self.report.notes:
            self.report.mark_incomplete(reason)


def _evaluate(node: Node, operands: Sequence[Any]) -> list[Any]:
    primitive = node.equation.primitive
    with node.equation.ctx.manager:
        results = primitive.bind(*operands, **primitive.get_bind_params(node.params))
    return list(results) if primitive.multiple_results else [results]
