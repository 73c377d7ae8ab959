"""Lets timm be imported where torchvision is not installed.

timm's models do not need torchvision, but its data loaders import it, and no torchvision suits
every build of PyTorch. While timm is being imported, and only then, placeholders stand in for it.
They raise if they are used. A real torchvision is always preferred.

`scripts/setup` also starts this file from a `.pth` in `.venv`, so it imports nothing of Tilery's.
"""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

_PARTS = ("", ".datasets", ".ops", ".ops.misc", ".transforms", ".transforms.functional")


class _Placeholder(type):
    """A class that can be named, derived from and tested for, but not called."""

    def __getattr__(cls, name: str) -> type:
        return _placeholder(cls.__name__, name)

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        raise ModuleNotFoundError(f"{cls.__name__} needs torchvision, which is not installed")


def _placeholder(owner: str, name: str) -> type:
    if name.startswith("__"):
        raise AttributeError(name)
    return _Placeholder(f"{owner}.{name}", (), {})


class _Module(ModuleType):
    def __getattr__(self, name: str) -> Any:
        return sys.modules.get(f"{self.__name__}.{name}") or _placeholder(self.__name__, name)


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        names = [f"torchvision{part}" for part in _PARTS]
        sys.modules.update({name: _Module(name) for name in names})
        try:
            super().exec_module(module)
        finally:
            for name in names:
                del sys.modules[name]


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "timm" or "torchvision" in sys.modules or PathFinder.find_spec("torchvision"):
            return None
        spec = PathFinder.find_spec(name)
        if spec is not None and spec.origin is not None:
            spec.loader = _Loader(name, spec.origin)
        return spec


def install() -> None:
    """From now on `import timm` works without torchvision."""
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
