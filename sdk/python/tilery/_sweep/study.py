"""A study file. Reading it names every mistake that can be found without loading a model."""

from __future__ import annotations

import dataclasses
import itertools
import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from tilery._base.causes import at
from tilery._base.chip import DEFAULT_CHIP
from tilery._base.choice import choose
from tilery._base.files import read_text
from tilery._base.reading import MAX_BYTES, parse_toml, quantity, table_of, text_of
from tilery._base.settings import ASSUMPTIONS, MAPPINGS
from tilery._base.tables import leaves
from tilery._native import Error
from tilery._sweep.figures import FIGURES
from tilery._sweep.goals import Constraint, read_constraints, read_objectives
from tilery._sweep.job import check_priceable
from tilery._sweep.space import CHIP, WORKLOAD_PREFIX, Position, Space
from tilery._workloads.serving.spec import SERVING_KEYS, AnySpec, ServingSpec, parse_any
from tilery._workloads.spec import LLM_KEYS, MODEL_KEYS, LlmSpec, ModelSpec, positive

FORMAT_VERSION = 2
_MAX_VARIANTS = 1000  # of the workloads, each of which is captured
MAX_POINTS = 100_000

_KEYS = ("format_version", "name", CHIP, "assumptions", "workloads", "remap", "timeout")
_TABLES = ("set", "space", "constraints", "objectives", "search")
_WORKLOAD_KEYS = ("name", "weight", "constraints")
_KINDS: dict[str, Collection[str]] = {"model": MODEL_KEYS, "llm": LLM_KEYS, "serving": SERVING_KEYS}
_LONGEST_TIMEOUT = 30 * 24 * 3600
_MAX_CHIPS_TRIED = 2000

_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Workload:
    name: str
    weight: float
    variants: dict[str, AnySpec]  # by the keys that the space gives it, in JSON
    constraints: list[Constraint]

    @property
    def spec(self) -> AnySpec:
        """At the space's first point."""
        return next(iter(self.variants.values()))


@dataclass(frozen=True)
class Search:
    method: str = "grid"
    budget: int | None = None
    seed: int = 0
    at_once: int = 8


@dataclass(frozen=True)
class Study:
    path: Path
    text: str
    name: str
    workloads: list[Workload]
    space: Space
    remap: bool
    timeout: float
    objectives: list[str]
    constraints: list[Constraint]
    search: Search

    @property
    def chips(self) -> int:
        """How many will be tried."""
        return min(self.space.size, self.search.budget or self.space.size)

    @property
    def specs(self) -> list[AnySpec]:
        return [spec for workload in self.workloads for spec in workload.variants.values()]

    def specs_at(self, position: Position) -> list[AnySpec]:
        keys = json.dumps(self.space.workload_keys(position))
        return [workload.variants[keys] for workload in self.workloads]

    @property
    def figures(self) -> list[str]:
        """Those that its results will have."""
        return _figures(self.workloads, _is_priced(self.space))

    @staticmethod
    def load(path: Path) -> Study:
        text = read_text(path, MAX_BYTES)
        with at(path):
            study = _read(path, text, parse_toml(text))
            _check_figures(study)
            _check_space(study)
        return study


def _read(path: Path, text: str, parsed: Mapping[str, Any]) -> Study:
    version = {key.lower(): x for key, x in parsed.items()}.get("format_version", FORMAT_VERSION)
    if version not in range(1, FORMAT_VERSION + 1) or isinstance(version, bool):
        raise Error(
            f"its format_version is {version!r}, and this Tilery reads 1 to {FORMAT_VERSION}"
        )
    table = table_of(parsed, _KEYS + _TABLES)

    def entry(key: str, read: Callable[[Any], _Value], default: _Value) -> _Value:
        with at(key):
            return read(table[key]) if key in table else default

    if table.get("workloads", []) == []:
        raise Error('it needs workloads, such as workloads = ["resnet18"], above any [table]')
    space = _read_space(path.parent, table)
    positions = list(itertools.islice(space.workload_positions(), _MAX_VARIANTS + 1))
    if len(positions) > _MAX_VARIANTS:
        raise Error(f"its workloads vary in more than the limit of {_MAX_VARIANTS:,} ways")
    changes = [space.workload_keys(position) for position in positions]
    workloads: list[Workload] = entry("workloads", lambda x: _read_workloads(x, changes), [])
    kinds = {kind for x in workloads for kind in _KINDS if kind in x.spec.to_dict()}
    for key in changes[0]:
        with at(WORKLOAD_PREFIX + key):
            known = dict.fromkeys(x for kind in sorted(kinds) for x in _KINDS[kind])
            choose(key, known, "key of these workloads")
    usual = ["latency", "price"] if _is_priced(space) else ["latency"]
    shared: list[Constraint] = entry("constraints", read_constraints, [])
    own = [constraint for workload in workloads for constraint in workload.constraints]
    return Study(
        path=path,
        text=text,
        name=entry("name", text_of, path.stem),
        workloads=workloads,
        space=space,
        remap=entry("remap", _truth, True),
        timeout=entry("timeout", lambda x: min(quantity(x, "s"), _LONGEST_TIMEOUT), 1800.0),
        objectives=entry("objectives", read_objectives, usual),
        constraints=shared + own,
        search=entry("search", _read_search, Search()),
    )


def _truth(value: object) -> bool:
    if not isinstance(value, bool):
        raise Error(f"it is true or false, without quotes, not {value!r}")
    return value


def _read_workloads(given: object, changes: list[dict[str, Any]]) -> list[Workload]:
    workloads: list[Workload] = []
    for number, entry in enumerate(given if isinstance(given, list) else [given], start=1):
        with at(f"number {number}"):
            workloads.append(_read_workload(entry, changes))
            if workloads[-1].name in [workload.name for workload in workloads[:-1]]:
                raise Error(f"another is called {workloads[-1].name!r} too; give it a name")
    return workloads


def _read_workload(entry: object, changes: list[dict[str, Any]]) -> Workload:
    """It takes those of the `changes` that its kind has."""
    keys = dict.fromkeys([*itertools.chain(*_KINDS.values()), *_WORKLOAD_KEYS])
    table = table_of(entry if isinstance(entry, Mapping) else {"model": entry}, keys)
    own = {key: x for key, x in table.items() if key not in _WORKLOAD_KEYS}
    takes = [key for kind in _KINDS if kind in own for key in _KINDS[kind]]
    variants = {
        json.dumps(change): parse_any(own | {key: x for key, x in change.items() if key in takes})
        for change in changes
    }
    spec = next(iter(variants.values()))
    rest = [key for key in own if key not in _KINDS and key not in changes[0]]
    with at("name"):
        usual = " ".join([spec.model, *(f"{key}={table[key]}" for key in rest)])
        name = text_of(table.get("name", usual))
    with at("weight"):
        weight = quantity(table.get("weight", 1))
    with at("constraints"):
        constraints = read_constraints(table.get("constraints", {}), name)
    return Workload(name, weight, variants, constraints)


def _read_search(given: object) -> Search:
    table = table_of(given, [field.name for field in dataclasses.fields(Search)])
    usual = "optuna" if "budget" in table else "grid"
    method = choose(table.pop("method", usual), ("grid", "optuna"), "method")
    if method == "grid" and table:
        raise Error(f'{next(iter(table))} is for method = "optuna"; a grid tries every chip')
    if method == "optuna" and "budget" not in table:
        raise Error("it needs a budget: how many chips to try")
    numbers = {}
    for key, value in table.items():
        with at(key):
            numbers[key] = 0 if (key, str(value)) == ("seed", "0") else positive(value)
    return Search(method, **numbers)


def _read_space(folder: Path, table: Mapping[str, Any]) -> Space:
    space = Space(folder)
    for key, name in ((CHIP, CHIP), ("assumptions", ASSUMPTIONS)):
        if key in table:
            with at(key):
                space.fix(name, table[key])
    for name in ("set", "space"):
        with at(f"[{name}]"):
            if not isinstance(entries := table.get(name, {}), Mapping):
                raise Error(f"it must be a table, not {entries!r}")
            for key in entries:
                if key.lower() in (*_KEYS, *_TABLES) and key.lower() not in (CHIP, "name"):
                    raise Error(f"{key} must come above the first [table] of the file")
    with at("[set]"):
        for key, value in leaves(table.get("set", {})):
            with at(key):
                space.fix(key, value)
    space.check_options()
    with at("[space]"):
        space.read_axes(table.get("space", {}))
        if any("cost.enabled" in axis.keys for axis in space.axes):
            raise Error("cost.enabled cannot vary: chips with and without a price do not compare")
    if CHIP not in [x.key for x in space.fixed + space.settings(space.position(0))]:
        space.fix(CHIP, DEFAULT_CHIP)
    return space


def _is_priced(space: Space) -> bool:
    return not any((x.key, x.text) == ("cost.enabled", "false") for x in space.fixed)


def _figures(workloads: list[Workload], is_priced: bool) -> list[str]:
    specs = [spec for workload in workloads for spec in workload.variants.values()]
    kinds = {None, *(kind for spec in specs for kind in _KINDS if kind in spec.to_dict())}
    kinds |= {"llm"} if "serving" in kinds else set()
    has_steps = any(not isinstance(x, ModelSpec) and x.output_tokens != 1 for x in specs)
    return [
        name
        for name, figure in FIGURES.items()
        if (is_priced or not figure.needs_cost)
        and figure.kind in kinds
        and (figure.per != "steps" or has_steps)
    ]


def _check_figures(study: Study) -> None:
    wanted = [(name, None) for name in study.objectives]
    for name, whose in [*wanted, *((x.figure, x.workload) for x in study.constraints)]:
        workloads = [x for x in study.workloads if whose in (None, x.name)]
        if name not in _figures(workloads, is_priced=True):
            several = " that generates several tokens" if FIGURES[name].per == "steps" else ""
            raise Error(f"{name} is a figure of a workload with `{FIGURES[name].kind}`{several}")
        if name not in study.figures:
            raise Error(f"there is no {name} while cost.enabled is false")


def _check_space(study: Study) -> None:
    space, specs = study.space, study.specs
    if (points := study.chips * len(study.workloads)) > MAX_POINTS:
        raise Error(
            f"it has {points:,} points, and the limit is {MAX_POINTS:,}; "
            "give [search] a budget, or a smaller one"
        )
    varied = [x for axis in space.axes for value in axis.values for x in value]
    is_pinned = any(x.key == MAPPINGS and x.text for x in space.fixed + varied)
    if is_pinned and (len(specs) > 1 or not isinstance(specs[0], ModelSpec)):
        raise Error(f"{MAPPINGS} pins the kernels of one `model`, which must be the only workload")
    if not study.remap:
        if shaping := next((x.key for x in varied if x.shapes_program), None):
            raise Error(f"remap = false keeps one program, and each {shaping} needs its own")
        if any(isinstance(x, LlmSpec) and x.batch is None for x in specs):
            raise Error(
                'remap = false keeps one program, and batch = "max" needs one for each chip'
            )
        if any(isinstance(x, ServingSpec) for x in specs):
            raise Error("remap = false keeps one program, and a server's follow from its chip")
        with at("the chip that remap = false compiles for"):
            space.design(())
    reasons = []
    for index in range(min(space.size, _MAX_CHIPS_TRIED)):
        try:
            return check_priceable(space.design(space.position(index)))
        except Error as error:
            reasons.append(str(error))
    if len(reasons) == space.size:
        raise Error(f"none of its chips can be made. The first: {reasons[0]}")
    return None
