"""Running a model eagerly on the meta device, for its shapes."""

from __future__ import annotations

import contextlib
import functools
import traceback
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from tilery._base.causes import location
from tilery._frontends.torch.aten.tensors import Layout
from tilery._native import Error


class _ForShapes(TorchFunctionMode):
    """Meta tensors have no values. Counts that are read from one are all in the first part."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if name == "tolist" and args[0].is_meta:
            return torch.zeros_like(args[0], device="cpu").tolist()
        if name == "split" and isinstance(args[1], list) and not any(args[1]):
            args = args[0], [len(args[0]), *args[1][1:]], *args[2:]
        if name == "_grouped_mm" and args[0].dtype != torch.bfloat16:  # all that meta takes
            narrow = (x.bfloat16() for x in args)
            return func(*narrow, **(kwargs or {})).to(args[0].dtype)
        if name == "nonzero" and args[0].is_meta:
            place = location([x for x in traceback.extract_stack() if x.name == "forward"])
            raise Error(f"its shapes depend on values, through nonzero{place}")
        return func(*args, **(kwargs or {}))


class PlainMode(TorchDispatchMode):
    """For eager code alone. PyTorch would otherwise turn Dynamo off and on around each operator."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False


def _key(values: Iterable[Any]) -> tuple[object, ...]:
    return tuple(
        [
            (x.dtype, x.shape, x.stride(), x.is_meta)
            if isinstance(x, torch.Tensor)
            else (_key(x) if isinstance(x, list | tuple) else (type(x), x))
            for x in values
        ]
    )


@functools.cache
def _makes_its_result(func: Any) -> bool:
    return not (func.is_view or func._schema.is_mutable)


class _Remembering(PlainMode):
    """PyTorch works out a result's layout in Python, slowly, and every layer asks for the same."""

    def __init__(self) -> None:
        super().__init__()
        self._layouts: dict[object, Layout] = {}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not _makes_its_result(func):
            return func(*args, **kwargs)
        key = func, _key(args), _key(kwargs.items())
        if known := self._layouts.get(key):
            return torch.empty_strided(known.shape, known.strides, dtype=known.dtype, device="meta")
        result = func(*args, **kwargs)
        if isinstance(result, torch.Tensor) and result.is_meta:
            self._layouts[key] = Layout.of(result)
        return result


@contextlib.contextmanager
def without_values() -> Iterator[None]:
    with torch.device("meta"), torch.no_grad(), _ForShapes(), _Remembering():
        yield
