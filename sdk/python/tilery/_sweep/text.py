"""A sweep for people. Its wording may change."""

from __future__ import annotations

import collections
from pathlib import Path

from tilery._report.facts import Facts, asked
from tilery._report.formatting import amount, columns, counted, printable
from tilery._sweep import store
from tilery._sweep.goals import Constraint

_LISTED_CHIPS = 20
_LISTED_BEHIND = 5
_LISTED_FAILURES = 5
_LISTED_VALUES = 8
_USUAL_FIGURES = ("latency", "price", "area", "watts")


def to_text(sweep: Facts, folder: Path, ran: int | None) -> str:
    """`ran` is how many points were not in the folder already."""
    ranked = sorted((x for x in sweep["chips"] if x["rank"]), key=lambda chip: chip["rank"])
    sections = [
        _heading(sweep, ran),
        _best(sweep, ranked[0]) if ranked else _none_ranked(sweep),
        _ranking(sweep, ranked),
        _left_out(sweep),
        _effects(sweep),
        _files(folder, has_best=bool(ranked)) if ran is not None else [],
    ]
    return "\n\n".join("\n".join(map(printable, lines)) for lines in sections if lines)


def _figure(sweep: Facts, chip: Facts, name: str) -> str:
    return amount(chip["figures"].get(name), sweep["figures"][name]["unit"])


def _shown_figures(sweep: Facts) -> list[str]:
    return [x for x in dict.fromkeys([*asked(sweep), *_USUAL_FIGURES]) if x in sweep["figures"]]


def _heading(sweep: Facts, ran: int | None) -> list[str]:
    workloads, total = sweep["workloads"], sum(x["weight"] for x in sweep["workloads"])
    mix = [f"{x['name']} ({x['weight'] / total:.0%})" for x in workloads]
    statuses = collections.Counter(point["status"] for point in sweep["points"])
    statuses["pending"] = sweep["planned"] - sweep["finished"]
    counts = ", ".join(f"{count:,} {status}" for status, count in statuses.most_common() if count)
    kept = sweep["finished"] - (ran or 0)
    base = f" around {sweep['base']}" if sweep["base"] else ""
    rows = [
        ["workloads", ", ".join(mix) if len(mix) > 1 else workloads[0]["name"]],
        ["chips", f"{len(sweep['chips']):,}{base}; search: {sweep['search']}"],
        ["programs", "compiled for each chip" if sweep["remap"] else "the same on every chip"],
        ["points", counts + (f"; {ran:,} ran now" if ran is not None and kept else "")],
        ["objectives", ", then ".join(sweep["objectives"])],
    ]
    if sweep["constraints"]:
        rows.append(["constraints", "; ".join(str(Constraint(**x)) for x in sweep["constraints"])])
    unfinished = ": UNFINISHED" if statuses["pending"] else ""
    return [f"Sweep {sweep['name']}{unfinished}", *(f"  {a:12} {b}" for a, b in rows)]


def _best(sweep: Facts, chip: Facts) -> list[str]:
    rows = [[name, value, ""] for name, value in chip["values"].items()]
    for name in _shown_figures(sweep):
        ends = [
            amount(x, sweep["figures"][name]["unit"]) for x in chip["range"].get(name, {}).values()
        ]
        rows.append([name, _figure(sweep, chip, name), f"({' to '.join(ends)})" if ends else ""])
    bounds = [f"{bound} {share:.0%}" for bound, share in chip["bounds"].items() if share >= 0.01]
    remarks = [f"Its time is bound by {', '.join(bounds)}."]
    if chip["range"]:
        remarks.append("The ranges come from the cost assumptions, which the chips share.")
    if chip["extrapolated"]:
        remarks.append(f"It is extrapolated: {', '.join(chip['extrapolated'])}.")
    return [
        f"Best in {sweep['objectives'][0]}: chip {chip['number']}",
        *columns(rows, "<<<"),
        *(f"  {remark}" for remark in remarks + chip["notes"]),
    ]


def _none_ranked(sweep: Facts) -> list[str]:
    excluded = [chip for chip in sweep["chips"] if chip["status"] == "excluded"]
    if not excluded:
        return ["No chip ran every workload whole."]
    nearest = min(excluded, key=lambda chip: chip["excess"])
    return [
        f"No chip meets the constraints. The nearest is chip {nearest['number']}",
        *columns([[name, value] for name, value in nearest["values"].items()], "<<"),
        *(f"  {reason}" for reason in nearest["reasons"]),
    ]


def _ranking(sweep: Facts, ranked: list[Facts]) -> list[str]:
    if len(ranked) < 2:
        return []
    front = sum(chip["on_front"] for chip in ranked)
    listed = ranked[: min(front + _LISTED_BEHIND, _LISTED_CHIPS)]
    if front > _LISTED_CHIPS:  # from end to end
        step = (front - 1) / (_LISTED_CHIPS - 1)
        listed = [ranked[round(number * step)] for number in range(_LISTED_CHIPS)]
    names, axes = _shown_figures(sweep), sweep["axes"]
    rows = [["rank", "chip", *map(_short, axes), *names, "bound"]]
    for chip in listed:
        marks = ("*" if chip["on_front"] else " ") + ("~" if chip["extrapolated"] else " ")
        row = [f"{chip['rank']}{marks}", str(chip["number"]), *chip["values"].values()]
        bound = next(iter(chip["bounds"]), "-")
        rows.append([*row, *(_figure(sweep, chip, name) for name in names), bound])
    legend = f"  * on the Pareto front, which has {counted(front, 'chip')}."
    if any(chip["extrapolated"] for chip in listed):
        legend += " ~ extrapolated: larger than any chip checked against the RTL."
    shown = "" if len(listed) == len(ranked) else f", {len(listed)} of {len(ranked):,}"
    return [f"Ranking{shown}", *columns(rows, ">" * (len(rows[0]) - 1) + "<"), legend]


def _short(axis: Facts) -> str:
    """Its first key, without "core." if that leaves it clear."""
    key = axis["keys"][0]
    return key.removeprefix("core.") if key.count(".") > 1 else key


def _left_out(sweep: Facts) -> list[str]:
    chips = sweep["chips"]
    broken = collections.Counter(rule for chip in chips for rule in chip["broken"])
    lines = [f"  {counted(n, 'chip')} excluded by {rule}" for rule, n in broken.most_common()]
    failed = [chip for chip in chips if chip["status"] not in ("ok", "excluded", "pending")]
    # One of each kind first, so that no kind goes unseen.
    firsts = list({chip["status"]: chip for chip in reversed(failed)}.values())
    listed = {chip["number"]: chip for chip in [*firsts, *failed]}
    for number in sorted(list(listed)[:_LISTED_FAILURES]):
        chip = listed[number]
        values = f" ({'; '.join(chip['values'].values())})" if chip["values"] else ""
        lines.append(f"  chip {number}{values}, {chip['status']}: {chip['reasons'][0]}")
    if len(failed) > _LISTED_FAILURES:
        lines.append(f"  and {len(failed) - _LISTED_FAILURES:,} more; {store.CHIPS_CSV} has them")
    if any(chip["status"] in ("crashed", "timeout") for chip in failed):
        lines.append("  --retry runs those again that crashed or timed out.")
    return ["Not ranked", *lines] if lines else []


def _effects(sweep: Facts) -> list[str]:
    names, rows = _shown_figures(sweep), []
    for effect in sweep["effects"]:
        first, *rest = effect["values"]
        step = -(-len(rest) // _LISTED_VALUES) or 1
        for number, value in enumerate(rest[::-step][::-1]):
            factors = [
                f"x{value['factors'][x]:.3f}" if x in value["factors"] else "-" for x in names
            ]
            axis = "" if number else effect["axis"]
            rows.append([axis, f"{first['value']} to {value['value']}", *factors])
    if not rows:
        return []
    table = columns([["", "", *names], *rows], "<<" + ">" * len(names))
    return ["Effect of each change, other things equal", *table]


def _files(folder: Path, has_best: bool) -> list[str]:
    names = [store.DATABASE, *(store.EXPORTS if has_best else store.EXPORTS[:-1])]
    return [f"{folder} has {', '.join(names)}."]
