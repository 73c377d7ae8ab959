"""How long a user waits for an answer: whole commands, in units of importing PyTorch."""

import compileall
import functools
import json
import statistics
import sys
import tempfile
from pathlib import Path

import tilery
from pages import ROOT
from speed.figures import Figure, MeasurementError, Settings, at_most
from speed.processes import Usage, confined, run_process

STUDY, POINTS = ROOT / "examples/studies/resnet50.toml", 200
TOKENS = 2048
_IMPORTS = "{:.2f} imports"

_EXPORT = """
import sys, torch
from tilery._workloads.models.load import BUILT_IN
from tilery._workloads.models.workload import Request
workload = BUILT_IN["resnet18"](Request())
torch.onnx.export(workload.model, tuple(workload.args), sys.argv[1])
"""


@functools.cache
def import_seconds() -> float:
    """The unit. As pip would, it first compiles Tilery's Python, which a source tree may lack."""
    compileall.compile_dir(Path(tilery.__file__).parent, quiet=2)
    runs = (run_process(sys.executable, "-c", "import torch")[0] for _ in range(3))
    return statistics.median(usage.seconds for usage in runs)


def _ask(settings: Settings, words: str, *more: str | Path) -> Usage:
    """One question whose programs no cache holds."""
    import_seconds()
    with confined(2):
        command = sys.executable, "-m", "tilery", *words.split(), *more, "--json"
        usage, printed = run_process(*command)
    settings.say(f"tilery {words}: {usage}")
    result = json.loads(printed)
    if not result["complete"]:
        raise MeasurementError(f"`tilery {words}` is incomplete: {' '.join(result['notes'])}")
    reports = [result["prefill"], result["decode"]] if "prefill" in result else [result]
    if any(report["cache_hits"] for report in reports):
        raise MeasurementError(f"`tilery {words}` found its executables in the cache")
    return usage


def _megabytes(usage: Usage) -> str:
    return f"{usage.peak_bytes / 1e6:,.0f} MB"


def _imports(work: str, usage: Usage, goal: float, seconds: float | None = None) -> Figure:
    seconds, unit = seconds or usage.seconds, import_seconds()
    detail = f"{seconds:.2f} s against {unit:.2f} s; {_megabytes(usage)}"
    return Figure(work, seconds / unit, at_most(goal, _IMPORTS), detail)


def _memory(usages: list[Usage], goal: float) -> Figure:
    peak = max(usage.peak_bytes for usage in usages) / 1e6
    return Figure("the most memory of those", peak, at_most(goal, "{:,.0f} MB"), "resident")


def new_chip(settings: Settings) -> list[Figure]:
    usages = {}
    for model, title in {"resnet18": "ResNet-18", "timm:resnet34": "ResNet-34"}.items():
        _ask(settings, f"estimate {model} --dtype bf16 --chip edge")
        usages[title] = _ask(settings, f"estimate {model} --dtype bf16 --chip server")
    figures = [_imports(f"{x} on a new chip, asked about before", usages[x], 0.5) for x in usages]
    return [*figures, _memory(list(usages.values()), 100)]


def onnx_file(settings: Settings) -> list[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "resnet18.onnx")
        run_process(sys.executable, "-c", _EXPORT, path)
        usage = _ask(settings, "estimate --dtype bf16 --chip server", path)
    return [_imports("an ONNX ResNet-18, from an empty cache", usage, 0.5)]


def _generate(settings: Settings, model: str, chip: str, chips: int, tokens: int = TOKENS) -> Usage:
    lengths = f"--input-tokens {tokens} --output-tokens 128"
    return _ask(settings, f"llm {model} --chip {chip} --num-chips {chips} {lengths}")


def llama(settings: Settings) -> list[Figure]:
    _generate(settings, "llama3-70b", "datacenter", 8)
    usage = _generate(settings, "llama3-70b", "server", 8)
    return [_imports("Llama 3 70B on 8 chips of a new kind", usage, 1)]


def deepseek(settings: Settings) -> list[Figure]:
    first = _generate(settings, "deepseek-v3", "datacenter", 32)
    other = "datacenter --set core.count=12 --set dram.channels=64"
    again = _generate(settings, "deepseek-v3", other, 32)
    return [
        _imports("whole DeepSeek-V3 on 32 chips, from an empty cache", first, 30),
        _imports("the same on a new chip", again, 3),
        _memory([first, again], 2000),
    ]


def tenfold(settings: Settings) -> list[Figure]:
    for tokens in TOKENS, 10 * TOKENS:
        _generate(settings, "llama3-70b", "server", 8, tokens)
    usual = _generate(settings, "llama3-70b", "datacenter", 8)

    def figure(what: str, chips: int, tokens: int) -> Figure:
        usage = _generate(settings, "llama3-70b", "datacenter", chips, tokens)
        detail = f"{usual.seconds:.2f} s to {usage.seconds:.2f} s; {_megabytes(usage)}"
        ratio = usage.seconds / usual.seconds
        return Figure(f"Llama 3 70B, ten times the {what}", ratio, at_most(3, "{:.1f}x"), detail)

    return [figure("chips", 80, TOKENS), figure("context", 8, 10 * TOKENS)]


def sweep(settings: Settings) -> list[Figure]:
    import_seconds()
    with tempfile.TemporaryDirectory() as folder, confined(2):
        usage, _ = run_process(sys.executable, "-m", "tilery", "sweep", STUDY, "--out", folder)
        points = tilery.Sweep.load(folder).to_dict(reports=False)["points"]
    settings.say(f"tilery sweep: {usage}")
    if [point["status"] for point in points] != ["ok"] * POINTS:
        raise MeasurementError(f"the sweep did not give {POINTS} points that are ok")
    work = f"a sweep of {POINTS} chips for ResNet-50, by the wall clock"
    return [_imports(work, usage, 15, usage.wall_seconds)]


def with_values(threads: int, settings: Settings) -> list[Figure]:
    from speed import values  # which the other rows need not wait for, as it imports PyTorch

    return values.against_eager("sim", threads, settings)


def capacity(settings: Settings) -> list[Figure]:
    from speed import decoding  # likewise

    return decoding.capacity(settings)
