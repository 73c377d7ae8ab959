"""Loops and branches, as the graph's one loop."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tilery._native import Graph
from tilery._ops.array import Array, Operand, constant

# The most iterations that a loop can have.
UNBOUNDED = 2**31 - 1

_FLAG = "goes on"


class Body:
    """One iteration, built in a graph of its own from arrays of `outer`."""

    def __init__(self, outer: Graph, source: str) -> None:
        self.graph = Graph()
        self._outer, self._source = outer, source
        self._operands: list[Array] = []
        self._whole: dict[int, Array] = {}
        self._outputs = 0
        self._flag = ""

    def whole(self, x: Array) -> Array:
        """What every iteration reads."""
        if x.value not in self._whole:
            self._whole[x.value] = self.carried(x)
        return self._whole[x.value]

    def row(self, x: Array) -> Array:
        """Of the first axis, which has a row for each iteration."""
        return self._input(x, x.shape[1:])

    def carried(self, first: Array) -> Array:
        """Its value in this iteration. `carry` gives it the next."""
        return self._input(first, first.shape)

    def carry(self, old: Array, new: Array) -> None:
        self.graph.update(old.value, new.value)

    def stack(self, row: Array) -> None:
        self._outputs += 1
        self.graph.output(f"rows {self._outputs}", row.value)

    def go_on_if(self, flag: Array) -> None:
        self._flag = _FLAG
        self.graph.output(_FLAG, flag.value)

    def run(self, limit: int, count: Array | None = None, reverse: bool = False) -> list[Array]:
        """The last values of what is carried, in the order of `carry`, and then the stacks."""
        self._outer.set_source(self._source)
        operands = [x.value for x in self._operands]
        counted = None if count is None else count.cast("int32").value
        results = self._outer.loop(self.graph, operands, limit, counted, self._flag, reverse)
        return [Array(self._outer, value) for value in results]

    def run_while(self, begins: Array) -> list[Array]:
        self._outer.set_source(self._source)
        return self.run(UNBOUNDED, begins.cast("int32") * UNBOUNDED)

    def _input(self, operand: Array, shape: Sequence[int]) -> Array:
        self._operands.append(operand)
        return Array(self.graph, self.graph.input(str(len(self._operands)), operand.dtype, shape))


def count_steps(first: Array, comparison: str, bound: Operand, step: int) -> Array | None:
    """How long a counter stays "lt", "le", "gt" or "ge" its bound, if it goes there one by one.

    A loop of known length needs no flag, and an estimate can tell how long it runs.
    """
    is_plain = bound.dtype == first.dtype if isinstance(bound, Array) else type(bound) is int
    if not is_plain or first.dtype not in ("int32", "int64"):
        return None
    if step != {"lt": 1, "le": 1, "gt": -1, "ge": -1}.get(comparison):
        return None
    low, high = (first, bound) if step == 1 else (bound, first)
    begins, distance = low <= high, high - low
    assert isinstance(begins, Array)
    assert isinstance(distance, Array)
    return begins.where(distance + int(comparison in ("le", "ge")), 0).reshape(())


def switch(
    index: Array, branches: Sequence[Callable[[Body], Sequence[Array]]], source: str
) -> list[Array]:
    """The results of the one branch that `index`, an integer scalar, names. No other runs."""
    graph = index.graph
    results: list[Array] = []
    for number, branch in enumerate(branches):
        body = Body(graph, source)
        made = branch(body)
        graph.set_source(source)
        results = results or [constant(graph, 0, x.dtype, x.shape) for x in made]
        for earlier, new in zip(results, made, strict=True):
            body.carry(body.carried(earlier), new)
        results = body.run(1, index.eq(number))
    return results
