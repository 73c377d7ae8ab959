from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from tilery._chip import DEFAULT_CHIP, Chip, ChipLike
from tilery._report import Report
from tilery._settings import Settings

if TYPE_CHECKING:
    from torch.export import ExportedProgram


def estimate(
    model: Callable[..., Any] | ExportedProgram,
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    chip: ChipLike = DEFAULT_CHIP,
    *,
    num_chips: int | None = None,
    options: Mapping[str, object] | None = None,
) -> Report:
    """Times one inference, `model(*args, **kwargs)`, on `chip` without computing any values.

    Nothing of the model or its inputs changes, and either may be on PyTorch's meta device. Indices
    and positions that have values steer the chip as in a run. `args` may be a single tensor. If an
    operator would run on the host or PyTorch cannot capture the whole call, the report says so and
    its `complete` is false. A program from `torch.export` defaults to its example inputs.
    `options` holds the compiler's and the cost model's, such as `{"compiler.effort": "high"}`. A
    chip that cannot be priced is an `Error` unless they have `"cost.enabled": False`. With
    `num_chips`, a ring of that many chips shares the work.
    """
    chip, settings = Chip.load(chip), Settings.parse(options, num_chips)
    settings.check_priceable(chip)
    from tilery._torch.estimator import Estimator
    from tilery._torch.whole_model import estimate_call

    positional = tuple(args) if isinstance(args, tuple | list) else (args,)
    with contextlib.closing(Estimator(chip, settings)) as runtime:
        return estimate_call(model, positional, dict(kwargs or {}), runtime)
