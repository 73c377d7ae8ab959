"""Telling, from inside an eager operator, that `torch.compile` was asked to capture it."""

from __future__ import annotations

import inspect
import os
from types import CodeType

import torch
from torch._dynamo.eval_frame import _debug_get_cache_entry_list

from tilery._frontends.torch.eager.graph_breaks import _first_eager

_FRONT_END = os.path.dirname(os.path.dirname(__file__))
_DISPATCH = os.path.join(os.path.dirname(torch.__file__), "_compile.py")


def is_compile_wrapper(code: CodeType) -> bool:
    return code.co_name == "compile_wrapper" and "_dynamo" in code.co_filename


def why_left_eager() -> str:
    """The function and the remedy. It is empty outside `torch.compile`'s wrapper."""
    callers = []
    frame = inspect.currentframe()
    while frame is not None:
        callers.append(code := frame.f_code)
        if is_compile_wrapper(code):
            return _explain(
                [c for c in callers if not c.co_filename.startswith((_FRONT_END, _DISPATCH))]
            )
        frame = frame.f_back
    return ""


def _explain(callers: list[CodeType]) -> str:
    code = _first_eager(callers)
    where = f"{code.co_qualname} in {os.path.basename(code.co_filename)}" if code else "a function"
    is_recurrent = any(c.co_filename == torch.nn.modules.rnn.__file__ for c in callers)
    if is_recurrent and not torch._dynamo.config.allow_rnn:
        remedy = "set torch._dynamo.config.allow_rnn = True before the first call"
        return f"PyTorch left the recurrent layer of {where} eager: {remedy}."
    limit = torch._dynamo.config.recompile_limit
    if any(len(_debug_get_cache_entry_list(c)) >= limit for c in callers):
        return (
            f"PyTorch reached its recompile limit for {where}: make what changes a tensor, as in "
            "lr=torch.tensor(0.1), or raise torch._dynamo.config.recompile_limit."
        )
    return (
        f'PyTorch left this part of {where} eager: with backend="tilery", fullgraph=True says why.'
    )
