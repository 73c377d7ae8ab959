"""A run's energy and dollars, by the cost model of any other report."""

from __future__ import annotations

import json
from typing import Any

from tilery import _native
from tilery._workloads.serving.deployment import Deployment
from tilery._workloads.serving.run import Run

_MAX_COUNT = 2.0**59  # of a report's counters
_ALL_IN = "usd_per_million_output_tokens"
_AT_FULL_LOAD = f"{_ALL_IN}_at_full_load"
KEYS = (
    "joules",
    "joules_per_output_token",
    "usd_per_million_input_tokens",
    "usd_per_million_output_tokens",
    "usd_per_million_output_tokens_all_in",
    "usd_per_million_output_tokens_at_full_load",
)


def whole_report(deployment: Deployment, run: Run) -> _native.Report:
    """The samples' work, as often as each counted, on all the chips and for all the run's time.

    If that is too much to count, it is of a share of the run, with so many output tokens.
    """
    settings = deployment.question.settings
    terms = [
        (_native.spread_over(report, settings.num_chips, report.end_to_end_seconds()), n * weight)
        for work, weight in run.samples
        for report, n in deployment.time(work)[1]
    ]
    peak = 2 * max(deployment.question.chip.to_dict()["peak_flops"].values())
    most = peak * settings.num_chips * run.seconds
    tokens = max(int(run.tokens[1] * min(1, _MAX_COUNT / most)), 1)
    share = tokens / run.tokens[1]
    total = _native.weighted_sum([(report, share * weight) for report, weight in terms])
    total = _native.spread_over(total, settings.num_chips, share * run.seconds)
    total.samples, total.samples_from = tokens, _native.OUTPUT_TOKENS
    total = total.priced(settings.cost)
    cost = json.loads(total.to_json())["cost"]
    if cost and share < 1 and (baseline := cost["options"].get("cost.baseline_seconds")):
        scaled = {"cost.baseline_seconds": repr(share * float(baseline))}
        total = total.priced(settings.cost.replace(scaled))
    return total


def prefill_share(run: Run) -> float:
    return run.outcome.prefill_seconds / (run.outcome.prefill_seconds + run.outcome.decode_seconds)


def prices(report: _native.Report, run: Run) -> dict[str, Any]:
    """The `KEYS`, their `range`, and the report's `cost`. All are None if it has no price."""
    if (cost := json.loads(report.to_json())["cost"]) is None:
        return dict.fromkeys([*KEYS, "range", "cost"])
    lines = json.loads(report.explained_json())["derivation"]["lines"]
    (inputs, outputs), share = run.tokens, prefill_share(run)
    scaled = zip(
        KEYS,
        ["joules_per_output_token"] * 2 + [_ALL_IN] * 3 + [_AT_FULL_LOAD],
        [outputs, 1, share * outputs / inputs, 1 - share, 1, 1],
        strict=True,
    )
    ends = {
        key: {end: lines[line][end] * scale for end in ("low", "typical", "high")}
        for key, line, scale in scaled
    }
    cost["baselines"] = [x for x in cost["baselines"] if x["kind"] == "measured"]
    return {key: x.pop("typical") for key, x in ends.items()} | {"range": ends, "cost": cost}
