"""How long whole commands take to answer, in units of `python -c "import torch"`.

Prints that table of docs/performance.md. Exits with 1 if a figure is short of its goal, and with 2
if one could not be measured.
"""

import argparse
import sys
from functools import partial

from pages import ROOT
from speed import commands
from speed.figures import Settings
from speed.rows import Rows, measure_rows

PAGE = ROOT / "docs/performance.md"
ROWS: Rows = {
    "new-chip": commands.new_chip,
    "onnx": commands.onnx_file,
    "llama": commands.llama,
    "deepseek": commands.deepseek,
    "tenfold": commands.tenfold,
    "sweep": commands.sweep,
    "sim-1": partial(commands.with_values, 1),
    "sim-2": partial(commands.with_values, 2),
    "capacity": commands.capacity,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add, names = parser.add_argument, ", ".join(ROWS)
    add("rows", nargs="*", metavar="ROW", help=f"only these rows ({names})")
    add("--verbose", action="store_true", help="print each measurement on standard error")
    add("--update", action="store_true", help="rewrite the measured rows in docs/performance.md")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.rows if name not in ROWS]:
        parser.error(f"there is no row {unknown[0]!r}; there are {names}")
    page = PAGE if arguments.update else None
    return measure_rows("command", ROWS, arguments.rows or ROWS, Settings(arguments.verbose), page)


if __name__ == "__main__":
    sys.exit(main())
