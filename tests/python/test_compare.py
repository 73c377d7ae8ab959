"""What changed between two reports."""

import copy
import json

import pytest
import torch
from torch import nn

import tilery
from llm_support import llm_command, write_config  # noqa: F401
from support import compiled, profiled
from tilery._report.compare import compare
from tilery._report.compare.matching import match
from tilery._report.compare.text import to_text
from tilery._report.formatting import columns

NAMES = ("a.json", "b.json")
X = torch.ones(32, 64)


@pytest.fixture(scope="module")
def reports():
    model = nn.Sequential(nn.Linear(64, 256), nn.Linear(256, 32), nn.Softmax(0)).eval()
    slow = tilery.Chip.load("edge").replace({"core.count": 1, "core.scratchpad.size": "128 KiB"})
    return [tilery.estimate(model, X, chip=chip).to_dict() for chip in ("edge", slow)]


def test_two_chips(reports):
    a, b = reports
    comparison = compare(a, b, NAMES)
    changes = json.loads(json.dumps(comparison, allow_nan=False))
    chip = changes["differences"]["chip"]
    assert chip["core.count"] == {"a": a["chip"]["core"]["count"], "b": 1}
    assert chip.keys() == {"name", "core.count", "core.scratchpad.size"}
    assert changes["totals"]["cycles"]["ratio"] == b["cycles"] / a["cycles"]
    kernels = changes["kernels"]
    assert sum(k["change"]["cycles"] for k in kernels) == b["cycles"] - a["cycles"] != 0
    assert all(k["a"]["flops"] == k["b"]["flops"] for k in kernels)
    sizes = [abs(k["change"]["seconds"]) for k in kernels]
    assert sizes == sorted(sizes, reverse=True)
    for words in ("A is a.json", "128 KiB", "model[1]"):
        assert words in to_text(comparison)


def test_a_report_against_itself(reports):
    text = to_text(compare(reports[0], reports[0], NAMES))
    assert "do not differ" in text
    assert f"none of {len(reports[0]['kernels'])} changed" in text


def test_a_changed_assumption_is_named(reports):
    repriced = tilery.Report.from_dict(reports[0]).reprice({"cost.margin": 0.123}).to_dict()
    comparison = compare(reports[0], repriced, NAMES)
    assert comparison["totals"]["price_usd"]["change"] != 0
    assert "0.123" in to_text(comparison)


def paired(a, b):
    """Kernels are written as name, module and flops."""
    keys = ("name", "source", "flops")
    sides = ([dict(zip(keys, kernel, strict=True)) for kernel in side] for side in (a, b))
    return {tuple(kernel and kernel["name"] for kernel in pair) for pair in match(*sides)}


def test_kernels_are_matched_though_their_names_shift():
    a = [("dot_0", "fc", 8), ("dot_1", "fc", 16), ("map_2", "act", 0), ("map_3", "end", 0)]
    b = [("map_0", "cast", 0), ("dot_1", "fc", 8), ("sum_2", "fc", 16), ("map_3", "act", 0)]
    matched = {("dot_0", "dot_1"), ("dot_1", "sum_2"), ("map_2", "map_3")}
    assert paired(a, b) == matched | {("map_3", None), (None, "map_0")}


def test_kernels_are_matched_at_another_batch():
    a = [("dot_0", "", 8), ("dot_1", "", 16)]
    b = [("dot_0", "", 16), ("dot_1", "", 32)]
    assert paired(a, b) == {("dot_0", "dot_0"), ("dot_1", "dot_1")}


def test_names_cannot_drive_a_terminal(reports):
    a, b = copy.deepcopy(reports)
    b["chip"]["name"] = b["kernels"][0]["source"] = "x\x1b[2J\ny"
    text = to_text(compare(a, b, ("a\x1b", "b")))
    assert "\x1b" not in text
    assert text.count("x\\x1b[2J\\ny") == 2


def test_figures_that_mislead_are_flagged(reports):
    _, on_cpu = profiled(compiled(torch.relu, target="cpu"), X)
    partial = reports[0] | {"host_ops": ["aten.foo"], "complete": False}
    comparison = compare(partial, on_cpu, NAMES)
    assert comparison["kernels"] == []
    for words in ("Incomplete", "aten.foo", "cpu has no chip"):
        assert words in to_text(comparison)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda report: [report], "not a JSON object"),
        (lambda report: {}, "not a Tilery report"),
        (lambda report: report | {"format_version": 99}, "99"),
        (lambda report: report | {"kernels": [{"name": 3}]}, "not a Tilery report"),
        (lambda report: {"format_version": 1, "points": []}, "a sweep"),
        (lambda report: {"format_version": 1, "prefill": report}, "lacks the key 'decode'"),
    ],
)
def test_what_is_not_a_report_is_named(reports, damage, cause):
    with pytest.raises(tilery.Error, match=rf"cannot compare 'b\.json': .*{cause}"):
        compare(reports[0], damage(reports[1]), NAMES)


def test_generations_are_compared_by_phase(reports, llm, tmp_path):
    config = write_config(tmp_path, "gpt2", n_layer=1)
    a = llm(config, "--input-tokens", 8, "--output-tokens", 2, "--json")
    b = a | {"decode": None, "time_per_token": None}
    changes = compare(a, b, NAMES)
    assert changes["prefill"]["totals"]["cycles"]["ratio"] == 1
    assert [k["b"] for k in changes["decode"]["kernels"]] == [None] * len(a["decode"]["kernels"])
    assert "Kernels of decode" in to_text(changes)
    with pytest.raises(tilery.Error, match=r"a result of tilery llm, with 'b\.json', a report"):
        compare(a, reports[0], NAMES)


def test_a_table_loses_no_letter_and_stays_aligned():
    rows = [["[red]", "1* ", "y" * 60], ["模型", "10", ""], ["x" * 46, "", ""]]
    assert columns(rows, "<><") == [
        "  [red]" + " " * 39 + "  1*   " + "y" * 60,
        "  模型" + " " * 40 + "   10",
        "  " + "x" * 44,
        "  xx",
    ]
