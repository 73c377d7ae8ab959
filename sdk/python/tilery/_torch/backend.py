"""`torch.compile(model, backend="tilery")`, found through the package's entry point."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from torch import fx

from tilery._chip import DEFAULT_CHIP, Chip
from tilery._native import Error
from tilery._torch.capture import compile_aten
from tilery._torch.executor import Executor
from tilery._torch.runtime import Runtime

_DEFAULTS: Mapping[str, Any] = {"chip": DEFAULT_CHIP, "target": "sim", "strict": False}


def _parse(options: Mapping[str, Any]) -> tuple[Runtime, bool]:
    for name in options:
        if name not in _DEFAULTS:
            raise Error(f"unknown option {name!r}; the options are {', '.join(_DEFAULTS)}")
    chosen = {**_DEFAULTS, **options}
    if not isinstance(chosen["strict"], bool):
        raise Error(f"strict is True or False, not {chosen['strict']!r}")
    return Runtime.shared(Chip.load(chosen["chip"]), str(chosen["target"])), chosen["strict"]


def backend(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    **others: Any,
) -> Callable[..., Any]:
    try:
        runtime, strict = _parse({**others, **(options or {})})
    except Error as error:
        message = str(error)

        def refuse(*arguments: object) -> NoReturn:
            """Raised from the call, an error reaches the user without Dynamo's wrapping."""
            raise Error(message)

        return refuse
    return compile_aten(module, example_inputs, lambda graph: Executor(graph, runtime, strict))
