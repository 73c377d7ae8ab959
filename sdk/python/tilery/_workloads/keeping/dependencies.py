"""What a capture has read, as plain data, and its state now."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from tilery._base.causes import is_installed
from tilery._base.identity import digest

State = tuple[int, ...]  # of a path: empty if nothing is there

_SET_BY_SHELLS = ("_", "OLDPWD", "SHLVL")
_MODULE_ENDINGS = (".py", ".pyc", ".so")
# These stand for themselves wherever they are on the path: libraries ask what is installed.
_DISTRIBUTIONS = (".dist-info", ".egg-info")
_OWN = f"{Path(__file__).parents[2]}{os.sep}"

# Taken now, as a watch puts its own in their place.
_stat, _listdir = os.stat, os.listdir


def state_of(path: str) -> State:
    """No write leaves it as it was, since programs cannot set the time of change."""
    try:
        status = _stat(path)
    except (OSError, ValueError):
        return ()
    if stat.S_ISDIR(status.st_mode):  # whose times follow every file in it
        return (status.st_ino,)
    # That time also moves when an installer links a library's file into another environment.
    changed = status.st_mtime_ns if is_installed(path) else status.st_ctime_ns
    return status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns, changed


def is_own(path: str) -> bool:
    """Whether it is of Tilery itself, whose sources are in every key."""
    return f"{path}{os.sep}".startswith(_OWN)


def names_in(folder: str) -> list[str]:
    try:
        return sorted(name for name in _listdir(folder) if name != "__pycache__")
    except (OSError, ValueError):
        return []


def import_path() -> list[str]:
    return list(dict.fromkeys(map(os.path.abspath, sys.path)))


def importable(folders: Iterable[str], modules: Collection[str]) -> list[tuple[str, str]]:
    """The entries that an import of one of these names could find, in the order of the search."""
    return [
        (folder, name)
        for folder in folders
        for name in names_in(folder)
        if name.endswith(_DISTRIBUTIONS)
        or (name.endswith(_MODULE_ENDINGS) and name.partition(".")[0] in modules)
        or (name in modules and os.path.isdir(os.path.join(folder, name)))
    ]


def environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _SET_BY_SHELLS}


@dataclass(frozen=True)
class Dependencies:
    paths: list[str]
    listed: list[str]  # folders
    modules: list[str]  # the names that imports looked for, whether or not they were found
    packages: list[str]  # the folders that they searched, beside the import path
    reads_environment: bool

    def fingerprint(
        self,
        state: Callable[[str], State],
        names: Callable[[str], list[str]],
        search_path: list[str],
        variables: dict[str, str],
    ) -> str:
        """Equal for two processes only if they would read the same."""
        folders = dict.fromkeys([*search_path, *self.packages])
        return digest(
            [
                list(map(state, self.paths)),
                list(map(names, self.listed)),
                importable(folders, set(self.modules)),
                self.reads_environment and variables,
            ]
        )
