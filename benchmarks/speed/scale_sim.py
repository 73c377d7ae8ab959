"""SCALE-Sim, in an environment of its own, on the layers of a PyTorch model."""

import configparser
import csv
import os
import subprocess
import sys
import tempfile
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from speed.figures import MeasurementError
from tilery import Chip
from tilery._workloads.models.workload import Workload

# All that it imports. It fails on the newest NumPy, and 1.26 has no build for Python 3.13.
PACKAGES = [
    "scalesim==3.0.0",
    "tqdm",
    f"numpy=={'1.26.4' if sys.version_info < (3, 13) else '2.2.6'}",
]

_USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
ENVIRONMENT = Path(os.environ.get("TILERY_CACHE_DIR") or _USER_CACHE / "tilery") / "scalesim"

# Its command line writes traces whatever it is told, so this calls its API.
_PROGRAM = """
import time
from scalesim.scale_sim import scalesim
start = time.process_time()
files = dict(config="scale.cfg", topology="topology.csv", layout="layout.csv")
scalesim(save_disk_space=True, verbose=False, **files).run_scale("results")
print(time.process_time() - start)
"""


@dataclass(frozen=True)
class Layer:
    """A line of a topology file. The input's size includes its padding."""

    name: str
    height: int
    width: int
    filter_height: int
    filter_width: int
    channels: int
    filters: int
    stride: int

    @property
    def flops(self) -> int:
        rows = -((self.filter_height - self.height) // self.stride) + 1
        columns = -((self.filter_width - self.width) // self.stride) + 1
        window = self.filter_height * self.filter_width * self.channels
        return 2 * rows * columns * window * self.filters


def layers_of(workload: Workload) -> list[Layer]:
    """The dense convolutions and linear layers that a batch of one goes through."""
    layers: list[Layer] = []

    def record(module: nn.Module, inputs: object, output: torch.Tensor) -> None:
        name = f"layer{len(layers)}"
        if isinstance(module, nn.Linear):
            layers.append(Layer(name, 1, 1, 1, 1, module.in_features, module.out_features, 1))
        elif isinstance(module, nn.Conv2d):
            # Only the part that is read: SCALE-Sim would round a remainder up to one more row.
            stride, (rows, columns) = module.stride[0], module.kernel_size
            height, width = ((length - 1) * stride for length in output.shape[2:])
            sizes = height + rows, width + columns, rows, columns
            layers.append(Layer(name, *sizes, module.in_channels, module.out_channels, stride))

    with nn.modules.module.register_module_forward_hook(record):
        workload.model(*workload.args, **workload.kwargs)
    return layers


def _run(*command: str | Path, folder: Path | None = None) -> str:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise MeasurementError(f"{command[0]} ended with {done.returncode}:\n{done.stderr}")
    return done.stdout


def _python() -> Path:
    python, stamp = ENVIRONMENT.absolute() / "bin/python", ENVIRONMENT / "packages.txt"
    wanted = "\n".join([sys.version, *PACKAGES])
    if not (stamp.exists() and stamp.read_text() == wanted):
        print(f"installing SCALE-Sim in {ENVIRONMENT}", file=sys.stderr)
        _run(sys.executable, "-m", "venv", "--clear", ENVIRONMENT)
        _run(python, "-I", "-m", "pip", "install", "--no-deps", *PACKAGES)
        stamp.write_text(wanted)
    return python


def _configuration(chip: Chip) -> dict[str, dict[str, Any]]:
    core = chip.to_dict()["core"]
    operand_kib = core["scratchpad"]["size"] // 2 // 1024
    result_kib = core["accumulators"]["size"] // 1024
    layout = {"CustomLayout": False, "SRAMBankBandwidth": 10, "SRAMBankNum": 10, "SRAMBankPort": 2}
    return {
        "general": {"run_name": "run"},
        "run_presets": {"InterfaceBandwidth": "CALC", "UseRamulatorTrace": False},
        "architecture_presets": {
            "ArrayHeight": core["matrix"]["rows"],
            "ArrayWidth": core["matrix"]["columns"],
            "Dataflow": "ws",
            "IfmapSramSzkB": operand_kib,
            "FilterSramSzkB": operand_kib,
            "OfmapSramSzkB": result_kib,
            # From here on, its defaults, which it wants written out.
            "IfmapOffset": 0,
            "FilterOffset": 10_000_000,
            "OfmapOffset": 20_000_000,
            "ReadRequestBuffer": 60,
            "WriteRequestBuffer": 60,
        },
        "layout": {side + key: layout[key] for side in ("Ifmap", "Filter") for key in layout},
        "sparsity": {"SparsitySupport": False},
    }


def simulate(layers: list[Layer], chip: Chip) -> tuple[float, int]:
    """Its processor seconds, without starting Python or importing, and the cycles it finds."""
    python = _python()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        configuration = configparser.ConfigParser()
        configuration.read_dict(_configuration(chip))
        with (folder / "scale.cfg").open("w") as file:
            configuration.write(file)
        lines = ["header", *(",".join(map(str, astuple(layer))) for layer in layers)]
        (folder / "topology.csv").write_text("".join(f"{line},\n" for line in lines))
        (folder / "layout.csv").write_text("header,\n")
        seconds = float(_run(python, "-I", "-c", _PROGRAM, folder=folder).split()[-1])
        with (folder / "results/run/COMPUTE_REPORT.csv").open() as file:
            results = list(csv.DictReader(file, skipinitialspace=True))
    if len(results) != len(layers):
        raise MeasurementError(f"SCALE-Sim reported {len(results)} of {len(layers)} layers")
    return seconds, sum(int(result["Total Cycles"]) for result in results)
