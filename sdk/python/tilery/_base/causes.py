"""Why a model or a library failed, and where, in one line. It imports no PyTorch."""

from __future__ import annotations

import contextlib
import importlib.util
import logging
import os
import re
import site
import sysconfig
from collections.abc import Iterator, Sequence
from traceback import FrameSummary

from tilery._native import Error

_MAX_LETTERS = 600  # of one message; some list every model that transformers has
# How Dynamo quotes an exception of the model's own.
_QUOTED = re.compile(r"(?:: got |: raised exception )(.+)")
_STDLIB = sysconfig.get_path("stdlib")


@contextlib.contextmanager
def at(place: object) -> Iterator[None]:
    """An `Error` in the block is put down to `place`."""
    try:
        yield
    except Error as error:
        raise Error(f"{place}: {error}") from None


@contextlib.contextmanager
def failing_as(what: str, also_ours: bool = False) -> Iterator[None]:
    """Models and their libraries can raise anything, and PyTorch logs its traceback first.

    An `Error` is already plain, and gets `what` before it only with `also_ours`.
    """
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        yield
    except Error as error:
        if not also_ours:
            raise
        raise Error(f"{what}: {error}") from error
    except SystemExit as error:
        raise Error(f"{what}: its code called sys.exit({error.code!r})") from error
    except Exception as error:
        raise Error(f"{what}: {type(error).__name__}: {cause_of(error)}") from error
    finally:
        logging.disable(before)


def plain_errors() -> contextlib.AbstractContextManager[None]:
    """For a whole command: whatever it raises becomes an `Error` of one line."""
    return failing_as("failed")


def cause_of(error: BaseException) -> str:
    """The whole message, and that of the exception that began it if that says more."""
    while _is_dynamos(error) and hasattr(error, "inner_exception"):
        error = error.inner_exception
    if _is_dynamos(error):
        return dynamo_cause(str(error), getattr(error, "real_stack", None) or [])
    message, root = _message(error), _root(error)
    if _message(root) in message:
        return message
    return f"{message} (caused by {type(root).__name__}: {_message(root)})"


def dynamo_cause(message: str, stack: Sequence[FrameSummary]) -> str:
    """Dynamo follows its cause with hints for developers, which are left out."""
    quoted = _QUOTED.search(message)
    cause = quoted[1] if quoted else message.strip().partition("\n")[0]
    return cause.strip().rstrip(".") + location(stack)


def location(stack: Sequence[FrameSummary]) -> str:
    """Such as ` (hooks.py:9, from model.py:30)`: the last line outside PyTorch, and the user's.

    Of a model that is wholly a library's, the last `forward` stands for the user's line.
    """
    plumbing = _folders("torch", "tilery")
    frames = [x for x in stack if not x.filename.startswith(plumbing)]
    own = [x for x in frames if not is_installed(x.filename)]
    own = own or [x for x in frames if x.name == "forward"]
    places = [f"{os.path.basename(x.filename)}:{x.lineno}" for x in frames[-1:] + own[-1:]]
    return f" ({', from '.join(dict.fromkeys(places))})" if places else ""


def is_installed(filename: str) -> bool:
    """Whether a source file is a library's, and not the user's own."""
    return filename.startswith((*site.getsitepackages(), site.getusersitepackages(), _STDLIB))


def _folders(*packages: str) -> tuple[str, ...]:
    specs = filter(None, map(importlib.util.find_spec, packages))
    return tuple(os.path.dirname(spec.origin) + os.sep for spec in specs if spec.origin)


def _is_dynamos(error: BaseException) -> bool:
    return any(kind.__module__ == "torch._dynamo.exc" for kind in type(error).__mro__)


def _message(error: BaseException) -> str:
    text, half = " ".join(str(error).split()), _MAX_LETTERS // 2
    if len(text) > _MAX_LETTERS:  # a cause comes first or last
        return f"{text[:half]} ... {text[-half:]}"
    return text or type(error).__name__


def _root(error: BaseException) -> BaseException:
    """The first exception of a traceback, short of those that Tilery has already dealt with."""
    chain = [error]
    while True:
        last = chain[-1]
        earlier = last.__cause__ if last.__suppress_context__ else last.__context__
        if earlier is None or earlier in chain:
            return last
        if isinstance(earlier, Error) or _is_dynamos(earlier):
            return last
        chain.append(earlier)
