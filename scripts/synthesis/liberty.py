"""Reads and writes the syntax of Liberty files."""

import gzip
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path

STRING = r'"[^"]*"'
STATEMENT = re.compile(
    rf'(\}})|(\w+)\s*(?::\s*({STRING}|[^;\n]*)|\(((?:{STRING}|[^")])*)\)\s*(\{{)?)'
)
CELL = re.compile(r'(?=cell\s*\(\s*"?(\w+)"?\s*\)\s*\{)(?<!\w)')


@dataclass
class Group:
    kind: str
    name: str
    values: dict[str, str] = field(default_factory=dict)  # `key : value`, as written
    lists: dict[str, str] = field(default_factory=dict)  # `key (a, b)`, as written
    groups: list["Group"] = field(default_factory=list)

    def get(self, key: str, default: str = "") -> str:
        return self.values.get(key, default).strip('" ')

    def each(self, kind: str) -> list["Group"]:
        return [group for group in self.groups if group.kind == kind]

    def numbers(self, key: str) -> list[float]:
        return [float(word) for word in re.findall(r'[^\s,"]+', self.lists.get(key, ""))]

    def lines(self, without: tuple[str, ...]) -> Iterator[str]:
        yield f"{self.kind} ({self.name}) {{"
        yield from (f"{key} : {value};" for key, value in self.values.items())
        yield from (f"{key} ({value});" for key, value in self.lists.items())
        for group in self.groups:
            if group.kind not in without:
                yield from group.lines(without)
        yield "}"


def parse(path: Path, dont_use: list[str]) -> Group:
    data = path.read_bytes()
    text = (gzip.decompress(data) if path.suffix == ".gz" else data).decode(errors="replace")
    head, *cells = CELL.split(re.sub(r"/\*.*?\*/|\\\s*\n", "", text, flags=re.S))
    kept = [
        body
        for name, body in zip(cells[::2], cells[1::2], strict=True)
        if not any(fnmatch(name, pattern) for pattern in dont_use)
    ]
    stack = [Group("file", "")]
    for closes, key, value, arguments, opens in STATEMENT.findall("".join([head, *kept])):
        if closes:
            stack = stack[:-1] or stack
        elif opens:
            stack[-1].groups.append(Group(key, arguments.strip('" ')))
            stack.append(stack[-1].groups[-1])
        elif value:
            stack[-1].values[key] = value
        else:
            stack[-1].lists[key] = arguments
    if not stack[0].each("library"):
        raise ValueError(f"{path} is not a Liberty library")
    return stack[0].each("library")[0]


def read(path: Path, dont_use: list[str]) -> Group:
    """One library from a file, or from all the .lib and .lib.gz files in a folder."""
    paths = sorted([*path.glob("*.lib"), *path.glob("*.lib.gz")]) if path.is_dir() else [path]
    if not paths:
        raise ValueError(f"{path} has no .lib or .lib.gz file")
    merged, *others = (parse(path, dont_use) for path in paths)
    for other, source in zip(others, paths[1:], strict=True):
        if any(other.get(key) != merged.get(key) for key in ("time_unit", "nom_voltage")):
            raise ValueError(f"{source} and {paths[0]} differ in time unit or voltage")
        known = {(group.kind, group.name) for group in merged.groups}
        merged.groups += [group for group in other.groups if (group.kind, group.name) not in known]
    merged.groups.sort(key=lambda group: group.kind == "cell")  # templates come first
    return merged
