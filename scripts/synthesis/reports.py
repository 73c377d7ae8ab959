"""The tables that scripts/synth prints."""

from typing import Any

from .cells import Library
from .macros import MACROS, memory_bits
from .netlist import Block, Instance, Netlist
from .timing import TOGGLES_PER_CYCLE, Figures


def size(
    instances: list[Instance], netlists: dict[Block, Netlist], library: Library
) -> tuple[float, int]:
    """Area in the library's unit, and bits of memory."""
    area, bits = 0.0, 0
    for instance in instances:
        if instance.block in netlists:
            inner_area, inner_bits = size(netlists[instance.block].instances, netlists, library)
            area, bits = area + inner_area, bits + inner_bits
        elif instance.block.module in MACROS:
            bits += memory_bits(instance.block)
        elif instance.block.module in library.cells:
            area += library.cells[instance.block.module].area
    return area, bits


def area_table(top: Block, netlists: dict[Block, Netlist], library: Library) -> str:
    instances = netlists[top].instances
    units = {
        unit.name.removeprefix("u_"): size([unit], netlists, library)
        for unit in instances
        if unit.block in netlists
    }
    units["the rest"] = size([i for i in instances if i.block not in netlists], netlists, library)
    whole = size(instances, netlists, library)
    rows = [*sorted(units.items(), key=lambda unit: -unit[1][0]), ("all", whole)]
    lines = [f"{'unit':16}{'logic, mm2':>12}{'share':>8}{'memory, KiB':>13}"]
    lines += [
        f"{unit:16}{area / 1e6:12.3f}{area / whole[0]:8.1%}{bits / 8192:13.1f}"
        for unit, (area, bits) in rows
    ]
    return "\n".join(lines)


def timing_report(units: dict[str, Figures], library: Library) -> dict[str, Any]:
    def describe(figures: Figures) -> dict[str, Any]:
        longest = max((path.ps for path in figures.paths), default=0)
        return {
            "path_ps": round(longest, 1),
            "path_fo4": round(longest / library.fo4, 1),
            "area_um2": round(figures.area, 1),
            "energy_pj": round(figures.energy_fj / 1000, 4),
            "paths": [{"ps": round(ps, 1), "from": a, "to": b} for ps, a, b in figures.paths],
        }

    return {
        "fo4_ps": round(library.fo4, 2),
        "flip_flop_ps": round(library.clock_to_output + library.setup, 1),
        "toggles_per_cycle": TOGGLES_PER_CYCLE,
        "units": {name: describe(figures) for name, figures in units.items()},
    }


def timing_table(report: dict[str, Any]) -> str:
    lines = [f"{'unit':24}{'path, ps':>10}{'FO4':>7}{'area, um2':>13}{'pJ/cycle':>11}"]
    lines += [
        "{:24}{path_ps:10.0f}{path_fo4:7.1f}{area_um2:13.0f}{energy_pj:11.2f}".format(name, **unit)
        for name, unit in report["units"].items()
    ]
    lines += [
        "",
        "An FO4 is {fo4_ps:.1f} ps. Paths include the flip-flop, about {flip_flop_ps:.0f} ps, "
        "and no wires.".format(**report),
        "Energy is the cells' own, with every flip-flop clocked and {toggles_per_cycle:.0%} of "
        "nets toggling.".format(**report),
    ]
    for name, unit in report["units"].items():
        lines += ["", f"Longest paths of {name}, in ps"]
        lines += ["{ps:7.0f}  {from} -> {to}".format(**path) for path in unit["paths"]]
    return "\n".join(lines)
