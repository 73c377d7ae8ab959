"""A worker process. It reads a request from each line of its input, and answers on a line.

Two simulations cannot run at once in a process, and one that crashes or hangs must cost only its
own point.
"""

from __future__ import annotations

import dataclasses
import json
import os
import queue
import socket
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

from tilery._base.identity import code_identity
from tilery._native import Error
from tilery._sweep.capture import capture
from tilery._sweep.job import Job, perform
from tilery._sweep.replay import Replay
from tilery._workloads.spec import parse_spec


def _listen(lines: BinaryIO, requests: queue.Queue[bytes]) -> None:
    """Ends the process with its parent, however that ends and whatever this is doing."""
    for line in lines:
        requests.put(line)
    os._exit(0)


def _answer(request: Mapping[str, Any], replays: dict[str, Replay]) -> dict[str, Any]:
    if "spec" in request:
        return {"text": capture(parse_spec(request["spec"]), Path(request["folder"])).text}
    job = Job(**request["job"])
    if job.code != code_identity():
        raise Error(
            f"the Tilery of a worker on {socket.gethostname()} is not the one that started the "
            "sweep; install the same build everywhere, and run it again"
        )
    if request["capture"] is not None:
        replays[job.capture] = Replay(request["capture"])
    return dataclasses.asdict(perform(job, replays[job.capture]))


def main() -> None:
    # Whatever a model or a library reads or prints must not pass for a request or an answer.
    lines, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    requests: queue.Queue[bytes] = queue.Queue()
    threading.Thread(target=_listen, args=(lines, requests), daemon=True).start()
    replays: dict[str, Replay] = {}
    while True:
        try:
            answer = _answer(json.loads(requests.get()), replays)
        except Error as error:
            answer = {"error": str(error)}
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    try:
        main()
    except BaseException as error:
        print(f"{type(error).__name__}: {error}", file=sys.stderr, flush=True)
        os._exit(1)  # an orderly exit would wait for the listener's hold on the input
