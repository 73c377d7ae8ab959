"""`torch.tensor(data, device="meta")` in a traced function, as transformers' caches have it.

PyTorch makes that tensor behind the tracer's back, and then fails on it.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch._dynamo.variables import TorchInGraphFunctionVariable


@contextlib.contextmanager
def traced_meta_literals() -> Iterator[None]:
    """Dynamo traces such a tensor as one that is made on the CPU, and then moved."""
    handlers = TorchInGraphFunctionVariable._get_handlers()
    usual = handlers[torch.tensor]

    def handle(function: Any, tracer: Any, *args: Any, **kwargs: Any) -> Any:
        device = kwargs.get("device")
        if (
            device is not None
            and device.is_python_constant()
            and str(device.as_python_constant()) == "meta"
        ):
            del kwargs["device"]
            made = function.call_function(tracer, args, kwargs)
            return made.call_method(tracer, "to", [device], {})
        return usual(function, tracer, *args, **kwargs)

    handlers[torch.tensor] = handle
    try:
        yield
    finally:
        handlers[torch.tensor] = usual
