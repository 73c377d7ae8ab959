"""The DRAM that a whole model needs, from the executables of a cut-down one."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import math
from dataclasses import dataclass

from tilery._native import MAX_CHIPS, Error, Tensor, binary_size
from tilery._workloads.llm.programs import Program, Programs
from tilery._workloads.llm.request import Request
from tilery._workloads.llm.steps import OutputAsInput, Step

# Compiling for many chips is slow, and a refusal should not be.
_MAX_COUNTS_COMPILED = 3
# So many equal layers between the first and the last are one loop, with about the code of one.
_LOOPED_REPEATS = 6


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
    """`packed` is for decoding, which waits on DRAM. Reading prompts gains too little by it.

    If the tensors alone do not fit, nothing is compiled, and only they are counted.
    """
    least = _lower_bound(programs, request, programs.settings.num_chips)
    if least.spare < 0:
        return least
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
        capacity=least.capacity,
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


def _lower_bound(programs: Programs, request: Request, count: int) -> Memory:
    """The tensors alone, with no compiling. One that `count` chips do not divide stays whole."""
    outline, sizes = programs.graphs.outline, {True: 0, False: 0}
    for name, size, is_weight in programs.graphs.of(request.last_step).tensors:
        sizes[is_weight] += (size if size % count else size // count) * outline.times(name)
    return Memory(sizes[True], sizes[False], 0, 0, programs.chip._native.dram_capacity)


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
    if not outline.repeats or max(outline.repeats) >= _LOOPED_REPEATS:
        return rest
    return rest * len(outline.repeats) // outline.kept_layers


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
    parts = f"weights {binary_size(memory.weights)}, cache {binary_size(memory.cache)}"
    rest = memory.prepared + memory.workspace
    parts += f", other {binary_size(rest)}" if rest else ", and room to work"
    raise Error(
        f"{programs.graphs.decoder.name} does not fit the DRAM of {where}: "
        f"{binary_size(-memory.spare)} are missing{each}. It needs {binary_size(memory.total)} "
        f"({parts}) and has {binary_size(memory.capacity)}. " + _enough_chips(programs, request)
    )


def _enough_chips(programs: Programs, request: Request) -> str:
    """The compiler is asked only if the lower bound has misled already, for the chips as given."""
    chip, given, flags = programs.chip, programs.settings.num_chips, ""
    if chip._native.links < 2:
        chip, flags = chip.replace({"links.count": 2}), " --set links.count=2"
    counts = (
        count
        for count in range(given + 1, MAX_CHIPS + 1)
        if _lower_bound(programs, request, count).spare >= 0
    )
    if _lower_bound(programs, request, given).spare >= 0:
        for count in itertools.islice(counts, _MAX_COUNTS_COMPILED):
            settings = dataclasses.replace(programs.settings, num_chips=count)
            with contextlib.suppress(Error):  # the compiler cannot share the model among so many
                if measure(Programs(programs.graphs, chip, settings), request).spare >= 0:
                    return f"{count} chips would do: --num-chips {count}{flags}"
    if least := next(counts, None):
        return f"It takes at least {least:,} chips: --num-chips {least}{flags}"
    return f"No ring of up to {MAX_CHIPS:,} holds it; raise dram.capacity"
