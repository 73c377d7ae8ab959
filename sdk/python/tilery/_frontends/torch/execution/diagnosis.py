"""Finding the cause of a launch that failed on a value."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence

import torch
from torch import fx

from tilery._frontends.torch.aten.nodes import operator_name
from tilery._frontends.torch.execution.runtime import Patch
from tilery._frontends.torch.partition.stages import Values, evaluate
from tilery._native import Error

# Lowerings reject a bad position along one of several axes, or a bad value, by reading row -1.
_REJECTED = re.compile(r"the index (is )?-1\b")


def _eager_failure(nodes: Sequence[fx.Node], values: Values) -> str | None:
    values = {node: x for node, x in values.items() if not isinstance(x, Patch)}
    with torch.random.fork_rng(devices=[]):
        for node in (node for node in nodes if node not in values):
            try:
                values[node] = evaluate(node, values)
            except NotImplementedError:  # a hand-written kernel may have no eager form
                return None
            except (IndexError, RuntimeError) as error:
                return f"{operator_name(node)} has an index or a value out of range: {error}"
    return None


@contextlib.contextmanager
def naming_the_cause(nodes: Sequence[fx.Node], values: Values) -> Iterator[None]:
    """Only after such a failure, runs `nodes` on the host to learn which value was at fault."""
    try:
        yield
    except Error as error:
        if _REJECTED.search(str(error)) and (cause := _eager_failure(nodes, values)):
            raise type(error)(cause) from None
        raise
