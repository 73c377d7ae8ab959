"""Telling, from inside a back end, that a graph is not the whole of the compiled call."""

from __future__ import annotations

import inspect
import itertools
import os
import traceback
from collections.abc import Iterable
from dataclasses import dataclass
from types import CodeType

import torch
from torch import fx
from torch._dynamo.output_graph import GraphCompileReason
from torch._dynamo.resume_execution import TORCH_DYNAMO_RESUME_IN_PREFIX
from torch._dynamo.utils import graph_break_reasons

_BROKEN = "PyTorch cannot capture the whole call"
# These files pass a call on, and compute nothing themselves.
_PLUMBING = tuple(
    os.path.join(os.path.dirname(torch.__file__), path)
    for path in (
        "_dynamo/",
        "amp/autocast_mode.py",
        "fx/graph_module.py",
        "nn/modules/module.py",
        "optim/lr_scheduler.py",
        "optim/optimizer.py",
        "utils/_contextlib.py",
    )
)


@dataclass(frozen=True)
class Origin:
    """The function that a graph came from."""

    code: CodeType
    broken: str | None  # why the graph is only part of that function, if it is

    @staticmethod
    def of(module: fx.GraphModule) -> Origin:
        """Only while Dynamo is compiling `module`."""
        code = torch._guards.TracingContext.get().traced_code[0]
        reason = module.compile_subgraph_reason
        if isinstance(reason, GraphCompileReason) and reason.graph_break:
            return Origin(code, _explain(reason))
        if code.co_name.startswith(TORCH_DYNAMO_RESUME_IN_PREFIX):
            return Origin(code, _explain_resuming(code))
        return Origin(code, None)

    def graph_break(self) -> str | None:
        """What left part of the present call eager, if anything did. Only while the graph runs."""
        if self.broken:
            return self.broken
        # At an LSTM or a break in a loop, Dynamo leaves a function eager but compiles its callees.
        stack = (frame.f_code for frame, _ in traceback.walk_stack(inspect.currentframe()))
        callers = itertools.dropwhile(lambda code: _place(code) != _place(self.code), stack)
        eager = _first_eager(itertools.islice(callers, 1, None))
        if eager is None:
            return None
        where = f"{eager.co_qualname} in {os.path.basename(eager.co_filename)}"
        return f"{_BROKEN}: it gave up on {where} (fullgraph=True says why)"


def _place(code: CodeType) -> tuple[str, str]:
    """What Dynamo's rewritten code has in common with the original."""
    return code.co_filename, code.co_name


def _first_eager(callers: Iterable[CodeType]) -> CodeType | None:
    """The outermost of the callers, inside `torch.compile`'s wrapper, that can do work."""
    found = None
    for code in callers:
        if not code.co_filename.startswith(_PLUMBING):
            found = code
        elif code.co_name == "compile_wrapper":
            return found
    return None


def _explain(reason: GraphCompileReason) -> str:
    cause = reason.reason.strip().partition("\n")[0].rstrip(".")
    places = [f" ({os.path.basename(at.filename)}:{at.lineno})" for at in reason.user_stack[-1:]]
    return f"{_BROKEN}: {cause}{''.join(places)}"


def _explain_resuming(code: CodeType) -> str:
    """Dynamo names the rest of a function after the line of the break."""
    line = code.co_name.rpartition("_")[2]
    for reason in reversed(graph_break_reasons):
        if any(
            (at.filename, str(at.lineno)) == (code.co_filename, line) for at in reason.user_stack
        ):
            return _explain(reason)
    return f"{_BROKEN}: a graph break ({os.path.basename(code.co_filename)}:{line})"
