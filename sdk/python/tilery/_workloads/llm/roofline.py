"""A phase beside its roofline, and the work that it needed beside the work that the chip did."""

from __future__ import annotations

from typing import Any

from tilery._report.facts import Facts, shared_sram_bandwidth, working_chips


def roofline(report: Facts) -> dict[str, Any]:
    """docs/llm.md has the keys."""
    chip, chips = report["chip"], working_chips(report)
    fastest = max(chip["peak_flops"].values())
    matrix, executed = 0.0, 0
    for kernel in report["kernels"]:
        on_arrays = kernel["matrix_type"] is not None
        matrix += kernel["flops"] / (
            chip["peak_flops"][kernel["matrix_type"]] if on_arrays else fastest
        )
        executed += 2 * kernel["counters"]["matrix_macs"] if on_arrays else kernel["flops"]
    needed = off_chip = report["tensor_bytes"]
    if report.get("sram_weight_bytes") or not chip["dram_bandwidth"]:
        off_chip = min(needed, report["dram_bytes"])
    times = {
        "dram": off_chip and off_chip / chip["dram_bandwidth"],
        "shared_sram": needed - off_chip and (needed - off_chip) / shared_sram_bandwidth(chip),
        "matrix": matrix,
    }
    bound = max(times, key=times.__getitem__)
    return {
        "useful_flops": report["flops"],
        "executed_flops": executed,
        "useful_bytes": report["tensor_bytes"],
        "executed_bytes": report["dram_bytes"],
        "bound": bound,
        "roofline_seconds": times[bound] / chips,
        "seconds": report["end_to_end_seconds"],
    }
