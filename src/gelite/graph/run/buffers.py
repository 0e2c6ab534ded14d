"""Which tensors can share memory, because one is dead before the other is written."""

import math
from bisect import bisect_left, insort
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import accumulate
from typing import NamedTuple

from gelite.core.data.memory import ALIGNMENT
from gelite.core.rules import round_up
from gelite.core.sizes import Bindings, evaluated, largest
from gelite.graph.compile.program import Step, Value


class Writes(NamedTuple):
    """Whether a step's plan writes where it is told to, and over which of its inputs it may."""

    fills: bool
    over: tuple[int, ...] = ()


class _Read(NamedTuple):
    """The time of a step, and the position of the input by which it reads some memory."""

    time: int
    position: int


_SEVERAL = -1  # in the place of a position


@dataclass
class Buffers:
    """The values that live in each buffer, in turn, and the buffer of each.

    By the time of their steps, `placed` has the outputs that get buffers, and `in_place` the
    position of a donated feed that an output is written over.
    `fresh` says of each result whether it is in memory of its own, which the caller can keep.
    """

    values: list[list[Value]] = field(default_factory=list)
    assigned: dict[Value, int] = field(default_factory=dict)
    placed: dict[int, Sequence[Value]] = field(default_factory=dict)
    in_place: dict[int, int] = field(default_factory=dict)
    fresh: list[bool] = field(default_factory=list)

    def offsets(self, bindings: Bindings) -> list[int]:
        """Where each buffer starts in the workspace, and last where that ends."""
        sizes = (largest(*(_bytes_of(x, bindings) for x in values)) for values in self.values)
        return [0, *accumulate(round_up(size, ALIGNMENT) for size in sizes)]


def _bytes_of(value: Value, bindings: Bindings) -> int:
    return math.prod([evaluated(n, bindings) for n in value.spec.shape]) * value.spec.dtype.itemsize


def assign_buffers(
    steps: Sequence[Step],
    writes: Sequence[Writes],
    results: Sequence[Value],
    size_of: Callable[[Value], int] | None,
    donated: Collection[Value] = (),
) -> Buffers:
    """Buffers for the outputs of the steps that fill them; none without `size_of`.

    The sizes only guide the choice, so it holds for any others too.
    """
    owners = _owners(steps, writes)
    buffers, kept = Buffers(), set()
    for result in results:
        buffers.fresh.append(result in owners and owners[result] not in kept)
        kept.add(owners.get(result))
    if size_of is None:
        return buffers
    last_reads = _last_reads(steps, writes, results)
    sizes: list[int] = []
    free: list[tuple[int, int, int]] = []  # size, minus the time of release, index
    released_after: dict[int, list[int]] = {}
    for time, step in enumerate(steps):
        for at in writes[time].over if writes[time].fills and step.output in kept else ():
            if (feed := step.inputs[at]) and feed in donated and len(feed.uses) == 1:
                buffers.in_place[time] = at
        if writes[time].fills and kept.isdisjoint(step.outputs) and all(map(_plain, step.outputs)):
            given = {_Read(time, at): owners.get(step.inputs[at]) for at in writes[time].over}
            dying = next(
                (x for read, x in given.items() if x in buffers.assigned and last_reads[x] == read),
                None,
            )
            buffers.placed[time] = step.outputs
            for value in step.outputs:
                if dying:
                    buffer = buffers.assigned[dying]
                    released_after[time].remove(buffer)
                else:
                    buffer = _take(free, sizes, size_of(value))
                buffers.assigned[value] = buffer
                end = last_reads[value].time if value in last_reads else time
                released_after.setdefault(end, []).append(buffer)
        for buffer in released_after.pop(time, ()):
            insort(free, (sizes[buffer], -time, buffer))
    buffers.values = [[] for _ in sizes]
    for value, buffer in buffers.assigned.items():
        buffers.values[buffer].append(value)
    return buffers


def _take(free: list[tuple[int, int, int]], sizes: list[int], size: int) -> int:
    """The smallest free buffer that is large enough; of equals, the one most likely in cache."""
    position = bisect_left(free, (size,))
    if position < len(free):
        return free.pop(position)[2]
    if free and 2 * free[-1][0] >= size:
        buffer = free.pop()[2]
        sizes[buffer] = size
        return buffer
    sizes.append(size)
    return len(sizes) - 1


def _owners(steps: Sequence[Step], writes: Sequence[Writes]) -> dict[Value | None, Value]:
    """For each filled output, and each view of the whole of one, that output."""
    owners: dict[Value | None, Value] = {}
    for step, (fills, _) in zip(steps, writes, strict=True):
        if fills:
            owners.update(zip(step.outputs, step.outputs, strict=True))
        elif step.operator.view and step.inputs[0] in owners:
            owners[step.output] = owners[step.inputs[0]]
    return owners


def _last_reads(
    steps: Sequence[Step], writes: Sequence[Writes], results: Sequence[Value]
) -> dict[Value, _Read]:
    """The last read of each value's memory. What a step does not fill may be a view of any of its
    inputs, so reads of that count too."""
    reads = dict.fromkeys(results, _Read(len(steps), _SEVERAL))
    for time, step in reversed(list(enumerate(steps))):
        of_views = [] if writes[time].fills else [reads[x] for x in step.outputs if x in reads]
        of_any_view = reduce(_later, of_views) if of_views else None
        for position, value in enumerate(step.inputs):
            if value:
                read = of_any_view or _Read(time, position)
                reads[value] = _later(reads.get(value, read), read)
    return reads


def _later(first: _Read, second: _Read) -> _Read:
    at_once = first.time == second.time and first != second
    return _Read(first.time, _SEVERAL) if at_once else max(first, second)


def _plain(value: Value) -> bool:
    return value.spec.known and value.spec.dtype.itemsize > 0
