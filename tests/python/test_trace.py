"""Timelines, held to the reports of the same launches, whose counters are kept separately."""

import collections
import itertools
import json
import os
import threading

import numpy as np
import pytest
import torch

import tilery
from support import unshared

ENGINES = "load", "store", "matrix", "vector"


class Timeline:
    """A trace file, with times in whole nanoseconds. No two slices of a track may overlap."""

    def __init__(self, path):
        events = json.loads(path.read_text())["traceEvents"]
        names = {e["tid"]: e["args"]["name"] for e in events if e["name"].endswith("_name")}
        self.tracks = collections.defaultdict(list)
        for event in events:
            if event["ph"] != "M":
                event["begin"] = round(event["ts"] * 1000)
                event["end"] = event["begin"] + round(event.get("dur", 0) * 1000)
                track = names[event["tid"]] if event["ph"] == "X" else event["name"]
                self.tracks[names[event["pid"]], track].append(event)
        self.notes = [note["name"] for note in self.tracks.pop(("program", "notes"), [])]
        for slices in self.tracks.values():
            assert all(a["end"] <= b["begin"] for a, b in itertools.pairwise(slices))

    def slices(self, *tracks):
        return [s for (_, track), slices in self.tracks.items() if track in tracks for s in slices]

    def steps(self, name):
        return [step for step in self.slices("steps") if step["name"] == name]

    def within(self, step, *tracks):
        return [s for s in self.slices(*tracks) if step["begin"] <= s["begin"] < step["end"]]

    def bytes(self, prefix, step=None):
        """The area under the counters. A step is idle while its command is fetched."""
        begin, end = (step["begin"] + 500, step["end"] + 500) if step else (0, float("inf"))
        return sum(
            a["args"]["GB/s"] * (b["begin"] - a["begin"])
            for (_, track), points in self.tracks.items()
            if track.startswith(prefix) and "GB/s" in points[0]["args"]
            for a, b in itertools.pairwise(points)
            if begin <= a["begin"] < end
        )


def total(slices, key):
    return sum(s["args"].get(key, 0) for s in slices)


def length(slices):
    return sum(s["end"] - s["begin"] for s in slices)


def layers(width=96):
    stack = torch.nn.Linear(width, 2 * width), torch.nn.GELU(), torch.nn.Linear(2 * width, width)
    return torch.nn.Sequential(*stack, torch.nn.Softmax(-1)).requires_grad_(False)


def compiled(model, **options):
    return torch.compile(model, backend="tilery", options=options)


def assert_engines_match(timeline, report):
    (main,) = timeline.steps("main")
    for engine in ENGINES:
        slices = timeline.within(main, engine)
        assert total(slices, "busy_cycles") == report["counters"][f"{engine}_busy"] > 0
        assert total(slices, "wait_cycles") == report["counters"][f"{engine}_stall"]


def assert_traffic_matches(timeline, report):
    (main,) = timeline.steps("main")
    for track, counter in [
        ("DRAM read", "dram_read_bytes"),
        ("DRAM write", "dram_write_bytes"),
        ("shared SRAM", "shared_sram_bytes"),
    ]:
        assert timeline.bytes(track, main) == pytest.approx(report["counters"][counter])
    hops = report["counters"]["link_bytes"] + report["counters"]["link_forwarded_bytes"]
    carried = timeline.bytes("link to", main) + timeline.bytes("link from", main)
    assert carried == pytest.approx(hops)
    assert timeline.bytes("host link") == pytest.approx(report["transfer_bytes"])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "trace.json"


@pytest.mark.parametrize(
    ("chip", "target", "cycle"), [("edge", "sim", 1), ("tiny", "sim", 2), ("tiny", "rtl", 2)]
)
def test_a_timeline_adds_up_to_the_report(path, chip, target, cycle):
    chip = unshared(chip) if target == "sim" else chip
    model, x = compiled(layers(24), chip=chip, target=target), torch.randn(40, 24)
    with tilery.profile() as plain:
        expected = model(x)
    with tilery.trace(path), tilery.profile() as traced:  # of a device that is already open
        assert torch.equal(model(x), expected)
    timeline, report = Timeline(path), traced.report.to_dict()
    assert report["counters"] == plain.report.to_dict()["counters"]

    assert_engines_match(timeline, report)
    assert_traffic_matches(timeline, report)
    for engine in ENGINES:
        slices = timeline.slices(engine)
        work = [s for s in slices if s["name"] not in ("wait", "sync", "mark")]
        assert all(s["args"]["assembly"].startswith(s["name"] + " ") for s in work)
        assert length(work) == cycle * total(work, "cycles")
        waits = [s for s in slices if s["name"] == "wait"]
        assert length(waits) == cycle * report["counters"][f"{engine}_stall"]
        if engine != "matrix":  # whose results drain after it has stopped being busy
            # An instruction of size 0 takes one cycle, which the RTL does not count as busy.
            full = [s for s in work if s["args"]["cycles"] > 1]
            assert length(full) == cycle * total(full, "busy_cycles") > 0
    assert [(s["name"], s["args"]["source"], length([s])) for s in timeline.slices("kernels")] == [
        (kernel["name"], kernel["source"], cycle * kernel["cycles"]) for kernel in report["kernels"]
    ]
    assert not timeline.notes


def test_launches_lie_end_to_end(path):
    model, x = compiled(layers(), chip="server"), torch.randn(64, 96)
    with tilery.trace(path), tilery.profile() as run:
        model(x)
        other = threading.Thread(target=model, args=(x,))
        other.start()
        other.join()
    timeline, report = Timeline(path), run.report.to_dict()
    steps = timeline.slices("steps")
    assert [step["name"] for step in steps] == ["set up", *["upload", "main", "download"] * 2]
    assert len(timeline.slices("launches")) == 2
    cycles = report["setup_cycles"] + report["transfer_cycles"] + report["cycles"]
    assert length(steps) == steps[-1]["end"] == pytest.approx(cycles / 1.5, abs=0.51)
    assert timeline.bytes("DRAM") == pytest.approx(total(steps, "dram_bytes"))


def test_each_dram_channel_has_its_share_and_stays_under_its_peak(path):
    with tilery.trace(path):
        tilery.estimate(torch.neg, (torch.empty(1 << 18),))
    timeline = Timeline(path)
    peak = tilery.Chip.load("edge").to_dict()["dram"]["channel_bandwidth"] / 1e9
    for channel in range(4):
        track = f"DRAM channel {channel}"
        # A quarter of a MiB is uploaded, read, written and downloaded.
        assert timeline.bytes(track) == pytest.approx(1 << 20, rel=0.01)
        assert max(p["args"]["GB/s"] for p in timeline.slices(track)) == pytest.approx(peak)


def test_a_ring_has_tracks_for_each_chip_and_link(path):
    chip = tilery.Chip.load("server").replace({"core.count": 1})
    with torch.device("meta"):
        model, x = layers(2048), torch.empty(64, 2048)
    with tilery.trace(path):
        report = tilery.estimate(model, (x,), chip=chip, num_chips=4, parallel="tp=4").to_dict()
    timeline = Timeline(path)
    assert report["counters"]["link_bytes"] > 0
    assert_engines_match(timeline, report)
    assert_traffic_matches(timeline, report)
    for n in range(4):
        assert (f"chip {n} core 0", "matrix") in timeline.tracks
        assert (f"chip {n} traffic", "link to next chip") in timeline.tracks


def test_merging_bounds_the_file_and_loses_no_cycle(path, tmp_path):
    with tilery.trace(path), tilery.trace(tmp_path / "small.json", max_slices=100):
        report = tilery.estimate(layers(256), (torch.empty(64, 256),), chip="tiny").to_dict()
    whole, small = Timeline(path), Timeline(tmp_path / "small.json")
    assert len(small.slices(*ENGINES)) <= 100 < len(whole.slices(*ENGINES)) / 4
    assert "were merged" in small.notes[0]
    for engine in ENGINES:
        for key in "cycles", "busy_cycles", "wait_cycles":
            assert total(small.slices(engine), key) == total(whole.slices(engine), key)
    counts = [
        sum(s["args"].get("count", s["name"] != "wait") for s in timeline.slices(*ENGINES))
        for timeline in (small, whole)
    ]
    assert counts[0] == counts[1]
    assert_engines_match(whole, report)
    assert small.slices("kernels") == whole.slices("kernels")


def test_the_compilers_own_trials_are_left_out(path):
    options = {"compiler.effort": "high"}
    with tilery.trace(path):
        report = tilery.estimate(layers(32), (torch.empty(32, 32),), chip="tiny", options=options)
    assert total(Timeline(path).steps("main"), "cycles") == report.cycles


def test_jax(path):
    pytest.importorskip("jax")
    x = np.ones((32, 32), np.float32)
    with tilery.trace(path), tilery.profile() as run:
        tilery.jax.jit(lambda a: (a @ a).max(0))(x)
    assert_engines_match(Timeline(path), run.report.to_dict())


def test_names_stay_text(path):
    name = 'a"\\<b>{é}'
    chip = tilery.Chip.load("edge").replace({"name": name})
    with tilery.trace(path):
        tilery.estimate(torch.neg, (torch.empty(8),), chip=chip)
    assert Timeline(path).slices("launches")[0]["args"]["chip"] == name


def test_a_fault_is_traced_as_far_as_it_got(path):
    lookup = compiled(lambda table, index: table[index] * 2)
    with pytest.raises(Exception, match="index"), tilery.trace(path):
        lookup(torch.ones(4, 8), torch.tensor([9]))
    timeline = Timeline(path)
    (launch,) = timeline.slices("launches")
    assert launch["name"] == "failed launch"
    assert "out of range" in launch["args"]["error"]
    assert timeline.within(timeline.steps("main")[0], "load")


def test_the_cpu_target_has_no_timeline(path):
    on_cpu, x = compiled(torch.neg, target="cpu"), torch.ones(4)
    path.write_text("old")
    with pytest.warns(match="not written: the target 'cpu' has no timeline"), tilery.trace(path):
        on_cpu(x)
    assert path.read_text() == "old"
    with pytest.warns(match="leaves out 1 launch on the target 'cpu'"), tilery.trace(path):
        tilery.estimate(torch.neg, (on_cpu(x),))
    assert "'cpu'" in Timeline(path).notes[0]


def test_nothing_is_written_if_nothing_ran_or_after_ctrl_c(path):
    def interrupted():
        tilery.estimate(torch.neg, (torch.empty(4),))
        raise KeyboardInterrupt

    with pytest.warns(match="nothing ran"), tilery.trace(path):
        pass
    with pytest.raises(KeyboardInterrupt), tilery.trace(path):
        interrupted()
    assert not os.listdir(path.parent)


@pytest.mark.parametrize(
    ("name", "slices", "cause"),
    [
        ("absent/a.json", 1, "No such file"),
        (".", 1, "Is a directory"),
        ("a" * 300, 1, "too long"),
        ("a.json", 0, "max_slices is 1 or more"),
    ],
)
def test_a_mistake_is_named_before_the_block_runs(tmp_path, name, slices, cause):
    with pytest.raises(tilery.Error, match=cause), tilery.trace(tmp_path / name, max_slices=slices):
        pytest.fail("the block ran")
