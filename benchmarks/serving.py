"""How long `tilery serving` itself takes. Prints that table of docs/serving.md."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tilery
from pages import ROOT, rewrite, table

PAGE = ROOT / "docs/serving.md"
MODEL, CHIP, CHIPS = "llama3-70b", "datacenter", 8
_COUNT = 2000


def command_seconds(trace: Path) -> float:
    flags = ["--chip", CHIP, "--num-chips", str(CHIPS), "--requests", str(trace)]
    start = time.perf_counter()
    command = [str(Path(sys.executable).with_name("tilery")), "serving", MODEL, *flags]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def run_seconds(trace: Path) -> list[float]:
    """Of the scheduler and the percentiles, for `_COUNT` requests and for ten times as many."""
    server = tilery.serving(MODEL, CHIP, num_chips=CHIPS, requests=trace)._deployment

    def seconds(count: int) -> float:
        requests = server.question.requests.repeated(count)
        start = time.perf_counter()
        assert server.run(requests, None, None, server.most).figures
        return time.perf_counter() - start

    return [min(seconds(count) for _ in range(5)) for count in (_COUNT, 10 * _COUNT)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("trace", type=Path, help="the first 2,000 of Azure's 2023 conversations")
    parser.add_argument("--update", action="store_true", help="rewrite the page")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TILERY_CACHE_DIR"] = cache
        cold, again = (command_seconds(arguments.trace) for _ in range(2))
        few, many = run_seconds(arguments.trace)
    rows = [
        ("the command, from an empty cache", cold, 60, "s"),
        ("the same command again", again, None, "s"),
        (f"{_COUNT:,} requests, with the steps' times at hand", few, 1, "s"),
        ("ten times as many", many / few, 12, "times that"),
    ]
    lines = [
        [what, f"{x:.3g} {unit}", f"under {goal}" if goal else ""] for what, x, goal, unit in rows
    ]
    header = [f"Llama 3 70B on {CHIPS} `{CHIP}` chips, Azure's trace", "figure", "goal"]
    print(text := table(header, lines))
    if arguments.update:
        rewrite(PAGE, "speed", text)
    return any(goal and x > goal for _, x, goal, _ in rows)


if __name__ == "__main__":
    sys.exit(main())
