"""Judging each chip over the whole mix of workloads, and ranking the chips."""

from __future__ import annotations

import collections
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tilery._report.formatting import amount
from tilery._sweep.figures import FIGURES, figures_of, ranges_of
from tilery._sweep.goals import Constraint, costs
from tilery._sweep.job import Outcome

# A chip has the first of these that one of its points has.
_FAILURES = ("infeasible", "crashed", "timeout", "pending", "incomplete")


@dataclass(frozen=True)
class Standing:
    status: str  # ok, excluded, or one of _FAILURES
    reasons: list[str] = field(default_factory=list)
    figures: dict[str, float] = field(default_factory=dict)
    bounds: dict[str, float] = field(default_factory=dict)  # each one's share of the time
    broken: list[str] = field(default_factory=list)  # the constraints and limits
    excess: float = 0  # how far it is from ok, which is 1 for a chip without figures
    range: dict[str, dict[str, float]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def judge(plan: Mapping[str, Any], outcomes: Sequence[Outcome]) -> Standing:
    """From one outcome for each workload."""
    named = list(zip(plan["workloads"], outcomes, strict=True))
    for status in _FAILURES:
        if failed := {x["name"]: y.reason for x, y in named if y.status == status}:
            reasons = [f"{name}: {reason}" for name, reason in failed.items()]
            is_shared = len(failed) == len(named) and len(set(failed.values())) == 1
            return Standing(status, [outcomes[0].reason] if is_shared else reasons, excess=1)

    measured = [(workload, outcome.measures or {}) for workload, outcome in named]
    figures = figures_of((x["amounts"], workload["weight"]) for workload, x in measured)
    seconds: dict[str, float] = collections.defaultdict(float)
    for workload, measures in measured:
        for bound, time in measures["bounds"].items():
            seconds[bound] += workload["weight"] * time
    shares = {bound: time / sum(seconds.values()) for bound, time in seconds.items() if time > 0}
    bounds = dict(sorted(shares.items(), key=lambda entry: -entry[1]))

    # For each thing that is broken: how far, and why.
    broken: dict[str, tuple[float, str]] = {}
    for workload, measures in measured:
        own = figures_of([(measures["amounts"], 1)])
        for constraint in (Constraint(**fields) for fields in plan["constraints"]):
            name, rule = constraint.figure, str(constraint)
            applies = name in own and constraint.workload in (None, workload["name"])
            if applies and (excess := constraint.excess(own[name])) > broken.get(rule, (0,))[0]:
                whose = f" for {workload['name']}" if len(measured) > 1 else ""
                found = amount(own[name], FIGURES[name].unit)
                broken[rule] = excess, f"the study wants {rule}, and it is {found}{whose}"
        for limit in measures["over_limits"]:
            rule = f"the limit of {limit.replace('_', ' ')}"
            broken[rule] = 0.5, f"it is over {rule}"
    reasons = [reason for _, reason in broken.values()]
    excess = sum(x for x, _ in broken.values()) / (len(plan["constraints"]) + 1)
    ranges = ranges_of([(x, workload["weight"]) for workload, x in measured])
    notes = [f"{workload['name']}: {note}" for workload, x in measured for note in x["notes"]]
    status = "excluded" if broken else "ok"
    return Standing(status, reasons, figures, bounds, list(broken), excess, ranges, notes)


def rank(objectives: list[str], standings: Sequence[Standing]) -> tuple[list[int], int]:
    """The indices of those that are ok, best first, and how many of them are the Pareto front.

    The front comes first. Within it and behind it, the order is that of the objectives.
    """
    scores = {i: costs(objectives, x.figures) for i, x in enumerate(standings) if x.status == "ok"}
    front: list[int] = []
    behind: list[int] = []
    best = np.empty((0, len(objectives)))
    # In this order, only an earlier chip can dominate one.
    for index in sorted(scores, key=scores.__getitem__):
        score = scores[index]
        if ((best <= score).all(axis=1) & (best < score).any(axis=1)).any():
            behind.append(index)
        else:
            front.append(index)
            best = np.vstack([best, score])
    return front + behind, len(front)
