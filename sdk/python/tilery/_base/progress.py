"""A progress bar on standard error, for long work on a terminal."""

from __future__ import annotations

import contextlib
import sys
import threading
import time
from collections.abc import Iterator

_QUIET_SECONDS = 0.5


class _Bar:
    """Appears only once the work has lasted, and leaves nothing behind."""

    def __init__(self) -> None:
        from rich import console, progress

        self._display = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.fields[remark]}", markup=False),
            console=console.Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        self._phase: tuple[str, bool] | None = None

    def show(self, phase: str, done: int, total: int, remark: str) -> None:
        if (phase, total > 0) != self._phase:
            self._phase = phase, total > 0
            for task in self._display.task_ids:
                self._display.remove_task(task)
            self._display.add_task(phase, total=total or None, remark=remark)
            self._display.start()
        task = self._display.task_ids[0]
        self._display.update(task, completed=done, total=total or None, remark=remark)

    def close(self) -> None:
        self._display.stop()


class _State(threading.local):
    appears_at: float | None = None
    bar: _Bar | None = None


_state = _State()


def observe(phase: str, done: int = 0, total: int = 0, remark: str = "") -> None:
    """Tells the bar, if there is one, how far the work has come. `total` is 0 when unknown."""
    if _state.appears_at is not None and time.monotonic() >= _state.appears_at:
        _state.bar = _state.bar or _Bar()
        _state.bar.show(phase, done, total, remark)


def announce(phase: str) -> None:
    """Likewise, before work that is known to be long and will not say how far it has come."""
    if _state.appears_at is not None:
        _state.appears_at = 0
    observe(phase)


@contextlib.contextmanager
def shown() -> Iterator[None]:
    """Lets `observe` draw during the block. Inner blocks share the outermost one's bar."""
    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    is_main = threading.current_thread() is threading.main_thread()
    if _state.appears_at is not None or not (on_terminal and is_main):
        yield
        return
    _state.appears_at = time.monotonic() + _QUIET_SECONDS
    try:
        yield
    finally:
        bar, _state.bar, _state.appears_at = _state.bar, None, None
        if bar is not None:
            bar.close()
