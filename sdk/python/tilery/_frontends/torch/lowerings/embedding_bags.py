"""Embedding bags: rows of a table, gathered and then reduced bag by bag."""

import math

from torch import fx

from tilery._frontends.torch.lowerings.registry import Call, aten, lowers, prims
from tilery._ops.array import Array, constant, iota, require
from tilery._ops.layers.indexing import put_along, scatter_combining
from tilery._ops.math.folds import shifted

_SUM, _MEAN, _MAX = range(3)


class _Bags:
    """Which bag each entry is in. One in none, such as padding, goes to a spare bag at the end."""

    def __init__(
        self, entries: Array, offsets: Array, count: int, padding: int, length: int | None = None
    ) -> None:
        """`length` is given if every bag is known to have it."""
        graph = entries.graph
        self.count, self._length = count, length
        starts = constant(graph, 0, "int32", [entries.size + 1])
        offsets = (offsets >= shifted(offsets, 0, 1)).where(offsets, -1)
        starts = scatter_combining(
            starts, offsets, constant(graph, 1, "int32", offsets.shape), "add"
        )
        self.of_entry = starts.scan("sum", 0).slice(0, 0, entries.size) - 1
        if length:
            self.of_entry = iota(graph, entries.shape, 0) / length
        self._counted = entries.ne(padding) if padding >= 0 else None
        self.or_spare = self._unless_padding(self.of_entry, count)
        self.sizes = self.reduce("add", constant(graph, 1, "int32", entries.shape), 0)

    def _unless_padding(self, x: Array, otherwise: float) -> Array:
        if self._counted is None:
            return x
        return self._counted.spread(x.shape, [0]).where(x, otherwise)

    def reduce(self, operation: str, x: Array, identity: float) -> Array:
        if self._length:
            x = self._unless_padding(x, identity).reshape([self.count, self._length, *x.shape[1:]])
            return x.reduce("sum" if operation == "add" else operation, [1])
        start = constant(x.graph, identity, x.dtype, [self.count + 1, *x.shape[1:]])
        return scatter_combining(start, self.or_spare, x, operation).slice(0, 0, self.count)

    def for_entries(self, x: Array) -> Array:
        """Each entry's bag's row of `x`, or zeros."""
        rows = x.gather(self.or_spare.map("min", self.count - 1))
        return (self.or_spare < self.count).spread(rows.shape, [0]).where(rows, 0)

    def averaged(self, x: Array) -> Array:
        return x / self.sizes.map("max", 1).cast("fp32").spread(x.shape, [0])


def _common_length(call: Call, entries: int, count: int) -> int | None:
    """PyTorch turns a matrix of entries into a list, with offsets that are a progression."""
    maker = call.node.args[2]
    assert isinstance(maker, fx.Node)
    args, kwargs = fx.map_arg((maker.args, maker.kwargs), call.examples.get)
    if maker.target is prims.iota.default:
        start, step = kwargs["start"], kwargs["step"]
    elif maker.target is aten.arange.start_step:
        start, _, step = (*args, 1)[:3]
    else:
        return None
    return step if start == 0 and isinstance(step, int) and step * count == entries else None


@lowers(aten._embedding_bag, aten._embedding_bag_forward_only)
def embedding_bag(
    call: Call,
    table: Array,
    entries: Array,
    offsets: Array,
    scale_by_frequency: bool = False,
    mode: int = _SUM,
    sparse: bool = False,
    weights: Array | None = None,
    has_last_offset: bool = False,
    padding: int = -1,
) -> tuple[Array, Array, Array, Array]:
    """The result, and for the gradient: each entry's bag, the bags' sizes and the maxima's rows."""
    require(entries.rank == 1, "entries that are not a list")
    count = call.shape[0]
    bags = _Bags(entries, offsets, count, padding, _common_length(call, entries.size, count))
    rows = table.gather(entries).cast("fp32")
    if weights is not None:
        rows *= weights.cast("fp32").spread(rows.shape, [0])
    *_, sizes_example, winners_example = call.examples[call.node]
    if mode == _MAX and entries.size and count:
        result = bags.reduce("max", rows, -math.inf)
        places = iota(call.graph, rows.shape, 0)
        last = entries.size - 1
        first = bags.reduce("min", rows.eq(bags.for_entries(result)).where(places, last), last)
        is_empty = bags.sizes.eq(0).spread(result.shape, [0])
        result, winners = is_empty.where(0, result), is_empty.where(0, entries.gather(first))
    else:
        result = bags.reduce("add", rows, 0)
        result = bags.averaged(result) if mode == _MEAN else result
        winners = constant(call.graph, 0, "int32", winners_example.shape)
    sizes = bags.sizes.slice(0, 0, sizes_example.shape[0])  # zero past the end
    return result, bags.of_entry, sizes, winners


@lowers(aten._embedding_bag_backward)
def embedding_bag_backward(
    call: Call,
    gradient: Array,
    entries: Array,
    offsets: Array,
    bag_of_entry: Array,
    sizes: Array,
    winners: Array,
    table_rows: int,
    scale_by_frequency: bool,
    mode: int,
    sparse: bool,
    weights: Array | None,
    padding: int = -1,
) -> Array:
    require(not (sparse or scale_by_frequency), "a gradient that is sparse or scaled by frequency")
    zeros, gradient = constant(call.graph, 0, "fp32", call.shape), gradient.cast("fp32")
    if not (gradient.size and entries.size):
        return zeros
    bags = _Bags(entries, offsets, gradient.shape[0], padding)
    if mode == _MAX:
        gradient = bags.sizes.eq(0).spread(gradient.shape, [0]).where(0, gradient)
        return put_along(zeros, 0, winners, gradient, "add")
    rows = bags.for_entries(bags.averaged(gradient) if mode == _MEAN else gradient)
    if weights is not None:
        rows *= weights.cast("fp32").spread(rows.shape, [0])
    return scatter_combining(zeros, entries, rows, "add")


@lowers(aten._embedding_bag_per_sample_weights_backward)
def entry_weights_backward(
    call: Call,
    gradient: Array,
    table: Array,
    entries: Array,
    offsets: Array,
    bag_of_entry: Array,
    mode: int,
    padding: int = -1,
) -> Array:
    rows = _Bags(entries, offsets, gradient.shape[0], padding).for_entries(gradient.cast("fp32"))
    return (rows * table.gather(entries).cast("fp32")).reduce("sum", [1])
