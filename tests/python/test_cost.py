"""The cost model, on reports made by hand."""

import itertools
import json
import math
import os
import re
import statistics
import subprocess
import sys

import pytest
import torch

import tilery
from cost_support import changed, cost_of, report_of
from support import ROOT

MANUAL = (ROOT / "docs/cost.md").read_text()
CHIPS = ROOT / "examples/chips"
FUNCTIONS = {name: getattr(math, name) for name in ("sqrt", "floor", "ceil", "pi")}
WORK = {"matrix_macs": 2 * 10**9, "matrix_busy": 2 * 10**6, "dram_read_bytes": 10**7}


def calculate(text):
    return eval(text.replace("^", "**"), dict(FUNCTIONS))


def rows_under(heading):
    """The cells of each table row in a section of the manual."""
    section = MANUAL.partition(f"# {heading}\n")[2].partition("\n#")[0]
    rows = [line.strip("|").split("|") for line in section.splitlines() if line.startswith("| ")]
    return [[cell.strip(" `") for cell in row] for row in rows]


def derivation(report):
    return json.loads(report._native.explained_json())["derivation"]


def test_the_worked_example():
    report = report_of(
        "tiny",
        cycles=500_000,
        samples=10,
        matrix_busy=250_000,
        matrix_macs=16_000_000,
        vector_lane_ops=1_000_000,
        instructions=10_000,
        accumulator_bytes=16_000_000,
        scratchpad_bytes=6_000_000,
        network_bytes=2_000_000,
        dram_read_bytes=2_000_000,
    )
    lines, rows = derivation(report)["lines"], rows_under("A worked example")[1:]
    assert rows[-1][0] == "samples_per_usd"
    reported = report.to_dict() | report.to_dict()["cost"]
    for name, arithmetic, result, _ in rows:
        assert calculate(arithmetic) == pytest.approx(float(result), rel=5e-4), name
        assert lines[name]["typical"] == pytest.approx(float(result), rel=1e-3), name
        assert reported.get(name, lines[name]["typical"]) == lines[name]["typical"]


@pytest.mark.parametrize("chip", ["tiny", "edge", "server", "mesh", CHIPS / "tpu-v1.toml"])
def test_each_printed_formula_gives_its_figure(chip):
    report = report_of(chip, num_chips=2, link_bytes=10**6, tensor_bytes=10**9, **WORK)
    lines, inputs = derivation(report).values()
    values = {name: entry["typical"] for name, entry in (lines | inputs).items()}
    text = " ".join(report.explain_cost().split())
    for name, line in lines.items():
        assert line["low"] <= line["typical"] <= line["high"]
        if line["formula"]:
            names = r"(?<![\w.])[a-z][\w.]*\b(?![.(])"
            numbers = re.sub(names, lambda found: repr(values[found[0]]), line["formula"])
            assert calculate(numbers) == pytest.approx(line["typical"], rel=1e-5), name
            assert calculate(line["arithmetic"]) == pytest.approx(line["typical"], rel=1e-3), name
            assert f"{name} = {line['formula']} = {line['arithmetic']} = " in text
    assert max(map(len, report.explain_cost().splitlines())) <= 100


def test_the_parts_add_up():
    cost = cost_of("server", num_chips=2, link_bytes=10**6, transfer_bytes=10**5, **WORK)
    assert len(cost["breakdown"]) == 4
    for total, parts in cost["breakdown"].items():
        assert sum(parts.values()) == pytest.approx(cost[total])
    assert cost["idle_watts"] < cost["average_watts"] < cost["peak_watts"]


def test_the_range_adds_each_move_in_quadrature():
    inputs = derivation(report_of())["inputs"]
    fixed = {f"cost.{key}": entry["typical"] for key, entry in inputs.items()}
    cost = cost_of(options=fixed)
    assert cost["range"]["run_usd"] == {"low": cost["run_usd"], "high": cost["run_usd"]}
    assert cost["sensitivity"] == []

    moves = {"cost.margin.high": 0.75, "cost.volume.low": 2e5, "cost.lifetime.high": 10}
    margin, volume, lifetime = (
        cost_of(options=fixed | {key.rpartition(".")[0]: value})["run_usd"] / cost["run_usd"]
        for key, value in moves.items()
    )
    moved = cost_of(options=fixed | moves)
    up = math.exp(math.hypot(math.log(margin), math.log(volume)))
    expected = {"low": cost["run_usd"] * lifetime, "high": cost["run_usd"] * up}
    assert moved["range"]["run_usd"] == pytest.approx(expected, rel=1e-9, abs=0)
    assert moved["sensitivity"][0] == {
        "key": "volume",
        "at_low": pytest.approx(volume),
        "at_high": 1,
    }
    assert [each["key"] for each in moved["sensitivity"]] == ["volume", "margin", "lifetime"]


def test_only_the_node_moves_area_energy_and_cost():
    costs = [
        cost_of(changed("edge", {"process.node": f"{n} nm", "core.count": 8}), **WORK)
        for n in (28, 16, 7, 5, 3)
    ]
    for old, new in itertools.pairwise(costs):
        assert new["area_mm2"] < old["area_mm2"]
        assert new["energy_joules"] < old["energy_joules"]
        for key in ("build_usd", "ownership_usd_per_hour", "samples_per_usd"):
            assert new[key] != pytest.approx(old[key], rel=1e-3)


def test_a_faster_clock_takes_more_voltage_and_area():
    nominal, double = (
        cost_of(changed("edge", {"clock": clock}), **WORK)["breakdown"]
        for clock in ("1 GHz", "2 GHz")
    )
    assert double["energy_joules"]["matrix"] / nominal["energy_joules"]["matrix"] == pytest.approx(
        1.4**2
    )
    assert double["area_mm2"]["matrix"] / nominal["area_mm2"]["matrix"] == pytest.approx(1.3)


@pytest.mark.parametrize(
    "key",
    [
        *("core.count", "core.queue_depth", "core.instruction_buffer", "core.requests_in_flight"),
        *("core.matrix.count", "core.matrix.rows", "core.matrix.columns", "core.vector.lanes"),
        *("core.accumulators.size", "core.scratchpad.size", "core.scratchpad.banks"),
        *("core.scratchpad.bank_width", "shared_sram.size", "shared_sram.banks"),
        *("shared_sram.bank_width", "network.port_width", "dram.channels", "dram.capacity"),
        *("dram.channel_bandwidth", "host_link.bandwidth", "links.count", "links.bandwidth"),
    ],
)
def test_no_size_or_bandwidth_is_free(key):
    value = tilery.Chip.load("server").to_dict()
    for part in key.split("."):
        value = value[part]
    assert (
        cost_of(changed("server", {key: 2 * value}))["build_usd"] > cost_of("server")["build_usd"]
    )


def test_energy_follows_the_type_of_the_products():
    options = {"cost.matrix.energy.element": 0, "cost.matrix.energy.other_types": 0}
    for kind, picojoules in {
        "int8": 0.22 + 0.3,
        "bf16": 0.76,
        "fp16": 1.01,
        "fp32": 3.2,
        None: 3.2,
    }.items():
        cost = cost_of(matrix_type=kind, options=options, **WORK)
        assert cost["breakdown"]["energy_joules"]["matrix"] == pytest.approx(2e-3 * picojoules)


def test_an_element_takes_the_energy_that_its_gates_do():
    rows = [row for row in rows_under("Energy from the netlists")[1:] if len(row) == 6]
    elements = [row for row in rows if row[0] != "lane"]
    assert {row[1] for row in elements} == set(tilery.Chip.load("edge").to_dict()["peak_flops"])
    for types, kind, *_, picojoules in elements:
        chip = changed("edge", {"core.matrix.types": types.split(", ")})
        # A million cycles of one array of 32 x 32, of the four that run at 1 GHz.
        macs = round(chip.to_dict()["peak_flops"][kind] / 2 / 4 / 1000)
        cost = cost_of(chip, matrix_type=kind, matrix_busy=10**6, matrix_macs=macs)
        joules = cost["breakdown"]["energy_joules"]["matrix"]
        assert joules * 1e6 / 1024 == pytest.approx(float(picojoules), rel=0.12), (types, kind)
    lane = statistics.mean(float(row[-1]) for row in rows if row[0] == "lane")
    joules = cost_of(vector_lane_ops=10**6)["breakdown"]["energy_joules"]["vector"]
    assert joules * 1e6 == pytest.approx(lane + 1.6, rel=0.01)


def test_the_clock_is_refused_just_past_the_manuals_limit():
    nodes, nominals, limits = (row[1:] for row in rows_under("The clock"))
    assert len(nodes) == 6
    for node, nominal, limit in zip(nodes, nominals, limits, strict=True):
        at_nominal, at_limit, beyond = (
            report_of(changed("edge", {"process.node": node, "clock": f"{gigahertz} GHz"}))
            for gigahertz in (nominal, limit, float(limit) + 0.01)
        )
        assert derivation(at_nominal)["lines"]["voltage"]["typical"] == pytest.approx(1)
        assert derivation(at_limit)["lines"]["voltage"]["typical"] == pytest.approx(1.4)
        assert f"closes timing at {nominal} GHz" in beyond.to_dict()["notes"][0]


@pytest.mark.parametrize("chip", ["edge", "server"])
def test_the_peak_covers_the_heaviest_kernels(chip):
    def empty(*shape, dtype=torch.float16):
        return torch.empty(shape, dtype=dtype, device="meta")

    def quantised_layer(x, weights, scales):
        return torch.nn.functional.gelu(torch._int_mm(x, weights) * scales).bfloat16()

    integers = empty(8192, 1024, dtype=torch.int8), empty(1024, 4096, dtype=torch.int8)
    attention = torch.nn.functional.scaled_dot_product_attention
    watts = []
    for function, inputs in (
        (quantised_layer, (*integers, empty(4096, dtype=torch.float32))),
        (attention, tuple(empty(1, 8, 4096, 128) for _ in range(3))),
    ):
        report = tilery.estimate(function, inputs, chip=chip)
        lines = {name: line["typical"] for name, line in derivation(report)["lines"].items()}
        parts = (
            "matrix",
            "vector",
            "control",
            "accumulators",
            "scratchpad",
            "shared_sram",
            "network",
        )
        watts.append(sum(lines[f"energy.{part}"] for part in parts) / report.to_dict()["seconds"])
    assert lines["peak.arrays"] < max(watts) < lines["peak.cores"] + lines["peak.links"]


def test_many_chips_cost_as_many_and_pay_for_their_links():
    one = cost_of("server", **WORK)
    work = {name: 4 * count for name, count in WORK.items()}
    four = cost_of("server", num_chips=4, **work)
    assert four["area_mm2"] == one["area_mm2"]
    for key in ("energy_joules", "peak_watts", "build_usd"):
        assert four[key] == pytest.approx(4 * one[key])
    # A ring has a cable of 200 GB/s for each chip, at 2 USD for each GB/s.
    assert four["price_usd"] == pytest.approx(4 * one["price_usd"] + 4 * 200 * 2)
    linked = cost_of("server", num_chips=4, link_bytes=10**9, **work)
    assert linked["energy_joules"] - four["energy_joules"] == pytest.approx(8e9 * 5e-12 / 0.9)


@pytest.mark.parametrize(("radix", "cables", "ports"), [(64, 16, 16), (4, 32, 48)])
def test_switches_cost_dollars_and_energy_for_each_hop(radix, cables, ports):
    ring = cost_of("server", num_chips=8, **WORK)
    chip = tilery.Chip.load("server").replace(
        {"links.topology": "switch", "links.switch_radix": radix}
    )
    quiet = cost_of(chip, num_chips=8, **WORK)
    assert quiet["price_usd"] - ring["price_usd"] == pytest.approx(
        200 * (2 * (cables - 8) + 3 * ports)
    )
    assert quiet["idle_watts"] - ring["idle_watts"] == pytest.approx(ports * 200 * 0.02 / 0.9)
    busy = cost_of(chip, num_chips=8, link_bytes=10**9, link_forwarded_bytes=10**9, **WORK)
    assert busy["energy_joules"] - quiet["energy_joules"] == pytest.approx(
        8e9 * (5 + 4 + 5) * 1e-12 / 0.9
    )


def test_transfers_are_paid_for():
    assert cost_of(transfer_cycles=10**6)["run_usd"] == pytest.approx(
        2 * cost_of()["run_usd"], abs=0
    )


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"core.count": 64}, r"die of \d+ mm2 is over the reticle limit of 858"),
        ({"process.node": "10 nm"}, "process.node is 10 nm.*28nm, 16nm, 7nm, 5nm, 4nm, 3nm"),
        ({"clock": "2.7 GHz"}, r"2.7 GHz is over the node's limit of 2.3 GHz \(node.5nm.max_clock"),
        ({"dram.channels": 1024}, "reticle"),
        ({"links.bandwidth": "2 TB/s"}, "die edge.*no die within the reticle"),
    ],
)
def test_an_impossible_chip_has_no_price(settings, cause):
    report = report_of(changed("server", settings))
    stored = report.to_dict()
    assert stored["cost"] is None
    assert stored["energy_joules"] is None
    assert re.search(cause, stored["notes"][0])
    assert "There is no price" in str(report)
    assert tilery.Report.from_dict(stored).to_dict() == stored
    for refused in (report.reprice, report.explain_cost):
        with pytest.raises(tilery.Error, match=cause):
            refused()


def test_the_padding_that_is_suggested_is_just_enough():
    report = report_of(changed("edge", {"dram.channels": 32}))
    padding = int(re.search(r"die edge.*cost.die.padding=(\d+)", report.to_dict()["notes"][0])[1])
    assert report.reprice({"cost.die.padding": padding}).to_dict()["cost"]
    with pytest.raises(tilery.Error, match="die edge"):
        report.reprice({"cost.die.padding": padding - 1})


def test_doubtful_chips_get_notes_and_presets_none():
    assert "W/mm2" in cost_of(changed("server", {"clock": "2 GHz"}))["notes"][0]
    assert "can hold 72 GiB" in cost_of(changed("server", {"dram.capacity": "96 GiB"}))["notes"][0]
    for name in tilery.Chip.presets():
        assert (cost_of(name)["notes"], cost_of(name)["over_limits"]) == ([], {})
    hot = cost_of(changed("server", {"clock": "2.3 GHz", "dram.capacity": "144 GiB"}))
    assert hot["over_limits"] == pytest.approx({"power_density": 2.0, "dram_capacity": 2}, 0.02)


def test_a_crossbar_pays_for_its_size_and_a_mesh_for_its_hops():
    def lines(topology, cores, **counters):
        chip = changed("mesh", {"network.topology": topology, "core.count": cores})
        found = derivation(report_of(chip, **counters))["lines"]
        return {name: line["typical"] for name, line in found.items()}

    few, many = (lines("crossbar", cores, network_bytes=10**6) for cores in (32, 128))
    # Each of 64 bytes of a core's port meets 16 channels and the other cores, at 200 transistors.
    assert few["crossbar"] == 32 * (16 + 31) * 64 * 200
    assert many["crossbar"] == 128 * (16 + 127) * 64 * 200
    wire = math.sqrt(many["area_mm2"]) / 2 + math.sqrt(many["crossbar"] / 1e6 * many["logic_area"])
    assert many["energy.network"] == pytest.approx(0.8 * wire * 1e-6)

    mesh = lines("mesh", 128, network_bytes=10**6, network_hop_bytes=5 * 10**6)
    assert mesh["routers"] == 128 * 64 * 13000
    hop = 0.8 * math.sqrt(mesh["area_mm2"] / 128) + 0.25
    assert mesh["energy.network"] == pytest.approx(5 * hop * 1e-6)


def test_an_incomplete_price_is_marked_everywhere():
    report = report_of(host_ops=["aten.fft"], **WORK)
    assert not report.to_dict()["cost"]["complete"]
    assert re.search("INCOMPLETE.*samples per .*INCOMPLETE.*Renting.*INCOMPLETE", str(report), re.S)
    assert "INCOMPLETE" in report.explain_cost()
    assert "INCOMPLETE" not in str(report_of(**WORK)) + report_of(**WORK).explain_cost()


def test_a_measured_baseline_gives_the_break_even():
    options = {"cost.baseline_seconds": 0.004, "cost.baseline_usd_per_hour": 2}
    (baseline,) = cost_of(samples=8, options=options)["baselines"]
    assert baseline["kind"] == "measured"
    assert baseline["break_even_usd_per_hour"] == pytest.approx(8)  # the chip takes 1 ms
    assert baseline["samples_per_usd"] == pytest.approx(8 / 0.004 * 3600 / 2)
    assert "BOUND" not in str(report_of(options=options))


def test_without_one_the_gpus_roofline_is_a_bound():
    h100, a100 = cost_of(matrix_macs=989 * 10**9)["baselines"]
    assert (h100["name"], a100["name"], h100["kind"]) == ("H100", "A100", "roofline bound")
    assert h100["seconds"] == pytest.approx(2e-3)
    assert a100["seconds"] == pytest.approx(2e-3 * 989 / 312)
    assert h100["break_even_usd_per_hour"] == pytest.approx(2 * 2.49)
    h100, _ = cost_of(matrix_macs=1979 * 10**9, matrix_type="int8")["baselines"]
    assert h100["seconds"] == pytest.approx(2e-3)
    h100, _ = cost_of(tensor_bytes=3350 * 10**6 + 83 * 2**20)["baselines"]
    assert h100["seconds"] == pytest.approx(1e-3)
    assert "BOUND" in str(report_of(**WORK))
    assert cost_of()["baselines"] == []


def peak_range(cost):
    return "{low:.0f} to {high:.0f}".format(**cost["range"]["peak_watts"])


@pytest.mark.parametrize(
    ("name", "peak", "area", "watts"),
    [("tpu-v1", {"int8": 92e12}, 331, 75), ("tpu-v4i", {"bf16": 138e12}, 400, 175)],
)
def test_tpus(name, peak, area, watts):
    chip = tilery.Chip.load(CHIPS / f"{name}.toml")
    assert {kind: chip.to_dict()["peak_flops"][kind] for kind in peak} == pytest.approx(peak, 0.01)
    cost = cost_of(chip)
    assert 0.6 <= cost["area_mm2"] / area <= 1
    assert cost["range"]["peak_watts"]["low"] <= watts <= cost["range"]["peak_watts"]["high"]
    assert name != "tpu-v1" or cost["idle_watts"] < 40 < cost["peak_watts"]
    figures = [f"{cost['area_mm2']:.0f}", str(area), f"{cost['area_mm2'] / area:.0%}"]
    figures += [f"{cost['peak_watts']:.0f}", peak_range(cost)]
    assert [name, *figures, str(watts)] in rows_under("Against real chips")


def test_the_manual_is_right_about_the_chips_that_were_not_fitted():
    rows = rows_under("Chips that had no part in the fit")
    chips, ratios = {}, {}
    for name, file, changes, watts, published, ratio in [r for r in rows if len(r) == 6][1:]:
        settings = dict(change.split("=") for change in changes.split(", ") if change)
        chips[name] = changed(CHIPS / f"{file}.toml", settings)
        peak = cost_of(chips[name])["peak_watts"]
        ratios[name] = peak / int(published)
        assert [f"{peak:.0f}", f"{ratios[name]:.2f}"] == [watts, ratio]
    for name, tflops in {"TPU v3": 123, "TPU v4": 275, "H100": 989}.items():
        assert chips[name].to_dict()["peak_flops"]["bf16"] == pytest.approx(tflops * 1e12, 0.01)
    # Doing the work that the published figure is for.
    for name in ("TPU v4, in bf16 alone", "H100, at that rate in bf16 alone"):
        assert 1 / 1.5 < ratios[name] < 1.5

    free = ("peak.overlap", "sram.energy", "sram.wire_energy", "link.energy", "host_link.energy")
    for name, arithmetic, watts in [row for row in rows if len(row) == 3][1:]:
        report = report_of(chips[name], options={f"cost.{key}": 0 for key in free})
        lines = derivation(report)["lines"]
        assert calculate(arithmetic) == pytest.approx(int(watts), abs=0.5)
        assert lines["peak.arrays"]["typical"] == pytest.approx(int(watts), abs=1)
        assert f" {lines['peak_watts']['typical']:,.0f} " in MANUAL


@pytest.mark.long
def test_array_elements_have_the_sizes_that_yosys_gives():
    script = ROOT / "scripts/synth"  # fetches Yosys
    command = [sys.executable, f"{script}.py"] if "YOSYS" in os.environ else [script]
    done = subprocess.run([*command, "--elements"], capture_output=True, text=True)
    if "this needs a Yosys" in done.stderr or "apt-get install" in done.stderr:
        pytest.skip(done.stderr.splitlines()[-1])
    assert done.returncode == 0, done.stderr
    sizes = {row[0]: int(row[1]) for row in map(str.split, done.stdout.splitlines()[1:])}

    def area(types):
        chip = changed("edge", {"core.matrix.types": types})
        return cost_of(chip, options={"cost.matrix.column": 0})["breakdown"]["area_mm2"]["matrix"]

    assert "int8" in sizes
    for types, size in sizes.items():
        assert area(types) / area("bf16") == pytest.approx(size / sizes["bf16"], rel=0.05), types
    element = derivation(report_of())["inputs"]["matrix.element"]["typical"]
    assert element == pytest.approx(sizes["bf16"], rel=0.05)
