"""What generating takes and costs."""

from __future__ import annotations

import dataclasses
import json
from dataclasses import dataclass
from typing import Any

from tilery import _native
from tilery._report.facts import GENERATION_VERSION
from tilery._report.report import Report
from tilery._workloads.llm import published
from tilery._workloads.llm.graphs import Graphs
from tilery._workloads.llm.memory import Memory
from tilery._workloads.llm.request import Request
from tilery._workloads.llm.roofline import roofline
from tilery._workloads.llm.text import to_text
from tilery._workloads.rivals.table import Rivals
from tilery._workloads.spec import SHORT_TYPES

_PRICES = (
    "joules_per_output_token",
    "usd_per_million_output_tokens",
    "usd_per_million_output_tokens_at_full_load",
)


@dataclass(frozen=True, repr=False)
class Generation:
    """What `tilery llm` prints. Print it, or read `to_dict`; docs/llm.md has the keys.

    `prefill`, `decode` and `whole` are the reports of each phase, and of both.
    """

    graphs: Graphs
    request: Request
    is_largest_batch: bool
    memory: Memory
    step_seconds: dict[int, float]  # at each context that was simulated
    prefill: Report
    decode: Report | None  # the prompt's launch gives the first token, so one token needs none
    whole: Report

    def __repr__(self) -> str:
        whole = self.whole._native
        return to_text(self.to_dict(), whole.plan_text(), whole.cost_text())

    def to_html(self) -> str:
        """A page with each phase's roofline, time by module and cost. It works offline."""
        from tilery._report.html.run import run_page  # Plotly and Jinja are slow to load

        return run_page(self.to_dict())

    def explain_cost(self) -> str:
        """How the price is worked out, line by line. Raises `Error` if there is none."""
        return self.whole.explain_cost()

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints, in SI units."""
        request, graphs, whole = self.request, self.graphs, self.whole.to_dict()
        prefill, decode = self.prefill.to_dict(), self.decode and self.decode.to_dict()
        tokens, dtype = request.batch * request.output_tokens, SHORT_TYPES[graphs.dtype]
        # A capture from an earlier release knows only its flags.
        types = graphs.outline.narrow or dataclasses.asdict(graphs.narrow)
        return {
            "format_version": GENERATION_VERSION,
            "tilery_version": _native.version,
            "workload": {
                "model": graphs.decoder.name,
                "parameters": graphs.outline.parameters,
                "dtype": dtype,
                **{key: SHORT_TYPES.get(x, x) if x else dtype for key, x in types.items()},
                **dataclasses.asdict(request),
                "is_largest_batch": self.is_largest_batch,
                "chip": whole["chip"]["name"],
                "num_chips": whole["num_chips"],
            },
            "complete": whole["complete"],
            "notes": whole["notes"],
            "plans": whole["plans"],
            "time_to_first_token": prefill["end_to_end_seconds"],
            "time_per_token": (
                decode["end_to_end_seconds"] / (request.output_tokens - 1) if decode else None
            ),
            "time_per_token_by_context": [
                {"context": context, "seconds": seconds}
                for context, seconds in self.step_seconds.items()
            ],
            "end_to_end_seconds": whole["end_to_end_seconds"],
            "output_tokens_per_second": tokens / whole["end_to_end_seconds"],
            "roofline": {"prefill": roofline(prefill), "decode": decode and roofline(decode)},
            **self._prices(whole["cost"] is not None),
            "memory": dataclasses.asdict(self.memory) | {"total": self.memory.total},
            "published": published.results(
                graphs.outline.parameters,
                request.input_tokens,
                request.output_tokens,
                self.whole._native.cost_settings,
            ),
            "allowance": dict(Rivals.load().allowance),
            "cost": whole["cost"],
            "prefill": prefill,
            "decode": decode,
        }

    def _prices(self, is_priced: bool) -> dict[str, Any]:
        if not is_priced:
            return dict.fromkeys([*_PRICES, "range"])
        lines = json.loads(self.whole._native.explained_json())["derivation"]["lines"]
        ranges = {key: {end: lines[key][end] for end in ("low", "high")} for key in _PRICES}
        return {key: lines[key]["typical"] for key in _PRICES} | {"range": ranges}
