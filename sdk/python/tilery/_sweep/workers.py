"""Running jobs on this machine: a pool of threads, each with a worker process of its own."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tilery._native import Error
from tilery._sweep.capture import Capture
from tilery._sweep.job import Job, Outcome, timed_out
from tilery._workloads.serving.spec import AnySpec


class _Child:
    """Not of `multiprocessing`, loky or Pebble: docs/architecture.md gives the reasons."""

    def __init__(self) -> None:
        self._captures: set[str] = set()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the process)
        self._connection, theirs = multiprocessing.Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "tilery._sweep.child", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                start_new_session=True,  # Ctrl-C is for the parent, and is no crash
            )
        self._is_late = False

    def run(self, job: Job, capture: Capture, timeout: float) -> Outcome:
        new = None if capture.key in self._captures else capture
        self._captures.add(capture.key)
        alarm = threading.Timer(timeout, self._time_out)
        alarm.daemon = True
        alarm.start()
        try:
            outcome = self.ask(job, new)
        finally:
            alarm.cancel()
        if self._is_late:
            return timed_out(timeout)
        return outcome or Outcome("crashed", self.last_words())

    def ask(self, *request: object) -> Any:
        """None if the process has died."""
        try:
            self._connection.send(request)
            answer = self._connection.recv()
        except (EOFError, OSError):
            return None
        if isinstance(answer, Error):
            raise answer
        return answer

    @property
    def is_alive(self) -> bool:
        return not self._is_late and self._process.poll() is None

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self.kill()
        self._process.wait()
        self._connection.close()
        self._log.close()

    def _time_out(self) -> None:
        self._is_late = True
        self.kill()

    def last_words(self) -> str:
        status = self._process.wait()
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - 400, 0))
        last = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
        cause = f"exited with {status}"
        if status < 0:
            cause = f"ended on signal {-status} ({signal.strsignal(-status)})"
        return f"its process {cause}" + (f": {last}" if last else "")


def capture_apart(spec: AnySpec, folder: Path) -> Capture:
    """In a new process, which has nobody else's modules, kernels or settings of PyTorch."""
    with contextlib.closing(_Child()) as child:
        if (capture := child.ask(spec, folder.absolute())) is None:
            raise Error(f"it cannot be captured: {child.last_words()}")
    return capture


class LocalWorkers:
    def __init__(self, count: int | None) -> None:
        self._count = count or len(os.sched_getaffinity(0))
        self._threads = ThreadPoolExecutor(self._count)
        self._lock = threading.Lock()
        self._children: dict[int, _Child] = {}  # by thread
        self._is_closed = False

    def submit(self, job: Job, capture: Capture, timeout: float) -> Future[Outcome]:
        return self._threads.submit(self.run, job, capture, timeout)

    def run(self, job: Job, capture: Capture, timeout: float) -> Outcome:
        """A crash is tried again, since something else may have killed the process."""
        outcome = self._own_child().run(job, capture, timeout)
        if outcome.status == "crashed":
            return self._own_child().run(job, capture, timeout)
        return outcome

    def capacity(self) -> int:
        """How many jobs can run at once."""
        return self._count

    def close(self) -> None:
        """Abandons what is still running."""
        with self._lock:
            self._is_closed = True
        for child in self._children.values():
            child.kill()
        self._threads.shutdown(cancel_futures=True)
        for child in self._children.values():
            child.close()

    def _own_child(self) -> _Child:
        """The calling thread's process, which is kept for its next job."""
        thread = threading.get_ident()
        with self._lock:
            if self._is_closed:
                raise Error("the sweep has ended")
            if thread in self._children and not self._children[thread].is_alive:
                self._children.pop(thread).close()
            if thread not in self._children:
                try:
                    self._children[thread] = _Child()
                except OSError as error:
                    raise Error(f"cannot start a worker process: {error.strerror}") from error
            return self._children[thread]
