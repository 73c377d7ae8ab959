"""One copy of a model on its chips: its programs, its memory, and the time of a step."""

from __future__ import annotations

import dataclasses
import functools
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tilery import _native
from tilery._base.chip import Chip
from tilery._base.identity import code_identity, digest
from tilery._base.progress import observe
from tilery._base.settings import PARALLEL, Settings
from tilery._workloads.llm.memory import code_bytes
from tilery._workloads.llm.placements import placed_like
from tilery._workloads.llm.programs import MAX_DRAM, compile_program
from tilery._workloads.serving.graphs import StepGraphs
from tilery._workloads.serving.plans import Layout
from tilery._workloads.serving.shapes import Shape, table_width

_ANCHOR_DECODES = 8
_LEAST_POOL = 2
_FEW_TOKENS = 64
_QUANTILES = (0.125, 0.375, 0.625, 0.875)
_UNPRICED = _native.CostSettings.parse({"cost.enabled": "false"})


@dataclass(frozen=True)
class Footprint:
    """Bytes on each chip."""

    weights: int
    page: int
    prepared: int
    workspace: int  # with the code
    spare_sram: int  # that the intermediates of the largest programs leave


@dataclass(frozen=True)
class Launch:
    """What each rank does in a step."""

    contexts: tuple[int, ...]  # of the sequences that decode
    starts: tuple[int, ...]  # of the rows of prompts
    row_tokens: int
    decode_tokens: int = 1

    def shape(self, ranks: int, page_tokens: int, pool: int) -> Shape:
        ends = [x + self.decode_tokens for x in self.contexts]
        ends += [x + self.row_tokens for x in self.starts]
        return Shape(
            ranks,
            len(self.contexts),
            len(self.starts),
            self.row_tokens if self.starts else 0,
            table_width(max(ends), page_tokens),
            pool,
            self.decode_tokens if self.contexts else 1,
        )


class Replica:
    """All its programs find the weights and the cache in the same place.

    One that is `packed` also keeps a copy of the matrices in its own tiles, which no other can use.
    """

    def __init__(self, graphs: StepGraphs, chip: Chip, settings: Settings, layout: Layout) -> None:
        self.graphs, self.chip, self.ranks = graphs, chip, layout.ranks
        self._plan = layout.plan_of_replica(bool(graphs.outline.experts))
        texts = tuple(pair for pair in settings.texts if pair[0] != PARALLEL)
        # Only their reports are kept, as so many executables would crowd all else out of the cache.
        uncached = tuple((dict(texts) | {"compiler.cache": "false"}).items())
        self._settings = dataclasses.replace(settings, num_chips=layout.chips, texts=uncached)
        self._cache = _native.Cache.open() if settings.uses_cache else None
        self._key = digest([code_identity(), chip.to_toml(), texts, self._plan])
        self.build = functools.lru_cache(4)(self._build)

    def footprint(self, largest: Sequence[Launch], packed: bool = False) -> Footprint:
        shapes = [x.shape(self.ranks, self.graphs.page_tokens, _LEAST_POOL) for x in largest]

        def measure() -> str:
            built = [self.build(x, packed) for x in shapes]
            inputs = built[0].inputs
            sizes = Footprint(
                weights=sum(x.bytes_on_chip() for x in inputs if x.is_weight),
                page=sum(x.bytes_on_chip() for x in inputs if x.is_updated) // _LEAST_POOL,
                prepared=max(x.prepared_bytes for x in built),
                workspace=max(x.workspace_bytes for x in built) + sum(map(code_bytes, built)),
                spare_sram=min(x.spare_sram_bytes for x in built),
            )
            return json.dumps(vars(sizes))

        what = [*map(self.graphs.identity, shapes), packed]
        return Footprint(**json.loads(self._recall(what, measure)))

    def simulate(
        self, launch: Launch, pool: int, spare_sram: int, packed: bool = False
    ) -> list[tuple[_native.Report, float]]:
        """Reports without prices, and their weights. Pages are drawn from a pool of so many."""
        shape = launch.shape(self.ranks, self.graphs.page_tokens, pool)
        # Where one expert more or less matters, the median draw of routing is not the mean.
        varies = self.graphs.has_few_experts and 1 < self.ranks * shape.tokens <= _FEW_TOKENS
        quantiles = _QUANTILES if varies else (0.5,)

        def run(quantile: float) -> str:
            # In falling order, the cores' shares of the sequences are the most even.
            given = {
                "decode_starts": sorted(launch.contexts, reverse=True) * self.ranks,
                "prefill_starts": list(launch.starts) * self.ranks,
            }
            name = f"{shape.decodes} decodes and {shape.rows * shape.row_tokens} tokens of prompts"
            skew, shortcuts = self._settings.routing_skew, self._settings.shortcuts
            how = skew, shortcuts, True, spare_sram, observe, name, given, quantile
            report = _native.time_main_program(self.chip._native, self.build(shape, packed), *how)
            return report.priced(_UNPRICED).to_json()

        what = [self.graphs.identity(shape), vars(launch), spare_sram, packed]
        texts = (self._recall([*what, x], functools.partial(run, x)) for x in quantiles)
        return [(_native.Report.from_json(text), 1 / len(quantiles)) for text in texts]

    def _recall(self, what: object, make: Callable[[], str]) -> str:
        key = json.dumps(["step", self._key, digest(what)])
        if self._cache is None or (text := self._cache.find(key)) is None:
            text = make()
            if self._cache is not None:
                self._cache.keep(key, text)
        return text

    def _build(self, shape: Shape, packed: bool) -> _native.Executable:
        graph = self.graphs.of(shape)
        placements = placed_like(self._anchor, graph) if self._is_divided else []
        return self._compile(graph, placements, packed)

    @property
    def _is_divided(self) -> bool:
        return self._settings.num_chips > 1

    @functools.cached_property
    def _anchor(self) -> _native.Executable:
        launch = Launch((0,) * _ANCHOR_DECODES, (), 0)
        shape = launch.shape(self.ranks, self.graphs.page_tokens, _LEAST_POOL)
        return self._compile(self.graphs.of(shape), [], packed=False)

    def _compile(
        self, graph: _native.Graph, placements: Sequence[_native.Placement | None], packed: bool
    ) -> _native.Executable:
        plan = (
            _native.Plan.parse(self._plan, self._settings.num_chips) if self._is_divided else None
        )
        roomy = self.chip.replace({"dram.capacity": MAX_DRAM})
        return compile_program(graph, roomy, self._settings, packed, plan, placements).executable
