"""Run JAX functions on the simulated chip. JAX is imported when one of these is first called."""

from __future__ import annotations

import functools
import importlib.util
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tilery._chip import DEFAULT_CHIP, Chip, ChipLike
from tilery._native import Error
from tilery._report import Report

__all__ = ["estimate", "jit"]


def jit(
    function: Callable[..., Any] | None = None,
    chip: ChipLike = DEFAULT_CHIP,
    target: str = "sim",
    *,
    strict: bool = False,
    static_argnums: int | Sequence[int] | None = None,
    static_argnames: str | Iterable[str] | None = None,
) -> Callable[..., Any]:
    """Like `jax.jit`, but the function runs on `chip`. Without a function, gives a decorator.

    `strict` makes a primitive that the chip lacks an error, rather than work for the host.
    """
    statics: dict[str, Any] = {"static_argnums": static_argnums, "static_argnames": static_argnames}
    if function is None:
        return functools.partial(jit, chip=chip, target=target, strict=strict, **statics)
    if not isinstance(strict, bool):
        raise Error(f"strict is True or False, not {strict!r}")
    _check(function)
    from tilery._jax.function import Function
    from tilery._jax.runtime import Runtime

    compiled = Function(function, Runtime.shared(Chip.load(chip), str(target)), strict, **statics)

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
) -> Report:
    """Times `function(*args, **kwargs)` on `chip` without computing any values.

    A `jax.ShapeDtypeStruct` does for any array. `args` may be a single argument.
    """
    _check(function)
    from tilery._jax.function import Function
    from tilery._jax.runtime import Runtime

    positional = tuple(args) if isinstance(args, tuple | list) else (args,)
    runtime = Runtime(Chip.load(chip), "sim", timing_only=True)
    return Function(function, runtime, strict=False).estimate(positional, kwargs or {})


def _check(function: object) -> None:
    if importlib.util.find_spec("jax") is None:
        raise Error("tilery.jax needs JAX, which is not installed; install Tilery's extra `jax`")
    if not callable(function):
        raise Error(f"expected a function, not {type(function).__name__}")
