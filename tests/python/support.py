"""What the tests share."""

import itertools
import os
import shutil
import subprocess
from pathlib import Path

import torch
from torch.utils._pytree import tree_leaves

import tilery

ROOT = Path(__file__).resolve().parents[2]
_serials = itertools.count()


@torch.library.custom_op("tests::on_host", mutates_args=())
def on_host(x: torch.Tensor) -> torch.Tensor:
    """Squares. As a custom operator, it is one that the chip will never have."""
    return x * x


on_host.register_fake(torch.empty_like)


def memory_bytes(report):
    """What one launch moves over DRAM, with the weights that it finds in shared SRAM instead."""
    return report["dram_bytes"] + report["sram_weight_bytes"]


def native_tool(name, *arguments):
    folders = os.pathsep.join([str(ROOT / "build/release/bin"), os.environ["PATH"]])
    path = shutil.which(name, path=folders)
    assert path, f"build {name} first: cmake --build --preset release"
    subprocess.run([path, *arguments], check=True)


def run(*command, cwd, status=0, **variables):
    """Outside the environment that runs the tests."""
    kept = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "VIRTUAL_ENV")}
    done = subprocess.run(
        command, cwd=cwd, env=kept | variables, capture_output=True, text=True, check=False
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def unshared(preset):
    """A chip that gets a new device. What other tests left on a shared one would move cycles."""
    return tilery.Chip.load(preset).replace({"name": f"{preset} {next(_serials)}"})


def compiled(function, fullgraph=True, **options):
    return torch.compile(function, backend="tilery", options=options, fullgraph=fullgraph)


def profiled(function, *args, **kwargs):
    """The result of an inference, and its report."""
    with torch.no_grad(), tilery.profile() as run:
        result = function(*args, **kwargs)
    return result, run.report.to_dict()


def assert_matches_eager(function, *args, tolerance=2e-5, **options):
    """Runs wholly on the chip, with eager's values, types and strides. Returns the report."""
    with torch.no_grad():
        expected = function(*args)
    actual, report = profiled(compiled(function, strict=True, **options), *args)
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=True)
    for got, wanted in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        assert strides_that_matter(got) == strides_that_matter(wanted)
    assert report["complete"]
    return report


def product_types(report):
    return {kernel["matrix_type"] for kernel in report["kernels"]} - {None}


def strides_that_matter(x):
    return [stride for stride, n in zip(x.stride(), x.shape, strict=True) if n > 1 and x.numel()]


def relative_error(actual, expected):
    return ((actual.double() - expected.double()).abs().max() / expected.abs().max()).item()
