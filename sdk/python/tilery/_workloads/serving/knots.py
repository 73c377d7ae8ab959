"""Where steps are sampled, and the launch that each sample is."""

from __future__ import annotations

from collections.abc import Iterable

from tilery import _native
from tilery._workloads.serving.graphs import StepGraphs
from tilery._workloads.serving.replica import Launch
from tilery._workloads.serving.requests import Requests
from tilery._workloads.serving.run import Limits
from tilery._workloads.serving.spec import ROW_TOKENS

_DECODES = (1, 4, 16, 32, 64, 128, 192, 256, 384, 512, 768, 1024, 2048)
_DECODES_OF_EXPERTS = (2, 8)  # each sequence then brings matrices of its own
_DECODES_OF_FEW_EXPERTS = (3, 6, 12)
_MIXED_DECODES = (1, 64, 256, 1024)
_TOKENS = (16, 128, 256, 512, 1024, 2048, 8192, 32768)
_COARSE_TOKENS = (16, 512, 2048, 8192, 32768)
_CONTEXTS = tuple(8192 * 4**n for n in range(6))
_BASES = 32, 1024  # steps that also read prompts are sampled at the least context
_TRANSFER_PAGES = [1, 32]
_ALL_UP_TO = 4  # so few values are each a knot
_NEAR = 0.8


def row_tokens(chunk_tokens: int) -> int:
    """A chunk has room for two rows, if it can."""
    return next((x for x in (ROW_TOKENS, 32) if chunk_tokens % x == 0 < chunk_tokens - x), 16)


def _between(least: int, most: int, usual: Iterable[int], *exact: int) -> list[int]:
    """Both ends, and the values that the load is sure to have, displace usual ones near them."""
    sure = {x for x in (least, most, *exact) if least <= x <= most}
    near = [(_NEAR * x, x / _NEAR) for x in sure]
    far = (x for x in usual if least < x < most and not any(a < x < b for a, b in near))
    return sorted({*sure, *far})


def _lone_chunk(prompt: int, most: int, row: int) -> int:
    """That an idle server reads such a prompt in."""
    parts = -(-prompt // most)
    unit = _native.Step.GRANULE if parts == 1 else row
    return -(-prompt // (parts * unit)) * unit


def knots_for(requests: Requests, longest: int, most: Limits, graphs: StepGraphs) -> _native.Knots:
    """`longest` bounds the contexts. Only the knots that a run comes near are simulated."""
    outline = graphs.outline
    shortest, least = min(requests.inputs), _native.Step.GRANULE
    max_batch, chunk, row = most.max_batch, most.chunk_tokens, row_tokens(most.chunk_tokens)
    lone = max(chunk, most.lone_tokens)
    sure = [_lone_chunk(shortest, lone, row)] if shortest == max(requests.inputs) else []
    base = min(max(2 ** (shortest.bit_length() - 1), _BASES[0]), _BASES[1], longest)
    usual = (*_DECODES, *(_DECODES_OF_EXPERTS if outline.experts else ()))
    usual += _DECODES_OF_FEW_EXPERTS if graphs.has_few_experts else ()
    few = range(max_batch if max_batch <= _ALL_UP_TO else 0)
    knots = _native.Knots()
    knots.decodes = _between(1, max_batch, usual, *few)
    knots.mixed_decodes = _between(1, max_batch, _MIXED_DECODES, *few)
    knots.contexts = _between(base, longest, _CONTEXTS, *outline.windows)
    knots.tokens = _between(least, lone, _TOKENS, chunk, *sure)
    knots.coarse_tokens = _between(least, max([chunk, *sure]), _COARSE_TOKENS, chunk, *sure)
    knots.packed_tokens = _between(min(2 * row, chunk), chunk, _COARSE_TOKENS[2:])
    knots.starts = _between(0, longest, _CONTEXTS, *outline.windows)
    knots.pages = _TRANSFER_PAGES
    return knots


def launch_of(sample: _native.Sample, row: int, decode_tokens: int) -> Launch:
    rows = sample.tokens // row if sample.is_packed else min(sample.tokens, 1)
    contexts = _contexts(sample.decodes, sample.context, sample.longest or sample.context)
    return Launch(contexts, (sample.start,) * rows, sample.tokens // max(rows, 1), decode_tokens)


def _contexts(count: int, mean: int, longest: int) -> tuple[int, ...]:
    """The others fall away from the longest by the power that gives this mean."""
    if longest == mean:
        return (mean,) * count
    low, high = 0.0, 64.0
    while high - low > 1e-6:
        power = (low + high) / 2
        contexts = [longest * (1 - i / count) ** power for i in range(count)]
        low, high = (power, high) if sum(contexts) > mean * count else (low, power)
    return tuple(map(round, contexts))
