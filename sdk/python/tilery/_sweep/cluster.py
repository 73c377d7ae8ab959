"""Running jobs on a Dask cluster. Each thread of its workers has a worker process of its own."""

from __future__ import annotations

import functools
import time
import warnings
from concurrent.futures import Future
from typing import Any

from tilery._base.causes import cause_of
from tilery._native import Error
from tilery._sweep.capture import Capture
from tilery._sweep.job import Job, Outcome
from tilery._sweep.workers import LocalWorkers

_CONNECT_SECONDS = 15
_MAX_SECONDS_WITHOUT_WORKERS = 120
_SECONDS_BETWEEN_COUNTS = 2


@functools.cache
def _local() -> LocalWorkers:
    return LocalWorkers(None)


def _run(job: Job, capture: Capture, timeout: float) -> Outcome:
    return _local().run(job, capture, timeout)


class Cluster:
    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError as error:
            raise Error("--scheduler needs Dask: pip install distributed") from error
        self._address = address
        try:
            self._client = distributed.Client(
                address, timeout=_CONNECT_SECONDS, set_as_default=False
            )
        except Exception as error:  # its transports raise many kinds
            raise Error(f"cannot reach the Dask scheduler at {address}: {error}") from error
        self._running: set[Any] = set()
        self._threads, self._counted_at = 0, -float("inf")
        self._empty_since: float | None = None

    def submit(self, job: Job, capture: Capture, timeout: float) -> Future[Outcome]:
        outcome: Future[Outcome] = Future()

        def finish(task: Any) -> None:
            try:
                outcome.set_result(self._result(task))
            except Error as error:
                outcome.set_exception(error)
            self._running.discard(task)

        try:
            task = self._client.submit(_run, job, capture, timeout, pure=False)
        except Exception as error:
            raise self._failure(error) from error
        self._running.add(task)
        task.add_done_callback(finish)
        return outcome

    def _result(self, task: Any) -> Outcome:
        from distributed import KilledWorker

        try:
            return task.result()
        except KilledWorker:
            return Outcome("crashed", "several Dask workers died while running it")
        except Error:
            raise
        except BaseException as error:  # being cancelled is no Exception
            raise self._failure(error) from error

    def capacity(self) -> int:
        """How many jobs can run at once now. Raises `Error` if none ever will again."""
        now = time.monotonic()
        if now - self._counted_at >= _SECONDS_BETWEEN_COUNTS:
            try:
                counts = self._client.nthreads(callback_timeout=_CONNECT_SECONDS)
            except Exception as error:
                raise self._failure(error) from error
            self._threads, self._counted_at = sum(counts.values()), now
        if self._threads:
            self._empty_since = None
        elif self._empty_since is None:
            self._empty_since = now
            warnings.warn(f"waiting for a worker to join {self._address}", stacklevel=2)
        elif now - self._empty_since > _MAX_SECONDS_WITHOUT_WORKERS:
            raise self._failure(f"it has had no worker for {_MAX_SECONDS_WITHOUT_WORKERS} s")
        return self._threads

    def close(self) -> None:
        self._client.close()

    def _failure(self, cause: BaseException | str) -> Error:
        words = (cause if isinstance(cause, str) else cause_of(cause)).rstrip(".")
        return Error(
            f"the Dask cluster at {self._address} failed: {words}. "
            "Its scheduler and workers all need Tilery. Finished points are kept"
        )
