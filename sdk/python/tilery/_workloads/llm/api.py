"""`tilery.llm`."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping
from typing import Literal

from tilery._base.chip import DEFAULT_CHIP, Chip, ChipLike
from tilery._base.settings import Settings
from tilery._workloads.formats import NarrowTypes
from tilery._workloads.llm.estimate import estimate_spec
from tilery._workloads.llm.generation import Generation
from tilery._workloads.spec import LlmSpec, parse_spec

__all__ = ["Generation", "llm"]


def llm(
    model: str | os.PathLike[str],
    chip: ChipLike = DEFAULT_CHIP,
    *,
    input_tokens: int = LlmSpec.input_tokens,
    output_tokens: int = LlmSpec.output_tokens,
    batch: int | Literal["max"] = 1,
    dtype: str = "bf16",
    weight_dtype: str | None = None,
    activation_dtype: str | None = None,
    kv_dtype: str | None = None,
    num_chips: int | None = None,
    parallel: str | Mapping[str, int] | None = None,
    options: Mapping[str, object] | None = None,
) -> Generation:
    """Times and prices a language model's generation without its weights, as `tilery llm` does.

    `model` is a built-in name, `"hf:NAME_OR_FOLDER"`, or the path of a config.json or of its
    folder. The other arguments are the command's flags, and `options` holds the compiler's and the
    cost model's, as for `estimate`. A model that cannot be timed or does not fit is an `Error`.
    """
    if isinstance(model, os.PathLike):
        model = f"hf:{os.path.abspath(model)}"
    table = {"llm": model, "input_tokens": input_tokens, "output_tokens": output_tokens}
    table |= {"batch": batch, "dtype": dtype}
    narrow = dataclasses.asdict(NarrowTypes(weight_dtype, activation_dtype, kv_dtype))
    spec = parse_spec(table | {key: x for key, x in narrow.items() if x is not None})
    assert isinstance(spec, LlmSpec)
    return estimate_spec(spec, Chip.load(chip), Settings.parse(options, num_chips, parallel))
