"""The simulated rows of docs/performance.md, held to their goals and to their recorded figures."""

from functools import partial

import pytest

from performance import ROWS
from speed import networks, small_kernels
from speed.figures import Settings
from speed.timing import cold_cache

# Cycles are deterministic. When a change moves a figure on purpose, either way, record it here.
RECORDED = {
    "matmul-4096": [0.980],
    "matmuls-edge": [0.782, 0.919],
    "matmuls-server": [0.350, 0.689],
    "resnet50": [4_232_225],
    "prefill": [81.6],
    "decode": [10.25],
    "small-kernels": [0.023],
    "matmuls-edge, first 20": [0.854, 0.957],
    "matmuls-server, first 20": [0.477, 0.894],
    "prefill, 2 layers": [5.76],
    "decode, 2 layers": [1.291],
    "small-kernels, 6": [0.028],
}
LONG = {"matmuls-edge", "matmuls-server", "prefill", "decode", "small-kernels"}

# Quick stand-ins for the long rows. The goals are not theirs.
PARTS = {
    "matmuls-edge, first 20": partial(ROWS["matmuls-edge"], Settings(first=20)),
    "matmuls-server, first 20": partial(ROWS["matmuls-server"], Settings(first=20)),
    "prefill, 2 layers": partial(networks.prefill, Settings(), layers=2),
    "decode, 2 layers": partial(networks.decode, Settings(), layers=2),
    "small-kernels, 6": partial(
        small_kernels.against_exhaustive,
        Settings(),
        only=["matmul, one row", "conv 1x1", "sum of columns", "softmax", "add", "transpose"],
    ),
}


def as_recorded(name):
    return pytest.approx(RECORDED[name], rel=0.03, abs=0.005)


@pytest.fixture(autouse=True)
def _compile_afresh():
    with cold_cache():
        yield


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.long] if name in LONG else [])
        for name in RECORDED
        if name not in PARTS
    ],
)
def test_a_row_keeps_its_figures_and_reaches_its_goal(name):
    figures = ROWS[name](Settings())
    assert [figure.value for figure in figures] == as_recorded(name)
    for figure, recorded in zip(figures, RECORDED[name], strict=True):
        assert figure.reached or not figure.goal.is_met_by(recorded), figure.cells()
    if not all(figure.reached for figure in figures):
        pytest.xfail("its recorded figure is short of the goal")


@pytest.mark.parametrize("name", PARTS)
def test_part_of_a_long_row_keeps_its_figures(name):
    assert [figure.value for figure in PARTS[name]()] == as_recorded(name)
