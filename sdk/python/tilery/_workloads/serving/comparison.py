"""A run beside GPUs' measured results, as if its load never ceased, and with prompts included."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

from tilery._workloads.rivals.table import Rivals, precision_of
from tilery._workloads.serving import prices
from tilery._workloads.serving.deployment import Deployment
from tilery._workloads.serving.run import Run

_SAME_LENGTH = 0.03  # 1,000 tokens pass for 1,024


def point(deployment: Deployment, run: Run, rivals: Rivals, slower: float = 1) -> dict[str, Any]:
    """With `slower`, the same run with every step and gap between arrivals so much longer."""
    usd = prices.prices(prices.whole_report(deployment, run), run)[prices.KEYS[-1]]
    first, each = (run.figures[x]["mean"] for x in ("time_to_first_token", "time_per_token"))
    chips = deployment.question.settings.num_chips
    return {
        "time_to_first_token": first and first * slower,
        "time_per_token": each and each * slower,
        "output_tokens_per_second_per_chip": run.tokens[1] / run.seconds / chips / slower,
        "owning_usd_per_million_output_tokens": usd and usd * slower,
        "rental_usd_per_million_output_tokens": usd and usd * slower * rivals.markup,
    }


def _meets(row: Mapping[str, Any], targets: Mapping[str, float]) -> bool | None:
    """By its means, which is lenient. None if it does not give them."""
    first, each = row["time_to_first_token"], row["time_per_token"]
    whole = first and each and first + each * (row["output_tokens"] - 1)
    found = {"ttft": first, "tpot": each, "latency": whole}
    if any(found[key] and found[key] > limit for key, limit in targets.items()):
        return False
    return True if all(found[key] for key in targets) else None


def compare(
    deployment: Deployment,
    run: Run,
    allowed: Run | None,
    rivals: Rivals,
    workload: Mapping[str, Any],
) -> dict[str, Any]:
    """`allowed` is the run that stands for slower software, if there is one."""
    question, precision = deployment.question, precision_of(workload["weight_dtype"])
    of_model = rivals.results(workload["parameters"], question.spec.model)

    def has_lengths(row: Mapping[str, Any]) -> bool:
        keys = "input_tokens", "output_tokens"
        return all(abs(row[key] / workload[key] - 1) <= _SAME_LENGTH for key in keys)

    rows = [x for x in of_model if precision_of(x["dtype"]) == precision and has_lengths(x)]
    meets = functools.partial(_meets, targets=question.spec.slo or {})
    others = {(precision_of(x["dtype"]), x["input_tokens"], x["output_tokens"]) for x in of_model}
    slower = rivals.allowance["typical"]
    return {
        "allowance": rivals.allowance,
        "markup": rivals.markup,
        "simulated": point(deployment, run, rivals),
        "with_allowance": allowed and point(deployment, allowed, rivals, slower),
        "rivals": [
            rivals.priced(x, question.settings.cost) | {"met": question.spec.slo and meets(x)}
            for x in rows
        ],
        "measured_at": [
            dict(zip(("dtype", "input_tokens", "output_tokens"), x, strict=True))
            for x in sorted(others)
            if x[0]
        ],
    }
