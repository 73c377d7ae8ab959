"""Workload specs: what the flags say, a study lists and a report keeps for a rerun.

Stored files have a spec under the key "recipe".
"""

from __future__ import annotations

import dataclasses
import json
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from tilery import _native
from tilery._base.causes import at
from tilery._base.chip import Chip
from tilery._base.choice import choose
from tilery._native import Error
from tilery._report.formatting import as_utf8
from tilery._workloads.formats import ACTIVATION_TYPES, KV_TYPES, WEIGHT_TYPES, NarrowTypes

# The spellings of each type, and PyTorch's.
SHORT_TYPES = {"float32": "fp32", "bfloat16": "bf16", "float16": "fp16"}
_FLOATS = {short: name for name, short in SHORT_TYPES.items()} | {x: x for x in SHORT_TYPES}
_DTYPES = _FLOATS | {name: name for name in ("int64", "int32", "int16", "int8", "uint8", "bool")}
_FILES = (".py", ".pt2", ".onnx", ".csv", ".json")


def has_ending(name: str, *endings: str) -> bool:
    """In either letter case, as Windows and macOS take them."""
    return name.lower().endswith(endings)


def positive(value: object) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", str(value)) or int(str(value)) == 0:
        raise Error(f"{value!r} is not a whole number from 1 to 999999999")
    return int(str(value))


def batch_or_max(value: object) -> int | None:
    return None if str(value).lower() == "max" else positive(value)


def float_type(value: object, names: Mapping[str, str] = _FLOATS) -> str:
    if str(value).lower() not in names:
        raise Error(f"{value!r} is not one of {', '.join(names)}")
    return names[str(value).lower()]


def weight_type(value: object) -> str:
    return float_type(value, {x: x for x in WEIGHT_TYPES} | _FLOATS)


def activation_type(value: object) -> str:
    return float_type(value, {x: x for x in ACTIVATION_TYPES})


def kv_type(value: object) -> str:
    return float_type(value, {x: x for x in KV_TYPES})


@dataclass(frozen=True)
class Input:
    name: str
    shape: tuple[int, ...]
    dtype: str | None

    @staticmethod
    def parse(text: object) -> Input:
        match = re.fullmatch(r"(.+)=([0-9]+(?:x[0-9]+)*)(?::(\w+))?", str(text))
        if match is None:
            raise Error(f"{text!r} is not NAME=SHAPE[:TYPE], such as x=1x512:int64")
        name, shape, dtype = match.groups()
        sizes = tuple(positive(n) for n in shape.split("x"))
        return Input(name, sizes, dtype and float_type(dtype, _DTYPES))

    def __str__(self) -> str:
        dtype = f":{self.dtype}" if self.dtype else ""
        return f"{self.name}={'x'.join(map(str, self.shape))}{dtype}"


def check_types(dtype: str | None, stored: str | None) -> None:
    if stored in SHORT_TYPES and dtype not in (None, "float32", stored):
        raise Error(
            f"--weight-dtype {SHORT_TYPES[stored]} needs the same --dtype, or fp32: "
            f"{SHORT_TYPES[dtype]} cannot hold its values"
        )


@dataclass(frozen=True)
class ModelSpec:
    """One call of a model. What is None stays as the model has it."""

    model: str
    dtype: str | None = None
    weight_dtype: str | None = None
    batch: int | None = None
    inputs: tuple[Input, ...] = ()
    activation_dtype: str | None = None
    kv_dtype: str | None = None

    def __post_init__(self) -> None:
        check_types(self.dtype, self.weight_dtype)
        for given in self.inputs:
            if self.batch not in (None, given.shape[0]):
                raise Error(
                    f"--batch {self.batch} disagrees with --input {given.name}, whose first axis "
                    f"is {given.shape[0]}; give every input's shape, or the same length in both"
                )

    @property
    def narrow(self) -> NarrowTypes:
        return NarrowTypes(self.weight_dtype, self.activation_dtype, self.kv_dtype)

    def to_dict(self) -> dict[str, Any]:
        fields = dataclasses.asdict(self) | {"inputs": [str(x) for x in self.inputs]}
        return {key: value for key, value in fields.items() if value}


@dataclass(frozen=True)
class LlmSpec:
    """A language model's generation. A `batch` of None is the largest that fits."""

    model: str
    dtype: str = "bfloat16"
    weight_dtype: str | None = None
    batch: int | None = 1
    input_tokens: int = 128
    output_tokens: int = 128
    activation_dtype: str | None = None
    kv_dtype: str | None = None

    def __post_init__(self) -> None:
        check_types(self.dtype, self.weight_dtype)

    @property
    def narrow(self) -> NarrowTypes:
        return NarrowTypes(self.weight_dtype, self.activation_dtype, self.kv_dtype)

    def to_dict(self) -> dict[str, Any]:
        fields = dataclasses.asdict(self) | {"batch": self.batch or "max"}
        return {"llm": fields.pop("model")} | {key: x for key, x in fields.items() if x}


WorkloadSpec: TypeAlias = ModelSpec | LlmSpec


def describe_origin(
    report: _native.Report, spec: WorkloadSpec, compiled_for: Chip | None = None
) -> None:
    """Adds to a report what `tilery rerun` needs besides its chip and options."""
    spec = dataclasses.replace(spec, model=as_utf8(spec.model))
    report.workload.model = spec.model
    report.workload.extras |= {"recipe": json.dumps(spec.to_dict())}
    if compiled_for is not None:
        report.workload.extras |= {"compiled_for": compiled_for._native.to_json()}


def model_path(model: str, folder: Path) -> Path | None:
    """The file or folder that MODEL names, if that is in `folder`."""
    before, name, _ = _around_path(model)
    path = folder / os.path.expanduser(name)
    is_path = name and (before or has_ending(name, *_FILES))
    return path if is_path and os.path.exists(path) else None


def located(model: str, folder: Path) -> str:
    """MODEL, with a path in it taken as relative to `folder`."""
    before, path, after = _around_path(model)
    if model_path(model, folder) is None and not has_ending(path, *_FILES):
        return model
    return f"{before}{(folder / os.path.expanduser(path)).absolute()}{after}"


def runs_code(model: str) -> bool:
    """Whether loading MODEL runs the user's own."""
    return has_ending(_around_path(model)[1], ".py", ".pt2")


def python_file(model: str) -> str | None:
    """Of a MODEL that is FILE.py:FUNCTION."""
    _, file, function = _around_path(model)
    return file if function else None


def _around_path(model: str) -> tuple[str, str, str]:
    file, colon, function = model.rpartition(":")
    if has_ending(file, ".py"):
        return "", file, colon + function
    return ("hf:", model[3:], "") if model.startswith("hf:") else ("", model, "")


def model_name(value: object) -> str:
    if not (isinstance(value, str) and value.strip()) or "\0" in value:
        raise Error(f'{value!r} is not a model, such as "resnet18"')
    return value.strip()


def _inputs(value: object) -> tuple[Input, ...]:
    if not isinstance(value, list):
        raise Error('it is a list, such as ["input_ids=8x512:int64"]')
    return tuple(map(Input.parse, value))


Readers: TypeAlias = dict[str, Callable[[Any], Any]]
TYPE_KEYS: Readers = {"dtype": float_type, "weight_dtype": weight_type}
TYPE_KEYS |= {"activation_dtype": activation_type, "kv_dtype": kv_type}
MODEL_KEYS: Readers = {"model": model_name, **TYPE_KEYS, "batch": positive, "inputs": _inputs}
LLM_KEYS: Readers = {"llm": model_name, **TYPE_KEYS, "batch": batch_or_max}
LLM_KEYS |= {"input_tokens": positive, "output_tokens": positive}


def parse_spec(table: Mapping[str, Any]) -> WorkloadSpec:
    """The inverse of `to_dict`."""
    if not isinstance(table, Mapping) or ("model" in table) == ("llm" in table):
        raise Error("give either `model`, for one call, or `llm`, for generating text")
    readers, fields = LLM_KEYS if "llm" in table else MODEL_KEYS, {}
    for key, value in table.items():
        read = readers[choose(key, readers, "key")]
        with at(key):
            fields[key] = read(value)
    return LlmSpec(fields.pop("llm"), **fields) if "llm" in table else ModelSpec(**fields)
