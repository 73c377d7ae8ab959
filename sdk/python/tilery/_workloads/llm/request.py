"""What is to be generated, and the launches that do it."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from tilery._workloads.llm.steps import Step

# Short prompts share a launch, so that the weights are read once for them all. Past this many
# tokens that gains little, and the activations take the cache's room.
_PREFILL_TOKENS = 2048


@dataclass(frozen=True)
class Request:
    """`batch` sequences of equal lengths. All prompts are read, and then all decode in step."""

    input_tokens: int
    output_tokens: int
    batch: int

    @property
    def positions(self) -> int:
        """That a sequence takes in. Its last token is only given out."""
        return self.input_tokens + self.output_tokens - 1

    def prefill_launches(self, ways: int = 1) -> int:
        """On chips that divide a launch's prompts so many ways."""
        return -(-self.batch // (ways * max(_PREFILL_TOKENS // self.input_tokens, 1)))

    def prefill(self, ways: int = 1) -> Step:
        """The largest launch. The prompts are shared as evenly as they can be."""
        return Step(
            -(-self.batch // self.prefill_launches(ways)), self.positions, self.input_tokens
        )

    @property
    def last_step(self) -> Step:
        """It has the whole cache."""
        return Step(self.batch, self.positions)

    def first_to_plan(self, ways: int) -> Step:
        """The step that several chips' plan is chosen for. Decoding takes most of the time."""
        return self.last_step if self.output_tokens > 1 else self.prefill(ways)

    def samples(self, windows: Sequence[int]) -> dict[int, float]:
        """The contexts to simulate, and how many steps of decoding each stands for.

        A step between two of them is a linear mix of both. Time bends where a window fills.
        """
        first, last = self.input_tokens + 1, self.positions
        if first > last:
            return {}
        contexts = {first, last, *(window for window in windows if first < window < last)}
        if last > 2 * first:
            contexts.add((first + last) // 2)
        steps = dict.fromkeys(sorted(contexts), 0.0) | {first: 1.0}
        for low, high in itertools.pairwise(steps):
            steps[low] += (high - low - 1) / 2
            steps[high] += (high - low + 1) / 2
        return steps
