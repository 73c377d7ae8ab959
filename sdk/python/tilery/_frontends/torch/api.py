"""The public functions for PyTorch models. PyTorch is imported when one is first called."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from tilery._base.chip import DEFAULT_CHIP, Chip, ChipLike
from tilery._base.settings import COST_PREFIX, Settings
from tilery._native import Error
from tilery._report.report import Report
from tilery._report.verification import Comparison, check_comparable

if TYPE_CHECKING:
    from torch.export import ExportedProgram


def estimate(
    model: Callable[..., Any] | ExportedProgram,
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    chip: ChipLike = DEFAULT_CHIP,
    *,
    num_chips: int | None = None,
    parallel: str | Mapping[str, int] | None = None,
    options: Mapping[str, object] | None = None,
) -> Report:
    """Times one inference, `model(*args, **kwargs)`, on `chip` without computing any values.

    Nothing of the model or its inputs changes, and either may be on PyTorch's meta device. Indices
    and positions that have values steer the chip as in a run. `args` may be a single tensor. If an
    operator would run on the host or PyTorch cannot capture the whole call, the report says so and
    its `complete` is false. A program from `torch.export` defaults to its example inputs.
    `options` holds the compiler's and the cost model's, such as `{"compiler.effort": "high"}`. A
    chip that cannot be priced is an `Error` unless they have `"cost.enabled": False`. With
    `num_chips`, that many chips share the work, and `parallel` pins how, as in "tp=4,dp=2".
    """
    chip, settings = Chip.load(chip), Settings.parse(options, num_chips, parallel)
    settings.check_chip(chip)
    from tilery._frontends.torch.execution.estimator import Estimator
    from tilery._frontends.torch.whole_model import estimate_call

    positional = tuple(args) if isinstance(args, tuple | list) else (args,)
    with contextlib.closing(Estimator(chip, settings)) as runtime:
        return estimate_call(model, positional, dict(kwargs or {}), runtime)


def verify(
    model: Callable[..., Any] | ExportedProgram,
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    chip: ChipLike = DEFAULT_CHIP,
    kernel: str | None = None,
    waves: str | os.PathLike[str] | None = None,
    *,
    options: Mapping[str, object] | None = None,
) -> Comparison:
    """Runs one inference, `model(*args, **kwargs)`, on the simulator and on the RTL of `chip`.

    Compares the bytes that every instruction writes, and the cycles of every kernel. With `kernel`,
    only that one runs on both, from the state that the simulator reaches there. `waves` names an
    FST file to write. `args` may be a single tensor.
    `options` holds the compiler's, such as `{"compiler.effort": "high"}`.
    """
    chip, settings = Chip.load(chip), Settings.parse(options)
    if priced := [key for key in options or {} if str(key).startswith(COST_PREFIX)]:
        raise Error(f"verify prices nothing, so it takes no {priced[0]}")
    check_comparable(chip, waves)
    from tilery._frontends.torch.comparing import verify_call

    positional = tuple(args) if isinstance(args, tuple | list) else (args,)
    return verify_call(model, positional, dict(kwargs or {}), chip, kernel, waves, settings)


def register_kernel(
    operator: Callable[..., object],
    code: str | Callable[..., str],
    *,
    flops: int | Callable[..., int] | None = None,
) -> None:
    """Has the chip run hand-written `code` for `operator`, a `torch.library.custom_op`.

    `code` is assembly, in which the operator's numbers go by their names, or a function that
    returns assembly. `flops` is what the report counts, if not twice the multiply-adds of the
    `matmul` instructions. A function is given the operator's arguments, with meta tensors.
    docs/kernels.md has the language and the contract, which is checked when a model is compiled.

    Registering again replaces the kernel, in models that are already compiled too. The target
    `cpu` has no chip: there the operator's own body runs, as an operator left to the host.
    """
    from tilery._frontends.torch.partition.kernels import Kernel, register

    register(operator, Kernel(code, flops))
