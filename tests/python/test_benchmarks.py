"""The performance benchmark's own arithmetic, and its command."""

import math
import re
import statistics
import sys

import pytest

import answers
import performance
from pages import read_rows
from speed import matmuls, native_tools, networks, scale_sim
from speed.figures import Figure, MeasurementError, at_least, at_most
from speed.timing import roofline_seconds
from tilery import Chip


def test_the_random_sides_are_log_uniform_and_ragged():
    shapes = matmuls.random_matmuls()
    sides = [side for shape in shapes for side in (shape.m, shape.k, shape.n)]
    assert len(set(shapes)) == 200
    assert 64 <= min(sides) < 70
    assert 7500 < max(sides) <= 8192
    quartiles = statistics.quantiles(map(math.log2, sides))
    assert quartiles == pytest.approx([7.75, 9.5, 11.25], abs=0.4)
    assert sum(side % 2 for side in sides) == pytest.approx(300, abs=40)


def test_the_roofline_is_the_slower_of_arithmetic_and_memory():
    def seconds(*sides):
        matmul = matmuls.Matmul(*sides)
        return roofline_seconds(matmul.flops, matmul.tensor_bytes, Chip.load("edge"))

    assert seconds(1024, 1024, 1024) == pytest.approx(1024**3 / (4 * 32 * 32) / 1e9)
    assert seconds(1, 1000, 500) == pytest.approx(2 * (1000 + 500_000 + 500) / 51.2e9)


def test_scale_sim_is_given_the_layers_of_resnet18():
    layers = scale_sim.layers_of(networks.without_weights("resnet18"))
    assert len(layers) == 21
    assert layers[0] == scale_sim.Layer("layer0", 229, 229, 7, 7, 3, 64, 2)
    assert sum(layer.flops for layer in layers) / 2 == pytest.approx(1.814e9, rel=1e-3)


@pytest.mark.long
def test_scale_sim_runs_a_weight_stationary_array():
    layer = scale_sim.Layer("layer", 10, 10, 1, 1, 128, 256, 1)
    seconds, cycles = scale_sim.simulate([layer], Chip.load("server"))
    assert seconds > 0
    # Two passes, each of which loads 128 rows, streams 100 pixels, and drains.
    assert cycles == pytest.approx(2 * (128 + 100 + 2 * 128), abs=8)


def test_peak_memory_is_the_tools_alone():
    def peak(size):
        code = f"b'x' * {size}"
        return native_tools.run_tool(sys.executable, "-I", "-S", "-c", code).peak_bytes

    assert peak(1) < 30e6  # far less than this process holds
    assert peak(50_000_000) - peak(1) == pytest.approx(50e6, rel=0.1)


@pytest.mark.long
def test_a_whole_command_is_timed_against_an_import(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["answers.py", "onnx"])
    assert answers.main() in (0, 1)
    cells = capsys.readouterr().out.strip().splitlines()[-1].split(" | ")
    ours, unit = map(float, re.findall(r"([0-9.]+) s", cells[-1]))
    assert float(cells[2].split()[0]) == pytest.approx(ours / unit, abs=0.02)


@pytest.fixture
def command(monkeypatch, tmp_path):
    """Runs the command on rows that measure nothing, and on a page of its own."""

    def broken(settings):
        raise MeasurementError("no such tool")

    rows = {
        "met": lambda _: [Figure("one", 2, at_least(2, "{}x"), "a")],
        "short": lambda _: [Figure("two", 3, at_most(2, "{} ms"), "b")],
        "broken": broken,
    }
    monkeypatch.setattr(performance, "TABLES", {"host": rows})
    monkeypatch.setattr(performance, "ROWS", rows)
    monkeypatch.setattr(performance, "PAGE", tmp_path / "page.md")
    performance.PAGE.write_text("<!-- table: host -->\n<!-- end -->\nThe method.\n")

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["performance.py", *arguments])
        return performance.main()

    return run


def test_the_exit_status_tells_short_from_unmeasured(command, capsys):
    assert [command("met"), command("met", "short"), command()] == [0, 1, 2]
    assert "broken could not be measured: no such tool" in capsys.readouterr().err


def test_an_update_replaces_only_the_rows_measured(command):
    for row in "short", "met", "met":
        command(row, "--update")
    assert read_rows(performance.PAGE, "host") == [
        ["`met`", "one", "2x", "≥ 2x", "yes", "a"],
        ["`short`", "two", "3 ms", "≤ 2 ms", "**no**", "b"],
    ]
    assert performance.PAGE.read_text().endswith("<!-- end -->\nThe method.\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["mett"], "there is no row 'mett'"),
        (["--first", "0"], "must be positive"),
        (["--update", "--first", "5"], "--update needs whole measurements"),
        (["--update", "--scale-sim-seconds", "100"], "--update needs whole measurements"),
    ],
)
def test_bad_arguments_are_refused(command, capsys, arguments, message):
    with pytest.raises(SystemExit, match="2"):
        command(*arguments)
    assert message in capsys.readouterr().err
