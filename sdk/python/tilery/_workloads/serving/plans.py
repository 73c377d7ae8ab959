"""How a server's chips divide into replicas, and a replica's into ranks."""

from __future__ import annotations

import math
from dataclasses import dataclass

from tilery._native import Error, Plan


@dataclass(frozen=True)
class Layout:
    """`dp` counts the ranks of all replicas. Those that share experts step together, as one."""

    tp: int
    dp: int
    ep: int = 1
    idle: int = 0
    kv_copies: int = 0

    @staticmethod
    def parse(text: str, num_chips: int) -> Layout:
        plan = Plan.parse(text, num_chips)
        if plan.pp > 1 or plan.cp > 1:
            raise Error(
                "a server's plan has tp, dp and ep, but no pp or cp; `tilery llm` has those"
            )
        keys = dict(x.split("=") for x in plan.to_text().split(",") if "=" in x)
        idle = num_chips - plan.tp * plan.dp
        return Layout(plan.tp, plan.dp, plan.ep, idle, int(keys.get("kv_copies", 0)))

    @property
    def ranks(self) -> int:
        return self.ep // math.gcd(self.ep, self.tp)

    @property
    def replicas(self) -> int:
        return self.dp // self.ranks

    @property
    def chips(self) -> int:
        """Of one replica."""
        return self.tp * self.ranks

    def plan_of_replica(self, has_experts: bool) -> str:
        ep = self.ep if has_experts else 1
        return str(Layout(self.tp, self.ranks, ep, 0, self.kv_copies))

    def __str__(self) -> str:
        keys = [
            f"{key}={getattr(self, key)}" for key in ("tp", "dp", "ep") if getattr(self, key) > 1
        ]
        rest = [
            f"{key}={getattr(self, key)}" for key in ("idle", "kv_copies") if getattr(self, key)
        ]
        return ",".join((keys or ["tp=1"]) + rest)


def layouts_of(chips: int, num_chips: int, experts: int) -> list[Layout]:
    """Those with replicas of so many chips, which divide `num_chips`."""
    replicas = num_chips // chips
    ep = chips if experts >= chips else math.gcd(chips, experts)
    if not experts or ep == 1:
        return [Layout(chips, replicas)]
    # Attention by head, which repeats a latent cache on every chip; or by sequence.
    return [Layout(chips, replicas, ep), Layout(chips // ep, replicas * ep, ep)]
