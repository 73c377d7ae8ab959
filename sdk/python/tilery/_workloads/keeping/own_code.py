"""Whether a user's Python can read anything that a watch does not see, such as the clock."""

from __future__ import annotations

import ast
import sys
import warnings
from collections.abc import Mapping
from pathlib import Path

from tilery._base.causes import is_installed

LIBRARIES = {"einops", "numpy", "onnx", "safetensors", "timm", "torch", "torchao", "torchvision"}
LIBRARIES |= {"transformers", "yaml"}
_STANDARD = {"__future__", "abc", "argparse", "bisect", "collections", "configparser", "contextlib"}
_STANDARD |= {"copy", "csv", "dataclasses", "enum", "fractions", "functools", "inspect"}
_STANDARD |= {"json", "logging", "math", "numbers", "operator", "os", "pathlib", "pickle", "re"}
_STANDARD |= {"string", "sys", "textwrap", "tomllib", "types", "typing", "typing_extensions"}
_STANDARD |= {"itertools", "warnings"}
_KNOWN = LIBRARIES | _STANDARD | {"tilery"}

# Within those: the process, other programs, chance, and files that native code reads.
_UNSEEN = {"argv", "parse_args", "parse_known_args", "stdin", "getpid", "cpu_count", "uname"}
_UNSEEN |= {"get_num_threads", "sched_getaffinity", "system", "popen", "__import__"}
_UNSEEN |= {"exec", "hub", "scandir"}
_UNSEEN |= {"random", "urandom", "glob", "rglob", "cpp_extension", "load_library"}
_UNSEEN |= {"from_file", "read_file", "read_image", "decode_image", "read_video"}
_ENVIRONMENT = {"environ", "environb", "getenv", "getenvb", "expandvars", "expanduser", "home"}


def _nodes(file: str) -> list[ast.AST]:
    """Without what runs only in a script."""
    with warnings.catch_warnings(action="ignore"):  # its import has given them
        nodes: list[ast.AST] = [ast.parse(Path(file).read_bytes())]
    for node in nodes:
        if isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'":
            nodes += node.orelse
        else:
            nodes += ast.iter_child_nodes(node)
    return nodes


def _names(file: str) -> tuple[set[str], set[str]]:
    """The packages that it imports, and the names that it takes from anything."""
    packages, names = set(), set()
    for node in _nodes(file):
        if isinstance(node, ast.Import):
            packages |= {each.name.partition(".")[0] for each in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module:
            names |= set(node.module.split("."))
            packages |= set() if node.level else {node.module.partition(".")[0]}
        elif isinstance(node, ast.alias):
            names |= set(node.name.split("."))
        elif isinstance(node, ast.Attribute):
            names.add(node.attr)
        elif isinstance(node, ast.Name) and node.id in _ENVIRONMENT:  # after `import *`
            names.add(node.id)
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            # The built-in runs text, and a module's method of that name does not.
            names.add("exec" if node.func.id == "eval" else node.func.id)
    return packages, names


class OwnCode:
    """A model's file, and the user's modules that it imports."""

    def __init__(self, file: str, loaded: Mapping[str, str]) -> None:
        """`loaded` has the file of each module that was first imported during the capture."""
        self._names: set[str] = set()
        self._is_all_read = True
        files, met = [file], set(_KNOWN)
        for each in files:
            packages, names = _names(each)
            self._names |= names
            for package in (packages - met) & sys.modules.keys():
                parts = [x for name, x in loaded.items() if name.partition(".")[0] == package]
                own = [x for x in parts if x.endswith(".py") and not is_installed(x)]
                self._is_all_read &= bool(own) and own == parts
                files += own
            met |= packages

    @property
    def is_seen(self) -> bool:
        """Whether a watch sees all that it reads, but for the environment."""
        return self._is_all_read and not self._names & _UNSEEN

    @property
    def reads_environment(self) -> bool:
        return bool(self._names & _ENVIRONMENT)
