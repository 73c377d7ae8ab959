"""Ctrl-C ends the command at once.

A KeyboardInterrupt is not enough: Python drops one that is raised in a finalizer or a weak
reference's callback, libraries may catch it, and none is raised until a native call returns.
"""

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator
from typing import NoReturn

STATUS = 130
MESSAGE = "tilery: interrupted\n"

_ERASE_LINE_AND_SHOW_CURSOR = "\r\x1b[2K\x1b[?25h"
_STDERR = 2

_last_acts: list[Callable[[], None]] = []
_stopping = threading.RLock()  # never released; a second Ctrl-C enters it again


def exit_at_ctrl_c() -> None:
    """For the rest of the process, unless it was started with the signal ignored."""
    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        return
    signal.signal(signal.SIGINT, lambda *_: _stop())
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    threading.Thread(target=_watch, args=(reader,), daemon=True).start()


@contextlib.contextmanager
def before_exit(act: Callable[[], None]) -> Iterator[None]:
    """Ctrl-C during the block calls `act`, innermost first, since no `finally` will run."""
    _last_acts.append(act)
    try:
        yield
    finally:
        _last_acts.pop()


def _watch(signals: int) -> None:
    """Acts while the main thread is in a long native call, and so cannot run the handler."""
    while signal.SIGINT not in os.read(signals, 64):
        pass
    _stop()


def _stop() -> NoReturn:
    _stopping.acquire()
    try:
        for act in _last_acts[::-1]:
            with contextlib.suppress(OSError):
                act()
        _say_last_words()
    finally:
        os._exit(STATUS)


def _say_last_words() -> None:
    stderr = os.dup(_STDERR)
    os.dup2(os.open(os.devnull, os.O_WRONLY), _STDERR)  # the progress bar draws from a thread
    has_bar = os.isatty(stderr) and os.environ.get("TERM") != "dumb"
    os.write(stderr, ((_ERASE_LINE_AND_SHOW_CURSOR if has_bar else "") + MESSAGE).encode())
