"""The `tilery` command."""

import json
import os
import pty
import signal
import subprocess
import sys

import pytest
import torch
import transformers
from safetensors.torch import load_file

from sample_models import convolution
from support import ROOT, memory_bytes, native_tool, relative_error
from tilery._workloads.check import largest_error
from tilery._workloads.models.load import load
from tilery._workloads.models.prepare import prepare
from tilery._workloads.spec import ModelSpec

SAMPLES = ROOT / "tests/python/sample_models.py"
STORED = ROOT / "tests/stored/version-1"


def input_shapes(report):
    return {entry["name"]: entry["shape"] for entry in report["workload"]["inputs"]}


def test_chips(cli, report):
    assert cli("chips").out.split()[:3] == ["tiny", "edge", "server"]
    assert "ddr4" in cli("chips", "tiny").out
    assert report("chips", "edge", "--set", "core.count=2")["core"]["count"] == 2
    assert report("chips")["server"]["core"]["matrix"]["rows"] == 128


def test_run_prints_a_verdict(cli, target):
    verdict = cli("run", "mlp", "--target", target).out[:400]
    assert "mlp" in verdict
    assert "eager PyTorch" in verdict


def test_run_and_estimate_agree(report):
    flags = "mlp", "--batch", 3, "--chip", "tiny", "--set", "clock=1 GHz", "--num-chips", 1
    run, estimate = report("run", *flags), report("estimate", *flags)
    assert run["complete"]
    assert run["flops"] == estimate["flops"] == 2 * 3 * (784 * 256 + 256 * 128 + 128 * 10)
    assert run["cycles"] == estimate["cycles"] == round(run["seconds"] * 1e9)


@pytest.mark.parametrize("dtype", ["bf16", "fp16"])
def test_16_bits_are_faster(dtype, report):
    assert report("run", "mlp", "--dtype", dtype)["cycles"] < report("run", "mlp")["cycles"]


def test_int8_weights_are_read_as_bytes_and_checked(report):
    ran = report("run", "mlp", "--weight-dtype", "int8")
    assert ran["check"]["passed"]
    assert memory_bytes(ran) == pytest.approx(784 * 256 + 256 * 128 + 128 * 10, rel=0.15)


@pytest.mark.parametrize("name", ["mlp", pytest.param("resnet18", marks=pytest.mark.long)])
def test_int8_weights_change_the_outputs_little(name):
    workloads = [prepare(ModelSpec(name, weight_dtype=x), True) for x in (None, "int8")]
    with torch.no_grad():
        exact, rounded = (x.model(*x.args, **x.kwargs) for x in workloads)
    assert 0 < largest_error([rounded], [exact]) < 0.03


def test_a_function_in_a_file(report):
    model = f"{SAMPLES}:convolution"
    assert input_shapes(report("run", model, "--batch", 5)) == {"input": [5, 3, 9, 9]}
    resized = report("estimate", model, "--input", "input=1x3x7x8", "--dtype", "bf16")
    assert resized["flops"] == 2 * 8 * 5 * 6 * 27


def test_the_eager_run_leaves_no_trace(report):
    assert report("run", f"{SAMPLES}:stateful")["check"]["error"] == 0


def test_outputs_in_a_dataclass_are_checked(report):
    assert report("run", f"{SAMPLES}:in_a_dataclass")["check"]["error"] == 0
    assert report("run", f"{SAMPLES}:wrong_in_a_dataclass", status=1)["check"]["error"] > 0.1


def test_an_output_with_no_finite_value_gets_a_note(report):
    (note,) = report("run", f"{SAMPLES}:not_a_number")["notes"]
    assert "output 1 is all NaN" in note


def test_an_exported_program(cli, report, tmp_path):
    model, args = convolution()
    torch.export.save(torch.export.export(model.eval(), args), tmp_path / "model.pt2")
    run, estimate = (report(command, tmp_path / "model.pt2") for command in ("run", "estimate"))
    assert run["complete"]
    assert estimate["flops"] == run["flops"]
    cli("export", tmp_path / "model.pt2", "-o", tmp_path)
    assert load_file(tmp_path / "weights.safetensors").keys() <= model.state_dict().keys()
    assert (
        relative_error(load_file(tmp_path / "outputs.safetensors")["output_0"], model(*args)) < 1e-6
    )


def test_a_transformers_folder(report, tmp_path):
    config = transformers.GPT2Config(n_embd=32, n_layer=1, n_head=2, vocab_size=99)
    transformers.GPT2LMHeadModel(config).save_pretrained(tmp_path)
    flags = f"hf:{tmp_path}", "--input", "input_ids=2x5:int64", "--batch", 2
    run, estimate = report("run", *flags), report("estimate", *flags)
    assert input_shapes(run) == {"input_ids": [2, 5]}
    assert run["complete"]
    assert estimate["flops"] == run["flops"]


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("resnet18", 11_689_512),
        ("resnet50", 25_557_032),
        ("bert-base", 109_482_240),
        ("gpt2", 124_439_808),
        ("llama3-8b", 8_030_261_248),
        ("llama3-70b", 70_553_706_496),
    ],
)
def test_built_in_models_have_their_published_sizes(name, parameters):
    workload = load(name, None, None, lambda _: None, with_values=False)
    assert sum(x.numel() for x in workload.parameters()) == parameters


def test_a_wrong_answer_fails_the_check(report):
    assert report("run", f"{SAMPLES}:inconsistent", status=1)["check"]["error"] > 0.1


def test_the_check_sees_nan_and_accepts_matching_infinities():
    expected = [torch.tensor([-torch.inf, 4.0])]
    assert largest_error([torch.tensor([-torch.inf, 3.0])], expected) == 0.25
    assert largest_error([torch.tensor([-torch.inf, torch.nan])], expected) == torch.inf


def test_work_on_the_host_is_listed(cli):
    printed = cli("run", f"{SAMPLES}:solving", "--json")
    assert json.loads(printed.out)["host_ops"] == ["aten._linalg_eigh.default"]
    assert printed.err.count("tilery: warning:") == 1


@pytest.mark.parametrize("command", ["run", "estimate"])
def test_work_that_dynamo_leaves_eager_is_noticed(command, report):
    assert not report(command, f"{SAMPLES}:branching")["complete"]


@pytest.mark.parametrize("layer", ["lstm", "gru"])
def test_recurrent_layers_are_captured(layer, report):
    run, estimate = (report(command, f"{SAMPLES}:{layer}") for command in ("run", "estimate"))
    assert run["complete"]
    assert run["flops"] == estimate["flops"] > 0


def test_the_recompile_limit_hides_no_work(report):
    assert report("estimate", f"{SAMPLES}:many_shapes")["flops"] == 10 * (2 * 2 * 2 * 4)


BAD_INPUT = {
    "": "required",
    "run": "MODEL",
    "run mlp --bat 2": "--bat",
    "run resnet81": "did you mean resnet18",
    "run mlp --chip huge": "huge",
    "run mlp --set core.cuont=2": "core.count",
    "run mlp --set clock=1GiB": "clock",
    "run mlp --set core.count=0": "core.count",
    "run mlp --set core.count": "KEY=VALUE",
    "run mlp --set cost.margin=2": "margin",
    "run mlp --num-chips 2": "links.count = 0",
    "run mlp --num-chips 129 --chip server": "from 1 to 128",
    "verify mlp --num-chips 2 --chip tiny": "one chip",
    "run mlp --weight-dtype int2": "int8, int4",
    "run mlp --dtype fp16 --weight-dtype bf16": "needs the same --dtype",
    "run mlp --input input=4x784 --batch 2": "--batch 2 disagrees",
    "run mlp --target gpu": "gpu",
    "run mlp --dtype int4": "int4",
    "run mlp --batch 0": "--batch",
    "run mlp --batch 999999999": "does not fit",
    "run mlp --input input=1xa": "NAME=SHAPE",
    "run mlp --input image=1x784": "no input 'image'",
    "run mlp --input input=1x783": "1x783",
    "estimate mlp --input input=1x783": "783",
    "run llama3-70b --chip server --dtype bf16": "(131.42 GiB), and 51,539,607,552 (48.00 GiB)",
    "estimate llama3-8b": "does not fit the DRAM of edge",
    "run missing.pt2": "no file missing.pt2",
    "run missing.py:build": "no file missing.py",
    "run timm:no_such_model": "no_such_model",
    "run SAMPLES": ":FUNCTION",
    "run SAMPLES:absent": "no function 'absent'",
    "run SAMPLES:raising": "ValueError: no model today second line",
    "run SAMPLES:exiting": "sys.exit(0)",
    "run SAMPLES:malformed": "must return",
    "run SAMPLES:solving --strict": "aten._linalg_eigh",
    "run SAMPLES:branching --strict": "cannot capture",
    "export SAMPLES:solving -o unused": "aten._linalg_eigh",
    "export mlp -o SAMPLES": "cannot export",
}


@pytest.mark.parametrize("line", BAD_INPUT)
def test_bad_input_gets_one_line(line, cli):
    printed = cli(*(word.replace("SAMPLES", str(SAMPLES)) for word in line.split()), status=2)
    assert printed.out == ""
    assert printed.err.count("\n") == 1
    assert BAD_INPUT[line] in printed.err


def in_shell(line):
    # Unbuffered, Python would not flush again at exit, where a failure changes the status.
    variables = {k: v for k, v in os.environ.items() if k != "PYTHONUNBUFFERED"}
    command = ["sh", "-c", f'"$0" -m tilery {line}', sys.executable]
    return subprocess.run(command, capture_output=True, text=True, check=False, env=variables)


@pytest.mark.parametrize("words", ["chips edge", "assumptions", "--version", "run --help"])
@pytest.mark.parametrize(("stream", "cause"), [(">/dev/full", "No space"), (">&-", "closed")])
def test_output_that_cannot_be_written_gets_one_line(words, stream, cause):
    ended = in_shell(f"{words} {stream}")
    assert (ended.returncode, ended.stderr.count("\n")) == (2, 1)
    assert "cannot write to standard output" in ended.stderr
    assert cause in ended.stderr


@pytest.mark.parametrize("stream", ["2>/dev/full", "2>&-"])
def test_the_status_holds_without_standard_error(stream):
    for line in ("chips edge >/dev/full", "chips huge"):
        ended = in_shell(f"{line} {stream}")
        assert (ended.returncode, ended.stdout) == (2, "")
    ended = in_shell(f"chips edge --json {stream}")
    assert (ended.returncode, json.loads(ended.stdout)["name"]) == (0, "edge")


def test_a_type_that_the_arrays_lack_is_named(report):
    def lacks(dtype):
        notes = report("estimate", "mlp", "--chip", "tpu-v5e-like", "--dtype", dtype)["notes"]
        return [note.partition(",")[0] for note in notes if "arrays lack" in note]

    assert lacks("fp16") == ["This chip's arrays lack fp16"]
    assert lacks("bf16") == []


def test_no_output_replaces_the_base_of_a_chip(cli, tmp_path):
    base, top = tmp_path / "base.toml", tmp_path / "top.toml"
    base.write_text('base = "tiny"')
    top.write_text('base = "base.toml"')
    assert "a chip file" in cli("estimate", "mlp", "--chip", top, "--html", base, status=2).err
    with pytest.raises(subprocess.CalledProcessError):
        native_tool("tilery-cc", STORED / "model.graph", "--chip", top, "-o", base)
    assert base.read_text() == 'base = "tiny"'


@pytest.mark.parametrize("damage", [{"counters": {}}, {"kernels": None}])
def test_a_damaged_report_is_not_priced(damage, cli, tmp_path):
    stored = json.loads((STORED / "report.json").read_text())
    (tmp_path / "a.json").write_text(json.dumps(stored | damage))
    assert next(iter(damage)) in cli("price", tmp_path / "a.json", status=2).err


def test_a_truncated_program_file(cli, tmp_path):
    (tmp_path / "model.pt2").write_bytes(b"PK\x03\x04")
    assert "not a whole archive" in cli("run", tmp_path / "model.pt2", status=2).err


def test_ctrl_c_stops_a_simulation_that_shows_its_progress():
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "tilery", "run", f"{SAMPLES}:endless"]
    with subprocess.Popen(command, stderr=theirs, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(theirs)
        screen = b""
        try:
            while b"simulate" not in screen:
                screen += os.read(ours, 4096)
            process.send_signal(signal.SIGINT)
            while b"interrupted" not in screen:
                screen += os.read(ours, 4096)
            assert process.wait() == 130
        finally:
            process.kill()
            os.close(ours)
    assert b"Traceback" not in screen
    hide_cursor, show_cursor = b"\x1b[?25l", b"\x1b[?25h"
    assert screen.rindex(show_cursor) > screen.rindex(hide_cursor)


def assert_interrupted(*arguments):
    ended = subprocess.run(
        [sys.executable, *arguments], capture_output=True, check=False, timeout=300
    )
    assert (ended.returncode, ended.stdout, ended.stderr) == (130, b"", b"tilery: interrupted\n")


@pytest.mark.parametrize("where", ["a_callback", "native_code"])
def test_ctrl_c_is_never_lost(where):
    assert_interrupted("-m", "tilery", "run", f"{SAMPLES}:interrupted_in_{where}")


def test_ctrl_c_leaves_no_half_written_export(tmp_path):
    script = """
import pathlib, signal, sys
from tilery._cli import drafts, interrupt
interrupt.exit_at_ctrl_c()
with drafts.drafted(pathlib.Path(sys.argv[1])) as draft:
    (draft / "model.graph").write_text("half")
    signal.raise_signal(signal.SIGINT)
"""
    (tmp_path / "model.graph").write_text("earlier")
    assert_interrupted("-c", script, tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_a_failed_export_leaves_nothing(cli, tmp_path):
    cli("export", f"{SAMPLES}:solving", "-o", tmp_path / "new/folder", status=2)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["mlp", pytest.param("resnet18", marks=pytest.mark.long)])
def test_an_export_goes_through_the_native_tools(name, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli("export", name, "-o", ".")
    native_tool("tilery-cc", "model.graph", "-o", "model.exe")
    tensors = "weights.safetensors", "inputs.safetensors"
    native_tool("tilery-sim", "run", "model.exe", "--tensors", *tensors, "-o", "chip.safetensors")
    workload = load(name, None, None, lambda _: None, with_values=True)
    expected = workload.model(**workload.kwargs)
    assert load_file(tensors[0]).keys() <= workload.model.state_dict().keys()
    assert load_file(tensors[1]).keys() == workload.kwargs.keys()
    assert relative_error(load_file("outputs.safetensors")["output_0"], expected) < 1e-6
    assert relative_error(load_file("chip.safetensors")["output_0"], expected) < 3e-4


@pytest.mark.long
@pytest.mark.parametrize("model", ["timm:resnet18.a1_in1k", "hf:distilbert/distilgpt2"])
def test_pretrained_models(model, report):
    on_cpu, on_sim = (report("run", model, "--target", target) for target in ("cpu", "sim"))
    for run in (on_cpu, on_sim):
        assert run["complete"]
        assert run["check"]["error"] < 3e-4
    in_bf16 = report("run", model, "--dtype", "bf16")
    assert in_bf16["complete"]
    assert in_bf16["cycles"] < on_sim["cycles"]


@pytest.mark.long
@pytest.mark.parametrize(
    "name",
    [
        "sentence-transformers/all-MiniLM-L6-v2",
        "google/vit-base-patch16-224",
        "openai/whisper-tiny",
    ],
)
def test_pretrained_transformers_run_wholly_on_the_chip(name, report):
    run = report("run", f"hf:{name}", "--strict")
    assert run["complete"]
    assert run["check"]["error"] < 3e-4
