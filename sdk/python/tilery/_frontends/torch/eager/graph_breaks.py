"""Telling, from inside a back end, that a graph is not the whole of the compiled call."""

from __future__ import annotations

import inspect
import itertools
import os
import traceback
from collections.abc import Iterable
from dataclasses import dataclass, field
from traceback import FrameSummary
from types import CodeType

import torch
from torch import fx
from torch._dynamo.output_graph import GraphCompileReason
from torch._dynamo.resume_execution import TORCH_DYNAMO_RESUME_IN_PREFIX
from torch._dynamo.utils import get_compilation_metrics, graph_break_reasons

from tilery._base.causes import dynamo_cause, location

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
    # Why each caller is eager. Dynamo remembers only its latest compilations.
    _skipped: dict[CodeType, str] = field(default_factory=dict, compare=False)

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
        if eager not in self._skipped:
            self._skipped[eager] = _explain_skipping(eager)
        return self._skipped[eager]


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
    return f"{_BROKEN}: {dynamo_cause(reason.reason, reason.user_stack)}"


def _explain_skipping(code: CodeType) -> str:
    gave_up, start = f"it gave up on {code.co_qualname}", (code.co_filename, code.co_firstlineno)
    for tried in reversed(get_compilation_metrics()):
        if (tried.co_filename, tried.co_firstlineno) == start and tried.fail_reason:
            stack = [FrameSummary(*start, code.co_name)]
            if (file := tried.fail_user_frame_filename) is not None:
                failed = FrameSummary(file, tried.fail_user_frame_lineno, code.co_name)
                stack = [failed] if file == code.co_filename else [*stack, failed]
            return f"{_BROKEN}: {gave_up}: {dynamo_cause(tried.fail_reason, stack)}"
    return f"{_BROKEN}: {gave_up}{location([FrameSummary(*start, code.co_name)])}"


def _explain_resuming(code: CodeType) -> str:
    """Dynamo names the rest of a function after the line of the break."""
    line = code.co_name.rpartition("_")[2]
    for reason in reversed(graph_break_reasons):
        if any(
            (at.filename, str(at.lineno)) == (code.co_filename, line) for at in reason.user_stack
        ):
            return _explain(reason)
    return f"{_BROKEN}: a graph break ({os.path.basename(code.co_filename)}:{line})"
