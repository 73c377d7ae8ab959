"""Fails if the folders of a layer's source include one another in a circle.

usage: python scripts/check_includes.py FOLDER...
"""

import graphlib
import itertools
import re
import sys
from pathlib import Path

_INCLUDE = re.compile(r'^#include "([^"]+)"', re.MULTILINE)


def _branches(a: Path, b: Path) -> tuple[Path, Path]:
    """The outermost folder that holds only one of the files, for each; or else its own."""
    only_a = [folder for folder in a.parents if folder not in b.parents]
    only_b = [folder for folder in b.parents if folder not in a.parents]
    return (only_a[-1], only_b[-1]) if only_a and only_b else (a.parent, b.parent)


def circle(root: Path) -> list[str]:
    """The includes that close one, or none."""
    uses: dict[Path, dict[Path, str]] = {}
    for file in sorted(root.rglob("*.?pp")):
        for name in _INCLUDE.findall(file.read_text(encoding="utf-8")):
            header = root / name
            if header.exists() and header.parent != file.parent:
                for user, used in (file.parent, header.parent), _branches(file, header):
                    uses.setdefault(user, {})[used] = f"{file} includes {name}"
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
