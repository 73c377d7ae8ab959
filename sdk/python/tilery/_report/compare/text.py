"""A comparison for people. Its wording may change."""

from __future__ import annotations

from collections.abc import Sequence

from tilery._native import module_label
from tilery._report import facts
from tilery._report.compare.changes import TOTALS
from tilery._report.facts import Facts
from tilery._report.formatting import amount, columns, counted, printable

_LISTED_KERNELS = 20
_EXPLAINED_KERNELS = 5
_SIDES = ("a", "b")


def to_text(changes: Facts) -> str:
    """Plain text, with no markup and no control character but the ends of lines."""
    heading = []
    for side, name in zip(_SIDES, changes["names"], strict=True):
        heading.append(f"{side.upper()} is {name}")
        heading += [f"  {warning}" for warning in changes["warnings"][side]]
    sections = [heading, _differences(changes["differences"]), _totals("Totals", changes)]
    if "kernels" in changes:
        sections += [_bounds("Time", changes), _kernels("Kernels", changes)]
    for name in ("prefill", "decode"):
        if phase := changes.get(name):
            sections.append(_totals(f"Totals of {name}", phase))
            sections.append(_bounds(f"Time of {name}", phase))
            sections.append(_kernels(f"Kernels of {name}", phase))
    return "\n\n".join("\n".join(map(printable, lines)) for lines in sections if lines)


def _signed(value: float | None, unit: str) -> str:
    return ("+" if value and value > 0 else "") + amount(value, unit) if value != 0 else "same"


def _factor(ratio: float | None) -> str:
    if ratio is None or ratio == 1:
        return ""
    return f"{ratio - 1:+.1%}" if 0.1 <= ratio < 2 else f"x{ratio:.3g}"


def _figures(label: str, figure: Facts, unit: str) -> list[str]:
    ends = [amount(figure[side], unit) for side in _SIDES]
    return [label, *ends, _signed(figure["change"], unit), _factor(figure["ratio"])]


def _differences(groups: Facts) -> list[str]:
    rows = []
    for group, keys in groups.items():
        sides = [{k: v[side] for k, v in keys.items() if v[side] is not None} for side in _SIDES]
        if group == "chip":
            sides = [facts.chip_texts(side) for side in sides]
        rows += [[group, key, *(facts.text(side.get(key, "-")) for side in sides)] for key in keys]
    if not rows:
        return ["Their chips, options and workloads do not differ."]
    return ["What differs", *columns([["", "", "A", "B"], *rows], "<<<<")]


def _totals(title: str, changes: Facts) -> list[str]:
    rows = [_figures(TOTALS[k][0], total, TOTALS[k][1]) for k, total in changes["totals"].items()]
    return [title, *columns([["", "A", "B", "change", ""], *rows], "<>>>>")] if rows else []


def _bounds(title: str, changes: Facts) -> list[str]:
    rows = [_figures(bound, seconds, "s") for bound, seconds in changes["bounds"].items()]
    table = columns([["", "A", "B", "change", ""], *rows], "<>>>>")
    return [f"{title}, by what bounds it", *table] if rows else []


def _either(kernel: Facts, key: str) -> str:
    return " -> ".join(dict.fromkeys(kernel[side][key] for side in _SIDES if kernel[side]))


def _mapping(kernel: Facts) -> str:
    a, b = kernel["a"], kernel["b"]
    if not (a and b):
        return f"only in {'A' if a else 'B'}"
    return "same" if a["mapping"] == b["mapping"] else "changed"


def _remarks(kernel: Facts) -> list[str]:
    a, b = kernel["a"], kernel["b"]
    if not (a and b):
        return []
    remarks = [
        f"{key.replace('_', ' ')} {a[key] or '-'} -> {b[key] or '-'}"
        for key in ("matrix_type", "cores", "launches")
        if a[key] != b[key]
    ]
    for label, key, unit in [("work", "flops", "FLOP"), ("DRAM", "dram_bytes", "B")]:
        if amount(a[key], unit) != amount(b[key], unit):
            remarks.append(f"{label} {amount(a[key], unit)} -> {amount(b[key], unit)}")
    lines = ["; ".join(remarks)] if remarks else []
    if a["mapping"] != b["mapping"]:
        lines += [f"A: {a['mapping']}", f"B: {b['mapping']}"]
    return lines


def _has_changed(kernel: Facts) -> bool:
    a, b = kernel["a"], kernel["b"]
    return not (a and b) or any(a[key] != b[key] for key in a if key != "name")


def _kernels(title: str, changes: Facts) -> list[str]:
    kernels = changes["kernels"]
    changed = list(filter(_has_changed, kernels))
    if not changed:
        return [f"{title}: none of {len(kernels):,} changed."] if kernels else []
    listed, rest = changed[:_LISTED_KERNELS], changed[_LISTED_KERNELS:]
    rows = [["change", "A", "B", "bound by", "mapping", "module", "kernel"]]
    for kernel in listed:
        times = [amount(kernel[side] and kernel[side]["seconds"], "s") for side in _SIDES]
        how = [_either(kernel, "bound"), _mapping(kernel)]
        names = [module_label(kernel["source"]), _either(kernel, "name")]
        rows.append([_signed(kernel["change"]["seconds"], "s"), *times, *how, *names])

    def sum_of(some: Sequence[Facts], words: str) -> list[str]:
        return [_signed(sum(k["change"]["seconds"] for k in some), "s"), "", "", words, "", "", ""]

    rows += [sum_of(rest, f"in {len(rest):,} more")] if rest else []
    table = columns([*rows, sum_of(kernels, "in all")], ">>><<<<")
    summary = f"{len(changed):,} of {counted(len(kernels), 'kernel')} changed"
    for side, other in (_SIDES, _SIDES[::-1]):
        if alone := sum(kernel[other] is None for kernel in kernels):
            summary += f", {alone:,} only in {side.upper()}"
    lines = [f"{title}, the largest change of time first ({summary})", *table]
    for kernel in listed[:_EXPLAINED_KERNELS]:
        if remarks := _remarks(kernel):
            lines += ["", f"  {_either(kernel, 'name')} of {module_label(kernel['source'])}"]
            lines += [f"    {remark}" for remark in remarks]
    return lines
