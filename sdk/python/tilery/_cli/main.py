"""Exit status: 0 done, 1 a check failed, 2 bad input or unwritable output, 130 interrupted."""

from __future__ import annotations

import argparse
import atexit
import contextlib
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence

from tilery._base import progress
from tilery._base.causes import plain_errors
from tilery._cli import interrupt, outputs, prices, stored, streams
from tilery._cli.chips import describe_chips
from tilery._cli.flags import chosen_chip, parse
from tilery._native import Error, set_host_threads
from tilery._report.verification import check_comparable

_OBJECTS_PER_COLLECTION = 100_000


def _say(kind: str, message: object) -> None:
    streams.write_error(f"tilery: {kind}: {' '.join(str(message).split())}\n")


def _threads() -> int:
    """A thread for each processor, or as few as PyTorch has been told to use."""
    processors, asked = len(os.sched_getaffinity(0)), os.environ.get("OMP_NUM_THREADS", "")
    return min(int(asked) or 1, processors) if asked.isdecimal() else processors


def _perform(arguments: argparse.Namespace) -> tuple[str, int]:
    """What to print, and the exit status."""
    if arguments.command == "chips":
        return describe_chips(arguments), 0
    if arguments.command == "assumptions":
        return prices.describe_assumptions(arguments), 0
    if arguments.command == "price":
        return stored.price(arguments), 0
    if arguments.command == "compare":
        return stored.compare(arguments), 0
    if arguments.command == "sweep":
        from tilery._cli.sweep import sweep

        return sweep(arguments), 0
    if arguments.command == "rerun":
        from tilery._cli.rerun import rerun

        return rerun(arguments)
    chip = None if arguments.command == "export" else chosen_chip(arguments)
    if chip is not None and hasattr(arguments, "assumptions"):
        prices.check_priceable(arguments, chip)
    if chip is not None and arguments.command == "verify":
        check_comparable(chip, arguments.waves)
    if chip is not None and arguments.command == "llm":
        from tilery._cli.llm import llm

        return llm(arguments, chip), 0
    if chip is not None and arguments.command == "serving":
        from tilery._cli.serving import serving

        return serving(arguments, chip), 0
    from tilery._cli import models

    with plain_errors():
        if chip is None:
            return models.export(arguments), 0
        commands = {"run": models.run, "estimate": models.estimate, "verify": models.verify}
        return commands[arguments.command](arguments, chip)


def _answer(argv: Sequence[str] | None) -> tuple[str, int]:
    # argparse prints help and the version itself, and would ignore a failure to.
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            arguments = parse(argv)
        except SystemExit:
            return printed.getvalue().rstrip("\n"), 0
    if argv is None and arguments.command in ("estimate", "llm", "serving"):
        # Frameworks make millions of objects as they load and trace, and few of those are garbage.
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        atexit.register(gc.freeze)
    # Whatever a model prints must not spoil the JSON.
    with contextlib.redirect_stdout(sys.stderr), warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _say("warning", message)
        with progress.shown(), outputs.traced(arguments):
            return _perform(arguments)


def main(argv: Sequence[str] | None = None) -> int:
    try:
        if argv is None:  # run as a command, so the process is ours to end
            streams.set_up()
            interrupt.exit_at_ctrl_c()
            set_host_threads(_threads())
        text, status = _answer(argv)
        streams.write_output(f"{text}\n")
    except Error as error:
        _say("error", error)
        return 2
    except KeyboardInterrupt:
        streams.write_error(interrupt.MESSAGE)
        return interrupt.STATUS
    except BrokenPipeError:  # the reader has seen enough
        return 141
    finally:
        streams.write_error("")  # a library may have left words in the buffer
    return status
