"""Synthesises the core with Yosys, memories as black boxes, and prints the area of each unit.

Exit status: 0 done, 1 Yosys failed or inferred a latch, 2 bad input.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

TOP = "tilery_core"
ROW = "tilery_matrix_row"
ELEMENT_TYPES = ("bf16", "int8", "bf16,int8", "bf16,fp16", "bf16,fp16,fp32", "bf16,fp16,fp32,int8")
# Oklahoma State University's open 180 nm cells, from Debian's qflow-tech-osu018.
OPEN_LIBRARY = Path("/usr/share/qflow/tech/osu018/osu018_stdcells.lib")
BLACK_BOXES = ("tilery_sram", "tilery_register_file")
LATCHES = ("$dlatch", "$adlatch", "$dlatchsr", "$sr")

Module = dict[str, Any]


def yosys(folder: Path, *commands: str) -> None:
    (folder / "script.ys").write_text("\n".join(commands) + "\n")
    program = os.environ.get("YOSYS", "yosys")
    if subprocess.run([program, "-q", "script.ys"], cwd=folder).returncode:
        sys.exit("synth: Yosys failed")


def elaborate(folder: Path, top: str = TOP) -> dict[str, Module]:
    """A module for each instance, named SOURCE$PATH."""
    boxes = " ".join(f"--blackboxed-module {name}" for name in BLACK_BOXES)
    yosys(
        folder,
        "read_slang --best-effort-hierarchy --no-implicit-memories --unroll-limit 10000000 "
        f"{boxes} --top {top} -f files.f",
        "opt_clean",
        "write_rtlil core.il",
        "write_json core.json",
    )
    return json.loads((folder / "core.json").read_text())["modules"]


def latches(modules: dict[str, Module]) -> list[str]:
    return [
        f"{name}: {cell['attributes'].get('src', 'no source line')}"
        for name, module in modules.items()
        for cell in module["cells"].values()
        if cell["type"] in LATCHES
    ]


def representatives(modules: dict[str, Module]) -> dict[str, str]:
    """For each module the first with the same source and cells, so that one is synthesised."""
    first: dict[object, str] = {}
    chosen = {}
    for name, module in modules.items():
        cells = Counter(
            (cell["type"], str(cell["parameters"]))
            for cell in module["cells"].values()
            if cell["type"] not in modules
        )
        chosen[name] = first.setdefault((name.split("$")[0], frozenset(cells.items())), name)
    return chosen


def own_areas(folder: Path, modules: dict[str, Module], liberty: Path) -> dict[str, float]:
    """The area of each module's own cells, in the library's unit."""
    chosen = representatives(modules)
    (folder / "cells.lib").symlink_to(liberty.resolve())
    # Brackets in a name would be read as a pattern.
    twins = [re.sub(r"[\[\]]", "?", name) for name in modules if chosen[name] != name]
    yosys(
        folder,
        "read_rtlil core.il",
        *(f"blackbox {name}" for name in twins),
        *("opt -fast", "wreduce", "peepopt", "opt_clean", "opt -full", "alumacc", "opt -fast"),
        *("memory", "techmap", "opt -fast", "dfflibmap -liberty cells.lib"),
        "abc -liberty cells.lib -script +strash;dc2;map,-a",
        "opt_clean",
        "tee -q -o cells.json stat -json",
    )
    prices = cell_areas(liberty)
    counted = json.loads((folder / "cells.json").read_text())["modules"]
    areas = {}
    for name in modules.keys() - BLACK_BOXES:
        cells = counted["\\" + chosen[name]]["num_cells_by_type"]
        areas[name] = sum(prices[kind] * n for kind, n in cells.items() if kind not in modules)
    return areas


def cell_areas(liberty: Path) -> dict[str, float]:
    pattern = r'\bcell\s*\(\s*"?(\w+)"?\s*\).*?\barea\s*:\s*([\d.]+)'
    return {name: float(area) for name, area in re.findall(pattern, liberty.read_text(), re.S)}


def memory_bits(cell: Module) -> int:
    size = {key: int(value, 2) for key, value in cell["parameters"].items()}
    return size["Depth"] * (8 * size["Bytes"] if "Bytes" in size else size["Bits"])


def totals(modules: dict[str, Module], areas: dict[str, float], name: str) -> tuple[float, int]:
    """Area and bits of memory, of a module and all below it."""
    area, bits = areas[name], 0
    for cell in modules[name]["cells"].values():
        if cell["type"] in BLACK_BOXES:
            bits += memory_bits(cell)
        elif cell["type"] in modules:
            inner_area, inner_bits = totals(modules, areas, cell["type"])
            area, bits = area + inner_area, bits + inner_bits
    return area, bits


def table(modules: dict[str, Module], areas: dict[str, float]) -> str:
    units = {
        instance.removeprefix("u_").replace("_", " "): totals(modules, areas, cell["type"])
        for instance, cell in modules[TOP]["cells"].items()
        if cell["type"] in modules
    }
    units["wiring"] = areas[TOP], 0
    whole = totals(modules, areas, TOP)
    rows = [*sorted(units.items(), key=lambda unit: -unit[1][0]), ("core", whole)]
    lines = [f"{'unit':16}{'logic, mm2':>12}{'share':>8}{'memory, KiB':>13}"]
    lines += [
        f"{unit:16}{area / 1e6:12.3f}{area / whole[0]:8.1%}{bits / 8192:13.1f}"
        for unit, (area, bits) in rows
    ]
    return "\n".join(lines)


def write_rtl(folder: str, chip: str, settings: list[str]) -> bool:
    words = [word for setting in settings for word in ("--set", setting)]
    command = ["tilery-rtl", "--chip", chip, *words, "-o", folder]
    return subprocess.run(command, stdout=subprocess.DEVNULL).returncode == 0


def element_transistors(types: str, liberty: Path) -> float:
    """Of one element of an array, with its registers. A two-input NAND's area counts as four."""
    with tempfile.TemporaryDirectory() as name:
        if not write_rtl(name, "tiny", [f"core.matrix.types={types}", "core.matrix.columns=2"]):
            sys.exit(2)
        area = own_areas(Path(name), elaborate(Path(name), ROW), liberty)[ROW] / 2
    nand = min(size for cell, size in cell_areas(liberty).items() if "nand2" in cell.lower())
    return 4 * area / nand


def print_elements(liberty: Path) -> None:
    sizes = {types: element_transistors(types, liberty) for types in ELEMENT_TYPES}
    print(f"{'types':24}{'transistors':>12}{'of bf16':>9}")
    for types, size in sizes.items():
        print(f"{types:24}{size:12.0f}{size / sizes['bf16']:9.2f}")


def main() -> int:
    parser = argparse.ArgumentParser("scripts/synth", description=__doc__, allow_abbrev=False)
    parser.add_argument("--chip", default="tiny", help="a preset or a chip file; default tiny")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--liberty", type=Path, default=OPEN_LIBRARY, help="cells, with um2 areas")
    parser.add_argument("--check", action="store_true", help="only look for latches")
    parser.add_argument("--elements", action="store_true", help="size an array element, by types")
    options = parser.parse_args()
    if not options.check and not options.liberty.is_file():
        advice = "; run: sudo apt-get install --no-install-recommends qflow-tech-osu018"
        parser.error(
            f"no file {options.liberty}{advice if options.liberty == OPEN_LIBRARY else ''}"
        )
    if options.elements:
        print_elements(options.liberty)
        return 0

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if not write_rtl(name, options.chip, options.set):
            return 2
        modules = elaborate(folder)
        found = latches(modules)
        print(f"Latches inferred: {len(found)}", *found, sep="\n", flush=True)
        if not found and not options.check:
            print(f"Cells of {options.liberty.name}, mapped for area; this takes minutes.\n")
            sys.stdout.flush()
            print(table(modules, own_areas(folder, modules, options.liberty)))
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
