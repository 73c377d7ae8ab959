"""From a workload spec to a model and inputs, with a plain message for whatever goes wrong."""

from __future__ import annotations

import os
from collections.abc import Callable

import torch

from tilery._base.causes import failing_as
from tilery._base.chip import Chip
from tilery._native import Error
from tilery._workloads.capacity import check_fits, check_fits_chips
from tilery._workloads.models.kv_rounding import round_keys_and_values
from tilery._workloads.models.load import load
from tilery._workloads.models.workload import Workload
from tilery._workloads.quantise.model import quantise
from tilery._workloads.spec import ModelSpec


def prepare(
    spec: ModelSpec,
    with_values: bool,
    chip: Chip | None = None,
    num_chips: int = 1,
    before_rounding: Callable[[Workload], None] = lambda _: None,
) -> Workload:
    """A named model that cannot fit the chips is refused before its weights are made.

    `before_rounding` sees the workload before the flags or its checkpoint make anything narrow.
    """
    narrowed: list[Workload] = []

    def narrow(workload: Workload) -> None:
        narrowed.append(workload)
        kv_dtype = spec.kv_dtype
        if isinstance(workload.model, torch.nn.Module):
            outcome = quantise(workload.model, spec.narrow, workload.quantisation, workload.stored)
            workload.caveats += outcome.notes
            kv_dtype = outcome.types.kv_dtype
        elif spec.weight_dtype or spec.activation_dtype:
            raise Error("the model is no module, so it has no parameters to quantise")
        if kv_dtype:
            round_keys_and_values(workload, kv_dtype)
        workload.stored = None

    def set_inputs(workload: Workload) -> None:
        for given in spec.inputs:
            workload.set_input(given.name, given.shape, _torch_type(given.dtype))

    def check_size(on_meta: Workload) -> None:
        on_meta.name_inputs()
        with torch.device("meta"):
            set_inputs(on_meta)
        wide = _bytes(on_meta)
        narrow(on_meta)
        on_meta.least_bytes = _bytes(on_meta)
        if chip is not None:
            check_fits_chips(spec.model, on_meta.least_bytes, chip, num_chips)
        if with_values:
            memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
            where = "this computer's memory (`tilery estimate` needs no weights)"
            check_fits(spec.model, wide, memory, where)

    with failing_as(f"cannot load {spec.model}"):
        workload = load(spec.model, spec.batch, _torch_type(spec.dtype), check_size, with_values)
        on_meta = any(x.is_meta for x in workload.parameters())
        with torch.device("meta" if on_meta else "cpu"):
            set_inputs(workload)
    if not any(x is workload for x in narrowed):
        before_rounding(workload)
        with failing_as(f"cannot quantise {spec.model}"):
            narrow(workload)
    return workload


def _bytes(workload: Workload) -> int:
    return sum(x.nbytes for x in [*workload.parameters(), *workload.inputs()])


def _torch_type(name: str | None) -> torch.dtype | None:
    return getattr(torch, name) if name else None
