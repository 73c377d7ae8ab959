"""A device's options, which have the same keys wherever they are given."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from tilery import _native
from tilery._base.chip import Chip
from tilery._base.progress import observe, shown
from tilery._native import MAX_CHIPS, MAX_ROUTING_SKEW, Error

PREFIXES = (
    "compiler.",
    "routing.",
    "simulator.",
)  # of the options that may change what is simulated
COST_PREFIX = "cost."
NUM_CHIPS = "num_chips"
PARALLEL = "parallel"
MAPPINGS = "compiler.mappings"
ROUTING_SKEW = "routing.skew"
SHORTCUTS = "simulator.shortcuts"
# These change no program, and are left out where they have these defaults.
SIMULATOR_DEFAULTS = {ROUTING_SKEW: "0.0", SHORTCUTS: "true"}
MAX_FILE_BYTES = 16 << 20  # of one that an option names
ASSUMPTIONS = "cost.assumptions"


@dataclass(frozen=True)
class Settings:
    """Two are equal if they compile and price alike, so the files' contents count."""

    texts: tuple[tuple[str, str], ...]
    mappings: bytes
    num_chips: int
    cost_identity: str
    cost: _native.CostSettings = field(compare=False)

    @staticmethod
    def parse(
        options: Mapping[str, object] | None, num_chips: object = None, parallel: object = None
    ) -> Settings:
        """The number of chips and their plan may come apart from the options, or among them.

        A bad cost option is no error until `check_chip`.
        """
        if not isinstance(options, Mapping | None):
            raise Error('options is a dictionary such as {"compiler.effort": "high"}')
        rest = dict(options or {})
        chips = _count_chips(_once(NUM_CHIPS, rest, num_chips))
        plan = plan_text(_once(PARALLEL, rest, parallel))
        given = as_texts(rest)
        priced = {key: given.pop(key) for key in list(given) if key.startswith(COST_PREFIX)}
        cost = _native.CostSettings.parse(priced)
        simulator = {
            ROUTING_SKEW: str(_routing_skew(given.pop(ROUTING_SKEW, "0"))),
            SHORTCUTS: _shortcuts(given.pop(SHORTCUTS, "true")),
        }
        for key in given:
            if key.startswith("simulator."):
                raise Error(f"unknown option {key!r}; did you mean {SHORTCUTS}?")
        texts = _native.CompilerSettings.parse(given).to_text()
        texts |= {key: text for key, text in simulator.items() if text != SIMULATOR_DEFAULTS[key]}
        if plan:
            _native.Plan.parse(plan, chips)
            texts[PARALLEL] = plan
        path = texts[MAPPINGS]
        try:
            fits = path and Path(path).is_file() and Path(path).stat().st_size <= MAX_FILE_BYTES
            mappings = Path(path).read_bytes() if fits else b""
        except OSError:
            mappings = b""  # opening the device gives the reason
        return Settings(tuple(texts.items()), mappings, chips, cost.identity(), cost)

    def check_chip(self, chip: Chip) -> None:
        """Raises `Error` unless so many of them can be wired together, and priced."""
        chip._native.check_wiring(self.num_chips)
        self.cost.check_chip(chip._native)

    def to_dict(self) -> dict[str, str]:
        return dict(self.texts)

    @property
    def routing_skew(self) -> float:
        return float(self.to_dict().get(ROUTING_SKEW, 0))

    @property
    def uses_cache(self) -> bool:
        return self.to_dict()["compiler.cache"] == "true"

    @property
    def shortcuts(self) -> bool:
        return SHORTCUTS not in self.to_dict()

    @property
    def parallel(self) -> str:
        """The plan that is pinned, or nothing."""
        return self.to_dict().get(PARALLEL, "")

    def open_runtime(
        self, chip: Chip, target: str = "sim", timing_only: bool = True
    ) -> _native.Runtime:
        """On a new device."""
        compiler = _native.CompilerSettings.parse(
            {k: v for k, v in self.texts if k not in (*SIMULATOR_DEFAULTS, PARALLEL)}
        )
        with shown():
            return _native.Runtime(
                chip._native,
                target,
                timing_only,
                compiler,
                self.num_chips,
                self.parallel,
                self.routing_skew,
                self.shortcuts,
                self.cost,
                observe,
            )


def _once(key: str, options: dict[str, object], apart: object) -> object:
    """Takes the key out of the options."""
    among = options.pop(key, None)
    if among is not None and apart is not None and among != apart:
        raise Error(f"{key} is given twice, as {among!r} and as {apart!r}")
    return apart if among is None else among


def plan_text(plan: object) -> str:
    """Empty for a plan that is to be searched for."""
    if isinstance(plan, Mapping):
        plan = ",".join(f"{key}={ways}" for key, ways in plan.items())
    if not isinstance(plan, str | None):
        raise Error(f'{PARALLEL} is a plan such as "tp=4,dp=2", not {plan!r}')
    text = (plan or "").strip().lower()
    return "" if text == "auto" else text


def _count_chips(given: object) -> int:
    count = 1 if given is None else given
    if not isinstance(count, int) or isinstance(count, bool) or not 0 < count <= MAX_CHIPS:
        raise Error(f"{NUM_CHIPS} is a whole number from 1 to {MAX_CHIPS}, not {count!r}")
    return count


def _routing_skew(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= float(text) <= MAX_ROUTING_SKEW:
            return float(text)
    raise Error(f"{ROUTING_SKEW} is a number from 0 to {MAX_ROUTING_SKEW:g}, not {text!r}")


def _shortcuts(text: str) -> str:
    if text.lower() not in ("true", "false"):
        raise Error(f"{SHORTCUTS} is true or false, not {text!r}")
    return text.lower()


def as_texts(options: Mapping[str, object]) -> dict[str, str]:
    """Each value as it would be typed after --set. A cost option that is None is left out."""
    return {
        str(key): _as_text(str(key), value)
        for key, value in options.items()
        if value is not None or not str(key).startswith(COST_PREFIX)
    }


def _as_text(key: str, value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if value is None and key == MAPPINGS:
        return ""
    return os.fsdecode(value) if isinstance(value, os.PathLike) else str(value)


DEFAULT_SETTINGS = Settings.parse({})
