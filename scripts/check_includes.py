"""Fails if the folders of a layer's source include one another in a circle.

usage: python scripts/check_includes.py FOLDER...
"""

import graphlib
import itertools
import re
import sys
from pathlib import Path

_INCLUDE = re.compile(r'^#include "([^"]+)"', re.MULTILINE)


def circle(root: Path) -> list[str]:
    """The includes that close one, or none. Each folder stands apart from those inside it."""
    uses: dict[Path, dict[Path, str]] = {}
    for file in sorted(root.rglob("*.?pp")):
        for name in _INCLUDE.findall(file.read_text(encoding="utf-8")):
            header = root / name
            if header.exists() and header.parent != file.parent:
                uses.setdefault(file.parent, {})[header.parent] = f"{file} includes {name}"
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        folders = error.args[1]
        return [uses[user][used] for used, user in itertools.pairwise(folders)]
    return []


if __name__ == "__main__":
    circles = [found for folder in sys.argv[1:] if (found := circle(Path(folder)))]
    for includes in circles:
        print("These folders include one another:", *includes, sep="\n  ")
    sys.exit(bool(circles))
