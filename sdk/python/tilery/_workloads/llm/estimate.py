"""From a model, a chip and a request to the result."""

from __future__ import annotations

import dataclasses

from tilery._base.chip import Chip
from tilery._base.settings import DEFAULT_SETTINGS, MAPPINGS, Settings
from tilery._native import OUTPUT_TOKENS, Error, binary_size
from tilery._report.report import Report, combine
from tilery._workloads.llm import memory, planning
from tilery._workloads.llm.generation import Generation
from tilery._workloads.llm.graphs import Graphs
from tilery._workloads.llm.programs import Program, Programs
from tilery._workloads.llm.request import Request
from tilery._workloads.llm.steps import Outline, Step
from tilery._workloads.spec import LlmSpec, describe_origin

_BOTH = "prefill and decode"
_MOVED = "Prefill and decode shard the cache differently. Moving it is not counted."


def estimate_spec(spec: LlmSpec, chip: Chip, settings: Settings) -> Generation:
    graphs = Graphs(spec.model, spec.dtype, spec.narrow, settings.uses_cache)
    return estimate_llm(graphs, chip, spec.input_tokens, spec.output_tokens, spec.batch, settings)


def estimate_llm(
    graphs: Graphs,
    chip: Chip,
    input_tokens: int,
    output_tokens: int,
    batch: int | None = 1,
    settings: Settings = DEFAULT_SETTINGS,
    compiled_for: Chip | None = None,
) -> Generation:
    """A `batch` of None is the largest that fits. Raises `Error` if the request does not fit.

    With `compiled_for`, `chip` runs the programs that that chip would.
    """
    request = Request(input_tokens, output_tokens, 1 if batch is None else batch)
    if min(dataclasses.astuple(request)) < 1:
        raise Error("the batch and the numbers of tokens are whole numbers from 1 up")
    if settings.to_dict()[MAPPINGS]:
        raise Error("compiler.mappings pins the kernels of one graph, and generating takes several")
    settings.check_chip(chip)
    outline, programs = graphs.outline, Programs(graphs, chip, settings, compiled_for)
    notes = [*outline.notes, *check_length(graphs.decoder.name, outline, request)]

    if batch is None:
        programs, request = planning.plan_largest_batch(programs, request)
    else:
        programs = planning.plan_for(programs, request)
    samples = request.samples(outline.windows)
    packed = memory.packs(programs, request)
    needed = memory.require_fit(programs, request, packed)

    prompts, steps = _simulate(programs, request, list(samples), packed)
    notes += _method(programs, request, list(samples))
    if packed and (prepared := _prepared_with_copy(programs, request.last_step)):
        notes.append(
            "Decoding reads a second copy of the matrices, as there is room. Packed into whole "
            f"tiles, it takes {binary_size(prepared)} with its padding and any other constants"
            + ("." if settings.num_chips == 1 else " on each chip.")
        )
    is_shared = memory.shares_cache(programs, request, packed)
    fields = dataclasses.asdict(request) | dataclasses.asdict(graphs.narrow)
    spec = LlmSpec(graphs.decoder.name, graphs.dtype, **fields)

    def total(phase: str, terms: list[tuple[Report, float]], tokens: int) -> Report:
        report = combine(terms, settings, samples=request.batch * tokens)
        report._native.samples_from = OUTPUT_TOKENS if phase == _BOTH else "tokens taken in"
        workload = report._native.workload
        workload.phase, workload.batch = phase, request.batch
        workload.input_tokens, workload.output_tokens = input_tokens, output_tokens
        describe_origin(report._native, spec, compiled_for)
        report._native.add_notes(notes)
        if not is_shared:
            report._native.mark_incomplete(_MOVED)
        return report

    prefill = [(prompts, request.batch / programs.prefill(request).batch)]
    decode = [(steps[context], count) for context, count in samples.items()]
    return Generation(
        graphs=graphs,
        request=request,
        is_largest_batch=batch is None,
        memory=needed,
        step_seconds={n: step._native.end_to_end_seconds() for n, step in steps.items()},
        prefill=total("prefill", prefill, input_tokens),
        decode=total("decode", decode, output_tokens - 1) if decode else None,
        whole=total(_BOTH, prefill + decode, output_tokens),
    )


def _simulate(
    programs: Programs, request: Request, contexts: list[int], packed: bool
) -> tuple[Report, dict[int, Report]]:
    """Prefill, and decoding at each context.

    The phases take turns, so weights stay in shared SRAM only where neither overwrites them.
    Decoding, which is launched more often, has the first claim.
    """
    prefill, steps = programs.prefill(request), [Step(request.batch, x) for x in contexts]
    built = [programs.build(prefill), *(programs.build(step, packed) for step in steps)]
    spare = min(program.executable.spare_sram_bytes for program in built)
    if programs.chip._native.has_dram:
        sram = programs.chip.to_dict()["shared_sram"]
        spare = max(min(spare, sram["size"] - sram["reserved"]), 0)
    claim = max((_weight_bytes(x) for x in built[1:]), default=0)
    left = max(spare - claim, 0) if programs.chip._native.has_dram else spare
    prompts = programs.simulate(prefill, spare_sram=left)
    return prompts, {x.context: programs.simulate(x, packed, spare_sram=spare) for x in steps}


def _weight_bytes(program: Program) -> int:
    """The most that it keeps in shared SRAM."""
    return program.weight_bytes + program.executable.prepared_bytes


def _prepared_with_copy(programs: Programs, step: Step) -> int:
    """What its set-up makes, or 0 if it packs no weight. The plain program is a last resort."""
    program = programs.build(step, packed=True)
    prepared = program.executable.prepared_bytes
    if program.is_mostly_packed or prepared > programs.build(step).executable.prepared_bytes:
        return prepared
    return 0


def check_length(name: str, outline: Outline, request: Request) -> list[str]:
    if outline.positions is None or request.positions <= outline.positions:
        return []
    excess = f"{name} is made for {outline.positions:,} positions, not {request.positions:,}"
    if outline.has_position_table:
        raise Error(f"{excess}: lower --input-tokens or --output-tokens")
    return [f"{excess}."]


def _method(programs: Programs, request: Request, contexts: list[int]) -> list[str]:
    """What was simulated, and what was inferred."""
    notes = []
    if (anchor := programs.anchor) and not programs.settings.parallel:
        step = anchor.step
        work = "prefill" if step.prompt else f"decoding at context {step.context:,}"
        notes.append(f"The plan was chosen for {work}, with a batch of {step.batch:,}.")
    if (launches := request.prefill_launches(programs.prompt_ways)) > 1:
        notes.append(
            f"Prompts are read up to {programs.prefill(request).batch:,} at a time, in "
            f"{launches:,} launches. One was simulated, and is scaled to them all."
        )
    if len(contexts) < request.output_tokens - 1:
        notes.append(
            f"Decoding was simulated at contexts {', '.join(map(str, contexts))}; the other "
            f"{request.output_tokens - 1 - len(contexts):,} steps are interpolated."
        )
    return notes
