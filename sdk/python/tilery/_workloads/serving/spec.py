"""What is to be served, and how: the keys that the command, Python and a study share."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from tilery._base.causes import at
from tilery._base.choice import choose
from tilery._base.reading import quantity, text_of
from tilery._native import Error, policy_names
from tilery._workloads.formats import NarrowTypes
from tilery._workloads.spec import (
    TYPE_KEYS,
    WorkloadSpec,
    check_types,
    model_name,
    parse_spec,
    positive,
)

MAX_REQUESTS = 50_000_000
MAX_TOKENS = 2**24  # of a prompt, or of an answer
ROW_TOKENS = 64
# Each target's key, and the figure whose 99th percentile it bounds.
TARGETS = {"ttft": "time_to_first_token", "tpot": "time_per_token", "latency": "latency"}


@dataclass(frozen=True)
class ServingSpec:
    """What is None is chosen for the load."""

    model: str
    dtype: str = "bfloat16"
    weight_dtype: str | None = None
    activation_dtype: str | None = None
    kv_dtype: str | None = None
    requests: str | None = None
    rate: float | None = None
    concurrency: int | None = None
    count: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    shared_prefix: int | None = None
    slo: dict[str, float] | None = None
    max_batch: int | None = None
    chunk_tokens: int | None = None
    page_tokens: int = 64
    cache_tokens: int | None = None
    prefix_cache: bool = True
    policy: str = "chunked"
    prefill_replicas: int | None = None
    speculate: int | None = None
    acceptance: float | None = None
    draft: str | None = None
    host_time: float = 20e-6

    def __post_init__(self) -> None:
        check_types(self.dtype, self.weight_dtype)
        if not (self.requests or self.rate or self.concurrency or self.slo):
            raise Error("give a load: --requests FILE, --rate R, --concurrency N or --slo TARGETS")
        if self.rate and self.concurrency:
            raise Error("give --rate or --concurrency, not both")
        if self.count and self.concurrency and self.count < self.concurrency:
            raise Error(f"--count {self.count:,} is not one request for each of the users")
        if self.requests and (self.input_tokens or self.output_tokens or self.shared_prefix):
            raise Error("a trace has its own lengths and prefixes; leave out those, or --requests")
        if (self.speculate is None) != (self.acceptance is None):
            raise Error("--speculate and --acceptance go together")
        if self.draft and not self.speculate:
            raise Error("--draft needs --speculate and --acceptance")

    @property
    def narrow(self) -> NarrowTypes:
        return NarrowTypes(self.weight_dtype, self.activation_dtype, self.kv_dtype)

    def to_dict(self) -> dict[str, Any]:
        """What `parse_serving` reads."""
        fields = {key: x for key, x in dataclasses.asdict(self).items() if x is not None}
        fields["host_time"] = f"{self.host_time!r} s"
        if self.slo:
            fields["slo"] = ",".join(f"{key}={x!r}s" for key, x in self.slo.items())
        return {"serving": fields.pop("model")} | fields


def _up_to(limit: int) -> Callable[[object], int]:
    def read(value: object) -> int:
        if (number := positive(value)) > limit:
            raise Error(f"{number:,} is over the limit of {limit:,}")
        return number

    return read


def _path(value: object) -> str:
    return text_of(os.fspath(value) if isinstance(value, os.PathLike) else value)


def _rate(value: object) -> float:
    if not 1e-6 <= (rate := quantity(str(value).removesuffix("/s"))) <= 1e9:
        raise Error(f"{value!r} is not from 1e-6 to 1e9 requests a second")
    return rate


def _seconds(value: object) -> float:
    """Python gives a number, in seconds. Text needs its unit."""
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return quantity(f"{value} s" if is_number else value, "s")


def _targets(value: object) -> dict[str, float]:
    if isinstance(value, Mapping):
        pairs = list(value.items())
    else:
        pairs = [x.partition("=")[::2] for x in re.split(r"[,;]", str(value)) if x.strip()]
    targets = {}
    for given, limit in pairs:
        key = choose(given, TARGETS, "target")
        with at(key):
            targets[key] = _seconds(limit)
    if len(targets) < max(len(pairs), 1):
        raise Error(f"{value!r} is not each target once, such as ttft=2s,tpot=50ms")
    return targets


def _page_tokens(value: object) -> int:
    if (tokens := positive(value)) not in (8, 16, 32, 64, 128, 256):
        raise Error(f"{value!r} is not a power of two from 8 to 256")
    return tokens


def _chunk_tokens(value: object) -> int:
    if (tokens := _up_to(2**16)(value)) % 16:
        raise Error(f"{value!r} is not a multiple of 16")
    return tokens


def _share(value: object) -> float:
    if re.fullmatch(r"0?\.\d+|[01](\.0*)?", str(value)):
        return float(str(value))
    raise Error(f"{value!r} is not a number from 0 to 1")


def _switch(value: object) -> bool:
    return choose(value, ("true", "false"), "value") == "true"


def _policy(value: object) -> str:
    return choose(value, policy_names(), "policy")


@dataclass(frozen=True)
class Key:
    read: Callable[[Any], Any]
    metavar: str
    meaning: str


_tokens = _up_to(MAX_TOKENS)
KEYS = {
    "requests": Key(_path, "FILE", "a trace: arrivals and lengths, as CSV or JSON lines"),
    "rate": Key(_rate, "R", "requests a second, at random; or that a trace is scaled to"),
    "concurrency": Key(_up_to(10**6), "N", "users, who each ask again when answered"),
    "count": Key(_up_to(MAX_REQUESTS), "N", "of requests; of a trace, its first N"),
    "input_tokens": Key(_tokens, "N", "of each prompt; default: 128"),
    "output_tokens": Key(_tokens, "N", "of each answer; default: 128"),
    "shared_prefix": Key(_tokens, "N", "tokens that begin every prompt alike"),
    "slo": Key(_targets, "ttft=2s,tpot=50ms", "find the highest load that meets these at p99"),
    "max_batch": Key(_up_to(4096), "N", "requests under way on each rank; default: 256"),
    "chunk_tokens": Key(
        _chunk_tokens, "N", "of prompts in a step on each rank; default: 2048 in all"
    ),
    "page_tokens": Key(_page_tokens, "N", "of a page of the cache; default: 64"),
    "cache_tokens": Key(positive, "N", "a limit on each rank's cache; default: all the room"),
    "prefix_cache": Key(_switch, "true|false", "whether prompts share pages; default: true"),
    "policy": Key(_policy, "|".join(policy_names()), "what a step takes; default: chunked"),
    "prefill_replicas": Key(positive, "N", "replicas that only read prompts"),
    "speculate": Key(_up_to(16), "K", "drafted tokens that each step verifies"),
    "acceptance": Key(_share, "P", "the chance that a drafted token is accepted"),
    "draft": Key(model_name, "MODEL", "the model that drafts; default: a free lookup"),
    "host_time": Key(_seconds, "TIME", "the host's time between two steps; default: 20us"),
}
SERVING_KEYS = {"serving": model_name, **TYPE_KEYS} | {name: x.read for name, x in KEYS.items()}


def parse_serving(table: Mapping[str, Any]) -> ServingSpec:
    fields = {}
    for given, value in table.items():
        key = choose(given, SERVING_KEYS, "key")
        with at(key):
            fields[key] = SERVING_KEYS[key](value)
    return ServingSpec(fields.pop("serving"), **fields)


AnySpec: TypeAlias = WorkloadSpec | ServingSpec


def parse_any(table: Mapping[str, Any]) -> AnySpec:
    """A workload of any kind, as a study lists it."""
    if sum(kind in table for kind in ("model", "llm", "serving")) != 1:
        raise Error(
            "give either `model`, for one call, or `llm`, for generating text, "
            "or `serving`, for a load of requests"
        )
    return parse_serving(table) if "serving" in table else parse_spec(table)
