"""How assumptions reach a report: files, flags, front ends, sums and stored reports."""

import json
import pickle
import re

import jax
import jax.numpy as jnp
import pytest
import torch

import tilery
from cost_support import changed, cost_of, report_of
from support import compiled, on_host, profiled
from tilery._cli.main import main
from tilery._report.report import combine

NO_MARGIN = {"cost.margin": 0}


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(command, status=0):
        capsys.readouterr()
        assert main(command.split()) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return call


def test_every_assumption_has_a_unit_a_range_and_a_source(cli):
    text, inputs = cli("assumptions"), json.loads(cli("assumptions --json"))
    assert inputs.pop("format_version") == 1
    sources = re.findall(r"^# (\S+)  +\S", text.partition("format_version")[0], re.M)
    for key, entry in inputs.items():
        assert list(entry) == ["unit", "low", "typical", "high", "source"], key
        assert entry["unit"], key
        assert any(name in entry["source"] for name in [*sources, "assumed", "fitted"]), key
        named = re.findall(r"(?:^|; )(\w+)(?: and (\w+))?: ", entry["source"])
        ends = sorted(end for pair in named for end in pair if end)
        assert ends in ([], ["high", "low", "typical"]), key
        if not ends and entry["low"] < entry["high"]:  # IEDM gives both of 3 nm's cells
            assert entry["source"] in ("assumed", "IEDM"), key
    explained = " ".join(report_of().explain_cost().split())
    assert "0.5 fraction (0.3 to 0.88): low and typical: assumed; high: Analysts" in explained


def test_every_assumption_is_used(cli):
    kinds = ["ddr4", "ddr5", "lpddr5", "lpddr5x", "gddr6", "gddr7", "hbm2", "hbm3", "hbm3e", "hbm4"]
    changes = [{"dram.kind": kind, "dram.channels": 1} for kind in kinds]
    changes += [{"process.node": f"{node} nm"} for node in (28, 16, 5, 4, 3)]
    changes += [{"core.matrix.types": kind} for kind in ("int8", "fp16", "fp8", "fp4")]
    used = {key for change in changes for key in cost_of(changed("edge", change))["assumptions"]}
    used |= set(cost_of(matrix_macs=1)["assumptions"])
    used |= set(cost_of("mesh")["assumptions"])
    used |= set(cost_of("datacenter", num_chips=4)["assumptions"])
    used |= {"tpu.v5e.rent", "tpu.v6e.rent"}  # by the published results of `tilery llm`
    assert used == set(json.loads(cli("assumptions --json"))) - {"format_version"}


def test_a_file_is_merged_and_set_comes_after_it(cli, tmp_path):
    (tmp_path / "a.toml").write_text(
        'volume = 5000\npue.high = 2\nlifetime = "4\xa0years"\n'
        '[electricity]\ntypical = 0.1\nsource = "our \\"bill\\""\n'
    )
    flags = "--assumptions a.toml --set cost.pue.low=1 --set cost.volume=7000"
    inputs = json.loads(cli(f"assumptions {flags} --json"))
    values = {key: list(inputs[key].values())[1:] for key in inputs if key != "format_version"}
    assert values["volume"] == [7000, 7000, 7000, "set by the user"]
    assert values["pue"] == [1, 1.47, 2, "set by the user"]
    assert values["lifetime"] == [4, 4, 4, "set in a.toml"]
    assert values["electricity"] == [0.066, 0.1, 0.1864, 'our "bill"']
    (tmp_path / "b.toml").write_text(cli(f"assumptions {flags}"))
    assert cli("assumptions --assumptions b.toml") == (tmp_path / "b.toml").read_text()


BAD_FILES = {
    "node.7nm.wafer_price = -1": "node.7nm.wafer_price cannot be negative.*a.toml",
    "\nelectricty = 1": "a.toml:2: unknown assumption 'electricty'; the nearest is 'electricity'",
    "pue = { low = 2, typical = 1.5, high = 1.2 }": "pue needs low <= typical <= high",
    "pue = { typcal = 1.5 }": "unknown assumption 'pue.typcal'",
    'lifetime = { unit = "months", typical = 4 }': "lifetime is given in 'months'.*'years'",
    'electricity = "0,1"': "electricity takes a number.*'0,1'",
    "margin = [0.1, 0.2, 0.3]": "margin takes a number",
    "margin = true": "margin takes a number",
    "margin = nan": "margin must be finite",
    "margin.source = 1": "margin.source must be text",
    "a = 1\nformat_version = 2": "format version 2.*version 1",
    "margin = = 1": "a.toml:1: not valid TOML",
    "a." * 5000 + "a = 1": "nests too deeply",
    "": "'a.toml' has no keys",
    "#" * 70000: "at most 65536",
}


@pytest.mark.parametrize(("text", "cause"), BAD_FILES.items(), ids=range(len(BAD_FILES)))
def test_a_bad_file_is_refused_by_name(cli, tmp_path, text, cause):
    (tmp_path / "a.toml").write_text(text)
    assert re.search(cause, cli("estimate no-such-model --assumptions a.toml", status=2))


BAD_FLAGS = {
    "--set cost.dram.hbm3.price=-3": "dram.hbm3.price cannot be negative",
    "--set cost.margin=1": "margin is a fraction of the price",
    "--set cost.utilisation=0": "utilisation must be above 0",
    "--set cost.utilisation=60": "utilisation is a fraction",
    "--set cost.utilisation=60%": "utilisation takes a number",
    "--set cost.pue=0.9": "pue cannot be under 1",
    "--set cost.pue.low=1.6": "pue needs low <= typical <= high",
    "--set cost.pue.source=me": "only in an assumptions file",
    "--set cost.wafer.diameter=12": "dies_per_wafer comes out as",
    "--set cost.enabled=maybe": "cost.enabled is true or false",
    "--set cost.samples=0": "cost.samples takes a number above 0",
    "--set cost.pue=-1 --no-cost": "pue cannot be negative",
    "--assumptions none.toml": "none.toml",
    "--baseline-seconds 1": "needs both",
    "--baseline-seconds 3ms --baseline-usd-per-hour 2": "cost.baseline_seconds.*'3ms'",
    "--set core.count=512": "reticle.*--no-cost",
    "--set process.node=10nm": "process.node is 10 nm",
    "--set clock=5GHz": "node.7nm.max_clock",
    "--set dram.channels=64": "die edge",
    "--no-cost --explain-cost": "nothing to explain",
}


@pytest.mark.parametrize(("flags", "cause"), BAD_FLAGS.items(), ids=list(BAD_FLAGS))
def test_a_bad_flag_is_refused_before_the_model_is_loaded(cli, flags, cause):
    assert re.search(cause, cli(f"run no-such-model {flags}", status=2))


def test_commands_refuse_what_they_would_ignore(cli):
    assert "prices nothing" in cli("chips --set cost.margin=0", status=2)
    assert "prices nothing" in cli("verify mlp --set cost.margin=0", status=2)
    assert "only cost.*" in cli("price a.json --set core.count=1", status=2)


def test_the_command_prices_stores_and_reprices(cli, tmp_path):
    text = cli("estimate mlp --batch 4 --set cost.margin=0 --explain-cost --json")
    stored = json.loads(text)
    cost = stored["cost"]
    assert (cost["samples"], cost["changed"]) == (4, ["margin"])
    assert stored.pop("derivation")["inputs"]["margin"]["source"] == "set by the user"
    assert {kernel["matrix_type"] for kernel in stored["kernels"]} == {"fp32"}
    assert "bf16 the arrays run 4 times" in cost["notes"][0]
    weights = 784 * 256 + 256 * 128 + 128 * 10 + 256 + 128 + 10
    assert stored["tensor_bytes"] == 4 * (weights + 4 * (784 + 10))

    (tmp_path / "run.json").write_text(text)
    assert json.loads(cli("price run.json --json")) == stored
    again = json.loads(cli("price run.json --set cost.pue=2 --json"))["cost"]
    assert (again["changed"], again["price_usd"]) == (["margin", "pue"], cost["price_usd"])
    assert again["run_usd"] > cost["run_usd"]
    assert "What moves the price most" in cli("price run.json --explain-cost")

    assert "cannot read" in cli("price none.json", status=2)
    for damaged in (text[:500], "[]", text.replace('"peak_watts"', '"x"'), "[" * 10**5):
        (tmp_path / "run.json").write_text(damaged)
        assert "cannot open the report 'run.json'" in cli("price run.json", status=2)


def test_the_opt_out_gives_cycles_alone(cli, tmp_path):
    text = cli("estimate mlp --set clock=5GHz --no-cost --json")
    assert json.loads(text)["cycles"] > 0
    assert json.loads(text)["cost"] is None
    (tmp_path / "run.json").write_text(text)
    assert "max_clock" in cli("price run.json", status=2)
    assert "samples per $" in cli("price run.json --set cost.node.7nm.max_clock=5")


def test_a_stored_report_keeps_its_figures_until_it_changes():
    fresh = report_of(options={"cost.pue": 2, "cost.samples": 3, "cost.node.3nm.masks": 1})
    assert pickle.loads(pickle.dumps(fresh)).to_dict() == fresh.to_dict()
    stored = fresh.to_dict()
    stored["cost"]["samples_per_usd"] = 1234.0  # as another release might have had it
    opened = tilery.Report.from_dict(stored)
    assert opened.to_dict() == stored
    assert "1,230" in str(opened)
    assert "stored with other figures" in opened.explain_cost()
    assert opened.reprice().to_dict() == fresh.to_dict()
    doubled = combine([(opened, 1), (fresh, 1)]).to_dict()["cost"]
    assert doubled["run_usd"] == pytest.approx(2 * stored["cost"]["run_usd"], abs=0)


def test_estimate_takes_the_options_and_refuses_before_it_runs():
    layer, x = torch.nn.Linear(64, 64).bfloat16(), torch.ones(8, 64).bfloat16()
    report = tilery.estimate(layer, x, options=NO_MARGIN).to_dict()
    assert (report["cost"]["changed"], report["cost"]["samples"]) == (["margin"], 8)
    assert report["kernels"][0]["matrix_type"] == "bf16"
    assert report["cost"]["notes"] == []
    for estimate in (tilery.estimate, tilery.jax.estimate):
        with pytest.raises(tilery.Error, match="reticle"):
            estimate(pytest.fail, x, chip=changed("server", {"core.count": 64}))
        with pytest.raises(tilery.Error, match="electricity cannot be negative"):
            estimate(pytest.fail, x, options={"cost.electricity": -1})


def test_a_profile_is_priced_as_a_whole():
    model, x = compiled(lambda x: on_host(x + 1) + 1, **NO_MARGIN), torch.ones(8, 64)
    with pytest.warns(UserWarning, match="on_host"):
        _, report = profiled(lambda: [model(x) for _ in range(3)])
    cost = report["cost"]
    assert (report["launches"], cost["samples"], cost["changed"]) == (6, 24, ["margin"])
    assert not cost["complete"]
    hours = report["end_to_end_seconds"] / 3600
    assert cost["samples_per_usd"] == pytest.approx(
        24 * 0.6 / hours / cost["ownership_usd_per_hour"]
    )
    assert "This prices float32" in cost["notes"][0]


def test_samples_are_counted_on_the_first_input_and_not_the_first_used():
    class Shifted(torch.nn.Linear):
        def forward(self, x, pos):
            return x + super().forward(pos)

    model, x, pos = Shifted(64, 64), torch.ones(2, 100, 64), torch.ones(100, 64)
    with torch.no_grad():
        reports = [profiled(compiled(model), x, pos)[1]]
    reports.append((estimate := tilery.estimate(model, (), {"pos": pos, "x": x})).to_dict())
    for report in reports:
        assert (report["cost"]["samples"], report["samples_from"]) == (2, "axis 0 of x")
    assert tilery.estimate(lambda: -x).to_dict()["samples"] == 2  # which it closes over
    assert "axis 0 of x; cost.samples overrides" in str(estimate)
    assert "set by cost.samples" in str(estimate.reprice({"cost.samples": 200}))


def test_jax_counts_a_batch_only_where_it_cannot_be_a_parameter():
    def counted(w, x):
        report = tilery.jax.estimate(lambda w, x: jax.tree.map(jnp.negative, (w, x)), (w, x))
        return report.to_dict()["samples"], report.to_dict()["samples_from"]

    w, x = jnp.ones((8, 4)), jnp.ones((3, 8))
    assert counted({"w": w}, x) == (3, "axis 0 of x")
    assert counted(w, x) == counted(w, w) == counted(w, {"x": x}) == (1, "one a call")


def test_a_training_step_counts_its_batch_once():
    layer = torch.nn.Linear(16, 4)
    update = compiled(torch.optim.SGD(layer.parameters(), lr=0.1).step, fullgraph=False)
    with tilery.profile() as run:
        compiled(layer)(torch.ones(8, 16)).sum().backward()
        update()
    assert (run.report.to_dict()["launches"], run.report.to_dict()["samples"]) == (3, 8)


def test_a_compiled_model_runs_without_a_price():
    x = torch.ones(4)
    for options, cause in [
        ({"chip": changed("edge", {"process.node": "10 nm"})}, "process.node is 10 nm"),
        ({"cost.margn": 0.1}, "unknown assumption 'margn'"),
    ]:
        y, report = profiled(compiled(torch.neg, **options), x)
        assert torch.equal(y, -x)
        assert report["cost"] is None
        assert cause in report["notes"][-1]


def test_jax_takes_the_options():
    def run(options):
        with tilery.profile() as profile:
            assert tilery.jax.jit(jnp.negative, options=options)(jnp.ones(4))[0] == -1
        return profile.report.to_dict()

    assert run(NO_MARGIN)["cost"]["changed"] == ["margin"]
    assert "margin cannot be negative" in run({"cost.margin": -1})["notes"][-1]
    report = tilery.jax.estimate(jnp.negative, jnp.ones(4), options=NO_MARGIN).to_dict()
    assert (report["cost"]["changed"], report["cost"]["samples"]) == (["margin"], 1)


def test_a_sum_with_two_sets_of_assumptions_must_be_repriced():
    total = combine([(report_of(options=NO_MARGIN), 1), (report_of(options={"cost.pue": 2}), 1)])
    assert total.to_dict()["cost"] is None
    assert "different cost options" in total.to_dict()["notes"][0]
    assert total.reprice(NO_MARGIN).to_dict()["cost"]["changed"] == ["margin"]
