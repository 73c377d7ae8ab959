"""`tilery.serving`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from tilery._base.chip import DEFAULT_CHIP, Chip, ChipLike
from tilery._base.settings import Settings
from tilery._workloads.serving.estimate import estimate_spec
from tilery._workloads.serving.result import Serving
from tilery._workloads.serving.spec import parse_serving

__all__ = ["Serving", "serving"]


def serving(
    model: str | os.PathLike[str],
    chip: ChipLike = DEFAULT_CHIP,
    *,
    num_chips: int | None = None,
    parallel: str | Mapping[str, int] | None = None,
    rivals: str | os.PathLike[str] | None = None,
    options: Mapping[str, object] | None = None,
    **flags: object,
) -> Serving:
    """Times and prices a language model under load, without its weights, as `tilery serving` does.

    `model` is as for `llm`. `flags` are the command's others, such as `rate=5`, `requests=PATH` or
    `slo={"ttft": 2, "tpot": 0.05}`; a time that is a number is in seconds. A model that cannot be
    served or does not fit is an `Error`.
    """
    if isinstance(model, os.PathLike):
        model = f"hf:{os.path.abspath(model)}"
    spec = parse_serving({"serving": model} | {key: x for key, x in flags.items() if x is not None})
    settings = Settings.parse(options, num_chips, parallel)
    return estimate_spec(spec, Chip.load(chip), settings, Path(rivals) if rivals else None)
