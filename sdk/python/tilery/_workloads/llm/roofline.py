"""A phase beside its roofline, and the work that it needed beside the work that the chip did."""

from __future__ import annotations

from typing import Any

from tilery._report.facts import Facts, working_chips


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
    memory = report["tensor_bytes"] / chip["dram_bandwidth"]
    return {
        "useful_flops": report["flops"],
        "executed_flops": executed,
        "useful_bytes": report["tensor_bytes"],
        "executed_bytes": report["dram_bytes"],
        "bound": "matrix" if matrix > memory else "dram",
        "roofline_seconds": max(matrix, memory) / chips,
        "seconds": report["end_to_end_seconds"],
    }
