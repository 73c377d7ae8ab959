"""Every command and snippet of the README and the manual runs. The slow ones are `long`."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import tilery
from llm_support import FAMILIES
from manual import PAGES, blocks, commands, figures, missing_lines, pages_with, prose, texts
from onnx_support import floats, saved
from support import ROOT
from tilery._cli import flags

# These quote Tilery's source, or have a test of their own.
QUOTING = ["docs/extending.md", "docs/operators.md"]
KERNELS = "docs/kernels.md"
# These are followed from top to bottom, as a reader would.
WALKTHROUGHS = ["docs/tutorial.md", "docs/matmul.md"]


def test_no_block_is_in_a_language_that_nothing_runs():
    known = {"", "sh", "toml", "python", "cpp", "cmake", "systemverilog"}
    found = {language for page in PAGES if page not in QUOTING for language, _ in blocks(page)}
    assert found == known


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https:)([^)\s]+)\)", (ROOT / page).read_text()):
        name, _, anchor = target.partition("#")
        path = (ROOT / page).parent / name if name else ROOT / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings]


def test_the_readme_lists_every_page():
    contents = (ROOT / "README.md").read_text().partition("## Manual")[2]
    assert [page for page in PAGES[1:] if f"]({page})" not in contents] == []


def test_the_readmes_report_is_real(cli):
    printed = cli("run", "resnet18").out.splitlines()
    (shown,) = texts("README.md", "")
    # The error against eager depends on the host's own arithmetic.
    lines = [line for line in shown.splitlines() if not line.startswith("Error against eager")]
    assert [line for line in lines if line not in printed] == []


def test_the_commands_flags_exist():
    lines = [x for page in PAGES for text in texts(page, "sh") for x in commands(text)]
    ours = [
        words[1 : words.index(">") if ">" in words else None]
        for words in lines
        if words[0] == "tilery"
    ]
    assert len(ours) > 30
    for words in ours:
        assert flags._make_parser().parse_args(words).command == words[0]


def given_names(page):
    """What a page's snippets take for granted."""
    model = torch.nn.Linear(8, 4)
    names = {"torch": torch, "tilery": tilery, "model": model, "x": torch.randn(2, 8)}
    if page == "docs/jax.md":
        weights, batch = torch.randn(8, 4).numpy(), torch.randn(2, 8).numpy()
        return {"loss": lambda w, x: (x @ w).sum(), "params": weights, "batch": batch}
    return names | {
        "optimiser": torch.optim.SGD(model.parameters(), lr=0.1),
        "criterion": torch.nn.CrossEntropyLoss(),
        "labels": torch.tensor([0, 3]),
        "build_model": lambda: torch.nn.Linear(8, 4),
    }


def language_model():
    import transformers

    config = transformers.LlamaConfig(**FAMILIES["llama"] | {"num_hidden_layers": 1})
    model = transformers.LlamaForCausalLM(config).eval()
    return {"model": model, "prompt": {"input_ids": torch.tensor([[5, 6, 7]])}}


SNIPPETS = [
    pytest.param(page, text, id=f"{page}:{n}", marks=[pytest.mark.long] * (".generate(" in text))
    for page in pages_with("python")
    for n, text in enumerate(texts(page, "python"))
    if page not in [*QUOTING, *WALKTHROUGHS, KERNELS] and "@lowers" not in text
]


@pytest.mark.parametrize(("page", "text"), SNIPPETS)
def test_python_snippet(page, text, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    names = given_names(page) | (language_model() if ".generate(" in text else {})
    if "bfloat16()" in text:
        names["x"] = names["x"].bfloat16()
    with tilery.profile() as run:
        exec(text, names)
        if len(text.splitlines()) == 1:  # it only compiles
            names["model"](names["x"])
    assert run.report.cycles > 0


def test_quoted_lowerings_are_in_the_source():
    source = "".join(path.read_text() for path in (ROOT / "sdk/python").rglob("lowerings/*.py"))
    quoted = [text for page in PAGES for text in texts(page, "python") if "@lowers" in text]
    assert len(quoted) == 2
    assert all(text in source for text in quoted)


def test_toml_snippets(cli, tmp_path):
    from tilery._sweep.study import Study
    from tilery._workloads.rivals.table import Rivals

    readers = {
        "docs/chips.md": lambda path: tilery.Chip.load(path).to_dict()["clock"] == 1.2e9,
        "docs/cost.md": lambda path: "our bill" in cli("assumptions", "--assumptions", path).out,
        "docs/serving.md": lambda path: Rivals.load(path).rows[-1]["chip"] == "Z1",
        "docs/sweeps.md": lambda path: Study.load(path).chips > 1,
    }
    for page in set(pages_with("toml")) - set(WALKTHROUGHS):
        for text in texts(page, "toml"):
            (tmp_path / "file.toml").write_text(text)
            assert readers[page](tmp_path / "file.toml")


# What runs in place of a command for developers that would take many minutes or rewrite a page.
SHORTER = {
    "benchmarks/answers.py": ["--help"],  # test_benchmarks.py runs a row
    "benchmarks/performance.py": ["small-kernels", "--first", "2"],
    "benchmarks/rtl_agreement.py": ["--chip", "tiny", "--kernel", "tanh"],
    "ctest": ["--show-only"],
}
# scripts/test runs these tests and, with --long, scripts/synth. The last test runs the rest.
RUN_ELSEWHERE = (
    "scripts/test",
    "scripts/synth",
    "cmake -S",
    "cmake --build build/",
    "cmake --install",
)


def run_command(words, cli, monkeypatch):
    """Tilery's own run in the working folder, and those for developers in the checkout."""
    with monkeypatch.context() as patch:
        while "=" in words[0]:
            patch.setenv(*words.pop(0).split("=", 1))
        if words[0] == "tilery":  # in this process, which has imported PyTorch already
            end = words.index(">") if ">" in words else len(words)
            printed = cli(*words[1:end]).out
            for path in words[end + 1 :]:
                Path(path).write_text(printed)
            return
        if words[0].endswith("python"):
            words = [sys.executable, words[1], *SHORTER.get(words[1], words[2:])]
        elif words[0] == "ctest":
            words = [*words, *SHORTER["ctest"], "--no-tests=error"]
        patch.setenv("PATH", f"{ROOT}/build/release/bin", prepend=os.pathsep)
        is_for_users = words[0].startswith(("tilery-", "verilator"))
        subprocess.run(words, cwd=None if is_for_users else ROOT, check=True)


@pytest.mark.long
@pytest.mark.parametrize("page", [x for x in pages_with("sh") if x not in WALKTHROUGHS])
def test_commands(page, cli, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    if page == "docs/onnx.md":
        model = "(int64[b, n] input_ids) => (y) { x = Gather(table, input_ids) y = MatMul(x, w) }"
        saved(tmp_path, model, table=floats(50, 64), w=floats(64, 64))
    for language, text in blocks(page):
        if (page, language) == ("docs/sweeps.md", "toml"):
            Path("study.toml").write_text(text)
            assert "Best in" in cli("sweep", "study.toml").out
        for words in commands(text) if language == "sh" else []:
            if words[0] == "cd":
                monkeypatch.chdir(words[1])
            elif not " ".join(words).startswith(RUN_ELSEWHERE):
                run_command(words, cli, monkeypatch)


def output_of(words, cli):
    """What a command prints, when it is run in the working folder."""
    if words[0] == "tilery":
        return cli(*words[1:]).out
    folders = [f"{ROOT}/build/release/bin", str(Path(sys.executable).parent), os.environ["PATH"]]
    command = ["env", f"PATH={os.pathsep.join(folders)}", *words]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize("page", WALKTHROUGHS)
def test_walkthrough(page, cli, monkeypatch, tmp_path):
    """Its excerpts are of the commands above them, and its prose quotes only printed figures."""
    monkeypatch.chdir(tmp_path)
    outputs = []
    for language, text in blocks(page):
        heading, _, body = text.partition("\n")
        if language == "sh":
            outputs.append("".join(output_of(words, cli) for words in commands(text)))
        elif language == "":
            assert missing_lines(text, outputs[-1]) == [], outputs[-1]
        elif language == "systemverilog":
            assert missing_lines(body, (ROOT / heading.removeprefix("// ")).read_text()) == []
        else:  # a file, named in a comment
            Path(heading.removeprefix("# ")).write_text(body)
    assert figures(prose(page)) - figures("".join(outputs)) == set()


def test_the_matmuls_modules_are_in_the_rtl():
    modules = {path.stem for path in (ROOT / "rtl/sv").rglob("*.sv")}
    named = set(re.findall(r"`(tilery_\w+)`", prose("docs/matmul.md")))
    assert named
    assert named <= modules


def test_an_excerpt_must_have_whole_lines_in_order():
    assert missing_lines("a 1\n\nc ... 3", "a 1\nb 2\nc and 3") == []
    assert missing_lines("b 2\na 1", "a 1\nb 2") == ["a 1"]
    assert missing_lines("a 1\n2 b", "a 12\n12 b") == ["a 1", "2 b"]


# What the C++ snippets take for granted. Each is in a scope of its own, so it may hide these.
CPP_GIVEN = """
  const auto chip = tilery::Chip::load("tiny");
  const std::vector<float> x(64 * 256, 1.0F), w(256 * 256, 2.0F);
  tilery::Graph graph;
  const auto left = graph.input("x", {tilery::DType::fp32, {64, 256}});
  const auto right = graph.weight("w", {tilery::DType::fp32, {256, 256}});
  graph.output("y", graph.contract("mk,kn->mn", left, right));
  const auto device = tilery::Device::open(chip, tilery::Target::sim);
  const auto program = device.compile(graph);
  const std::vector arguments{device.upload(x, {64, 256}), device.upload(w, {256, 256})};
  const auto launch = device.launch(program, arguments);
  const tilery::Progress progress;
  const bool stop_requested = false;
  const std::vector words_for_each_core(1, tilery::ProgramBuilder().finish());
  std::vector<float> values(256);
"""


@pytest.mark.long
def test_cpp_snippets_against_an_installed_tilery(tmp_path, capfd, monkeypatch):
    def shell(text):
        subprocess.run(["bash", "-ec", text], cwd=ROOT, check=True)

    # With another generator, or a home of its own, ccache would not find the objects that it has.
    monkeypatch.setenv("CMAKE_GENERATOR", "Ninja")
    shell(texts("docs/cpp.md", "sh")[0].replace("~", f"'{tmp_path}'"))
    snippets = [x for page in PAGES if page not in QUOTING for x in texts(page, "cpp")]
    include = re.compile(r"^#include.*\n", re.MULTILINE)
    headers = ["<iostream>", "<tilery/driver/driver.hpp>"]
    source = "".join([*(f"#include {x}\n" for x in headers), *include.findall("".join(snippets))])
    for number, text in enumerate(snippets):
        source += f"void snippet{number}() {{{CPP_GIVEN}  {{\n{include.sub('', text)}}}\n}}\n"
    calls = " ".join(f"snippet{number}();" for number in range(len(snippets)))
    (tmp_path / "main.cpp").write_text(f"{source}int main() {{ {calls} }}\n")
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(snippets CXX)\n"
        f"add_executable(my_program main.cpp)\n{texts('docs/cpp.md', 'cmake')[0]}"
        "target_link_libraries(my_program PRIVATE Tilery::rtl Tilery::simulator)\n"
    )
    shell(f"cd '{tmp_path}'; cmake -B b -DCMAKE_PREFIX_PATH=.local; cmake --build b; b/my_program")
    assert "Utilisation" in capfd.readouterr().out
    assert (tmp_path / "conv.graph").read_text() == texts("docs/graph.md", "")[0]
    assert (tmp_path / "linear.json").exists()
