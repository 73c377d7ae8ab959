"""The time and the memory that a whole process takes."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from speed.figures import MeasurementError

# Linux counts in a process's peak the memory it was forked with, so a bare interpreter forks it.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
if not (child := os.fork()):
    os.execv(sys.argv[1], sys.argv[1:])
_, status, usage = os.wait4(child, 0)
print()
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024, time.perf_counter() - start)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True, order=True)
class Usage:
    seconds: float  # of processor time, with that of the processes it waited for
    peak_bytes: int  # resident, in the largest of them
    wall_seconds: float


def run_process(*command: str | Path) -> tuple[Usage, str]:
    """With what it printed."""
    launcher = [sys.executable, "-I", "-S", "-c", _LAUNCHER]
    done = subprocess.run([*launcher, *map(str, command)], capture_output=True, text=True)
    if done.returncode:
        raise MeasurementError(f"`{' '.join(map(str, command))}` failed: {done.stderr.strip()}")
    printed, _, last = done.stdout.rstrip().rpartition("\n")
    seconds, peak, wall = last.split()
    return Usage(float(seconds), int(peak), float(wall)), printed


def _pin(processors: set[int]) -> None:
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(ProcessLookupError):  # it has just ended
            os.sched_setaffinity(int(thread), processors)


@contextlib.contextmanager
def confined(count: int) -> Iterator[None]:
    """To so many processors: every thread of this process, and the processes that it starts."""
    processors = os.sched_getaffinity(0)
    if len(processors) < count:
        raise MeasurementError(f"it needs {count} processors, but has {len(processors)}")
    _pin(set(sorted(processors)[:count]))
    try:
        yield
    finally:
        _pin(processors)
