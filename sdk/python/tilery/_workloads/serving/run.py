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

# A server is overloaded if the wait for admission grows by more than this share of the time.
_MAX_BACKLOG_GROWTH = 0.05
_PARTS = 5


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
    return {"mean": statistics.fmean(ordered)} | {key: percentile(x) for key, x in shares.items()}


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
    def figures(self) -> dict[str, dict[str, float | None]]:
        """A request's time per token is the mean after its first."""
        (arrived, first, last), outputs = self._times, self.requests.outputs
        gaps = [(last[i] - first[i]) / (outputs[i] - 1) for i in self.served if outputs[i] > 1]
        return {
            "time_to_first_token": summary([first[i] - arrived[i] for i in self.served]),
            "time_per_token": summary(gaps),
            "latency": summary([last[i] - arrived[i] for i in self.served]),
        }

    @functools.cached_property
    def is_overloaded(self) -> bool:
        """By the medians of the first fifth of the requests and of the last."""
        part, arrived, admitted = len(self.served) // _PARTS, self._times[0], self.outcome.admitted
        if not (part and self.offered_rate):
            return False
        ends = self.served[:part], self.served[-part:]
        waits = [statistics.median(admitted[i] - arrived[i] for i in x) for x in ends]
        times = [statistics.median(arrived[i] for i in x) for x in ends]
        return waits[1] - waits[0] > _MAX_BACKLOG_GROWTH * (times[1] - times[0]) > 0

    def missed(self, targets: Mapping[str, float]) -> dict[str, float]:
        """The 99th percentile of each figure that is over its target."""
        found = {key: self.figures[TARGETS[key]]["p99"] or 0 for key in targets}
        return {key: x for key, x in found.items() if x > targets[key]}

    def meets(self, targets: Mapping[str, float]) -> bool:
        return not (self.missed(targets) or self.is_overloaded)
