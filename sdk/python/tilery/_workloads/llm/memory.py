"""The device memory that a model needs, with the programs of both phases."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass

from tilery._base.settings import PARALLEL
from tilery._native import MAX_CHIPS, Error, Executable, Plan, Tensor, binary_size
from tilery._workloads.llm.placements import identity, lies_alike
from tilery._workloads.llm.programs import Programs
from tilery._workloads.llm.request import Request

# Compiling for many chips is slow, and a refusal should not be.
_MAX_COUNTS_COMPILED = 3
# A batch that the compiler refuses is taken to be too large by one part in so many.
_BACK_OFF = 8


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
    least = lower_bound(programs, request, programs.settings.num_chips)
    if least.spare < 0:
        return least
    prompts = programs.prefill(request)
    both = [programs.build(prompts).executable]
    launches = -(-request.batch // prompts.batch)  # each of which leaves its own part of the cache
    if request.output_tokens > 1:
        both, launches = [*both, programs.build(request.last_step, packed).executable], 1
    # A weight that the two programs place differently is there twice.
    weights = {(x.name, identity(x.placement)): x for y in both for x in y.inputs if x.is_weight}
    cache = [x for x in both[-1].inputs if x.is_updated]
    # The stages of a pipeline hold different tensors, and the fullest counts.
    stages = {x.placement.first_chip for x in [*weights.values(), *cache]}
    held = ((_held(weights.values(), x), launches * _held(cache, x)) for x in stages)
    return Memory(
        *max(held, key=sum),
        prepared=sum(x.prepared_bytes for x in both),
        workspace=max(x.workspace_bytes for x in both) + sum(map(code_bytes, both)),
        capacity=least.capacity,
    )


def packs(programs: Programs, request: Request) -> bool:
    """Whether decoding is compiled with packed weights, as it is where there is room for them."""
    if request.output_tokens == 1 or not programs.may_pack:
        return False
    return programs.has_room_for(measure(programs, request, packed=True).total)


def _held(tensors: Iterable[Tensor], chip: int) -> int:
    return sum(x.bytes_on_chip() for x in tensors if x.placement.has_chip(chip))


def shares_cache(programs: Programs, request: Request, packed: bool) -> bool:
    """Whether decoding finds each part of the cache on the chip where prefill left it."""
    if programs.settings.num_chips == 1 or request.output_tokens == 1:
        return True
    prefill, decode = (
        {x.name: x for x in programs.build(*how).executable.inputs if x.is_updated}
        for how in ((programs.prefill(request), False), (request.last_step, packed))
    )
    return all(name in decode and lies_alike(decode[name], x) for name, x in prefill.items())


def lower_bound(programs: Programs, request: Request, count: int) -> Memory:
    """The tensors alone, spread evenly over `count` chips, with no compiling."""
    sizes = {True: 0, False: 0}
    for size, is_weight in programs.graphs.of(request.last_step).graph.input_sizes():
        sizes[is_weight] += size
    capacity = programs.chip._native.memory_capacity
    return Memory(sizes[True] // count, sizes[False] // count, 0, 0, capacity)


def code_bytes(executable: Executable) -> int:
    """With the padding between tensors, and the tokens that go in and come out."""
    kept = (x for x in executable.inputs if (x.is_weight or x.is_updated) and x.stands_for < 0)
    held = sum(x.bytes_on_chip() for x in kept)
    return executable.dram_bytes() - held - executable.workspace_bytes - executable.prepared_bytes


def largest_batch(programs: Programs, request: Request, unit: int = 1) -> int:
    """A multiple of `unit`, with one copy of the weights. It is `unit` if nothing fits."""

    def memory_of(batch: int) -> Memory:
        scaled = dataclasses.replace(request, batch=batch * unit)
        try:
            return measure(programs, scaled)
        except Error as error:
            # The compiler can be lent more DRAM than the chip has, but no more SRAM.
            if batch == 1 or "does not fit the shared SRAM" not in str(error):
                raise
        least = lower_bound(programs, scaled, programs.settings.num_chips)
        return dataclasses.replace(least, workspace=least.spare + least.cache // _BACK_OFF + 1)

    memory = memory_of(1)
    batch, fits, fails, growth = 1, 1, math.inf, max(memory.cache, 1)
    # Memory is nearly linear in the batch, so each guess is on the line through the last two.
    while (guess := int(min(batch + memory.spare // growth, fails - 1))) > fits:
        before, memory = memory, memory_of(guess)
        growth = max((memory.total - before.total) // (guess - batch), memory.cache // guess, 1)
        batch = guess
        fits, fails = (batch, fails) if memory.spare >= 0 else (fits, batch)
        if memory.spare < 0 and batch + memory.spare // growth <= fits:
            growth = -memory.spare // max((batch - fits) // 2, 1) + 1  # the line misled: halve
    return fits * unit


def require_fit(programs: Programs, request: Request, packed: bool = False) -> Memory:
    memory = measure(programs, request, packed)
    if memory.spare >= 0:
        return memory
    count, name = programs.settings.num_chips, programs.chip.name
    where, each = (f"one {name} chip", "") if count == 1 else (f"{count} {name} chips", " on each")
    if programs.anchor:
        where += f" under the plan {programs.anchor.executable.plan.to_text()}"
    parts = f"weights {binary_size(memory.weights)}, cache {binary_size(memory.cache)}"
    rest = memory.prepared + memory.workspace
    parts += f", other {binary_size(rest)}" if rest else ", and room to work"
    raise Error(
        f"{programs.graphs.decoder.name} does not fit the {programs.chip._native.memory_name} "
        f"of {where}: "
        f"{binary_size(-memory.spare)} are missing{each}. It needs {binary_size(memory.total)} "
        f"({parts}) and has {binary_size(memory.capacity)}. " + _enough_chips(programs, request)
    )


def _enough_chips(programs: Programs, request: Request) -> str:
    """The compiler is asked only if the lower bound has misled already, for the chips as given.

    It is asked about tensor parallelism alone, which takes no search and repeats the least.
    """
    chip, given, flags = programs.chip, programs.settings.num_chips, ""
    if chip._native.links < 2:
        chip, flags = chip.replace({"links.count": 2}), " --set links.count=2"
    could_fit = lower_bound(programs, request, given).spare >= 0
    if could_fit and programs.settings.parallel and given > 1:
        return "Another plan may fit: leave out --parallel"
    counts = (
        count
        for count in range(given + 1, MAX_CHIPS + 1)
        if lower_bound(programs, request, count).spare >= 0
    )
    texts = tuple(pair for pair in programs.settings.texts if pair[0] != PARALLEL)
    for count in itertools.islice(counts, _MAX_COUNTS_COMPILED if could_fit else 0):
        settings = dataclasses.replace(programs.settings, num_chips=count, texts=texts)
        with contextlib.suppress(Error):  # so many cannot be wired, or cannot share the model
            more = Programs(programs.graphs, chip, settings)
            more = more.anchored(request.first_to_plan(1), Plan.parse(f"tp={count}", count))
            if measure(more, request).spare >= 0:
                return f"{count} chips would do: --num-chips {count}{flags}"
    if least := next(counts, None):
        return f"It takes at least {least:,} chips: --num-chips {least}{flags}"
    key = "dram.capacity" if chip._native.has_dram else "shared_sram.size"
    return f"Not even {MAX_CHIPS:,} chips hold it; raise {key}"
