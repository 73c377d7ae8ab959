"""Requests, and the load that they make when they arrive in one way or another."""

from __future__ import annotations

import dataclasses
import itertools
import random
from collections.abc import Sequence
from dataclasses import dataclass, field

from tilery import _native


@dataclass(frozen=True)
class Requests:
    """In the order of their arrival, which is in seconds from the first."""

    inputs: Sequence[int]
    outputs: Sequence[int]
    arrivals: Sequence[float] = ()  # none if they have no times of their own
    prefixes: Sequence[Sequence[int]] = ()  # none, or for each the names of its first blocks
    prefix_block_tokens: int = 512
    notes: list[str] = field(default_factory=list)
    shares_start: bool = False  # with any repeat of itself too, as a system prompt does

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def rate(self) -> float | None:
        """None if they have no times, or all arrive at once."""
        span = self.arrivals[-1] if self.arrivals else 0
        return (len(self) - 1) / span if span else None

    def repeated(self, count: int) -> Requests:
        """The first `count`, from the start again if need be, but with other prompts."""
        size, rate = len(self), self.rate
        if count == size:
            return self
        places = [divmod(i, size) for i in range(count)]
        period = size / rate if rate else 0
        fresh = 0 if self.shares_start else 1 + max((x[0] for x in self.prefixes if x), default=0)
        return dataclasses.replace(
            self,
            inputs=[self.inputs[i] for _, i in places],
            outputs=[self.outputs[i] for _, i in places],
            arrivals=self.arrivals and [self.arrivals[i] + turn * period for turn, i in places],
            prefixes=self.prefixes
            and [_renamed(self.prefixes[i], turn * fresh) for turn, i in places],
        )

    def load(self, rate: float | None, concurrency: int | None) -> _native.Load:
        """With a `rate`, their own times are scaled to it, or else they are a Poisson process."""
        arrivals = self.arrivals or [0.0] * len(self)
        if rate and self.rate:
            scale = self.rate / rate
            arrivals = [x * scale for x in arrivals]
        elif rate:
            draw = random.Random(0).expovariate
            gaps = (draw(rate) for _ in range(len(self) - 1))
            arrivals = list(itertools.accumulate(gaps, initial=0.0))
        lengths = self.inputs, self.outputs
        block = self.prefix_block_tokens
        return _native.make_load(arrivals, *lengths, self.prefixes, block, concurrency or 0)


def _renamed(prefix: Sequence[int], shift: int) -> Sequence[int]:
    """A block is known by all that precede it, so it is enough to rename the first."""
    return [prefix[0] + shift, *prefix[1:]] if prefix and shift else prefix
