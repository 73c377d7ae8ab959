"""Run JAX functions on the simulated chip. JAX is imported when one of these is first called."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tilery._base.chip import DEFAULT_CHIP, Chip, ChipLike
from tilery._base.settings import Settings
from tilery._native import Error
from tilery._report.report import Report

__all__ = ["estimate", "jit"]


def jit(
    function: Callable[..., Any] | None = None,
    chip: ChipLike = DEFAULT_CHIP,
    target: str = "sim",
    *,
    strict: bool = False,
    num_chips: int | None = None,
    parallel: str | Mapping[str, int] | None = None,
    options: Mapping[str, object] | None = None,
    static_argnums: int | Sequence[int] | None = None,
    static_argnames: str | Iterable[str] | None = None,
) -> Callable[..., Any]:
    """Like `jax.jit`, but the function runs on `chip`. Without a function, gives a decorator.

    `strict` makes a primitive that the chip lacks an error, rather than work for the host.
    `options` holds the compiler's and the cost model's, such as `{"compiler.effort": "high"}`.
    With `num_chips`, that many chips share the work, and `parallel` pins how, as in "tp=4,dp=2".
    """
    statics: dict[str, Any] = {"static_argnums": static_argnums, "static_argnames": static_argnames}
    if function is None:
        choices: dict[str, Any] = {"strict": strict, "num_chips": num_chips, "parallel": parallel}
        return functools.partial(
            jit, chip=chip, target=target, options=options, **choices, **statics
        )
    if not isinstance(strict, bool):
        raise Error(f"strict is True or False, not {strict!r}")
    _check(function)
    from tilery._frontends.jax.function import Function
    from tilery._frontends.jax.runtime import Runtime

    runtime = Runtime.shared(
        Chip.load(chip), str(target), Settings.parse(options, num_chips, parallel)
    )
    compiled = Function(function, runtime, strict, **statics)

    @functools.wraps(function, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:  # a plain function, so that it can be a method
        return compiled(*args, **kwargs)

    return call


def estimate(
    function: Callable[..., Any],
    args: Any = (),
    chip: ChipLike = DEFAULT_CHIP,
    *,
    kwargs: Mapping[str, Any] | None = None,
    num_chips: int | None = None,
    parallel: str | Mapping[str, int] | None = None,
    options: Mapping[str, object] | None = None,
    donate_argnums: int | Sequence[int] | None = None,
) -> Report:
    """Times `function(*args, **kwargs)` on `chip` without computing any values.

    A `jax.ShapeDtypeStruct` does for any array. `args` may be a single argument.
    `donate_argnums` names those that each call's results replace, as in a loop of training steps.
    `options` holds the compiler's and the cost model's, such as `{"compiler.effort": "high"}`.
    With `num_chips`, that many chips share the work, and `parallel` pins how, as in "tp=4,dp=2".
    """
    _check(function)
    from tilery._frontends.common.snapshot import Snapshot
    from tilery._frontends.jax.function import Function
    from tilery._frontends.jax.runtime import Runtime

    positional = tuple(args) if isinstance(args, tuple | list) else (args,)
    chip, settings = Chip.load(chip), Settings.parse(options, num_chips, parallel)
    settings.check_chip(chip)
    runtime = Runtime(chip, "sim", settings, timing_only=True)
    with contextlib.closing(runtime), contextlib.ExitStack() as stack:
        # Tracing runs the function's Python, which may fill a cache with tracers.
        stack.callback(Snapshot([function, positional, kwargs]).restore)
        timed = Function(function, runtime, strict=False, donate_argnums=donate_argnums)
        report = timed.estimate(positional, kwargs or {})
        runtime.native.check_mappings_used()
    return report


def _check(function: object) -> None:
    if importlib.util.find_spec("jax") is None:
        raise Error("tilery.jax needs JAX, which is not installed; install Tilery's extra `jax`")
    if not callable(function):
        raise Error(f"expected a function, not {type(function).__name__}")
