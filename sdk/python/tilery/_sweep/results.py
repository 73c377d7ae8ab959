"""What a sweep found, read from its database."""

from __future__ import annotations

import copy
import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tilery import _native
from tilery._sweep import spreadsheet, store
from tilery._sweep.effects import effects
from tilery._sweep.figures import FIGURES, figures_of
from tilery._sweep.ranking import judge, rank
from tilery._sweep.store import Store
from tilery._sweep.text import to_text

FORMAT_VERSION = 1


class Sweep:
    """The results of a study. Print them, or read `to_dict`; docs/sweeps.md has the keys.

    Get one from `tilery.sweep` or `Sweep.load`.
    """

    def __init__(
        self, folder: Path, database: Store, key: str, plan: Mapping[str, Any], ran: int | None
    ) -> None:
        self._folder, self._ran = folder, ran
        self._absolute = folder.absolute()
        self._facts, self._results = _summarise(database, key, plan)

    @staticmethod
    def load(folder: str | os.PathLike[str]) -> Sweep:
        """The latest sweep in a folder, as far as it has come. Nothing runs."""
        with store.reading(Path(folder)) as database:
            return Sweep(Path(folder), database, *database.latest(), ran=None)

    def to_dict(self, reports: bool = True) -> dict[str, Any]:
        """As plain data, in SI units. Each point's `report`, which is large, can be left out."""
        facts = copy.deepcopy(self._facts)
        if reports:
            with store.reading(self._absolute) as database:
                for point, key in zip(facts["points"], self._results, strict=True):
                    point["report"] = None if point["cycles"] is None else database.report(key)
        return facts

    def to_csv(self) -> str:
        """A row for each point."""
        return spreadsheet.points(self._facts)

    def to_html(self) -> str:
        """One page, which works offline."""
        from tilery._report.html.sweep import sweep_page

        return sweep_page(self.to_dict(reports=False))

    def __str__(self) -> str:
        return to_text(self._facts, self._folder, self._ran)

    __repr__ = __str__

    def _export(self) -> None:
        best = [chip["chip_file"] for chip in self._facts["chips"] if chip["rank"] == 1]
        files = {store.POINTS_CSV: self.to_csv(), store.CHIPS_CSV: spreadsheet.chips(self._facts)}
        for name, text in (files | dict(zip([store.BEST_CHIP], best, strict=False))).items():
            _native.write_file(str(self._folder / name), text, "file")


def _summarise(
    database: Store, sweep: str, plan: Mapping[str, Any]
) -> tuple[dict[str, Any], list[str]]:
    """Also gives the key of each point's result."""
    candidates = database.chips(sweep, len(plan["workloads"]))
    outcomes = [[database.outcome(key) for key in chip.results] for chip in candidates]
    standings = [judge(plan, each) for each in outcomes]
    order, front = rank(plan["objectives"], standings)
    ranks = {index: place for place, index in enumerate(order, start=1)}

    chips: list[dict[str, Any]] = []
    points: list[dict[str, Any]] = []
    for index, (chip, standing) in enumerate(zip(candidates, standings, strict=True)):
        shared = {"settings": chip.settings, "extrapolated": chip.extrapolated}
        chips.append(
            {
                "number": chip.number,
                "rank": ranks.get(index),
                "on_front": index in ranks and ranks[index] <= front,
                **shared,
                "quantities": chip.quantities,
                "values": chip.values,
                **dataclasses.asdict(standing),
                "chip_file": chip.chip_file,
            }
        )
        for workload, outcome in zip(plan["workloads"], outcomes[index], strict=True):
            measures = outcome.measures
            points.append(
                {
                    "number": len(points) + 1,
                    "chip": chip.number,
                    "workload": workload["name"],
                    **shared,
                    "status": outcome.status,
                    "reason": outcome.reason,
                    "cycles": measures["cycles"] if measures else None,
                    "figures": figures_of([(measures["amounts"], 1)]) if measures else {},
                }
            )

    described = ("unit", "better", "meaning")
    kept = ("tilery_version", "name", "base", "set", "remap", "search", "planned")
    facts = {
        "format_version": FORMAT_VERSION,
        **{key: plan[key] for key in kept},
        "finished": sum(point["status"] != "pending" for point in points),
        **{key: plan[key] for key in ("axes", "objectives", "constraints")},
        "workloads": [{k: x[k] for k in ("name", "weight", "recipe")} for x in plan["workloads"]],
        "figures": {x: {k: getattr(FIGURES[x], k) for k in described} for x in plan["figures"]},
        "chips": chips,
        "effects": effects(plan["axes"], chips),
        "points": points,
    }
    return facts, [key for chip in candidates for key in chip.results]
