"""Telling one build of Tilery from another, so that what one has stored never passes for both."""

import functools
import hashlib
import json
from pathlib import Path

from tilery import _native


def digest(data: object) -> str:
    """Of plain data."""
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:32]


@functools.cache
def code_identity() -> str:
    """Equal for two installations only if the same sources built them."""
    python = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        python.update(path.read_bytes())
    assumptions = _native.CostSettings.parse({}).to_toml()
    return digest([_native.version, _native.source_hash, python.hexdigest(), assumptions])
