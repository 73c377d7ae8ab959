"""One plan for all of a model's steps, so that its weights and its cache never move."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator

from tilery._native import Error, Plan
from tilery._workloads.llm import memory
from tilery._workloads.llm.programs import Programs
from tilery._workloads.llm.request import Request

# The planner sees one phase, so its best may not suit the other.
_MAX_RUNNERS_UP = 2
# For the largest batch, it plans for a cache that takes this share of what the weights leave.
_CACHE_SHARE = 0.75


def plan_for(programs: Programs, request: Request) -> Programs:
    """They follow the best plan that holds both phases or, if none does, tensor parallelism."""
    count = programs.settings.num_chips
    if count == 1 or memory.lower_bound(programs, request, count).spare < 0:
        return programs
    if pinned := programs.settings.parallel:
        plan = Plan.parse(pinned, count)
        return programs.anchored(request.first_to_plan(plan.dp * plan.pp), plan)
    for candidate in _candidates(programs, request):
        with contextlib.suppress(Error):  # the plan does not suit the other phase
            packed = candidate.has_built(request.last_step, packed=True)
            packed = packed and memory.packs(candidate, request)
            fits = memory.measure(candidate, request, packed).spare >= 0
            if fits and memory.shares_cache(candidate, request, packed):
                return candidate
    # This repeats the fewest weights, and any error that has nothing to do with plans recurs here.
    return programs.anchored(request.first_to_plan(1), Plan.parse(f"tp={count}", count))


def _candidates(programs: Programs, request: Request) -> Iterator[Programs]:
    step = request.first_to_plan(programs.settings.num_chips)
    try:
        best = programs.anchored(step)
        if reserved := _claimed_by_prefill(best, request):
            best = programs.anchored(step, reserved=reserved)
    except Error:
        return
    yield best
    assert best.anchor is not None
    searched = best.anchor.executable
    others = [x.plan for x in searched.weighed if x.plan.to_text() != searched.plan.to_text()]
    for plan in others[:_MAX_RUNNERS_UP]:
        try:
            candidate = programs.anchored(step, plan)
        except Error:
            continue
        assert candidate.anchor is not None
        candidate.anchor.executable.weighed = searched.weighed
        yield candidate


def _claimed_by_prefill(programs: Programs, request: Request) -> int:
    """The shared SRAM that prefill takes, if the plan may have counted on it for weights."""
    assert programs.anchor is not None
    decode, sram = programs.anchor.executable, programs.chip.to_dict()["shared_sram"]
    held = sum(x.bytes_on_chip() for x in decode.inputs if x.is_weight and x.stands_for < 0)
    if programs.anchor.step.prompt or not programs.chip._native.has_dram or held > 2 * sram["size"]:
        return 0
    spare = programs.build(programs.prefill(request)).executable.spare_sram_bytes
    is_tight = spare < min(decode.spare_sram_bytes, sram["size"] - sram["reserved"], 1.5 * held)
    return int(sram["size"] - spare) if is_tight else 0


def plan_largest_batch(programs: Programs, request: Request) -> tuple[Programs, Request]:
    """The plan is searched for once, at a batch that nearly fills the chips."""
    count, unit = programs.settings.num_chips, 1
    if count > 1:
        least = memory.lower_bound(programs, dataclasses.replace(request, batch=1), count)
        batch = int(_CACHE_SHARE * (least.capacity - least.weights) / max(least.cache, 1))
        batch = batch // count * count or batch  # so that any plan can divide it evenly
        programs = plan_for(programs, dataclasses.replace(request, batch=max(batch, 1)))
        unit = programs.anchor.executable.plan.dp if programs.anchor else 1
    return programs, dataclasses.replace(
        request, batch=memory.largest_batch(programs, request, unit)
    )
