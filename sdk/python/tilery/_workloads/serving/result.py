"""What serving a load takes and costs."""

from __future__ import annotations

import collections
import copy
import dataclasses
import functools
import json
import statistics
from dataclasses import dataclass
from typing import Any

from tilery import _native
from tilery._report.facts import SERVING_VERSION, seconds_by_bound
from tilery._report.formatting import as_utf8
from tilery._report.report import Report
from tilery._workloads.rivals.table import Rivals
from tilery._workloads.serving import comparison, prices
from tilery._workloads.serving.deployment import Deployment
from tilery._workloads.serving.notes import notes_on
from tilery._workloads.serving.plans import Layout
from tilery._workloads.serving.run import Run
from tilery._workloads.serving.text import to_text
from tilery._workloads.spec import SHORT_TYPES

_WITNESSES = 4
_CURVE_TURNS = 8  # of each user


@dataclass(frozen=True, repr=False)
class Serving:
    """What `tilery serving` prints. Print it, or read `to_dict`; docs/serving.md has the keys."""

    _deployment: Deployment
    _run: Run
    _weighed: list[tuple[Layout, Run]]
    _rivals: Rivals
    _allowed: Run | None = None  # at the targets, if the software were as slow as a GPU's

    def __repr__(self) -> str:
        return to_text(self._facts)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints, in SI units."""
        return copy.deepcopy(self._facts)

    def to_html(self) -> str:
        """A page with the latencies, and the `curve` beside GPUs. It works offline."""
        from tilery._report.html.serving import serving_page  # Plotly and Jinja are slow to load

        return serving_page(self._facts, self.curve())

    def explain_cost(self) -> str:
        """How the price is worked out, line by line. Raises `Error` if there is none."""
        return Report(self._report).explain_cost()

    def curve(self) -> list[dict[str, Any]]:
        """Price against speed: these requests and this plan, from one user until it is full."""
        deployment, limits, points = self._deployment, self._run.limits, []
        requests, ranks = deployment.question.requests, deployment.layout.dp
        most = dataclasses.replace(limits, max_batch=deployment.most.max_batch)
        for users in (ranks * 2**n for n in range(most.max_batch.bit_length())):
            load = requests.repeated(max(_CURVE_TURNS * users, min(len(requests), 200)))
            run = deployment.run(load, None, users, most, deployment.most)
            if run.served:
                points.append(
                    {"concurrency": users} | comparison.point(deployment, run, self._rivals)
                )
            if run.outcome.peak_batch < users // ranks:  # the cache is full
                break
        return points

    @functools.cached_property
    def _report(self) -> _native.Report:
        return prices.whole_report(self._deployment, self._run)

    @functools.cached_property
    def _facts(self) -> dict[str, Any]:
        run, question, outcome = self._run, self._deployment.question, self._run.outcome
        spec, outline = question.spec, question.graphs.outline
        dtype, (inputs, outputs) = SHORT_TYPES[spec.dtype], run.tokens
        report, served = json.loads(self._report.to_json()), len(run.served)
        busy = outcome.prefill_seconds + outcome.decode_seconds
        workload = {
            "model": as_utf8(spec.model),
            "parameters": outline.parameters,
            "dtype": dtype,
            **{key: SHORT_TYPES.get(x, x) if x else dtype for key, x in outline.narrow.items()},
            "input_tokens": inputs / served,
            "output_tokens": outputs / served,
            "rate": run.offered_rate,
            "concurrency": run.concurrency,
            "chip": question.chip.name,
            "num_chips": question.settings.num_chips,
            "recipe": spec.to_dict(),
            "options": question.settings.to_dict(),
        }
        return {
            "format_version": SERVING_VERSION,
            "tilery_version": _native.version,
            "workload": workload,
            "chip": report["chip"],
            "complete": served == len(run.requests) and report["complete"],
            "overloaded": run.is_overloaded,
            "notes": notes_on(self._deployment, run, report["notes"]),
            "requests": len(run.requests),
            "served": served,
            "rejected": len(run.requests) - served,
            "end_to_end_seconds": run.seconds,
            "input_tokens": inputs,
            "output_tokens": outputs,
            "requests_per_second": served / run.seconds,
            "input_tokens_per_second": inputs / run.seconds,
            "output_tokens_per_second": outputs / run.seconds,
            **run.figures,
            "slo": spec.slo and {"targets": spec.slo, "met": run.meets(spec.slo)},
            "server": self._server(),
            "plans": [self._plan(*each) for each in self._weighed],
            "time": {
                "busy": busy / run.seconds / self._deployment.layout.replicas,
                "prefill_share": prices.prefill_share(run),
                "host_share": outcome.steps * spec.host_time / busy,
                "bounds": self._bounds(),
            },
            "interpolation": self._interpolation(),
            "memory": dataclasses.asdict(self._deployment.memory),
            **prices.prices(self._report, run),
            "comparison": comparison.compare(
                self._deployment, run, self._allowed if spec.slo else run, self._rivals, workload
            ),
        }

    def _server(self) -> dict[str, Any]:
        deployment, run, outcome = self._deployment, self._run, self._run.outcome
        layout, spec = deployment.layout, deployment.question.spec
        return {
            "plan": str(layout),
            "replicas": layout.replicas,
            "prefill_replicas": spec.prefill_replicas or 0,
            "ranks": layout.ranks,
            "policy": spec.policy,
            **vars(run.limits),
            "cache_tokens": deployment.pages * spec.page_tokens,
            "peak_cache_tokens": outcome.peak_pages * spec.page_tokens,
            "peak_batch": outcome.peak_batch,
            "mean_batch": outcome.decoded_rows / outcome.steps / layout.ranks,
            "steps": outcome.steps,
            "preemptions": outcome.preemptions,
            "reused_tokens": outcome.reused_tokens,
            "prefilled_tokens": outcome.prefilled_tokens,
            "transferred_bytes": outcome.transferred_pages * deployment.page_bytes * layout.tp,
        }

    def _plan(self, layout: Layout, run: Run) -> dict[str, Any]:
        targets = self._deployment.question.spec.slo
        return {
            "plan": str(layout),
            **vars(run.limits),
            "rate": run.offered_rate,
            "concurrency": run.concurrency,
            "mean_latency": run.figures["latency"]["mean"],
            "met": targets and run.meets(targets),
        }

    def _bounds(self) -> dict[str, float]:
        """Interpolated as the time is, which can leave a small one below zero."""
        seconds: dict[str, float] = collections.defaultdict(float)
        for work, weight in self._run.samples:
            for report, count in self._deployment.time(work)[1]:
                for bound, x in seconds_by_bound(json.loads(report.to_json())).items():
                    seconds[bound] += weight * count * x
        kept = sorted((x for x in seconds.items() if x[1] > 0), key=lambda x: -x[1])
        return {bound: x / sum(x for _, x in kept) for bound, x in kept}

    def _interpolation(self) -> dict[str, Any]:
        """Some of the run's own steps are simulated as they were, to measure the error."""
        deployment = self._deployment
        errors = [
            abs(x.seconds / deployment.time(deployment.launch_of(x))[0] - 1)
            for x in self._run.witnesses(_WITNESSES)
        ]
        return {
            "samples": len(self._run.samples),
            "checked_steps": len(errors),
            "mean_error": statistics.fmean(errors),
            "max_error": max(errors),
        }
