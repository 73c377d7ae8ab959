"""`profile`, `estimate` and `Chip`."""

import copy
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn

import tilery
from support import compiled, on_host, profiled, unshared

FLOPS = 2 * 4 * 32 * 16  # of `layer` on `X`
X = torch.ones(4, 32)


def layer():
    return nn.Linear(32, 16).requires_grad_(False)


def flops(run):
    return run.report.to_dict()["flops"]


def test_profiles_nest():
    model = compiled(layer())
    model(X)
    with tilery.profile() as outer:
        model(X)
        with tilery.profile() as inner:
            model(X)
    model(X)
    assert (flops(outer), flops(inner)) == (2 * FLOPS, FLOPS)
    assert "edge" in str(outer.report)


def test_the_main_thread_sees_every_launch_and_a_worker_its_own():
    model = compiled(layer())
    model(X)

    def with_own_profile():
        with tilery.profile() as own:
            model(X)
            pool.submit(model, X).result()
        return flops(own)

    with tilery.profile() as outer, ThreadPoolExecutor(2) as pool:
        assert pool.submit(with_own_profile).result() == FLOPS
    assert flops(outer) == 2 * FLOPS


def test_an_empty_profile_warns():
    with pytest.warns(UserWarning, match="nothing ran"), tilery.profile() as run:
        layer()(X)
    assert not run.report.to_dict()["complete"]


def test_different_chips_do_not_add_up():
    with tilery.profile() as run:
        for chip in ("tiny", "edge"):
            compiled(torch.neg, chip=chip)(X)
    with pytest.raises(tilery.Error, match="a profile for each"):
        _ = run.report


def test_kernels_name_their_modules():
    model = nn.Sequential(nn.Sequential(layer()), nn.Linear(16, 8))
    sources = [kernel["source"] for kernel in profiled(compiled(model), X)[1]["kernels"]]
    assert sources == ["0.0", "1"]


@pytest.mark.parametrize("model_on", ["cpu", "meta"])
@pytest.mark.parametrize("input_on", ["cpu", "meta"])
def test_an_estimate_has_the_cycles_of_a_run(model_on, input_on):
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU()).eval()
    x = torch.randn(2, 3, 12, 12)
    _, run = profiled(compiled(model, chip=unshared("tiny")), x)
    estimate = tilery.estimate(model.to(model_on), (x.to(input_on),), chip="tiny").to_dict()
    assert estimate["complete"]
    assert (estimate["cycles"], estimate["flops"]) == (run["cycles"], 2 * 2 * 8 * 10 * 10 * 27)


def test_estimates_outlast_the_recompile_limit():
    model = layer()
    for rows in range(1, 11):
        report = tilery.estimate(model, torch.ones(rows, 32)).to_dict()
        assert (report["complete"], report["flops"]) == (True, rows * FLOPS // 4)


@pytest.mark.parametrize("kind", [nn.Parameter, nn.Buffer])
def test_an_argument_is_an_input_whatever_its_type(kind):
    model, x = layer(), kind(X.clone())
    expected = tilery.estimate(model, X).cycles
    assert tilery.estimate(model, x).cycles == expected
    assert tilery.estimate(model, kwargs={"input": x}).cycles == expected
    assert tilery.estimate(lambda batch: model(batch["x"][0]), {"x": [x]}).cycles == expected
    assert profiled(compiled(model), x)[1]["flops"] == FLOPS
    assert profiled(compiled(lambda x: model(x)), x)[1]["flops"] == FLOPS


def test_a_parameter_in_a_closure_is_a_weight():
    weight = nn.Parameter(torch.ones(32, 16))
    inputs = profiled(compiled(lambda x: x @ weight), X)[1]["workload"]["inputs"]
    assert [entry["name"] for entry in inputs] == ["x"]


@pytest.mark.filterwarnings("ignore:Tilery leaves")
def test_a_report_pickles_and_has_its_main_figures(target):
    with tilery.profile() as run:
        compiled(lambda x: on_host(x * 2), target=target)(X)
    whole, empty = tilery.estimate(layer(), X), tilery.profile().report
    for report in (whole, run.report, empty):
        keys, copied = report.to_dict(), pickle.loads(pickle.dumps(report))
        assert (copied.to_dict(), str(copied)) == (keys, str(report))
        assert (report.cycles, report.seconds) == (keys.get("cycles", 0), keys.get("seconds", 0))
        assert report.complete == (report is whole)


def test_an_estimate_changes_no_tensor():
    x = torch.ones(3)
    tilery.estimate(lambda x: x.add_(1) * 2, x)
    assert x.tolist() == [1, 1, 1]


def _breaks(x):
    y = x * 2
    torch._dynamo.graph_break()
    return y + 1


@pytest.mark.filterwarnings("ignore:Tilery leaves")
@pytest.mark.parametrize(
    "function",
    [
        _breaks,
        lambda x: on_host(x),
        lambda x: (x * 2).nonzero() + 1,
        lambda x: x if x.sum() > 0 else -x,
    ],
    ids=["graph_break", "host_operator", "shape_from_data", "branch_on_data"],
)
def test_unseen_work_makes_an_estimate_incomplete(function):
    assert not tilery.estimate(function, X.to("meta")).to_dict()["complete"]


def test_a_model_too_big_for_dram():
    model = nn.Linear(2**15, 2**14, device="meta")  # 2 GiB
    with pytest.raises(tilery.Error, match=r"need.*(1,?073,?741,?824|1(\.0*)? GiB)"):
        tilery.estimate(model, torch.ones(1, 2**15), chip="tiny")


def test_inputs_that_do_not_suit_the_model():
    with pytest.raises(tilery.Error, match="reduction dim"):
        tilery.estimate(layer(), torch.ones(4, 31))


def test_a_chip_is_replaced_not_changed():
    edge = tilery.Chip.load("edge")
    changed = edge.replace({"core.count": 1, "clock": "2 GHz", "core.matrix.types": ["bf16"]})
    assert changed.to_dict()["peak_flops"]["bf16"] == 2 * 32 * 32 * 2e9
    assert edge == tilery.Chip.load("edge") == copy.deepcopy(edge) != changed
    assert tilery.Chip.presets() == ["tiny", "edge", "server", "datacenter", "mesh", "tpu-v5e-like"]


def _dotted(tree, prefix=""):
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


@pytest.mark.parametrize("name", tilery.Chip.presets())
def test_replace_takes_the_numbers_of_to_dict(name):
    chip, edge = tilery.Chip.load(name), tilery.Chip.load("edge")
    keys = chip.to_dict()
    del keys["peak_flops"], keys["dram_bandwidth"]
    assert edge.replace(dict(_dotted(keys))) == chip
    assert edge.replace({"clock": edge.to_dict()["clock"] * 2}) == edge.replace({"clock": "2 GHz"})


def test_a_chip_pickles():
    chip = tilery.Chip.load("edge").replace({"core.count": 2})
    copied = pickle.loads(pickle.dumps(chip))
    assert copied == chip
    for change in ({"dram.kind": "hbm3"}, {"core.vector.lanes": 32}, {"clock": "2 GHz"}):
        assert copied.replace(change) == chip.replace(change)


def test_a_chip_file_round_trips(tmp_path):
    chip, path = tilery.Chip.load("tiny").replace({"core.count": 2}), tmp_path / "my chip.toml"
    path.write_text(chip.to_toml())
    assert tilery.Chip.load(path) == tilery.Chip.load(str(path)) == tilery.Chip.load(chip)


def test_chips_need_no_pytorch():
    code = "import sys, tilery._cli.main as cli; cli.main(['chips']); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("False\n")


def test_a_result_too_large_for_the_host_too_is_refused_by_the_compiler():
    with pytest.raises(tilery.Error, match="does not fit"):
        compiled(lambda x: x[:, None] + x)(torch.ones(2**19))
