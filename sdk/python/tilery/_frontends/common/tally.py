"""A profile's launches, and which of the arithmetic beside them makes its report incomplete."""

from __future__ import annotations

import collections
import enum
from collections.abc import Sequence
from dataclasses import dataclass, field

from tilery import _native

# What glue may touch, as shares of the report's `tensor_bytes`.
_CHOOSING_SHARE = 0.25
_OTHER_SHARE = 0.01
_OTHER_BYTES_PER_LAUNCH = 4096
# Temperature, penalties, top-p and beam search each go over the scores a few times.
_PASSES_PER_CHOICE = 16
_MAX_NAMED = 12


class Kind(enum.Enum):
    WORK = enum.auto()  # never glue
    MASK = enum.auto()  # always glue
    CHOICE = enum.auto()  # picks among scores
    INDEX = enum.auto()  # works on token ids and positions
    LAYER = enum.auto()  # a network's own, which no later choice excuses
    OTHER = enum.auto()


@dataclass(frozen=True)
class Call:
    """An operator that ran outside Tilery, `count` times."""

    name: str
    kind: Kind
    touched: int = 0  # bytes that each read and wrote
    extent: int = 0  # bytes of the first of its longest operands
    flops: int = 0
    count: int = 1
    cause: str = ""  # why it ran there and what to do, if the front end can tell

    @staticmethod
    def over(name: str, kind: Kind, operands: Sequence[tuple[int, int]]) -> Call:
        """`operands` has the elements, and the bytes of one, of each input and then each output."""
        longest = max(operands, key=lambda operand: operand[0])
        return Call(name, kind, sum(n * width for n, width in operands), longest[0] * longest[1])


@dataclass
class _Group:
    counts: collections.Counter[str] = field(default_factory=collections.Counter)
    touched: int = 0
    extent: int = 0
    flops: int = 0

    def add(self, call: Call) -> None:
        self.counts[call.name] += call.count
        self.touched += call.touched * call.count
        self.extent += call.extent * call.count
        self.flops += call.flops * call.count

    def merge(self, *others: _Group) -> _Group:
        for other in others:
            self.counts.update(other.counts)
            self.touched += other.touched
            self.extent += other.extent
            self.flops += other.flops
        return self

    def __str__(self) -> str:
        ranked = self.counts.most_common()
        names = [name if n == 1 else f"{name} x{n}" for name, n in ranked[:_MAX_NAMED]]
        more = f" and {len(ranked) - _MAX_NAMED} more" if len(ranked) > _MAX_NAMED else ""
        return ", ".join(names) + more + (f" ({self.flops:,} flops)" if self.flops else "")


@dataclass
class _Interval:
    """What a thread has done since its last launch."""

    pending: _Group = field(default_factory=_Group)  # since its last choice, too
    scores: int = 0  # bytes of the most scores, or token ids, that it went over


class Tally:
    """The launches and the calls of one profile. It is not thread-safe."""

    def __init__(self) -> None:
        self.sum: _native.Report | None = None
        self._conflict: _native.Error | None = None
        self._work: dict[str, _Group] = collections.defaultdict(_Group)  # by cause
        self._masks, self._choosing, self._other = _Group(), _Group(), _Group()
        self._scores = 0  # each interval's, however many choices it took to pick a token
        self._intervals: dict[int, _Interval] = collections.defaultdict(_Interval)
        self._remarks: dict[str, None] = {}

    def add(self, call: Call, thread: int) -> None:
        if call.kind is Kind.WORK:
            self._work[call.cause].add(call)
        elif call.kind is Kind.MASK:
            self._masks.add(call)
        elif call.kind is Kind.LAYER:
            self._other.add(call)
        elif call.kind in (Kind.CHOICE, Kind.INDEX):
            self._choose(call, self._intervals[thread])
        else:
            self._intervals[thread].pending.add(call)

    def _choose(self, call: Call, interval: _Interval) -> None:
        self._choosing.add(call)
        scores = call.extent * call.count
        self._scores += max(scores - interval.scores, 0)
        interval.scores = max(scores, interval.scores)
        if call.kind is Kind.CHOICE:
            # What led up to it prepared its scores, unless it was too much for that.
            prepared = interval.pending.extent <= _PASSES_PER_CHOICE * interval.scores
            (self._choosing if prepared else self._other).merge(interval.pending)
            interval.pending = _Group()

    def remark(self, note: str) -> None:
        self._remarks[note] = None

    def launched(self, report: _native.Report, thread: int) -> None:
        if interval := self._intervals.pop(thread, None):
            self._other.merge(interval.pending)
        try:
            self.sum = (self.sum or _native.Report()) + report
        except _native.Error as error:  # the model's own call should not fail for this
            self._conflict = error

    def report(self) -> _native.Report:
        """The sum of the launches so far, with the verdict on the calls so far."""
        if self._conflict is not None:
            raise _native.Error(f"{self._conflict}; use a profile for each")
        report = _native.Report() + (self.sum or _native.Report())  # a copy
        glue, large = _Group().merge(self._masks), _Group()
        other = _Group().merge(self._other, *(x.pending for x in self._intervals.values()))
        scores = max(self._scores, self._choosing.extent / _PASSES_PER_CHOICE)
        (glue if scores <= _CHOOSING_SHARE * report.tensor_bytes else other).merge(self._choosing)
        if other.counts:
            allowance = _OTHER_SHARE * report.tensor_bytes
            allowance += _OTHER_BYTES_PER_LAUNCH * report.launches
            (glue if other.touched <= allowance else large).merge(other)

        work = self._work | {"": _Group().merge(self._work.get("", _Group()), large)}
        for cause, group in work.items():
            if group.counts:
                report.host_ops = list(dict.fromkeys([*report.host_ops, *group.counts]))
                advice = cause or "Compile that work for the chip, or move it out of the profile."
                report.mark_incomplete(f"Ran outside Tilery, and not counted: {group}. {advice}")
        if glue.counts:
            report.add_notes([f"Cheap glue ran on the host, untimed: {glue}."])
        report.add_notes(list(self._remarks))
        return report
