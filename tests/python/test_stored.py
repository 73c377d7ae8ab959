"""Files that an earlier Tilery wrote still open whole. Never write those in tests/stored again:
a new version of a format adds a folder.
"""

import json
import pickle
import shutil
import tomllib

import pytest

import tilery
from support import ROOT, native_tool

STORED = ROOT / "tests/stored"


@pytest.fixture(autouse=True)
def in_a_copy(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "copy"))


def stored_as(pattern):
    """Runs a test in a copy of each folder that has such a file."""
    folders = sorted(path.parent for path in STORED.rglob(pattern))
    assert folders
    names = [str(folder.relative_to(STORED)) for folder in folders]
    return pytest.mark.parametrize("in_a_copy", folders, ids=names, indirect=True)


def read(name):
    with open(name, encoding="utf-8") as file:
        return json.load(file)


def assert_kept(old, new):
    """A later release may add keys."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert_kept(value, new[key])
    elif isinstance(old, list):
        for before, after in zip(old, new, strict=True):
            assert_kept(before, after)
    else:
        assert new == old


def gives_pytorchs_outputs(executable):
    tensors = "--tensors", "weights.safetensors", "inputs.safetensors"
    expected = "--expect", "outputs.safetensors"
    native_tool("tilery-sim", "run", executable, "--chip", "chip.toml", *tensors, *expected)


@stored_as("model.exe")
def test_the_executable_runs():
    gives_pytorchs_outputs("model.exe")


@stored_as("model.graph")
def test_the_graph_compiles_and_runs():
    native_tool("tilery-cc", "model.graph", "--chip", "chip.toml", "-o", "new.exe")
    gives_pytorchs_outputs("new.exe")


@stored_as("report.json")
def test_the_report_opens(cli):
    stored = read("report.json")
    assert_kept(stored, tilery.Report.from_dict(stored).to_dict())
    assert f"{stored['cycles']:,} cycles" in cli("price", "report.json", "--html", "a.html").out
    assert_kept(stored["chip"], tilery.Chip.load("chip.toml").to_dict())


@stored_as("objects.pickle")
def test_pickled_chips_and_reports_open():
    with open("objects.pickle", "rb") as file:
        stored = pickle.load(file)
    assert stored["chip"] == tilery.Chip.load("tiny")
    assert stored["report"].to_dict()["flops"] == 2 * 2 * 4 * 4


@stored_as("sweep.json")
def test_the_sweep_opens(report):
    stored = read("sweep.json")
    assert_kept(stored, tilery.Sweep.load("sweep").to_dict(reports="report" in stored["points"][0]))
    for point in report("sweep", "sweep")["points"]:
        if point["status"] == "ok":
            if "served" in (result := point["report"]):
                assert result["served"] == result["requests"]
                continue
            phases = [result["prefill"], result["decode"]] if "prefill" in result else [result]
            assert sum(tilery.Report.from_dict(x).cycles for x in phases) == point["cycles"]


@stored_as("sweep.json")
def test_the_sweeps_points_and_its_study_still_run(capsys):
    from tilery._cli.main import main

    assert main(["rerun", "sweep", "--json"]) in (0, 1)  # the compiler may have changed
    assert [run["cycles"] > 0 for run in json.loads(capsys.readouterr().out)["runs"]] == [True] * 2
    statuses = [x["status"] for x in tilery.sweep("study.toml", "sweep").to_dict()["points"]]
    assert statuses == [point["status"] for point in read("sweep.json")["points"]]


@stored_as("model.mappings")
def test_the_mappings_pin_their_kernels(cli):
    def choices(name):
        with open(name, encoding="utf-8") as file:
            return [line.partition("#")[0].strip() for line in file]

    pinned = "--set", "compiler.mappings=model.mappings", "--save-mappings", "new.mappings"
    cli("estimate", "model.py:build", "--chip", "chip.toml", *pinned)
    assert choices("new.mappings") == choices("model.mappings")


@stored_as("assumptions.toml")
def test_the_assumptions_are_read_whole(cli):
    with open("assumptions.toml", "rb") as file:
        stored = tomllib.load(file)
    assert_kept(stored, tomllib.loads(cli("assumptions", "--assumptions", "assumptions.toml").out))


@stored_as("assumptions.toml")
def test_a_release_keeps_its_prices():
    stored = read("report.json")
    unpriced = {key: value for key, value in stored.items() if key != "cost"}
    for report in (
        tilery.Report.from_dict(stored).reprice(),
        tilery.Report.from_dict(unpriced).reprice({"cost.assumptions": "assumptions.toml"}),
    ):
        cost = report.to_dict()["cost"]
        for key, ends in stored["cost"]["range"].items():
            assert cost["range"][key] == pytest.approx(ends, rel=1e-12, abs=0), key
        assert cost["run_usd"] == pytest.approx(stored["cost"]["run_usd"], rel=1e-12, abs=0)


@stored_as("llm.json")
def test_the_result_of_llm_opens(cli, capsys):
    from tilery._cli.main import main

    stored = read("llm.json")
    for phase in ("prefill", "decode"):
        assert_kept(stored[phase], tilery.Report.from_dict(stored[phase]).to_dict())
    count = len(stored["decode"]["kernels"])
    assert f"none of {count} changed" in cli("compare", "llm.json", "llm.json").out
    assert main(["rerun", "llm.json", "--json"]) in (0, 1)  # the compiler may have changed
    runs = json.loads(capsys.readouterr().out)["runs"]
    assert [run["stored_cycles"] for run in runs] == [
        stored[phase]["cycles"] for phase in ("prefill", "decode")
    ]


@pytest.mark.long
@stored_as("serving.json")
def test_a_servers_trace_and_rivals_give_the_keys_and_rows_of_its_result():
    stored = read("serving.json")
    flags = stored["workload"]["recipe"]
    result = tilery.serving(flags.pop("serving"), "edge", rivals="rivals.toml", **flags).to_dict()
    assert stored.keys() <= result.keys()
    assert len(stored["comparison"]["rivals"]) == 1
    assert_kept(stored["comparison"]["rivals"], result["comparison"]["rivals"])
