"""The DRAM that a whole model needs, from the executables of a cut-down one."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass

from tilery._native import Error, Tensor, binary_size
from tilery._workloads.llm.programs import MAX_DRAM, Program, Programs
from tilery._workloads.llm.request import Request
from tilery._workloads.llm.steps import OutputAsInput, Step

_MAX_CHIPS_TRIED = 64


@dataclass(frozen=True)
class Memory:
    """Bytes on each chip, with both the program that reads prompts and the one that decodes."""

    weights: int
    cache: int
    prepared: int  # what the set-up programs make of the weights
    workspace: int  # activations and code
    capacity: int

    @property
    def total(self) -> int:
        return self.weights + self.cache + self.prepared + self.workspace

    @property
    def spare(self) -> int:
        return self.capacity - self.total


def measure(programs: Programs, request: Request, packed: bool = False) -> Memory:
    """`packed` is for decoding, which waits on DRAM. Reading prompts gains too little by it."""
    capacity = programs.chip._native.dram_capacity
    if (rough := _beyond_the_compiler(programs, request, capacity)) is not None:
        return rough
    steps = [(request.prefill, False), (request.last_step, packed)]
    both = [programs.build(*step) for step in steps]
    # A weight that the two programs shard differently is there twice.
    weights = {
        (x.name, x.block_size): _whole_bytes(programs, x)
        for program in both
        for x in program.executable.inputs
        if x.is_weight
    }
    activations = max(program.executable.workspace_bytes for program in both)
    return Memory(
        weights=sum(weights.values()),
        cache=sum(_whole_bytes(programs, x) for x in both[1].executable.inputs if x.is_updated),
        prepared=sum(_prepared(programs, *step) for step in steps),
        workspace=activations + sum(_code(programs, program) for program in both),
        capacity=capacity,
    )


def _whole_bytes(programs: Programs, tensor: Tensor) -> int:
    """On one chip, with those of the layers that it stands for."""
    size = tensor.bytes_on_chip(programs.settings.num_chips)
    return size * programs.graphs.outline.times(tensor.name)


def shares_cache(programs: Programs, request: Request) -> bool:
    """Whether decoding finds each part of the cache on the chip where prefill left it."""
    prefill, decode = (
        {(x.name, x.block_size) for x in programs.build(step).executable.inputs if x.is_updated}
        for step in (request.prefill, request.last_step)
    )
    return prefill <= decode


def _beyond_the_compiler(programs: Programs, request: Request, capacity: int) -> Memory | None:
    """The tensors alone, evenly shared, if even the cut-down model's would fit no chip."""
    outline, count = programs.graphs.outline, programs.settings.num_chips
    tensors = programs.graphs.of(request.last_step).tensors
    if sum(size for _, size, _ in tensors) <= count * MAX_DRAM // 2:
        return None
    weights, cache = (
        sum(size * outline.times(name) for name, size, is_weight in tensors if is_weight == wanted)
        for wanted in (True, False)
    )
    rough = Memory(weights // count, cache // count, 0, 0, capacity)
    return rough if rough.spare < 0 else None


def _prepared(programs: Programs, step: Step, packed: bool) -> int:
    """All is taken to come from the layers, but for a packed copy of the output's matrix."""
    program, outline = programs.build(step, packed), programs.graphs.outline
    weights = [x for x in program.executable.inputs if x.is_weight]
    layers = [x for x in weights if outline.layer_of(x.name) is not None]
    prepared = program.executable.prepared_bytes
    kept = sum(x.bytes_on_chip(programs.settings.num_chips) for x in layers)
    if not kept or outline.kept_layers == len(outline.repeats):
        return prepared
    of_layers = prepared
    if packed:  # only the compiler knows how far it pads that copy
        without = programs.build(OutputAsInput(*dataclasses.astuple(step)), packed)
        of_layers = min(without.executable.prepared_bytes, prepared)
    whole = sum(_whole_bytes(programs, x) for x in layers)
    return prepared - of_layers + of_layers * whole // kept


def _code(programs: Programs, program: Program) -> int:
    """With the padding between tensors, and the tokens that go in and come out."""
    executable, outline = program.executable, programs.graphs.outline
    kept = [x for x in executable.inputs if x.is_weight or x.is_updated]
    held = sum(x.bytes_on_chip(programs.settings.num_chips) for x in kept)
    rest = executable.dram_bytes() - held - executable.workspace_bytes - executable.prepared_bytes
    return rest * len(outline.repeats) // outline.kept_layers if outline.repeats else rest


def largest_batch(programs: Programs, request: Request) -> int:
    """With one copy of the weights. It is 1 if nothing fits."""
    memory = measure(programs, dataclasses.replace(request, batch=1))
    batch, fits, fails, growth = 1, 1, math.inf, max(memory.cache, 1)
    # Memory is nearly linear in the batch, so each guess is on the line through the last two.
    while (guess := int(min(batch + memory.spare // growth, fails - 1))) > fits:
        before, memory = memory, measure(programs, dataclasses.replace(request, batch=guess))
        growth = max((memory.total - before.total) // (guess - batch), memory.cache // guess, 1)
        batch = guess
        fits, fails = (batch, fails) if memory.spare >= 0 else (fits, batch)
        if memory.spare < 0 and batch + memory.spare // growth <= fits:
            growth = -memory.spare // max((batch - fits) // 2, 1) + 1  # the line misled: halve
    return fits


def require_fit(programs: Programs, request: Request, packed: bool = False) -> Memory:
    memory = measure(programs, request, packed)
    if memory.spare >= 0:
        return memory
    count, name = programs.settings.num_chips, programs.chip.name
    where, each = (f"one {name} chip", "") if count == 1 else (f"{count} {name} chips", " on each")
    rest = memory.prepared + memory.workspace
    raise Error(
        f"{programs.graphs.decoder.name} does not fit the DRAM of {where}: "
        f"{binary_size(-memory.spare)} are missing{each}. It needs {binary_size(memory.total)} "
        f"(weights {binary_size(memory.weights)}, cache {binary_size(memory.cache)}, other "
        f"{binary_size(rest)}) and has {binary_size(memory.capacity)}. "
        + _enough_chips(programs, request, memory)
    )


def _enough_chips(programs: Programs, request: Request, memory: Memory) -> str:
    """Each number is tried with the compiler, since not every tensor divides among the chips."""
    outline, chip, flags = programs.graphs.outline, programs.chip, ""
    if chip._native.links < 2:
        chip, flags = chip.replace({"links.count": 2}), " --set links.count=2"
    tensors = programs.graphs.of(request.last_step).tensors
    least = -(-sum(size * outline.times(name) for name, size, _ in tensors) // memory.capacity)
    least = max(least, programs.settings.num_chips + 1)
    for count in range(least, _MAX_CHIPS_TRIED + 1):
        settings = dataclasses.replace(programs.settings, num_chips=count)
        try:
            if measure(Programs(programs.graphs, chip, settings), request).spare >= 0:
                return f"{count} chips would do: --num-chips {count}{flags}"
        except Error:
            continue  # the compiler cannot share the model among so many
    if least > _MAX_CHIPS_TRIED:
        return f"It would take at least {least:,} chips"
    return f"No ring of up to {_MAX_CHIPS_TRIED} holds it; raise dram.capacity"
