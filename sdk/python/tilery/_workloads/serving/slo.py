"""The highest load that meets latency targets, and the limits of a step that allow it."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass

from tilery._workloads.serving.deployment import Deployment
from tilery._workloads.serving.run import Limits, Run
from tilery._workloads.serving.spec import ROW_TOKENS

_PRECISION = 1.02
_STRIDE = 3
_SMALLER_CHUNK = 4  # times
_SMALLER_BATCHES = (0.9, 0.7)  # of the largest that the load reached
# A load is repeated until it lasts so many of its requests' latencies: in the search, and in the
# answer. Less would pass a burst for a rate, and charge it for an empty server at both ends.
_SEARCH_LATENCIES = 10
_ANSWER_LATENCIES = 50
_MAX_REQUESTS = 200_000
_IDLE = 0.02  # requests under way, on average


@dataclass(frozen=True)
class Found:
    level: float  # a rate or, of a closed loop, a concurrency
    run: Run
    is_met: bool  # or else the run is of the lightest load


class Search:
    def __init__(self, deployment: Deployment, targets: Mapping[str, float]) -> None:
        self._deployment, self._most, self._targets = deployment, deployment.most, targets
        self._spec, self._requests = deployment.question.spec, deployment.question.requests
        self._is_closed = bool(self._spec.concurrency)
        self._latency = 0.0  # the mean, at the highest load that has passed

    def best(self, to_beat: float = 0) -> Found:
        """If it cannot beat that level, it says so by any lower one."""
        spec, most = self._spec, self._most
        found = self._climb(
            to_beat or spec.concurrency or spec.rate or self._requests.rate or 1, most
        )
        if not spec.chunk_tokens and (chunk := most.chunk_tokens // _SMALLER_CHUNK) > ROW_TOKENS:
            found = self._improved(found, dataclasses.replace(most, chunk_tokens=chunk))
        peak, limits = found.run.outcome.peak_batch, found.run.limits
        for share in () if spec.max_batch or not found.is_met else _SMALLER_BATCHES:
            batch = max(int(share * peak), 1)
            found = self._improved(found, dataclasses.replace(limits, max_batch=batch))
        return found

    def confirmed(self, found: Found) -> Found:
        """Over a longer run, whose tail may be worse."""
        if not found.is_met:
            return found
        level, limits, stride = found.level, found.run.limits, _PRECISION
        while True:
            longer = self._try(level, limits, _ANSWER_LATENCIES)
            if longer.is_met or self._is_lightest(longer):
                return longer
            stride = stride if level > found.level / 2 else _STRIDE
            level = math.floor(level / stride) if self._is_closed else level / stride

    def _improved(self, found: Found, limits: Limits) -> Found:
        level = self._above(found.level) if found.is_met else found.level
        other = self._try(level, limits)
        return self._climb(level, limits, other) if other.is_met else found

    def _above(self, level: float) -> float:
        return math.ceil(level * _PRECISION) if self._is_closed else level * _PRECISION

    def _climb(self, level: float, limits: Limits, first: Found | None = None) -> Found:
        """From a level that has passed already, the first strides are short."""
        found, failing = first or self._try(level, limits), math.inf
        while not found.is_met:
            if self._is_lightest(found):
                return found
            failing, found = found.level, self._try(found.level / _STRIDE, limits)
        stride = _PRECISION**2 if first else _STRIDE
        while self._above(found.level) < failing and self._can_rise(found):
            level = min(found.level * stride, math.sqrt(found.level * failing))
            other = self._try(max(level, self._above(found.level)), limits)
            found, failing = (other, failing) if other.is_met else (found, other.level)
            stride = min(stride**2, _STRIDE)
        return found

    def _is_lightest(self, found: Found) -> bool:
        if self._is_closed:
            return found.level <= 1
        return found.level * (found.run.figures["latency"]["mean"] or 0) < _IDLE

    def _can_rise(self, found: Found) -> bool:
        """More users than a server has places for only wait, which no target need forbid."""
        places = found.run.limits.max_batch * self._deployment.layout.dp
        return found.level < (places if self._is_closed else 1e9)

    def _try(self, level: float, limits: Limits, latencies: int = _SEARCH_LATENCIES) -> Found:
        level = max(round(level), 1) if self._is_closed else level
        while True:
            under_way = level if self._is_closed else level * self._latency
            count = max(len(self._requests), min(int(latencies * under_way), _MAX_REQUESTS))
            rate, users = (None, int(level)) if self._is_closed else (level, None)
            requests = self._requests.repeated(count)
            run = self._deployment.run(requests, rate, users, limits, self._most)
            if not run.meets(self._targets):
                return Found(level, run, False)
            expected, self._latency = self._latency, run.figures["latency"]["mean"] or 0
            is_long = count >= min(latencies * level * self._latency, _MAX_REQUESTS)
            if self._is_closed or is_long or self._latency < 1.25 * expected:
                return Found(level, run, True)


def with_least_batch(found: Found) -> Found:
    """The limit that the run reached would give the same run."""
    limits = dataclasses.replace(found.run.limits, max_batch=found.run.outcome.peak_batch)
    return dataclasses.replace(found, run=dataclasses.replace(found.run, limits=limits))
