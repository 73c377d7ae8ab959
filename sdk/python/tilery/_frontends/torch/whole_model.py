"""Compiling one whole call of a model, and knowing whether PyTorch left any of it eager."""

from __future__ import annotations

import contextlib
import functools
import inspect
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import fx
from torch._dynamo import exc
from torch.export import ExportedProgram
from torch.nn.modules.lazy import LazyModuleMixin
from torch.utils._pytree import keystr, tree_leaves_with_path, tree_map_only

from tilery._base import progress
from tilery._base.causes import cause_of
from tilery._frontends.common.launches import CallSum, record
from tilery._frontends.torch.aten.nodes import plain_path
from tilery._frontends.torch.capture.aot import AtenGraph, Runner, compile_aten
from tilery._frontends.torch.capture.exported import exported_call
from tilery._frontends.torch.capture.meta_literals import traced_meta_literals
from tilery._frontends.torch.eager.watcher import own_work
from tilery._frontends.torch.execution.estimator import Estimator, NeedsValuesError, UnknownValues
from tilery._frontends.torch.execution.executor import Executor
from tilery._frontends.torch.execution.runtime import Runtime
from tilery._frontends.torch.isolation import preserved, same_generators
from tilery._native import Error
from tilery._report.report import Report

Model = Callable[..., Any]

# By default Dynamo leaves recurrent layers eager, and any function that it has compiled 8 times.
_CAPTURE_ALL = {"allow_rnn": True, "recompile_limit": 4096, "accumulated_recompile_limit": 4096}


class CaptureError(Error):
    """The call is not one graph."""


class _Timed(BaseException):
    """Ends an estimate's call. It is no `Exception`, which PyTorch would wrap."""


def _call(model: Model, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    return model(*args, **kwargs)


def call_compiled(
    model: Model,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    build: Callable[[AtenGraph], Runner],
    whole: bool = True,
) -> Any:
    """Runs an inference through `build`. If it must be `whole` and is not, nothing runs."""

    def backend(module: fx.GraphModule, example_inputs: Sequence[Any]) -> Model:
        call = compile_aten(module, example_inputs, build)
        if whole:  # it is called once, and guards take a tenth of the time of tracing
            torch._guards.TracingContext.get().guards_context.dynamo_guards.inner.clear()
        return call

    # Dynamo caches by code object, and stops compiling one after eight versions. This one is new.
    entry = types.FunctionType(_call.__code__.replace(), dict(globals()))
    # Nor may what is compiled here count towards the limit of the caller's own `torch.compile`.
    compiled = torch.compile(  # type: ignore[call-overload]
        entry, backend=backend, fullgraph=whole, dynamic=False, isolate_recompiles=True
    )
    try:
        with (
            progress.shown(),
            torch.no_grad(),
            torch._dynamo.config.patch(_CAPTURE_ALL),
            traced_meta_literals(),
        ):
            progress.observe("capture")
            return compiled(model, args, kwargs)
    except (exc.Unsupported, exc.UserError) as error:
        raise CaptureError(f"PyTorch cannot capture the whole call: {cause_of(error)}") from error
    except exc.TorchDynamoException as error:
        raise Error(f"PyTorch cannot trace the model: {cause_of(error)}") from error
    except AssertionError as error:
        if not str(error).startswith("Guard failed"):
            raise
        raise Error(f"the program was exported for other inputs: {cause_of(error)}") from error


def _input_shapes(
    model: Model, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> list[tuple[str, Sequence[int]]]:
    """Names and shapes of a call's tensors, in the order of the signature."""
    named: Mapping[str, Any] = {"args": args, **kwargs}
    with contextlib.suppress(TypeError, ValueError):  # a built-in function may have no signature
        function = model.forward if isinstance(model, torch.nn.Module) else model
        named = inspect.signature(function).bind(*args, **kwargs).arguments
    return [
        (plain_path(name + keystr(path)), x.shape)
        for name, tree in named.items()
        for path, x in tree_leaves_with_path(tree)
        if isinstance(x, torch.Tensor) and not isinstance(x, torch.nn.Parameter)
    ]


def _time_whole(
    model: Model,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    build: Callable[[AtenGraph], Runner],
) -> None:
    """Dynamo runs the graph first, and only then makes the call's changes. This stops between."""

    def build_last(graph: AtenGraph) -> Runner:
        runner = build(graph)

        def stop_after(arguments: Sequence[Any]) -> Sequence[Any]:
            runner(arguments)
            raise _Timed

        return stop_after

    # Tracing itself gives a lazy module its parameters.
    is_lazy = any(
        isinstance(module, LazyModuleMixin)
        for module in (model.modules() if isinstance(model, torch.nn.Module) else ())
    )
    with preserved(model) if is_lazy else contextlib.nullcontext(), contextlib.suppress(_Timed):
        call_compiled(model, args, kwargs, build_last)


def run_call(
    model: Model,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    runtime: Runtime,
    strict: bool = False,
) -> tuple[Any, Report]:
    """The result, and a report that is marked incomplete if any work may have gone unseen.

    An `Estimator`'s call changes nothing, and its result means nothing.
    """
    build = functools.partial(Executor, runtime=runtime, strict=strict)
    result, gaps = None, []
    with CallSum(runtime.native.empty_report()) as run:
        try:
            try:
                if runtime.timing_only:
                    _time_whole(model, args, kwargs, build)
                else:
                    result = call_compiled(model, args, kwargs, build)
            except CaptureError as error:
                if strict:
                    raise
                gaps.append(f"{error}. What it left eager is not counted.")
                # The eager parts really run, on the zeros of the others.
                with contextlib.ExitStack() as stack:
                    if isinstance(runtime, Estimator):
                        stack.enter_context(preserved(model, args, kwargs))
                        stack.enter_context(UnknownValues(runtime))
                    result = call_compiled(model, args, kwargs, build, whole=False)
        except NeedsValuesError as error:
            gaps.append(f"The estimate stops early: {error}.")
        except RuntimeError as error:
            if not (runtime.timing_only and "meta tensor" in str(error)):
                raise
            gaps.append(f"The estimate stops early: {cause_of(error)}.")
    report = run.report
    # Each graph of a broken call has counted a batch, and none need have seen the first input.
    used = [(x.name, x.shape) for x in report.workload.inputs or ()]
    report.count_samples(_input_shapes(model, args, kwargs) or used)
    report.workload.batch = report.samples
    for gap in gaps:
        report.mark_incomplete(gap)
        missing = runtime.native.empty_report()  # for a profile around this call
        missing.mark_incomplete(gap)
        record(missing)
    return result, Report(report)


def plain_call(
    model: Model | ExportedProgram, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[Model, Sequence[Any], Mapping[str, Any]]:
    """The call of `model`, or of what torch.compile or torch.export has wrapped in it."""
    if isinstance(model, ExportedProgram):
        return exported_call(model, args, kwargs)
    model = getattr(model, "_orig_mod", model)
    if not callable(model):
        kind = type(model).__name__
        raise Error(f"a model is a module, a function or an exported program, not {kind}")
    return model, args, kwargs


def estimate_call(
    model: Model | ExportedProgram,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    runtime: Estimator,
) -> Report:
    """`runtime` is a new one."""
    model, args, kwargs = plain_call(model, args, kwargs)
    weight = next(model.parameters(), None) if isinstance(model, torch.nn.Module) else None
    if weight is not None:  # PyTorch refuses to mix meta tensors with others
        beside = functools.partial(runtime.moved, device=weight.device)
        args, kwargs = tree_map_only(torch.Tensor, beside, (args, kwargs))
    with own_work(), same_generators():
        report = run_call(model, args, kwargs, runtime)[1]
    runtime.native.check_mappings_used()
    return report
