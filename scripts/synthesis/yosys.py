"""Maps the RTL to a library's cells with Yosys and ABC, a block at a time."""

import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .cells import Library
from .macros import MACROS
from .netlist import Block, Netlist, read_blif

TOP = "tilery_core"
# Modules with many instances. They and the units are the blocks; the rest is flattened into them.
REPEATED = ("tilery_matrix_segment", "tilery_matrix_total", "tilery_vector_lane")
FOR_AREA = "strash;dc2;map,-a"
FOR_SPEED = "&get,-n;&st;&syn2;&synch2;&nf;&put;buffer,-p;topo;upsize;dnsize"


def unit_modules(sources: Path) -> dict[str, str]:
    """The module of each of the core's units, by the unit's name."""
    text = (sources / f"{TOP}.sv").read_text()
    found = re.findall(r"^\s*(tilery_\w+)\s+(?:#\([^;]*?\)\s*)?u_(\w+)\s*\(", text, re.M)
    return {name: module for module, name in found}


class Design:
    """The sources that `files.f` lists in a folder, elaborated from `top` down.

    The modules in `apart` are blocks of their own, and those in `omitted` stay empty.
    """

    def __init__(self, sources: Path, top: Block, apart: set[str], omitted: set[str]) -> None:
        self.sources, self.top = sources, top
        self.folders: dict[Block, Path] = {}
        self.latches: list[str] = []
        self._apart, self._omitted = apart, omitted
        self._elaborate(top)

    def _elaborate(self, block: Block) -> None:
        folder = self.folders[block] = Path(tempfile.mkdtemp(dir=self.sources))
        boxes = sorted({*self._apart, *self._omitted, *MACROS} - {block.module})
        options = [f"--blackboxed-module {name}" for name in boxes]
        # A black box's cell lists its module's local parameters too, which cannot be set.
        text = next(self.sources.rglob(f"{block.module}.sv")).read_text()
        local = re.findall(r"\blocalparam\b[^;]*?(?:;|\n\))", text)
        options += [
            f"-G {key}={value}"
            for key, value in block.parameters
            if not re.search(rf"\b{key}\s*=(?!=)", "".join(local))
        ]
        run(
            folder,
            "read_slang --no-implicit-memories --ignore-assertions --unroll-limit 10000000 "
            f"{' '.join(options)} --top {block.module} -F ../files.f",
            "opt_clean",
            "write_rtlil block.il",
            "json -o cells.json t:tilery_* t:$*latch* t:$sr",
        )
        for module in json.loads((folder / "cells.json").read_text())["modules"].values():
            for cell in module["cells"].values():
                if cell["type"].startswith("$"):
                    self.latches.append(cell["attributes"].get("src", block.module))
                elif cell["type"] in self._apart - self._omitted:
                    values = sorted((key, int(bits, 2)) for key, bits in cell["parameters"].items())
                    if (inner := Block(cell["type"], tuple(values))) not in self.folders:
                        self._elaborate(inner)

    def map(self, library: Library, script: str, jobs: int) -> dict[Block, Netlist]:
        lines = library.source.lines(without=("internal_power", "leakage_power"))
        (self.sources / "cells.lib").write_text("\n".join(lines) + "\n")
        (self.sources / "ports.constr").write_text(
            f"set_driving_cell {library.inverter.name}\nset_load {library.load}\n"
        )

        def map_block(block: Block) -> Netlist:
            run(
                self.folders[block],
                "read_rtlil block.il",
                # `share` does not finish on a lane, and `fsm` would rename registers.
                "synth -run coarse:fine -noshare -nofsm",
                *("opt -fast -full", "memory_map", "techmap", "opt -fast"),
                "rename -wire -suffix $register t:$_*DFF*",
                "dfflibmap -liberty ../cells.lib",
                f"abc -liberty {self.sources}/cells.lib -constr {self.sources}/ports.constr "
                f"-script +{script}",
                "opt_clean -purge",
                "write_blif -conn -cname -param -impltf block.blif",
            )
            return read_blif(self.folders[block] / "block.blif")

        with ThreadPoolExecutor(jobs) as pool:
            return dict(zip(self.folders, pool.map(map_block, self.folders), strict=True))


def run(folder: Path, *commands: str) -> None:
    (folder / "script.ys").write_text("\n".join(commands) + "\n")
    command = [os.environ.get("YOSYS", "yosys"), "-qq", "-l", "log.txt", "script.ys"]
    if subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL).returncode:
        last = (folder / "log.txt").read_text().splitlines()[-30:]
        sys.exit("\n".join([*last, "synth: Yosys failed"]))
