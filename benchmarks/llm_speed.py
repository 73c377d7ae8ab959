"""How long `tilery llm` takes, and in how much memory, on two processors.

Prints the table of docs/llm.md. Exits with 1 if a figure is short of its goal, and with 2 if one
could not be measured.
"""

import argparse
import os
import subprocess
import sys
import time

from pages import ROOT
from speed.figures import Figure, MeasurementError, at_most, publish
from speed.timing import cold_cache

PAGE = ROOT / "docs/llm.md"
COMMON = "--chip server --input-tokens 2048 --output-tokens 128"
# Each list starts with an empty cache: the model, a remark, the exit status, the most seconds.
RUNS = [
    [("llama3-8b", "cold", 0, 40), ("llama3-8b", "cached", 0, 5)],
    [("llama3-70b --num-chips 8", "cold", 0, 90)],
    [("llama3-70b", "cold, and refused", 2, 40)],
]


def measure(model: str, remark: str, status: int, max_seconds: float) -> list[Figure]:
    """Of a whole process, by the wall clock."""
    command = [sys.executable, "-m", "tilery", "llm", *model.split(), *COMMON.split()]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        assert process.stdout is not None
        printed = process.stdout.read().decode()
        _, ending, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    expected = "--num-chips" if status else "time to first token"
    if os.waitstatus_to_exitcode(ending) != status or expected not in printed:
        raise MeasurementError(f"{model} gave:\n{printed}")
    work, busy = f"`{model}`, {remark}", usage.ru_utime + usage.ru_stime
    return [
        Figure(work, seconds, at_most(max_seconds, "{:.1f} s"), f"{busy:.1f} s of processor time"),
        Figure("", usage.ru_maxrss * 1024 / 1e6, at_most(2000, "{:,.0f} MB"), "peak resident size"),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--update", action="store_true", help="rewrite the table in docs/llm.md")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    figures = []
    try:
        for runs in RUNS:
            with cold_cache():
                figures += [figure for run in runs for figure in measure(*run)]
    except MeasurementError as error:
        print(error, file=sys.stderr)
        return 2
    return publish("run", figures, PAGE if arguments.update else None)


if __name__ == "__main__":
    sys.exit(main())
