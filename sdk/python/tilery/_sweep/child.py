"""A worker process. It answers each request that comes over the socket named by its argument.

Two simulations cannot run at once in a process, and one that crashes or hangs must cost only its
own point.
"""

from __future__ import annotations

import os
import queue
import socket
import sys
import threading
from multiprocessing.connection import Connection
from typing import Any

from tilery._base.identity import code_identity
from tilery._native import Error
from tilery._sweep.capture import Capture, capture
from tilery._sweep.job import Job, Outcome, perform
from tilery._sweep.replay import Replay

_replays: dict[str, Replay] = {}


def _listen(parent: Connection, requests: queue.Queue[Any]) -> None:
    """Ends the process with its parent, however that ends and whatever this is doing."""
    try:
        while True:
            requests.put(parent.recv())
    finally:
        os._exit(0)


def _run(job: Job, new: Capture | None) -> Outcome:
    if job.code != code_identity():
        raise Error(
            f"the Tilery of a worker on {socket.gethostname()} is not the one that started the "
            "sweep; install the same build everywhere, and run it again"
        )
    if new is not None:
        _replays[job.capture] = Replay(new.text)
    return perform(job, _replays[job.capture])


def main() -> None:
    parent = Connection(int(sys.argv[1]))
    os.set_inheritable(parent.fileno(), False)
    requests: queue.Queue[Any] = queue.Queue()
    threading.Thread(target=_listen, args=(parent, requests), daemon=True).start()
    while True:
        request = requests.get()
        try:
            parent.send(_run(*request) if isinstance(request[0], Job) else capture(*request))
        except Error as error:
            parent.send(Error(str(error)))


if __name__ == "__main__":
    try:
        main()
    except BaseException as error:
        print(f"{type(error).__name__}: {error}", file=sys.stderr, flush=True)
        os._exit(1)  # an orderly exit would wait for any thread that a model has started
