"""What became of each request of a load."""

from __future__ import annotations

import functools
import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from tilery import _native
from tilery._workloads.serving.replica import Launch
from tilery._workloads.serving.requests import Requests
from tilery._workloads.serving.spec import TARGETS

# A server is overloaded if its queue grows by more than this share of the tokens that arrive.
_MAX_BACKLOG_GROWTH = 0.02
_PARTS = 5
Figures = dict[str, dict[str, float | None]]


@dataclass(frozen=True)
class Limits:
    max_batch: int
    chunk_tokens: int
    lone_tokens: int = 0  # of a prompt that holds up no other request


def summary(values: Sequence[float]) -> dict[str, float | None]:
    """A percentile between two values is interpolated, as in NumPy and vLLM's benchmark."""
    ordered = sorted(values)

    def percentile(share: float) -> float:
        below, rest = divmod(share * (len(ordered) - 1), 1)
        low, high = ordered[int(below)], ordered[min(int(below) + 1, len(ordered) - 1)]
        return low + rest * (high - low)

    shares = {"p50": 0.5, "p90": 0.9, "p99": 0.99, "max": 1.0}
    if not ordered:
        return dict.fromkeys(["mean", *shares])
    return {"mean": statistics.fmean(ordered), **{key: percentile(x) for key, x in shares.items()}}


@dataclass(frozen=True)
class Run:
    requests: Requests
    concurrency: int | None
    limits: Limits
    outcome: _native.Outcome
    samples: list[tuple[Launch | int, float]]  # and how often each counted
    witnesses: Callable[[int], list[_native.Witness]]

    @functools.cached_property
    def _times(self) -> tuple[list[float], ...]:
        return self.outcome.arrived, self.outcome.first_token, self.outcome.finished

    @functools.cached_property
    def served(self) -> list[int]:
        return [i for i, end in enumerate(self._times[2]) if not math.isnan(end)]

    @functools.cached_property
    def seconds(self) -> float:
        """From the first arrival to the last token."""
        return max((self._times[2][i] for i in self.served), default=0)

    @functools.cached_property
    def tokens(self) -> tuple[int, int]:
        """In and out, of the requests that were served."""
        inputs, outputs = self.requests.inputs, self.requests.outputs
        return sum(inputs[i] for i in self.served), sum(outputs[i] for i in self.served)

    @property
    def offered_rate(self) -> float | None:
        span = self._times[0][-1]
        return (len(self.requests) - 1) / span if span and not self.concurrency else None

    @functools.cached_property
    def figures(self) -> Figures:
        """Users all begin at once, which is no steady load, so that wave is left out."""
        first = self.concurrency if self.concurrency and self.concurrency > 1 else 0
        later = [i for i in self.served if i >= first]
        return self.figures_of(later if len(later) >= max(first, 1) else self.served)

    def figures_of(self, served: Sequence[int]) -> Figures:
        """A request's time per token is the mean after its first."""
        (arrived, first, last), outputs = self._times, self.requests.outputs
        gaps = [(last[i] - first[i]) / (outputs[i] - 1) for i in served if outputs[i] > 1]
        return {
            "time_to_first_token": summary([first[i] - arrived[i] for i in served]),
            "time_per_token": summary(gaps),
            "latency": summary([last[i] - arrived[i] for i in served]),
        }

    @functools.cached_property
    def is_overloaded(self) -> bool:
        """By the tokens that wait for admission, in the first fifth of the time and in the last."""
        if len(self.served) < _PARTS or not self.offered_rate:
            return False
        arrived, admitted, requests = self._times[0], self.outcome.admitted, self.requests
        end, growth = arrived[-1], 0.0
        part = end / _PARTS
        for i in self.served:
            early = max(min(admitted[i], part) - arrived[i], 0)
            late = max(min(admitted[i], end) - max(arrived[i], end - part), 0)
            growth += (requests.inputs[i] + requests.outputs[i]) * (late - early) / part
        return growth > _MAX_BACKLOG_GROWTH * sum(self.tokens) * (1 - 1 / _PARTS)

    def missed(self, targets: Mapping[str, float]) -> dict[str, float]:
        """The 99th percentile of each figure that is over its target."""
        found = {key: self.figures[TARGETS[key]]["p99"] or 0 for key in targets}
        return {key: x for key, x in found.items() if x > targets[key]}

    def meets(self, targets: Mapping[str, float]) -> bool:
        return not (self.missed(targets) or self.is_overloaded)
