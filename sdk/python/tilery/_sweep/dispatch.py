"""Keeping the workers supplied with jobs."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait

from tilery._native import Error
from tilery._sweep.capture import Capture
from tilery._sweep.cluster import Cluster
from tilery._sweep.job import Job, Outcome
from tilery._sweep.workers import LocalWorkers

Workers = LocalWorkers | Cluster


def open_workers(jobs: int | None, scheduler: str | None = None) -> contextlib.closing[Workers]:
    if jobs is not None and not (isinstance(jobs, int) and jobs > 0):
        raise Error(f"jobs is a whole number from 1 up, not {jobs!r}")
    if jobs is not None and scheduler is not None:
        raise Error("--jobs is for local processes; a cluster runs a point on each of its threads")
    return contextlib.closing(LocalWorkers(jobs) if scheduler is None else Cluster(scheduler))


def outcomes(
    workers: Workers, work: Iterable[tuple[Job, Capture]], timeout: float
) -> Iterator[tuple[Job, Outcome]]:
    """As they finish. `work` is handed out only as the workers get through it."""
    waiting = collections.deque(work)
    running: dict[Future[Outcome], Job] = {}
    while running or waiting:
        room = 2 * workers.capacity()
        while waiting and len(running) < room:
            job, capture = waiting.popleft()
            running[workers.submit(job, capture, timeout)] = job
        # With nothing running, this waits for a cluster's first worker.
        for future in wait(running or [Future()], timeout=1, return_when=FIRST_COMPLETED).done:
            yield running.pop(future), future.result()
