"""Figures over a mix, the Pareto front and each axis's effect, against figures worked by hand."""

import itertools

import pytest

from rtl_agreement import SIZES as CHECKED
from tilery import Chip
from tilery._base.tables import flattened
from tilery._sweep import extrapolation
from tilery._sweep.effects import effects
from tilery._sweep.job import Outcome
from tilery._sweep.ranking import Standing, judge, rank


def ran(seconds, joules, over_limits=(), status="ok"):
    amounts = {"runs": 1, "seconds": seconds, "energy_joules": joules, "samples": 2}
    bounds = {"dram" if seconds > 1 else "matrix": seconds}
    ends = {"low": {"energy_joules": joules / 2}, "high": {"energy_joules": joules + 1}}
    rest = {"bounds": bounds, "over_limits": over_limits, "notes": []}
    return Outcome(status, "why", {"amounts": amounts, **ends, **rest})


def plan(*constraints):
    workloads = [{"name": "a", "weight": 3}, {"name": "b", "weight": 1}]
    return {"workloads": workloads, "constraints": constraints}


def test_a_mix_is_three_runs_of_one_and_one_of_the_other():
    standing = judge(plan(), [ran(1, 10), ran(5, 2)])
    assert standing.figures == {"latency": 8 / 4, "throughput": 1, "watts": 32 / 8, "energy": 8}
    assert standing.range == {"watts": {"low": 2, "high": 4.5}, "energy": {"low": 4, "high": 9}}
    assert standing.bounds == {"dram": 5 / 8, "matrix": 3 / 8}


@pytest.mark.parametrize(
    ("constraint", "status"),
    [
        ({"figure": "latency", "max": 5}, "ok"),
        ({"figure": "latency", "max": 4}, "excluded"),  # though the mean is 2
        ({"figure": "latency", "max": 4, "workload": "a"}, "ok"),
        ({"figure": "watts", "min": 1}, "excluded"),
    ],
)
def test_a_constraint_holds_for_each_workload(constraint, status):
    assert judge(plan(constraint), [ran(1, 10), ran(5, 2)]).status == status


def test_what_is_not_ranked():
    assert judge(plan(), [ran(1, 1, ["power_density"]), ran(1, 1)]).status == "excluded"
    incomplete = judge(plan(), [ran(1, 1), ran(1, 1, status="incomplete")])
    assert (incomplete.status, incomplete.reasons, incomplete.figures) == (
        "incomplete",
        ["b: why"],
        {},
    )


def test_the_front_comes_first():
    pairs = [(3, 9), (1, 2), (2, 2), (2, 5), (1, 2), (3, 5), (0, 99)]
    standings = [Standing("ok", figures={"area": a, "throughput": b}) for a, b in pairs]
    standings[-1] = Standing("excluded", figures=standings[-1].figures)
    assert rank(["area", "throughput"], standings) == ([1, 4, 3, 0, 2, 5], 4)


AXES = [{"name": "x", "values": ["1", "2", "4"]}, {"name": "y", "values": ["1", "3"]}]


def factors(pairs):
    chips = [
        {"values": {"x": x, "y": y}, "figures": {"area": 7 * int(x) / int(y) ** 2}}
        for x, y in pairs
    ]
    return [[value["factors"].get("area") for value in x["values"]] for x in effects(AXES, chips)]


def test_effects_need_no_whole_grid():
    grid = list(itertools.product("124", "13"))
    assert factors(grid) == factors(grid[1:-1]) == [[1, 2, 4], [1, 0.111111]]


def test_axes_that_changed_together_get_no_effect():
    assert factors(["11", "21", "43"]) == [[1, 2, None], [1, None]]


def test_extrapolation_starts_beyond_the_sizes_checked_against_the_rtl():
    checked = [flattened(size.chip().to_dict()) for size in CHECKED.values()]
    largest = flattened(Chip.load(extrapolation.LARGEST_CHECKED).to_dict())
    for key in extrapolation.SIZES:
        assert largest[key] == max(chip[key] for chip in checked)
