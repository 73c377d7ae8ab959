"""Files as people save and type them, files past the limits, and code that must not run."""

import json
import os
import subprocess
import sys

import pytest
import torch
import transformers

import tilery
from tilery._sweep.study import Study
from tilery._workloads.llm.decoder import Decoder
from tilery._workloads.models.load import load
from tilery._workloads.spec import located, runs_code

CHIP = """base = "tiny"
clock = "4.1 GHz"
dram.kind = "hbm3"
core.scratchpad.size = "128 KiB"
"""
ASSUMPTIONS = """volume = 5000
lifetime = "4 years"
node.7nm.clock = "1.1 GHz"
gpu.h100.memory = "64 GiB"
"""
STUDY = """format_version = 1
chip = "ma puce à moi.toml"
assumptions = "mes hypothèses.toml"
workloads = ["mlp"]
[space]
clock = ["1 GHz", "2.01 GHz"]
"""


def each_key(change):
    def changed(text):
        lines = [line.partition("=") for line in text.splitlines()]
        return "".join(f"{change(key)}{sign}{value}\n" for key, sign, value in lines).encode()

    return changed


def replacing(*pairs):
    def changed(text):
        for old, new in pairs:
            text = text.replace(old, new)
        return text.encode()

    return changed


FORMS = {
    "plain": str.encode,
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
    "indented, with comments": lambda text: text.replace("\n", "  # déjà vu\n\n\t").encode(),
    "keys in capitals": each_key(str.upper),
    "values in other cases": replacing(
        ("GHz", "ghz"), ("KiB", "kib"), ("years", "Years"), ("hbm3", "HBM3"), ("tiny", "Tiny")
    ),
    "no space": replacing((" GHz", "GHz"), (" KiB", "KiB"), (" GiB", "GiB"), (" years", "years")),
    "no-break space": replacing((" GHz", "\u00a0GHz"), (" years", "\u00a0years")),
    "other units": replacing(
        ("4.1 GHz", "4100 MHz"),
        ("1.1 GHz", "1100 MHz"),
        ("2.01 GHz", "2010 MHz"),
        ("1 GHz", "1000 MHz"),
        ("128 KiB", "0.125 MiB"),
        ("64 GiB", "65536 MiB"),
    ),
}


@pytest.fixture(params=FORMS)
def folder(request, tmp_path):
    folder = tmp_path / "mes études (2)"
    folder.mkdir()
    texts = {"ma puce à moi": CHIP, "mes hypothèses": ASSUMPTIONS, "étude n° 1": STUDY}
    for name, text in texts.items():
        (folder / f"{name}.toml").write_bytes(FORMS[request.param](text))
    return folder


def test_a_chip_file(folder):
    chip = tilery.Chip.load(folder / "ma puce à moi.toml").to_dict()
    assert (chip["name"], chip["clock"]) == ("ma puce à moi", 4_100_000_000)
    assert (chip["dram"]["kind"], chip["core"]["scratchpad"]["size"]) == ("hbm3", 131_072)


def test_an_assumptions_file(folder, report):
    inputs = report("assumptions", "--assumptions", folder / "mes hypothèses.toml")
    keys = "volume", "lifetime", "node.7nm.clock", "gpu.h100.memory"
    assert [inputs[key]["typical"] for key in keys] == [5000, 4, 1.1, 64]


def test_a_study(folder):
    space = Study.load(folder / "étude n° 1.toml").space
    designs = [space.design(space.position(index)) for index in range(space.size)]
    assert [design.chip.to_dict()["clock"] for design in designs] == [10**9, 2_010_000_000]
    assert designs[0].chip.to_dict()["dram"]["kind"] == "hbm3"
    assert "5000" in designs[0].files["cost.assumptions"]


def test_endings_in_capitals(report, tmp_path):
    model = torch.nn.Linear(4, 3, bias=False)
    torch.export.save(torch.export.export(model, (torch.ones(2, 4),)), tmp_path / "a.pt2")
    (tmp_path / "a.pt2").rename(tmp_path / "A.PT2")
    source = "import torch\ndef build(): return torch.nn.Linear(4, 3), torch.ones(2, 4)"
    (tmp_path / "B.PY").write_text(source)
    (tmp_path / "C.TOML").write_text('base = "tiny"')
    for name in ("A.PT2", "B.PY:build"):
        assert report("estimate", tmp_path / name, "--chip", tmp_path / "C.TOML")["flops"] == 48
        assert located(name, tmp_path) == str(tmp_path / name)
        assert runs_code(name)
    (tmp_path / "config.JSON").write_text('{"model_type": "llama"}')
    assert Decoder.find(located("config.JSON", tmp_path)).config == '{"model_type": "llama"}'


def test_names_outside_the_locale(cli, tmp_path):
    (tmp_path / "a.toml").write_text('base = "tiny"\nname = "café"', encoding="utf-8")
    command = [sys.executable, "-m", "tilery", "chips", tmp_path / "a.toml"]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert rb"caf\xe9" in printed
    assert "is not UTF-8" in cli("chips", os.fsdecode(b"caf\xe9.toml"), status=2).err


CHIPS, PRICES = ["chips"], ["assumptions", "--assumptions"]
# Lists hide the depth of these keys from a count of each line's dots.
DEEP = "x = " + ("[\n{" + "a." * 199 + "a = ") * 127 + "1" + "}]" * 127
REFUSED = [
    (CHIPS, 'base = "a.toml"', "leads back to itself"),
    (CHIPS, 'base = "./link.toml"', "leads back to itself"),
    (CHIPS, 'base = "edge"\nclock = "1,2 GHz"', "comma"),
    (CHIPS, "a." * 5000 + "a = 1", "nests too deeply"),
    (CHIPS, "x = " + "[" * 30000, "nested"),
    (CHIPS, DEEP, "unknown chip key 'x'"),
    (PRICES, DEEP, "unknown assumption 'x'"),
    (PRICES, "x = " + "[" * 30000, "nested"),
    (PRICES, 'gpu.h100.bandwidth = "3350 Gb/s"', "its unit is GB/s"),
    (PRICES, "volume = 1\nVolume = 2", "volume is set twice"),
    (PRICES, "Format_Version = 2", "format version 2"),
    (["sweep"], 'Format_Version = 3\nworkloads = ["mlp"]', "format_version is 3"),
    (["price"], "[" * 100_000, "cannot open the report"),
]


@pytest.mark.parametrize(("command", "text", "cause"), REFUSED, ids=range(len(REFUSED)))
def test_what_is_refused(command, text, cause, cli, tmp_path):
    (tmp_path / "a.toml").write_text(text)
    (tmp_path / "link.toml").symlink_to("a.toml")
    assert cause in cli(*command, tmp_path / "a.toml", status=2).err


def test_a_chain_of_bases_has_an_end(tmp_path):
    for number in range(33):
        base = f"{number - 1}.toml" if number else "tiny"
        (tmp_path / f"{number}.toml").write_text(f'base = "{base}"')
    assert tilery.Chip.load(tmp_path / "30.toml").to_dict()["clock"] == 500e6
    with pytest.raises(tilery.Error, match="more than 32"):
        tilery.Chip.load(tmp_path / "31.toml")


@pytest.mark.parametrize(
    ("command", "limit"),
    [
        ("chips {}", "65536"),
        ("assumptions --assumptions {}", "65536"),
        ("sweep {}", "64 KiB"),
        ("price {}", "256 MiB"),
        ("estimate mlp --set compiler.mappings={}", "16777216"),
    ],
)
def test_a_file_larger_than_memory_is_refused(command, limit, cli, tmp_path):
    path = tmp_path / "hole"
    path.touch()
    os.truncate(path, 2**38)
    assert limit in cli(*[word.format(path) for word in command.split()], status=2).err


def folder_with_code(path, model_type):
    """A small GPT-2, which asks to be built by code that leaves a file behind."""
    config = transformers.GPT2Config(n_embd=8, n_layer=1, n_head=1, vocab_size=9, n_positions=8)
    transformers.GPT2Model(config).save_pretrained(path)
    (path / "theirs.py").write_text(f"open({str(path / 'ran')!r}, 'w').close()\n")
    classes = dict.fromkeys(["AutoConfig", "AutoModel", "AutoModelForCausalLM"], "theirs.Theirs")
    fields = json.loads((path / "config.json").read_text())
    fields |= {"model_type": model_type, "architectures": ["Theirs"], "auto_map": classes}
    (path / "config.json").write_text(json.dumps(fields))
    return path


def test_code_that_comes_with_a_model_is_never_run(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("builtins.input", lambda *_: "y")  # transformers would ask
    unknown = folder_with_code(tmp_path / "unknown", "theirs")
    assert "never run" in cli("run", f"hf:{unknown}", status=2).err
    tokens = "--input-tokens", 2, "--output-tokens", 2
    assert "never run" in cli("llm", f"hf:{unknown}", *tokens, status=2).err

    known = folder_with_code(tmp_path / "known", "gpt2")
    workload = load(f"hf:{known}", None, None, lambda _: None, with_values=True)
    assert type(workload.model) is transformers.GPT2Model
    assert not list(tmp_path.glob("*/ran"))


def test_a_model_file_whose_name_is_not_utf8(report, tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9.py")
    path.write_text("import torch\ndef make(): return torch.nn.ReLU(), (torch.ones(4),)\n")
    assert report("estimate", f"{path}:make")["workload"]["model"].endswith("caf?.py:make")
