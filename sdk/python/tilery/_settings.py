"""The compiler's options, which have the same dotted keys wherever they are given."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tilery import _native
from tilery._native import Error

PREFIX = "compiler."


@dataclass(frozen=True)
class Settings:
    """Two are equal if they compile alike, so the mappings file's contents count."""

    texts: tuple[tuple[str, str], ...]
    mappings: bytes

    @staticmethod
    def parse(options: Mapping[str, object] | None) -> Settings:
        if not isinstance(options, Mapping | None):
            raise Error(f'options is a dictionary such as {{"{PREFIX}effort": "high"}}')
        given = {str(key): _as_text(str(key), value) for key, value in (options or {}).items()}
        texts = _native.CompilerSettings.parse(given).to_text()
        path = texts[f"{PREFIX}mappings"]
        try:
            mappings = Path(path).read_bytes() if path and Path(path).is_file() else b""
        except OSError:
            mappings = b""  # opening the device gives the reason
        return Settings(tuple(texts.items()), mappings)

    def to_dict(self) -> dict[str, str]:
        return dict(self.texts)

    def native(self) -> _native.CompilerSettings:
        return _native.CompilerSettings.parse(self.to_dict())


def _as_text(key: str, value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if value is None and key == f"{PREFIX}mappings":
        return ""
    return os.fsdecode(value) if isinstance(value, os.PathLike) else str(value)


DEFAULT_SETTINGS = Settings.parse({})
