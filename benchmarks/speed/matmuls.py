"""Single matmuls, `x @ w` in bf16, against the chip's peak and its roofline."""

import math
import random
import statistics
from dataclasses import dataclass

from speed.figures import Figure, Settings, at_least
from speed.timing import roofline_seconds, simulate
from tilery import Chip
from tilery._native import Graph

COUNT = 200
SHORTEST, LONGEST = 64, 8192
LARGE = 1024
MEAN_GOALS = {"edge": 0.80, "server": 0.55}


@dataclass(frozen=True)
class Matmul:
    m: int
    k: int
    n: int

    @property
    def flops(self) -> int:
        return 2 * self.m * self.k * self.n

    @property
    def tensor_bytes(self) -> int:
        return 2 * (self.m * self.k + self.k * self.n + self.m * self.n)

    @property
    def is_large(self) -> bool:
        return min(self.m, self.k, self.n) > LARGE

    def __str__(self) -> str:
        return f"{self.m}x{self.k}x{self.n}"

    def work(self) -> Graph:
        graph = Graph()
        x = graph.input("x", "bf16", [self.m, self.k])
        w = graph.weight("w", "bf16", [self.k, self.n])
        graph.output("y", graph.cast(graph.contract("mk,kn->mn", x, w), "bf16"))
        return graph


def random_matmuls() -> list[Matmul]:
    draw = random.Random(0).random  # the one sequence that Python keeps from version to version

    def side() -> int:
        return round(SHORTEST * math.pow(LONGEST / SHORTEST, draw()))

    return [Matmul(side(), side(), side()) for _ in range(COUNT)]


def share_of_roofline(matmul: Matmul, chip: Chip, settings: Settings) -> tuple[float, int]:
    """That share, and the cycles."""
    # The roofline has the weights in DRAM, where a larger model's would be.
    streaming = chip.replace({"shared_sram.reserved": chip.to_dict()["shared_sram"]["size"]})
    report = simulate(matmul.work(), streaming)
    share = roofline_seconds(matmul.flops, matmul.tensor_bytes, chip) / report["seconds"]
    traffic = report["dram_bytes"] / matmul.tensor_bytes
    kernels = "; ".join(f"{kernel['bound']}: {kernel['mapping']}" for kernel in report["kernels"])
    cycles = report["cycles"]
    settings.say(f"{matmul!s:>14} {cycles:>11,} cycles {share:6.1%} DRAM {traffic:.2f}x  {kernels}")
    return share, cycles


def cube(settings: Settings) -> list[Figure]:
    # Its roofline is the peak.
    share, cycles = share_of_roofline(Matmul(4096, 4096, 4096), Chip.load("server"), settings)
    goal = at_least(0.90, "{:.1%}")
    return [Figure("matmul 4096 cubed on `server`, of peak", share, goal, f"{cycles:,} cycles")]


def random_shapes(chip_name: str, settings: Settings) -> list[Figure]:
    chip = Chip.load(chip_name)
    matmuls = random_matmuls()[: settings.first]
    shares = {matmul: share_of_roofline(matmul, chip, settings)[0] for matmul in matmuls}
    figures = [
        Figure(
            f"{len(shares)} random matmuls on `{chip_name}`, of the roofline, geometric mean",
            statistics.geometric_mean(shares.values()),
            at_least(MEAN_GOALS[chip_name], "{:.1%}"),
            f"from {min(shares.values()):.0%} to {max(shares.values()):.0%}",
        )
    ]
    if large := [matmul for matmul in matmuls if matmul.is_large]:
        worst = min(large, key=shares.__getitem__)
        work = f"the worst of the {len(large)} with all sides over {LARGE:,}"
        figures.append(Figure(work, shares[worst], at_least(0.50, "{:.1%}"), str(worst)))
    return figures
