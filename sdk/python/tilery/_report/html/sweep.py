"""The page of a sweep."""

from __future__ import annotations

import collections

from tilery._report.facts import Facts, asked
from tilery._report.formatting import amount, counted, share
from tilery._report.html.effects import effects
from tilery._report.html.fronts import fronts, limited, standing, words
from tilery._report.html.page import render

# Other figures fill up the objectives and the constrained ones to this many.
_COLUMNS = 5


def sweep_page(sweep: Facts) -> str:
    """Of what `tilery sweep --json` prints. The points' reports are left out."""
    chips = sorted(sweep["chips"], key=lambda c: (c["rank"] is None, c["rank"], c["number"]))
    sweep = {**sweep, "chips": chips}
    best = next((chip for chip in chips if chip["status"] == "ok"), None)
    points = collections.defaultdict(list)
    for point in sweep["points"]:
        points[point["chip"]].append(point)
    known = [name for name in sweep["figures"] if any(name in c["figures"] for c in chips)]
    columns = asked(sweep)
    columns += [name for name in known if name not in columns][: max(_COLUMNS - len(columns), 0)]
    return render(
        "sweep.html",
        title=f"Sweep: {sweep['name']}",
        version=sweep["tilery_version"],
        sweep=sweep,
        standings=collections.Counter(map(standing, chips)),
        faults=_faults(sweep, best),
        best=best,
        reasons=_reasons(sweep, best) if best else [],
        fronts=fronts(sweep),
        effects=effects(sweep),
        columns=columns,
        known=known,
        points=points,
        failed=[point for point in sweep["points"] if point["status"] not in ("ok", "pending")],
        words=words,
        standing=standing,
        bounds=_bounds,
    )


def _faults(sweep: Facts, best: Facts | None) -> list[str]:
    faults = []
    if (done := sweep["finished"]) < sweep["planned"]:
        faults.append(
            f"Unfinished: {done:,} of {counted(sweep['planned'], 'point')} have run, "
            "so a better chip may be missing. Run the sweep again to go on."
        )
    if best is None:
        faults.append("No chip ran every workload within the constraints. The tables say why.")
    return faults


def _bounds(chip: Facts, limit: int = 3) -> str:
    ranked = sorted(chip["bounds"].items(), key=lambda entry: -entry[1])[:limit]
    return ", ".join(f"{bound} {part:.0%}" for bound, part in ranked if part >= 0.005)


def _reasons(sweep: Facts, best: Facts) -> list[str]:
    """Why this chip, in sentences."""
    first = sweep["objectives"][0]
    sign = 1 if sweep["figures"][first]["better"] == "lower" else -1
    allowed = [chip for chip in sweep["chips"] if chip["status"] == "ok"]
    among = "within the constraints" if sweep["constraints"] else "that ran every workload"
    reasons = [
        f"It has the {'lowest' if sign > 0 else 'highest'} {words(first)} "
        f"of the {counted(len(allowed), 'chip')} {among}."
    ]
    for measure in limited(sweep):
        ((end, limit),) = measure.limits
        unit = sweep["figures"][measure.figure]["unit"]
        reasons.append(
            f"Its {measure.title} is {amount(measure.values.get(best['number']), unit)}, "
            f"and must be at {'most' if end == 'max' else 'least'} {amount(limit, unit)}."
        )
    if best["bounds"]:
        reasons.append(f"Its time is bound by {_bounds(best)}.")
    if len(allowed) > 1:
        reasons.append(f"Next comes {_against(sweep, allowed[1], best)}.")
    better = [
        chip
        for chip in sweep["chips"]
        if chip["status"] == "excluded"
        and first in chip["figures"]
        and sign * chip["figures"][first] < sign * best["figures"][first]
    ]
    if better:
        nearest = max(better, key=lambda chip: sign * chip["figures"][first])
        reasons.append(
            f"{counted(len(better), 'chip')} with a better {words(first)} had to be excluded. "
            f"The nearest is {_against(sweep, nearest, best)}; but {'; '.join(nearest['reasons'])}."
        )
    if best["extrapolated"]:
        reasons.append(f"It is extrapolated: {'; '.join(best['extrapolated'])}.")
    if best["range"]:
        reasons.append("The ranges come from the cost assumptions, which the chips share.")
    return reasons + best["notes"]


def _against(sweep: Facts, chip: Facts, best: Facts) -> str:
    changes = [f"{axis} = {v}" for axis, v in chip["values"].items() if v != best["values"][axis]]
    figures = []
    for name in sweep["objectives"]:
        if (value := chip["figures"].get(name)) is not None:
            change = value - best["figures"][name]
            way = (
                f"{share(abs(change), best['figures'][name])} {'higher' if change > 0 else 'lower'}"
            )
            figures.append(f"{words(name)} {way if change else 'the same'}")
    return f"chip {chip['number']} ({'; '.join(changes)}), with {' and '.join(figures)}"
