"""Adding up launches."""

from __future__ import annotations

import contextlib
import sys
import warnings
from collections.abc import Iterator

from tilery._frontends.common import watch
from tilery._frontends.common.tally import Tally
from tilery._report.report import Report

_WATCHED_JAX = "0.10."


@contextlib.contextmanager
def _watching(tally: Tally) -> Iterator[None]:
    """Watches the frameworks that the program has imported, and imports no other."""
    with contextlib.ExitStack() as watchers:
        if sys.modules.get("torch"):
            from tilery._frontends.torch.eager import watcher as torch_eager

            watchers.enter_context(torch_eager.watching())
        # A PyTorch program may have any version of JAX beside it.
        version = getattr(sys.modules.get("jax"), "__version__", "")
        if version.startswith(_WATCHED_JAX):
            from tilery._frontends.jax import eager as jax_eager

            watchers.enter_context(jax_eager.watching())
        elif version:
            tally.remark(f"Work in JAX {version} is not watched: that needs JAX {_WATCHED_JAX}x.")
        with watch.tallying(tally):
            yield


class Profile:
    """The launches of a `with tilery.profile()` block, and the arithmetic that ran beside them."""

    def __init__(self) -> None:
        self._tally = Tally()
        self._watchers = contextlib.ExitStack()

    @property
    def report(self) -> Report:
        """The sum so far. Raises `Error` if the launches were on different chips or targets."""
        with watch.lock:
            return Report(self._tally.report())

    def __enter__(self) -> Profile:
        self._watchers.enter_context(_watching(self._tally))
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        self._watchers.close()
        if kind is None and self._tally.sum is None:
            warnings.warn(
                "nothing ran through Tilery in this profile: was the model compiled "
                'with backend="tilery", and did PyTorch capture it? fullgraph=True says why not.',
                stacklevel=2,
            )


def profile() -> Profile:
    """A context manager that adds up every launch made inside its block.

    PyTorch or JAX arithmetic that runs outside Tilery in the block is named in the report, and
    makes it incomplete unless it is cheap glue, such as choosing a token.

    Profiles nest. One opened on the main thread counts the launches of every thread; one opened on
    another thread counts only that thread's.
    """
    return Profile()
