"""Host time to compile and time ResNet-18 on one 128x128 core, against SCALE-Sim's."""

import statistics
import time

from speed import scale_sim
from speed.capture import capture
from speed.figures import Figure, MeasurementError, Settings, at_least
from speed.networks import without_weights
from speed.timing import Report, cold_cache, simulate
from tilery import Chip
from tilery._native import Graph

REPEATS = 5


def _timed(work: Graph, chip: Chip, settings: Settings) -> tuple[float, Report]:
    start = time.process_time()
    report = simulate(work, chip)
    seconds = time.process_time() - start
    parts = ", ".join(f"{key} {report[key]:.4f}" for key in ("compile_seconds", "simulate_seconds"))
    settings.say(f"{report['cycles']:,} cycles in {seconds:.4f} s; by the wall clock, {parts}")
    return seconds, report


def against_scale_sim(settings: Settings) -> list[Figure]:
    chip = Chip.load("server").replace({"core.count": 1})
    workload = without_weights("resnet18")
    work, layers = capture(workload), scale_sim.layers_of(workload)
    with cold_cache():
        cold, report = _timed(work, chip, settings)
        times, reports = zip(*(_timed(work, chip, settings) for _ in range(REPEATS)), strict=True)
    if report["cache_hits"] or any(again["cache_misses"] for again in reports):
        raise MeasurementError("the first run must miss the cache, and the others hit it")
    if (flops := sum(layer.flops for layer in layers)) != report["flops"]:
        raise MeasurementError(f"SCALE-Sim's layers have {flops} flops, ours {report['flops']}")

    theirs = settings.scale_sim_seconds
    if theirs is None:
        theirs, cycles = scale_sim.simulate(layers, chip)
        settings.say(f"SCALE-Sim: {cycles:,} cycles in {theirs:.1f} s")

    def figure(work: str, ours: float, goal: int) -> Figure:
        detail = f"{ours * 1e3:,.1f} ms against {theirs:.0f} s"
        return Figure(work, theirs / ours, at_least(goal, "{:,.0f}x"), detail)

    return [
        figure("compile and time ResNet-18, faster than SCALE-Sim by", cold, 300),
        figure("simulate the cached executable again, faster by", statistics.median(times), 3000),
    ]
