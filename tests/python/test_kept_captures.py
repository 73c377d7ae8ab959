"""Captured graphs are served from the cache, and only while nothing that they came from changes."""

import json
import os
import runpy
import socket
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import huggingface_hub
import numpy as np
import onnx
import pytest
import safetensors.numpy
import torch

import tilery
from onnx_support import floats, parsed, saved
from sweep_support import without_host_times, write_study
from tilery import _native
from tilery._workloads import recorded_call
from tilery._workloads.keeping import store
from tilery._workloads.keeping.store import Store
from tilery._workloads.models.files import python_function

FRAMEWORKS = {"torch", "transformers", "timm", "onnx", "numpy", "rich"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The working folder, with an empty cache beside it."""
    monkeypatch.setenv("TILERY_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("TILERY_CACHE_MIB", "64")
    monkeypatch.delenv("PYTEST_CURRENT_TEST")
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path / "work"


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(textwrap.dedent(text))


def ask():
    """As a new process would: `WIDTH` of model.py, and whether that ran."""
    runs, modules, path = [], set(sys.modules), list(sys.path)

    def capture():
        sys.path[:0] = [os.getcwd()]
        sys.path_importer_cache.pop(os.getcwd(), None)
        runs.append(runpy.run_path("model.py")["WIDTH"])
        return runs[0]

    try:
        return Store("model", code="model.py").recall("call", capture), bool(runs)
    finally:
        sys.path[:] = path
        for name in set(sys.modules) - modules:
            if str(getattr(sys.modules[name], "__file__", "")).startswith(os.getcwd()):
                del sys.modules[name]


def rewrite_unnoticed(name, text):
    """With the same size and time of writing."""
    before = os.stat(name)
    write(name, text)
    os.utime(name, ns=(before.st_atime_ns, before.st_mtime_ns))


def save_weights(width):
    safetensors.numpy.save_file({"w": np.zeros(width)}, "w.safetensors")


def link(target):
    Path("current").unlink(missing_ok=True)
    Path("current").symlink_to(target)


# The model's code, and a change that takes its WIDTH from 1 to 2.
CHANGES = {
    "its file": ("WIDTH = 1", lambda: rewrite_unnoticed("model.py", "WIDTH = 2")),
    "a neighbour": ("from sizes import WIDTH", lambda: write("sizes.py", "WIDTH = 2")),
    "a package": ("from parts import WIDTH", lambda: write("parts/inner.py", "WIDTH = 2")),
    "a package in a module's place": (
        "from sizes import WIDTH",
        lambda: write("sizes/__init__.py", "WIDTH = 2"),
    ),
    "a module that was missing": (
        "try:\n  from local_sizes import WIDTH\nexcept ImportError:\n  WIDTH = 1",
        lambda: write("local_sizes.py", "WIDTH = 2"),
    ),
    "a data file": ("WIDTH = int(open('a/n').read())", lambda: rewrite_unnoticed("a/n", "2")),
    "a file that was missing": (
        "import pathlib; WIDTH = 1 + pathlib.Path('wide').exists()",
        lambda: write("wide", ""),
    ),
    "a folder's entries": ("import os; WIDTH = len(os.listdir('a'))", lambda: write("a/m", "")),
    "a link": (
        "import pathlib; WIDTH = int(pathlib.Path('current/n').resolve().read_text())",
        lambda: link("b"),
    ),
    "a table for NumPy": (
        "import numpy; WIDTH = int(numpy.loadtxt('a/n'))",
        lambda: write("a/n", "2"),
    ),
    "PyTorch's weights": (
        "import torch; WIDTH = len(torch.load('w.pt'))",
        lambda: torch.save(torch.zeros(2), "w.pt"),
    ),
    "weights that native code reads": (
        "from safetensors.numpy import load_file; WIDTH = len(load_file('w.safetensors')['w'])",
        lambda: save_weights(2),
    ),
    "a variable": (
        "import os; WIDTH = int(os.getenv('WIDTH', 1))",
        lambda: os.environ.update(WIDTH="2"),
    ),
}


@pytest.mark.parametrize("kind", CHANGES)
def test_a_change_to_what_a_file_reads_is_captured_again(kind, monkeypatch):
    monkeypatch.setenv("WIDTH", "1")
    code, change = CHANGES[kind]
    files = {"model.py": code, "a/n": "1", "b/n": "2", "sizes.py": "WIDTH = 1"}
    files |= {"parts/__init__.py": "from .inner import WIDTH", "parts/inner.py": "WIDTH = 1"}
    for name, text in files.items():
        write(name, text)
    torch.save(torch.zeros(1), "w.pt")
    save_weights(1)
    link("a")
    assert ask() == (1, True)
    write("report.json", "{}")  # which it never reads
    assert ask() == (1, False)
    change()
    assert [ask(), ask()] == [(2, True), (2, False)]


@pytest.mark.parametrize(
    "code",
    [
        "import time",
        "import subprocess",
        "import psutil",
        "import sys; sys.argv",
        "import numpy as np; np.random",
        "from torch import from_file",
        "exec('')",
        "eval('1')",
        "import os; list(os.scandir())",
        "import sweep_support",  # the user's own, but imported before the capture
        "import uses_clock",
        "import os; os.chdir('.')",
        "import os; os.stat('pipe')",
        "open('log', 'a').write('ran')",
    ],
)
def test_a_file_that_may_depend_on_more_is_never_served(code):
    write("model.py", f"{code}\nWIDTH = 1")
    write("uses_clock.py", "import datetime")
    os.mkfifo("pipe")
    assert [ask(), ask(), ask()] == 3 * [(1, True)]


def test_what_only_a_script_does_is_no_obstacle():
    write("model.py", "WIDTH = 1\nif __name__ == '__main__':\n  import time")
    assert [ask(), ask()] == [(1, True), (1, False)]


def test_a_capture_that_asks_a_server_is_not_kept():
    answers = iter([1, 2])

    def capture():
        socket.getaddrinfo("127.0.0.1", 80, flags=socket.AI_NUMERICHOST)
        return next(answers)

    assert [Store("model").recall("call", capture) for _ in range(2)] == [1, 2]


@pytest.mark.parametrize("kind", ["sources", "variable", "precision", "version", "library"])
def test_other_code_or_settings_capture_again(kind, tmp_path, monkeypatch, request):
    write(tmp_path / "site/timm-1.0.dist-info/METADATA", "")
    write(tmp_path / "site/einops.py", "")
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.delitem(sys.modules, "einops", raising=False)
    request.addfinalizer(lambda: sys.modules.pop("einops", None))
    write("model.py", "import einops; WIDTH = 1")
    assert [ask(), ask()] == [(1, True), (1, False)]
    if kind == "sources":
        monkeypatch.setattr(store, "code_identity", lambda: "another")
    elif kind == "variable":
        monkeypatch.setenv("TIMM_FUSED_ATTN", "0")
    elif kind == "precision":
        request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
        torch.set_float32_matmul_precision("medium")
    elif kind == "version":
        os.rename(tmp_path / "site/timm-1.0.dist-info", tmp_path / "site/timm-1.1.dist-info")
    else:
        write(tmp_path / "site/einops.py", "# mended by hand")
    assert ask() == (1, True)


def test_faults_of_the_cache_are_harmless(tmp_path, monkeypatch):
    write("model.py", "WIDTH = 1")
    ask()
    (entry,) = (tmp_path / "cache/executables").iterdir()
    whole = entry.read_bytes()
    for damaged in b"", whole[:-40], whole.replace(b'"captured": 1', b'"captured": 7'):
        assert damaged != whole
        entry.write_bytes(damaged)
        assert [ask(), ask()] == [(1, True), (1, False)]
    monkeypatch.setenv("TILERY_CACHE_DIR", str(entry))  # in which nothing can be made
    assert [ask(), ask()] == 2 * [(1, True)]


@pytest.fixture
def estimate(report, monkeypatch):
    """The report of `tilery estimate`, and whether it needed a front end."""
    needs, own = [], recorded_call.calls_for
    monkeypatch.setattr(recorded_call, "calls_for", lambda spec: needs.append(spec) or own(spec))

    def call(*arguments):
        needs.clear()
        return without_host_times(report("estimate", *arguments)), bool(needs)

    return call


def test_flags_for_the_chip_are_served_and_those_for_the_model_are_not(estimate, cli):
    first, _ = estimate("mlp")
    assert estimate("mlp") == (first, False)
    assert not estimate("mlp", "--chip", "server", "--num-chips", 2, "--set", "core.count=2")[1]
    wider, is_captured = estimate("mlp", "--batch", 3)
    assert (wider["flops"], is_captured) == (3 * first["flops"], True)
    assert estimate("mlp", "--set", "compiler.cache=false")[1]
    small = "--set", "dram.channels=0", "--set", "shared_sram.size=512 KiB", "--no-cost"
    assert "weights and inputs alone need" in cli("estimate", "mlp", *small, status=2).err


def save_product(depth, bias=1.0):
    text = f"(float[4,{depth}] x) => (float[4,8] y) {{ p = MatMul(x, w) y = Mul(p, b) }}"
    model = parsed(text, w=floats(depth, 8), b=np.float32(bias))
    Path("model.data").unlink(missing_ok=True)
    onnx.save(
        model, "model.onnx", save_as_external_data=True, location="model.data", size_threshold=0
    )


def test_an_onnx_file_and_its_external_data(estimate):
    save_product(16)
    first, _ = estimate("model.onnx")
    assert estimate("model.onnx") == (first, False)
    Path("model.data").unlink()
    assert "is missing" in " ".join(estimate("model.onnx")[0]["notes"])
    save_product(32)
    assert estimate("model.onnx")[0]["flops"] == 2 * first["flops"] == 2 * 4 * 32 * 8


def test_an_exported_program_and_a_topology(estimate):
    for width in 8, 16:
        program = torch.export.export(torch.nn.Linear(width, 4), (torch.zeros(2, width),))
        torch.export.save(program, "model.pt2")
        write("model.csv", f"Layer,M,N,K\nfirst,2,4,{width}\n")
        for name in "model.pt2", "model.csv":
            answers = [estimate(name) for _ in range(2)]
            assert [(x["flops"], y) for x, y in answers] == [(16 * width, y) for y in (True, False)]


def test_a_new_revision_on_the_hub(estimate, monkeypatch):
    def download(name, file):
        if file != "config.json":
            raise huggingface_hub.errors.EntryNotFoundError(file)
        return revision

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    flops = []
    for width in 8, 16:
        revision = f"{width}/config.json"
        sizes = {"hidden_size": 8, "num_attention_heads": 1, "num_hidden_layers": 1}
        write(revision, json.dumps({"model_type": "bert", "intermediate_size": width} | sizes))
        (answer, is_captured), again = estimate("hf:some/model"), estimate("hf:some/model")
        assert (is_captured, again) == (True, (answer, False))
        flops.append(answer["flops"])
    assert flops[1] - flops[0] == 2 * (2 * 128 * 8 * 8)


MODEL = """
    import torch

    @torch.library.custom_op("kept::on_host", mutates_args=())
    def on_host(x: torch.Tensor) -> torch.Tensor:
        return x * x

    on_host.register_fake(torch.empty_like)

    def make():
        table, layer = torch.nn.Embedding(50, 32), torch.nn.Linear(32, 32)
        return lambda ids: layer(on_host(layer(table(ids)))), [torch.arange(6) * 7]
"""


def in_new_process(*arguments):
    """What the command printed, its warnings, and the packages that it or its workers imported."""
    command = [sys.executable, "-X", "importtime", "-m", "tilery", *arguments, "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    lines = done.stderr.splitlines()
    imported = {line.split()[-1].partition(".")[0] for line in lines if "import time:" in line}
    warned = [line for line in lines if line.startswith("tilery: ")]
    return without_host_times(json.loads(done.stdout)), warned, imported


def test_a_second_question_imports_no_framework_and_gets_the_same_answer(folder):
    write("model.py", MODEL)
    first, warned, imported = in_new_process("estimate", "model.py:make")
    assert ("torch" in imported, first["launches"], len(warned)) == (True, 2, 1)
    second, again, imported = in_new_process("estimate", "model.py:make")
    assert (second, again, imported & FRAMEWORKS) == (first, warned, set())

    other, _, imported = in_new_process("estimate", "model.py:make", "--set", "core.count=1")
    assert not imported & FRAMEWORKS
    workload = python_function("model.py", "make")
    chip = tilery.Chip.from_dict(other["chip"])
    with pytest.warns(UserWarning, match="on_host"):
        live = tilery.estimate(workload.model, workload.args, workload.kwargs, chip).to_dict()
    assert (other["cycles"], other["kernels"]) == (live["cycles"], live["kernels"])

    write("other.json", json.dumps(other | without_counts(live)))
    rerun, _, imported = in_new_process("rerun", "other.json")
    assert (rerun["identical"], imported & FRAMEWORKS) == (True, set())

    study = write_study(folder, 'workloads = ["model.py:make"]\nspace.core.count = [1, 4]')
    entries = captures_in(folder.parent / "cache")
    sweep, _, _ = in_new_process("sweep", study, "--jobs", "1")
    assert [x["report"]["cycles"] for x in sweep["points"]] == [other["cycles"], first["cycles"]]
    assert captures_in(folder.parent / "cache") == entries


def without_counts(report):
    """What `without_host_times` takes out, which a stored report needs."""
    return {key: report[key] for key in report.keys() - without_host_times(report).keys()}


def captures_in(cache):
    """An entry that is written again is a new file."""
    entries = (cache / "executables").iterdir()
    found = {x.stat().st_ino for x in entries if b'["capture"' in x.read_bytes()[:64]}
    assert found
    return found


def test_processes_at_once_and_an_onnx_file_without_other_libraries():
    save_product(16)
    with ThreadPoolExecutor() as threads:
        answers = list(threads.map(in_new_process, 3 * ["estimate"], 3 * ["model.onnx"]))
    last, _, imported = in_new_process("estimate", "model.onnx")
    assert [answer for answer, _, _ in answers] == 3 * [last]
    assert not imported & FRAMEWORKS
    assert not {"torch", "ml_dtypes"} & set().union(*(imported for _, _, imported in answers))


def test_a_loop_that_the_chip_refuses_is_written_out_for_it(estimate, monkeypatch):
    text = "(float[12,1,8] x) => (float[12,1,1,8] y) { y = GRU <hidden_size = 8> (x, w, r) }"
    saved(Path(), text, w=floats(1, 24, 8), r=floats(1, 24, 8))
    looped, _ = estimate("model.onnx")
    compile_graph, refusals = _native.Runtime.executable, [1, 2]

    def refusing(*arguments):
        if refusals and refusals.pop():
            raise _native.LoopTooLarge("it is too large")
        return compile_graph(*arguments)

    monkeypatch.setattr(_native.Runtime, "executable", refusing)
    unrolled, is_captured = estimate("model.onnx")
    assert (is_captured, unrolled["complete"]) == (False, True)
    assert len(unrolled["kernels"]) > len(looped["kernels"])
