"""Host time to run a compiled model with values, over eager PyTorch's, in float32."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

import tilery
from speed.figures import Figure, MeasurementError, Settings, at_most
from speed.processes import confined
from tilery._workloads.check import largest_error, tensors_in, tolerance
from tilery._workloads.models.load import BUILT_IN
from tilery._workloads.models.workload import Request, Workload

MODELS = {"resnet50": "ResNet-50", "bert-base": "BERT-base"}
GOALS = {"sim": {1: 1.3, 2: 1.8}, "cpu": {1: 1.5, 2: 1.5}}  # by the number of threads
REPEATS = 7
SHIFTS = 3


@contextlib.contextmanager
def _confined(threads: int) -> Iterator[None]:
    """Neither side can use more processors, however many threads it starts."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with confined(threads):
            yield
    finally:
        torch.set_num_threads(before)


@torch.no_grad()
def _best_times(workload: Workload, target: str, threads: int) -> tuple[float, float, float]:
    """Eager's, ours, and ours on inputs that differ from the call before's.

    Processor time on one thread, so that other programs cost little.
    """
    clock = time.process_time if threads == 1 else time.perf_counter

    def timed(model: Callable[..., Any], shift: int = 0) -> tuple[float, list[torch.Tensor]]:
        args, kwargs = tree_map_only(
            torch.Tensor, lambda x: x.roll(shift, -1), (workload.args, workload.kwargs)
        )
        start = clock()
        result = model(*args, **kwargs)
        return clock() - start, tensors_in(result)

    torch.compiler.reset()
    options: dict[str, Any] = {"target": target, "strict": True}
    compiled = torch.compile(workload.model, backend="tilery", fullgraph=True, options=options)
    with tilery.profile() as run:
        timed(compiled)
    if not run.report.complete:
        raise MeasurementError(f"the model does not run wholly on '{target}':\n{run.report}")

    times = []
    for shift in [0] * REPEATS + list(range(1, 1 + SHIFTS)):
        (eager, expected), (ours, actual) = timed(workload.model, shift), timed(compiled, shift)
        if (error := largest_error(actual, expected)) > tolerance(expected):
            raise MeasurementError(f"the outputs on '{target}' differ from eager's by {error:.1e}")
        times.append((eager, ours))
    eager, ours = map(min, zip(*times[:REPEATS], strict=True))
    return eager, ours, min(ours for _, ours in times[REPEATS:])


def against_eager(target: str, threads: int, settings: Settings) -> list[Figure]:
    figures = []
    for name, title in MODELS.items():
        torch.manual_seed(0)
        with _confined(threads):
            eager, ours, fresh = _best_times(BUILT_IN[name](Request()), target, threads)
        work = (
            f"{title} on `{target}` over eager, {'one thread' if threads == 1 else 'two threads'}"
        )
        detail = f"{ours * 1e3:,.0f} ms against {eager * 1e3:,.0f} ms"
        if target == "sim":  # other indices need the timing model again
            detail += f"; {fresh / eager:.2f}x on new inputs"
        settings.say(f"{work}: {detail}")
        goal = at_most(GOALS[target][threads], "{:.2f}x")
        figures.append(Figure(work, ours / eager, goal, detail))
    return figures
