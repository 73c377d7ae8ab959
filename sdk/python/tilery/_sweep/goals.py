"""A study's constraints and objectives."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from tilery._base.causes import at
from tilery._base.choice import choose
from tilery._base.reading import quantity, table_of
from tilery._native import Error
from tilery._report.formatting import amount
from tilery._sweep.figures import FIGURES


@dataclass(frozen=True)
class Constraint:
    """It must hold for the workload named, or else for each one that has the figure."""

    figure: str
    min: float | None = None
    max: float | None = None
    workload: str | None = None

    def excess(self, value: float) -> float:
        """How far outside the limits `value` is, from 0 for inside towards 1."""
        if self.max is not None and value > self.max:
            return 1 - self.max / value
        return 1 - value / self.min if self.min is not None and value < self.min else 0

    def __str__(self) -> str:
        limits = [
            f"{word} {amount(limit, FIGURES[self.figure].unit)}"
            for word, limit in (("at least", self.min), ("at most", self.max))
            if limit is not None
        ]
        whose = f" of {self.workload}" if self.workload else ""
        return f"{self.figure}{whose} {' and '.join(limits)}"


def read_constraints(table: object, workload: str | None = None) -> list[Constraint]:
    constraints = []
    for name, given in table_of(table, FIGURES, "figure").items():
        with at(name):
            side = "max" if FIGURES[name].better == "lower" else "min"
            ends = table_of(given if isinstance(given, Mapping) else {side: given}, ("min", "max"))
            limits = {end: quantity(value, FIGURES[name].unit) for end, value in ends.items()}
            if not limits:
                raise Error("it needs a min or a max")
            if limits.get("min", 0) > limits.get("max", float("inf")):
                raise Error("its min is above its max")
        constraints.append(Constraint(name, limits.get("min"), limits.get("max"), workload))
    return constraints


def read_objectives(given: object) -> list[str]:
    names = [given] if isinstance(given, str) else given
    if not (isinstance(names, list) and names):
        raise Error('it is a list of figures, such as ["latency", "price"]')
    objectives = [choose(name, FIGURES, "figure") for name in names]
    if len(set(objectives)) < len(objectives):
        raise Error("it has a figure twice")
    return objectives


def costs(objectives: list[str], figures: Mapping[str, float]) -> list[float]:
    """The objectives' values, turned so that lower is better."""
    return [figures[x] if FIGURES[x].better == "lower" else -figures[x] for x in objectives]
