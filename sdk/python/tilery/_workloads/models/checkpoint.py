"""What a transformers checkpoint says of itself, from a folder, a config.json or the hub."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tilery._base.causes import cause_of
from tilery._native import Error
from tilery._workloads.spec import has_ending

_CONFIG = "config.json"
_QUANT_CONFIG = "hf_quant_config.json"  # NVIDIA's ModelOpt writes it
# Early AutoGPTQ and AutoAWQ wrote these, and left config.json as it was.
_EARLY_CONFIGS = ("quantize_config.json", "quant_config.json")
_INDEX = "model.safetensors.index.json"
_MAX_BYTES = 1 << 24  # a larger file is weights, given by mistake
# The table's name in transformers, in early compressed-tensors, and in ModelOpt and MLX.
_TABLES = ("quantization_config", "compression_config", "quantization")


@dataclass(frozen=True)
class Checkpoint:
    config: dict[str, Any]
    quantisation: dict[str, Any]  # the table that says how its weights are stored, or empty

    @staticmethod
    @contextlib.contextmanager
    def pinned(name: str) -> Iterator[Checkpoint]:
        """Within the block `find` gives the same, and does not ask the hub again."""
        _pinned[name] = Checkpoint.find(name)
        try:
            yield _pinned[name]
        finally:
            del _pinned[name]

    @staticmethod
    def find(name: str) -> Checkpoint:
        if name in _pinned:
            return _pinned[name]
        try:
            path, locate = _locate(name)
            config = _read(path)
            tables = (
                _read(x) if (x := locate(file)) else {} for file in (_QUANT_CONFIG, *_EARLY_CONFIGS)
            )
            table = table_in(next(tables)) or table_in(config) or next(filter(None, tables), {})
            return Checkpoint(config, table)
        except OSError as error:
            raise Error(f"cannot read {error.filename}: {error.strerror}") from error


_pinned: dict[str, Checkpoint] = {}


def weight_files(name: str) -> list[Path]:
    """Its safetensors, which are downloaded unless it is a folder."""
    folder = Path(name).expanduser()
    if not folder.exists():
        from huggingface_hub import snapshot_download

        wanted = ["*.safetensors", _INDEX]
        folder = Path(snapshot_download(name, allow_patterns=wanted, ignore_patterns="*/*"))
    folder = folder if folder.is_dir() else folder.parent
    if (folder / _INDEX).exists():
        return sorted({folder / file for file in _read(folder / _INDEX)["weight_map"].values()})
    if not (files := sorted(folder.glob("*.safetensors"))):
        raise Error(f"{name} has no .safetensors file; `tilery estimate` needs none")
    return files


def _locate(name: str) -> tuple[Path, Callable[[str], Path | None]]:
    """Its config.json, and how to find a file that may lie beside that."""
    path = Path(name).expanduser()
    if path.is_dir():
        path /= _CONFIG
    elif not (path.exists() or has_ending(name, ".json") or name.startswith((".", "/", "~"))):
        downloaded = _download(name, _CONFIG)
        assert downloaded is not None
        return downloaded, lambda file: _download(name, file)
    return path, lambda file: beside if (beside := path.with_name(file)).exists() else None


def _download(name: str, file: str) -> Path | None:
    """Any file but config.json may be missing."""
    try:
        from huggingface_hub import errors, hf_hub_download
    except ModuleNotFoundError as error:
        raise Error(f"this model needs transformers ({error}): pip install transformers") from error
    try:
        return Path(hf_hub_download(name, file))
    except Exception as error:  # the hub's client raises many kinds
        if file == _CONFIG or not isinstance(error, errors.EntryNotFoundError):
            reason = f"the hub gave no {file}: {cause_of(error)}"
            raise Error(f"{name} is no folder, and {reason}") from error
        return None


def _read(path: Path) -> dict[str, Any]:
    if path.stat().st_size > _MAX_BYTES or not path.is_file():
        raise Error(f"{path} is not a transformers config.json")
    try:
        fields = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise Error(f"{path} is not JSON: {error}") from error
    if not isinstance(fields, dict):
        raise Error(f"{path} has no model_type, so it is not a transformers config.json")
    return fields


def table_in(config: dict[str, Any]) -> dict[str, Any]:
    """A model of several parts may give it in the configuration of one, such as `text_config`."""
    parts = [config, *(part for part in config.values() if isinstance(part, dict))]
    tables = (part.get(name) for part in parts for name in _TABLES)
    return next((x for x in tables if x and isinstance(x, dict)), {})


def without_tables(config: dict[str, Any]) -> dict[str, Any]:
    """So that transformers builds plain layers, and calls on none of its own quantisers."""
    return {
        key: without_tables(value) if key.endswith("_config") and isinstance(value, dict) else value
        for key, value in config.items()
        if key not in _TABLES
    }


@contextlib.contextmanager
def naming_keys(config: dict[str, Any]) -> Iterator[None]:
    """transformers fails on an unknown name or a size of zero without saying which key gave it."""
    try:
        yield
    except (KeyError, ZeroDivisionError) as error:
        value = error.args[0] if isinstance(error, KeyError) and error.args else 0
        parts = [config, *(part for part in config.values() if isinstance(part, dict))]
        keys = [k for x in parts for k, v in x.items() if type(v) is type(value) and v == value]
        if not (keys := [key for key in keys if not key.endswith("_id")]):
            raise
        cause = f"{type(error).__name__}: {error}"
        raise Error(f"{_CONFIG} gives {value!r} for {', '.join(keys)} ({cause})") from error
