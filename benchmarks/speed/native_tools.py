"""How the time and memory of tilery-cc and tilery-sim grow with the work."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import torch

from speed.capture import capture
from speed.figures import Figure, MeasurementError, Settings, at_most
from speed.matmuls import Matmul
from speed.networks import transformer
from speed.processes import Usage, run_process
from speed.timing import cold_cache
from tilery._native import Graph
from tilery._workloads.models.workload import Workload

FEW, MANY = 10, 100
TOKENS = 512
REPEATS = 3


def find_tool(name: str) -> str:
    """The tool on the PATH, or else the one installed beside this Python."""
    tool = shutil.which(name) or shutil.which(name, path=os.path.dirname(sys.executable))
    if tool is None:
        raise MeasurementError(f"{name} is not installed; run scripts/setup")
    return tool


def run_tool(name: str, *arguments: str | Path) -> Usage:
    return run_process(find_tool(name), *arguments)[0]


def compile_and_simulate(work: Graph) -> tuple[Usage, Usage]:
    with tempfile.TemporaryDirectory() as folder, cold_cache():
        graph, executable = Path(folder, "model.graph"), Path(folder, "model.exe")
        work.save(str(graph))
        return (
            run_tool("tilery-cc", graph, "-o", executable, "--chip", "server"),
            run_tool("tilery-sim", "run", executable, "--timing-only", "--chip", "server"),
        )


def _bert(layers: int, settings: Settings) -> tuple[Usage, Usage]:
    tokens = torch.zeros(1, TOKENS, dtype=torch.int64, device="meta")
    work = capture(Workload(transformer("bert-base", layers), [tokens]))
    runs = [compile_and_simulate(work) for _ in range(REPEATS)]
    settings.say(f"{layers} layers, compiled and simulated: {runs}")
    compiling, simulating = map(min, zip(*runs, strict=True))
    return compiling, simulating


def growth(settings: Settings) -> list[Figure]:
    figures, goal = [], at_most(12, "{:.1f}x")
    stages = zip(
        ("compile", "simulation"), _bert(FEW, settings), _bert(MANY, settings), strict=True
    )
    for stage, few, many in stages:
        work = f"ten times the layers: {stage}"
        times = f"{few.seconds:.2f} s to {many.seconds:.2f} s"
        sizes = f"{few.peak_bytes / 1e6:.0f} MB to {many.peak_bytes / 1e6:.0f} MB"
        figures.append(Figure(f"{work} time", many.seconds / few.seconds, goal, times))
        figures.append(Figure(f"{work} memory", many.peak_bytes / few.peak_bytes, goal, sizes))
    return figures


def large_matmul(settings: Settings) -> list[Figure]:
    matmul = Matmul(16384, 16384, 16384)
    _, usage = compile_and_simulate(matmul.work())
    work = "timing-only matmul 16,384 cubed on `server`, memory"
    detail = f"{matmul.tensor_bytes / 1e6:,.0f} MB of tensors, timed in {usage.seconds:.1f} s"
    return [Figure(work, usage.peak_bytes / 1e6, at_most(300, "{:.0f} MB"), detail)]
