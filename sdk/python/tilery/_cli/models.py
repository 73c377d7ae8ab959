"""The commands that take a MODEL: run, estimate, verify and export."""

from __future__ import annotations

import argparse
import contextlib
import json
import logging
import os
from collections.abc import Iterator

import torch

from tilery import _native, _progress
from tilery._chip import Chip
from tilery._cli import check, prices
from tilery._cli.drafts import drafted
from tilery._models.load import load
from tilery._models.workload import Workload
from tilery._native import Error
from tilery._report import Report, describe_workload
from tilery._torch.comparing import verify_call
from tilery._torch.export import export_call
from tilery._torch.recording import RecordingRuntime
from tilery._torch.runtime import Runtime
from tilery._torch.whole_model import estimate_call, first_line, run_call


@contextlib.contextmanager
def plain_errors() -> Iterator[None]:
    """PyTorch logs tracebacks of errors that it goes on to raise. One line of each is enough."""
    logging.disable(logging.ERROR)
    try:
        with _failing_as("failed"):
            yield
    finally:
        logging.disable(logging.NOTSET)


@contextlib.contextmanager
def _failing_as(what: str) -> Iterator[None]:
    """Models and their libraries can raise anything."""
    try:
        yield
    except Error:
        raise
    except SystemExit as error:
        raise Error(f"{what}: its code called sys.exit({error.code!r})") from error
    except Exception as error:
        raise Error(f"{what}: {type(error).__name__}: {first_line(error)}") from error


def _check_fits(name: str, needed: int, available: int, where: str) -> None:
    if needed > available:
        raise Error(
            f"{name} does not fit {where}: its weights and inputs alone need {needed:,} bytes "
            f"({needed / 2**30:.2f} GiB), and {available:,} ({available / 2**30:.2f} GiB) "
            "are available"
        )


def _workload(arguments: argparse.Namespace, chip: Chip | None, with_values: bool) -> Workload:
    def set_inputs(workload: Workload) -> None:
        for flag in arguments.input:
            workload.set_input(flag.name, flag.shape, flag.dtype and getattr(torch, flag.dtype))

    def check_size(on_meta: Workload) -> None:
        on_meta.name_inputs()
        with torch.device("meta"):
            set_inputs(on_meta)
        needed = sum(x.nbytes for x in [*on_meta.parameters(), *on_meta.inputs()])
        if chip is not None:
            count = arguments.num_chips
            capacity = count * int(chip.to_dict()["dram"]["capacity"])
            chips = chip.name if count == 1 else f"{count} {chip.name} chips"
            _check_fits(arguments.model, needed, capacity, f"the DRAM of {chips}")
        if with_values:
            memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
            where = "this computer's memory (`tilery estimate` needs no weights)"
            _check_fits(arguments.model, needed, memory, where)

    dtype = arguments.dtype and getattr(torch, arguments.dtype)
    with _failing_as(f"cannot load {arguments.model}"):
        int8 = arguments.weight_dtype == "int8"
        workload = load(arguments.model, arguments.batch, dtype, check_size, with_values, int8)
        on_meta = any(x.is_meta for x in workload.parameters())
        with torch.device("meta" if on_meta else "cpu"):
            set_inputs(workload)
    return workload


def _eager_outputs(workload: Workload) -> list[torch.Tensor]:
    """Leaves the inputs, the model's tensors and the seed as the compiled run should find them."""
    state = [(x, x.clone()) for x in [*workload.inputs(), *workload.state()]]
    _progress.observe("run eager PyTorch")
    with torch.no_grad(), torch.random.fork_rng():
        with _failing_as("the model fails in eager PyTorch"):
            result = workload.model(*workload.args, **workload.kwargs)
        outputs = [output.clone() for output in check.tensors_in(result)]
        for tensor, before in state:
            if not torch.equal(tensor, before):
                tensor.copy_(before)
    if not outputs:
        raise Error("the model returns no tensor to check")
    return outputs


def _printed(report: Report, arguments: argparse.Namespace) -> str:
    describe_workload(report._native, model=arguments.model)
    return prices.printed(report, arguments)


def run(arguments: argparse.Namespace, chip: Chip) -> tuple[str, int]:
    workload = _workload(arguments, None if arguments.target == "cpu" else chip, with_values=True)
    expected = _eager_outputs(workload)
    runtime = Runtime(chip, arguments.target, settings=arguments.settings)
    result, report = run_call(
        workload.model, workload.args, workload.kwargs, runtime, arguments.strict
    )
    runtime.device.check_mappings_used()
    error = check.largest_error(check.tensors_in(result), expected)
    tolerance = check.tolerance([*workload.parameters(), *workload.inputs(), *expected])
    report._native.set_check("eager PyTorch", error, tolerance)
    report._native.notes = [*report._native.notes, *check.caveats(expected)]
    return _printed(report, arguments), 0 if error <= tolerance else 1


def estimate(arguments: argparse.Namespace, chip: Chip) -> tuple[str, int]:
    runtime = RecordingRuntime(chip, arguments.settings)
    workload = _workload(arguments, chip, with_values=False)
    report = estimate_call(workload.model, workload.args, workload.kwargs, runtime)
    if arguments.save_mappings is not None:
        _native.write_file(str(arguments.save_mappings), runtime.mappings(), "mappings file")
    if arguments.explain is None:
        return _printed(report, arguments), 0
    explanation = runtime.explain(arguments.explain)
    return explanation.to_json() if arguments.json else explanation.to_text().rstrip("\n"), 0


def verify(arguments: argparse.Namespace, chip: Chip) -> tuple[str, int]:
    workload = _workload(arguments, chip, with_values=True)
    comparison = verify_call(
        workload.model,
        workload.args,
        workload.kwargs,
        chip,
        arguments.kernel,
        arguments.waves,
        arguments.settings,
    )
    describe_workload(comparison._report, model=arguments.model)
    text = json.dumps(comparison.to_dict(), indent=2) if arguments.json else str(comparison)
    return text, 0 if comparison.identical else 1


def export(arguments: argparse.Namespace) -> str:
    workload = _workload(arguments, None, with_values=True)
    _eager_outputs(workload)  # for a plain message, should the inputs not suit the model
    with _failing_as(f"cannot export to {arguments.output}"), drafted(arguments.output) as draft:
        export_call(workload.model, workload.args, workload.kwargs, draft)
    return f"Wrote model.graph and weights, inputs and outputs.safetensors to {arguments.output}"
