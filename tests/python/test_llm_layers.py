"""Tracing one layer of each kind, and simulating a few of each loop, stand for doing them all."""

import hashlib
import re
from unittest import mock

import pytest
import torch
from torch import nn

import tilery
from llm_support import FAMILIES, write_config
from tilery._base.settings import Settings
from tilery._frontends.torch.one_graph import capture_segment
from tilery._workloads.formats import NarrowTypes
from tilery._workloads.llm import survey, tracing
from tilery._workloads.llm.graphs import Graphs
from tilery._workloads.llm.programs import Programs
from tilery._workloads.llm.steps import Step


def computed(text):
    """What a graph's results are, in terms of its named inputs, and the products of each module.

    Literal tensors have only numbers for names, so they are counted.
    """
    text, literals = re.subn(r'"[^"]*tensor_constant\d+"', "literal", text)
    digests, results, products, source = {}, [], [], ""
    for line in text.splitlines():
        name, is_node, rest = line.partition(" = ")
        if line.startswith("source"):
            source = line
        elif is_node and name.startswith("%"):
            rest = re.sub(r"%\d+", lambda x: digests[x[0]], rest)
            digests[name] = hashlib.sha256(rest.encode()).hexdigest()
            products += [(source, digests[name])] * ("contract" in rest)
        elif "%" in line:
            results.append([digests[x] for x in re.findall(r"%\d+", line)])
    return sorted(results), sorted(products), literals


class Layer(nn.Module):
    def __init__(self, scale=1.0):
        super().__init__()
        self.fc, self.scale = nn.Linear(4, 4), scale
        self.register_buffer("total", torch.zeros(2, 4))

    def forward(self, x, mask, notes):
        self.total += x
        return self.fc(x * mask + self.total) * self.scale, None


class Leaks(Layer):
    def forward(self, x, mask, notes):
        notes["last"] = x + 1
        return super().forward(x, mask, notes)


class Counts(Layer):
    def forward(self, x, mask, notes):
        notes["count"].add_(1)
        return super().forward(x, mask, notes)


class Stack(nn.Module):
    """Layers whose numbers are in `others` take another mask."""

    def __init__(self, layers, others=()):
        super().__init__()
        self.blocks, self.others = nn.ModuleList(layers), others

    def forward(self, x, count):
        masks, notes = (x > 0, x < 0), {"count": count, "last": 0}
        for number, layer in enumerate(self.blocks):
            x = layer(x.relu(), masks[number in self.others], notes=notes)[0]
        return x + notes["last"]


def tied():
    layers = [Layer() for _ in range(4)]
    layers[3].fc = layers[1].fc
    return Stack(layers)


STACKS = {
    "equal": (lambda: Stack([Layer() for _ in range(3)]), ["012"]),
    "scales": (lambda: Stack([Layer(x) for x in (1, 2, 3, 2, 1)]), ["04", "13"]),
    "masks": (lambda: Stack([Layer() for _ in range(4)], others=(1, 2)), ["03", "12"]),
    "leaks": (lambda: Stack([Leaks(), Layer(), Leaks(), Layer()]), ["13"]),
    "counts": (lambda: Stack([Counts(), Counts(), Layer(), Layer()]), ["23"]),
    "repeated": (lambda: Stack([Layer(), *[Layer()] * 2, Layer()]), ["03"]),
    "tied": (tied, ["02", "13"]),
}


@pytest.mark.parametrize("name", STACKS)
def test_layers_are_equal_only_if_a_copy_gives_the_graph_of_tracing_them_all(name):
    make, expected = STACKS[name]
    with torch.device("meta"), torch.no_grad():
        model, arguments = make(), {"x": torch.zeros(2, 4), "count": torch.zeros(1)}
        kinds = survey.equal_layers(model, arguments)
    assert ["".join(layer.path[-1] for layer in kind) for kind in kinds] == expected
    graph, _ = tracing.trace(model, arguments, kinds)
    whole = capture_segment(model, (), arguments).graph
    assert computed(graph.to_text()) == computed(whole.to_text())


@pytest.mark.long
@pytest.mark.parametrize(("family", "int8"), [*((x, False) for x in FAMILIES), ("mixtral", True)])
def test_a_decoders_graph_is_that_of_tracing_every_layer(family, int8, tmp_path):
    path = write_config(tmp_path, family)
    narrow = NarrowTypes("int8", None, "int8") if int8 else NarrowTypes()
    graphs = Graphs(path, narrow=narrow, use_cache=False)  # whose second cache is like its first
    for step in (Step(2, 32, prompt=32), Step(2, 40)):
        with mock.patch.object(tracing, "trace", wraps=tracing.trace) as trace:
            copied = graphs.of(step)
        assert sum(len(kind) - 1 for kind in trace.call_args.args[2]) >= 2
        with mock.patch.object(survey, "equal_layers", return_value=[]):
            traced = Graphs(path, narrow=narrow, use_cache=False).of(step)
        assert computed(copied.text) == computed(traced.text)


def assert_the_sample_stands_for_all(model, chips, step):
    graphs, chip = Graphs(model), tilery.Chip.load("server")
    sampled, whole = (
        Programs(graphs, chip, Settings.parse({"simulator.shortcuts": x}, chips))
        .simulate(step, not step.prompt)
        .to_dict()
        for x in (True, False)
    )
    taken = [x for x in sampled["notes"] if x not in whole["notes"]]
    assert taken[0].startswith("Equal layers are one loop")
    assert any("stood for them all" in x for x in taken) == (chips > 1)
    for key in ("cycles", "energy_joules", "dram_bytes"):
        assert sampled[key] == pytest.approx(whole[key], rel=0.01), key
    assert (sampled["flops"], sampled["tensor_bytes"]) == (whole["flops"], whole["tensor_bytes"])
    assert sum(kernel["cycles"] for kernel in sampled["kernels"]) == sampled["cycles"]
    for mine, theirs in zip(sampled["kernels"], whole["kernels"], strict=True):
        assert all(mine[key] == theirs[key] for key in ("source", "flops", "launches"))
        assert mine["cycles"] == pytest.approx(theirs["cycles"], abs=whole["cycles"] / 100)
    return sampled


def test_the_first_iterations_of_a_loop_over_layers_stand_for_the_rest(tmp_path):
    sizes = {"hidden_size": 1024, "intermediate_size": 8192, "num_hidden_layers": 14}
    path = write_config(tmp_path, "llama", **sizes)
    kernels = assert_the_sample_stands_for_all(path, 1, Step(2, 40))["kernels"]
    downs = [x for x in kernels if x["source"].endswith("down_proj")]
    assert len(downs) < 5
    assert sum(x["launches"] for x in downs) == 14
    assert sum(x["flops"] for x in downs) == 14 * 2 * 2 * 8192 * 1024


@pytest.mark.long
@pytest.mark.parametrize(
    ("model", "chips", "step"),
    [
        ("llama3-8b", 1, Step(1, 2048, prompt=2048)),
        ("llama3-8b", 4, Step(8, 2048)),
        ("gpt-oss-20b", 1, Step(8, 2048)),
    ],
)
def test_they_do_in_a_real_model(model, chips, step):
    assert_the_sample_stands_for_all(model, chips, step)
