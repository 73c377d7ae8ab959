"""A model on all of a server's chips under one plan, which can then be given any load."""

from __future__ import annotations

import copy
import dataclasses
import functools
from dataclasses import dataclass

from tilery import _native
from tilery._base.chip import Chip
from tilery._base.progress import observe
from tilery._base.settings import Settings
from tilery._native import Error, binary_size
from tilery._workloads.llm.memory import Memory
from tilery._workloads.llm.programs import PACK_WEIGHTS
from tilery._workloads.serving.graphs import StepGraphs
from tilery._workloads.serving.knots import knots_for, launch_of, row_tokens
from tilery._workloads.serving.plans import Layout
from tilery._workloads.serving.replica import Launch, Replica
from tilery._workloads.serving.requests import Requests
from tilery._workloads.serving.run import Limits, Run
from tilery._workloads.serving.spec import ServingSpec

# A sample's pages are drawn from at most so many, which already reach all of DRAM's banks.
_SAMPLE_POOL = 1024
_MAX_PAGES = 2**31 - 2
_Terms = list[tuple[_native.Report, float]]


@dataclass(frozen=True)
class Question:
    """All but the plan."""

    spec: ServingSpec
    graphs: StepGraphs
    draft: StepGraphs | None
    requests: Requests
    chip: Chip
    settings: Settings

    @property
    def max_positions(self) -> int:
        """0 if the model can take any number."""
        outline = self.graphs.outline
        return (outline.has_position_table and outline.positions) or 0

    @functools.cached_property
    def longest(self) -> int:
        """The most positions of any request."""
        lengths = zip(self.requests.inputs, self.requests.outputs, strict=True)
        return max(prompt + answer - 1 for prompt, answer in lengths)

    @functools.cached_property
    def input_bytes(self) -> tuple[int, int]:
        """Of the weights and of a page, before any chip divides or repeats them."""
        sizes = {True: 0, False: 0}
        for graphs in filter(None, (self.graphs, self.draft)):
            shape = Launch((0,), (), 0).shape(1, graphs.page_tokens, 1)
            for size, is_weight in graphs.of(shape).input_sizes():
                sizes[is_weight] += size
        return sizes[True], sizes[False]


class DoesNotFitError(Error):
    pass


class Deployment:
    def __init__(self, question: Question, layout: Layout, most: Limits) -> None:
        """It leaves room for programs within `most`. Raises `DoesNotFitError` if there is none."""
        self.question, self.layout, self.most, spec = question, layout, most, question.spec
        chip, models = question.chip, filter(None, (question.graphs, question.draft))
        self._replicas = [Replica(x, chip, question.settings, layout) for x in models]
        self._decode_tokens = 1 + (spec.speculate or 0)
        self._timed: dict[Launch | int, tuple[float, _Terms]] = {}
        self.packs = False

        capacity = chip._native.memory_capacity
        weights, page = (x // layout.chips for x in question.input_bytes)
        self._require_room(weights, 0, 2 * page)
        asked = -(-spec.cache_tokens // spec.page_tokens) if spec.cache_tokens else _MAX_PAGES
        could_hold = min((capacity - weights) // max(page, 1), asked) * spec.page_tokens
        longest = min(question.longest, question.max_positions or could_hold, could_hold)
        sizes = [x.footprint(self._largest(most, longest)) for x in self._replicas]
        weights, page = sum(x.weights for x in sizes), sum(x.page for x in sizes)
        prepared, workspace = sum(x.prepared for x in sizes), max(x.workspace for x in sizes)
        self._require_room(weights, prepared + workspace, 2 * page)
        room = (capacity - weights - prepared - workspace) // page - 1  # one is for padding
        self.pages, self.page_bytes = min(room, asked), page
        self.memory = Memory(weights, (self.pages + 1) * page, prepared, workspace, capacity)
        self.longest = min(longest, self.pages * spec.page_tokens)
        self._spare_sram = min(x.spare_sram for x in sizes)
        if chip._native.has_dram:  # and there the model has the first claim
            sram = chip.to_dict()["shared_sram"]
            self._spare_sram = max(min(self._spare_sram, sram["size"] - sram["reserved"]), 0)

    def _largest(self, most: Limits, longest: int) -> list[Launch]:
        """Latent attention expands the cache for one long row, and not for many short ones."""
        chunk, row = most.chunk_tokens, row_tokens(most.chunk_tokens)
        forms = dict.fromkeys([((0,), chunk), ((0,) * (chunk // row), row)])
        lone = min(most.lone_tokens, -(-longest // row) * row)
        alone = [Launch((), (max(longest - lone, 0),), lone)] if lone > chunk else []
        return [Launch((longest,) * most.max_batch, *x, self._decode_tokens) for x in forms] + alone

    def with_packed_weights(self, pages: int) -> Deployment | None:
        """Whose program for a lone sequence reads a packed copy, if that leaves so many pages."""
        if self.question.settings.to_dict()[PACK_WEIGHTS] != "true":
            return None
        launch = Launch((self.longest,), (), 0, self._decode_tokens)
        size = self._replicas[0].footprint([launch], packed=True).prepared
        room = min(
            self.pages, (self.memory.cache + self.memory.spare - size) // self.page_bytes - 1
        )
        if room * self.question.spec.page_tokens < self.longest or room < pages:
            return None
        other = copy.copy(self)
        other.packs, other.pages, other._timed = True, room, {}
        other.memory = dataclasses.replace(
            self.memory, cache=(room + 1) * self.page_bytes, prepared=self.memory.prepared + size
        )
        return other

    def _require_room(self, weights: int, other: int, cache: int) -> None:
        question, chip = self.question, self.question.chip._native
        if (missing := weights + other + cache - chip.memory_capacity) <= 0:
            return
        least = question.input_bytes[0] // chip.memory_capacity + 1
        advice = "Give each replica more chips, or lower --max-batch or --chunk-tokens"
        if least > self.layout.chips:
            advice = f"A replica takes at least {least:,} chips"
        rest = f"{binary_size(other)} to work" if other else "room to work"
        raise DoesNotFitError(
            f"{question.spec.model} does not fit the {chip.memory_name} of {chip.name} under the "
            f"plan {self.layout}: {binary_size(missing)} are missing on each chip. It needs "
            f"{binary_size(weights)} for weights, {rest} and a cache, and has "
            f"{binary_size(chip.memory_capacity)}. {advice}"
        )

    @property
    def limit(self) -> str:
        """On the positions of one request, in words."""
        held, most = self.pages * self.question.spec.page_tokens, self.question.max_positions
        return f"the model has {most:,}" if 0 < most < held else f"the cache holds {held:,}"

    def server(self, limits: Limits) -> _native.Server:
        spec, layout, server = self.question.spec, self.layout, _native.Server()
        server.policy, server.reuses_prefixes = spec.policy, spec.prefix_cache
        server.replicas, server.ranks = layout.replicas, layout.ranks
        server.prefill_replicas = spec.prefill_replicas or 0
        server.pages, server.page_tokens = self.pages, spec.page_tokens
        server.max_batch, server.chunk_tokens = limits.max_batch, limits.chunk_tokens
        server.row_tokens, server.lone_tokens = row_tokens(limits.chunk_tokens), limits.lone_tokens
        server.max_positions, server.host_seconds = self.question.max_positions, spec.host_time
        server.drafted_tokens, server.acceptance = spec.speculate or 0, spec.acceptance or 0
        return server

    def run(
        self,
        requests: Requests,
        rate: float | None,
        concurrency: int | None,
        limits: Limits,
        sampled_for: Limits | None = None,
    ) -> Run:
        """Runs that are `sampled_for` the same larger limits share their samples."""
        most, row = sampled_for or limits, row_tokens(limits.chunk_tokens)
        knots = knots_for(requests, self.longest, most, self.question.graphs)
        if self.packs and most.max_batch > 1:
            knots.decodes = sorted({2, *knots.decodes})

        def work_of(sample: _native.Sample) -> Launch | int:
            return sample.pages or launch_of(sample, row, self._decode_tokens)

        times = _native.StepTimes(knots, lambda sample: self.time(work_of(sample))[0])
        load = requests.load(rate, concurrency)
        outcome = _native.serve(load, self.server(limits), times, observe)
        samples = [(work_of(sample), weight) for sample, weight in times.weights()]
        return Run(requests, concurrency, limits, outcome, samples, times.witnesses)

    def time(self, work: Launch | int) -> tuple[float, _Terms]:
        """Of a step, or of sending so many pages: its seconds, and the launches that it is."""
        if work not in self._timed:
            terms = self._send(work) if isinstance(work, int) else self._step(work)
            self._timed[work] = sum(x.end_to_end_seconds() * n for x, n in terms), terms
        return self._timed[work]

    def launch_of(self, witness: _native.Witness) -> Launch:
        starts, row = tuple(witness.starts), witness.row_tokens if witness.starts else 0
        return Launch(tuple(witness.contexts), starts, row, self._decode_tokens)

    def _step(self, launch: Launch) -> _Terms:
        pool = min(self.pages + 1, _SAMPLE_POOL)
        model, *drafts = self._replicas
        packed = self.packs and len(launch.contexts) == 1 and not launch.starts
        terms = model.simulate(launch, pool, self._spare_sram, packed)
        for draft in drafts:  # which reads the prompts too, and then drafts a token at a time
            first = Launch(launch.contexts, launch.starts, launch.row_tokens)
            spare = 0 if self.question.chip._native.has_dram else self._spare_sram
            terms += draft.simulate(first, pool, spare)
            if launch.contexts and self._decode_tokens > 2:
                later = draft.simulate(Launch(launch.contexts, (), 0), pool, spare)
                terms += [(report, x * (self._decode_tokens - 2)) for report, x in later]
        return terms

    def _send(self, pages: int) -> _Terms:
        chip, chips = self.question.chip._native, self.question.settings.num_chips
        return [
            (_native.time_send(chip, chips, self.layout.tp, pages * self.page_bytes, observe), 1)
        ]
