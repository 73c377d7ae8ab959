"""From a model, a load and a chip to the result."""

from __future__ import annotations

import statistics
from collections.abc import Iterator
from pathlib import Path

from tilery._base.chip import Chip
from tilery._base.settings import MAPPINGS, Settings
from tilery._native import Error
from tilery._workloads.formats import AS_STORED
from tilery._workloads.llm.decoder import Decoder
from tilery._workloads.rivals.table import Rivals
from tilery._workloads.serving.deployment import Deployment, DoesNotFitError, Question
from tilery._workloads.serving.graphs import StepGraphs
from tilery._workloads.serving.plans import Layout, layouts_of
from tilery._workloads.serving.requests import Requests
from tilery._workloads.serving.result import Serving
from tilery._workloads.serving.run import Limits, Run
from tilery._workloads.serving.slo import Found, Search, with_least_batch
from tilery._workloads.serving.spec import MAX_REQUESTS, ROW_TOKENS, ServingSpec
from tilery._workloads.serving.trace import read_trace
from tilery._workloads.spec import LlmSpec

MAX_OUTPUT_TOKENS = 2 * 10**10  # of all requests together
_USUAL = Limits(max_batch=256, chunk_tokens=2048, lone_tokens=16384)
_SEARCHED_BATCH = 1024
_LEAST_CHUNK = 128
_LIGHT_BATCH = 2  # below this mean, most steps decode one sequence
_USUAL_COUNT = 2000
_TURNS = 20  # that each user takes, unless that makes too few requests
# Larger replicas gain memory and latency, but spend more on collectives.
_SIZES_TRIED = 3
_SIZES_TRIED_WITH_EXPERTS = 2


def requests_of(spec: ServingSpec, folder: Path = Path()) -> Requests:
    if spec.requests:
        requests = read_trace(folder / Path(spec.requests).expanduser(), spec.count)
        if not (requests.arrivals or spec.rate or spec.concurrency or spec.slo):
            raise Error(f"{spec.requests} has no column of times; give --rate or --concurrency")
        if spec.count and spec.count > len(requests):
            raise Error(f"--count is {spec.count:,}, and {spec.requests} has {len(requests):,}")
        _check_size(sum(requests.outputs))
        return requests
    count = spec.count or min(max(_USUAL_COUNT, _TURNS * (spec.concurrency or 0)), MAX_REQUESTS)
    prompt = spec.input_tokens or LlmSpec.input_tokens
    answer = spec.output_tokens or LlmSpec.output_tokens
    if (spec.shared_prefix or 0) > prompt:
        raise Error(f"--shared-prefix {spec.shared_prefix} is longer than the prompt's {prompt}")
    _check_size(count * answer)
    prefixes = [[0]] * count if spec.shared_prefix else ()
    block = spec.shared_prefix or 1
    return Requests([prompt] * count, [answer] * count, (), prefixes, block, shares_start=True)


def _check_size(tokens: int) -> None:
    if tokens > MAX_OUTPUT_TOKENS:
        raise Error(
            f"the load has {tokens:,} output tokens, and the limit is {MAX_OUTPUT_TOKENS:,}; "
            "give a smaller --count"
        )


def graphs_of(spec: ServingSpec, decoders: list[Decoder], use_cache: bool) -> list[StepGraphs]:
    """Of the model, and of any draft, which keeps its checkpoint's types."""
    types = zip(decoders, (spec.narrow, AS_STORED), strict=False)
    return [StepGraphs(x, spec.dtype, narrow, spec.page_tokens, use_cache) for x, narrow in types]


def estimate_spec(
    spec: ServingSpec, chip: Chip, settings: Settings, rivals: Path | None = None
) -> Serving:
    table, requests = Rivals.load(rivals), requests_of(spec)
    decoders = [Decoder.find(x) for x in (spec.model, spec.draft) if x]
    graphs = graphs_of(spec, decoders, settings.uses_cache)
    return estimate_serving(spec, graphs, requests, chip, settings, table)


def estimate_serving(
    spec: ServingSpec,
    graphs: list[StepGraphs],
    requests: Requests,
    chip: Chip,
    settings: Settings,
    rivals: Rivals,
) -> Serving:
    """Raises `Error` if the model does not fit, or no request does."""
    if settings.to_dict()[MAPPINGS]:
        raise Error("compiler.mappings pins the kernels of one graph, and serving takes many")
    settings.check_chip(chip)
    question = Question(
        spec, graphs[0], graphs[1] if spec.draft else None, requests, chip, settings
    )
    if spec.slo:
        return _at_targets(question, spec.slo, rivals)
    tried = list(map(_under_load, next(_deployments(question, largest_first=True))))
    tried.sort(key=lambda x: (-len(x[1].served), x[1].figures["latency"]["mean"]))
    return Serving(*tried[0], [(x.layout, run) for x, run in tried], rivals)


def _under_load(deployment: Deployment) -> tuple[Deployment, Run]:
    question = deployment.question
    load = question.requests, question.spec.rate, question.spec.concurrency, deployment.most
    run = _served(deployment, deployment.run(*load))
    is_light = 0 < run.outcome.decoded_rows < _LIGHT_BATCH * run.outcome.steps
    if is_light and (packed := deployment.with_packed_weights(run.outcome.peak_pages)):
        return packed, packed.run(*load)
    return deployment, run


def _at_targets(question: Question, targets: dict[str, float], rivals: Rivals) -> Serving:
    """All plans have the same chips, so the one that takes the highest load is the cheapest."""
    sizes = _SIZES_TRIED_WITH_EXPERTS if question.graphs.outline.experts else _SIZES_TRIED
    tried: list[tuple[Deployment, Search, Found]] = []
    for number, deployments in enumerate(_deployments(question, largest_first=False), 1):
        for deployment in deployments:
            search = Search(deployment, targets)
            level = max((x.level for _, _, x in tried if x.is_met), default=0)
            tried.append((deployment, search, search.best(level)))
        tried.sort(key=lambda x: _rank(x[2], targets))
        best = tried[0][2]
        if number >= sizes and best.is_met and len(best.run.served) == len(best.run.requests):
            break
    confirmed = [(x, with_least_batch(search.confirmed(found))) for x, search, found in tried]
    confirmed.sort(key=lambda x: _rank(x[1], targets))
    deployment, best = confirmed[0]
    # Slower software meets a target just when this meets one that is so much tighter.
    tighter = {key: x / rivals.allowance["typical"] for key, x in targets.items()}
    search = Search(deployment, tighter)
    allowed = search.confirmed(search.best(best.level)) if best.is_met else best
    weighed = [(x.layout, found.run) for x, found in confirmed]
    run = _served(deployment, best.run)
    return Serving(deployment, run, weighed, rivals, allowed.run if allowed.is_met else None)


def _rank(found: Found, targets: dict[str, float]) -> tuple[float, ...]:
    run = found.run
    excess = max((x / targets[key] for key, x in run.missed(targets).items()), default=0)
    has_rejected = len(run.served) < len(run.requests)
    return not run.served, not found.is_met, has_rejected, excess, -found.level


def _served(deployment: Deployment, run: Run) -> Run:
    if not run.served:
        lengths = zip(run.requests.inputs, run.requests.outputs, strict=True)
        raise Error(
            f"no request can ever fit: the shortest takes {min(map(sum, lengths)) - 1:,} "
            f"positions, and {deployment.limit}"
        )
    return run


def _limits(question: Question, layout: Layout) -> Limits:
    """Ranks share the usual chunk, since one that has no prompt to read must pad its own."""
    spec = question.spec
    batch = spec.max_batch or (
        _SEARCHED_BATCH // min(layout.ranks, 4) if spec.slo else _USUAL.max_batch
    )
    if not spec.slo:
        batch = min(batch, spec.concurrency or batch, len(question.requests))
    chunk = max(_USUAL.chunk_tokens >> (layout.ranks.bit_length() - 1), _LEAST_CHUNK)
    if spec.chunk_tokens or layout.ranks > 1:
        return Limits(batch, spec.chunk_tokens or chunk)
    # A program for the rare longest prompts would take workspace from the cache, and gain little.
    usual = -(-statistics.median_high(question.requests.inputs) // ROW_TOKENS) * ROW_TOKENS
    return Limits(batch, chunk, min(usual, _USUAL.lone_tokens))


def _deployments(question: Question, largest_first: bool) -> Iterator[list[Deployment]]:
    """Those that fit, by the size of a replica. Raises the largest's error if none does."""
    settings, readers = question.settings, question.spec.prefill_replicas or 0
    count = settings.num_chips
    if settings.parallel:
        kinds = [[Layout.parse(settings.parallel, count)]]
    else:
        sizes = [x for x in range(1, count + 1) if count % x == 0]
        kinds = [layouts_of(x, count, question.graphs.outline.experts) for x in sizes]
    kinds = [x for x in kinds if x[0].replicas > readers]
    if not kinds:
        raise Error(
            f"--prefill-replicas {readers} leaves no replica to decode; give more chips, "
            "or a plan with more replicas, such as --parallel tp=2,dp=4"
        )
    errors: dict[int, Error] = {}
    has_any = False
    for layouts in reversed(kinds) if largest_first else kinds:
        fitting = []
        for layout in layouts:
            try:
                fitting.append(Deployment(question, layout, _limits(question, layout)))
            except DoesNotFitError as error:
                errors.setdefault(layout.chips, error)
        if fitting:
            has_any = True
            yield fitting
    if not has_any:
        raise Error(str(errors[max(errors)]))
