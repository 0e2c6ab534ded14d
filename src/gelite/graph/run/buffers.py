"""Which tensors can share memory, because one is dead before the other is written."""

from bisect import bisect_left, insort
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gelite.graph.compile.program import Step, Value


class Writes(NamedTuple):
    """Whether a step's plan writes where it is told to, and over which of its inputs it may."""

    fills: bool
    over: tuple[int, ...] = ()


@dataclass
class Buffers:
    """The values that live in each buffer, in turn, and the buffer of each.

    By the time of their steps, `housed` has the outputs that get buffers, and `in_place` the
    position of a donated feed that an output is written over.
    `fresh` says of each result whether it is in memory of its own, which the caller can keep.
    """

    tenants: list[list[Value]] = field(default_factory=list)
    homes: dict[Value, int] = field(default_factory=dict)
    housed: dict[int, Sequence[Value]] = field(default_factory=dict)
    in_place: dict[int, int] = field(default_factory=dict)
    fresh: list[bool] = field(default_factory=list)


def assign_buffers(
    steps: Sequence[Step],
    writes: Sequence[Writes],
    results: Sequence[Value],
    size_of: Callable[[Value], int] | None,
    donated: Collection[Value] = (),
) -> Buffers:
    """Homes for the outputs of the steps that fill them; none without `size_of`.

    The sizes only guide the choice, so it holds for any others too.
    """
    owners = _owners(steps, writes)
    buffers, kept = Buffers(), set()
    for result in results:
        buffers.fresh.append(result in owners and owners[result] not in kept)
        kept.add(owners.get(result))
    if size_of is None:
        return buffers
    ends = _ends_of_life(steps, writes, results)
    sizes: list[int] = []
    free: list[tuple[int, int, int]] = []  # size, minus the time of release, index
    released_after: dict[int, list[int]] = {}
    for time, step in enumerate(steps):
        for at in writes[time].over if writes[time].fills and step.output in kept else ():
            if (feed := step.inputs[at]) and feed in donated and len(feed.uses) == 1:
                buffers.in_place[time] = at
        if writes[time].fills and kept.isdisjoint(step.outputs) and all(map(_plain, step.outputs)):
            given = (_overwritable(step, at, owners) for at in writes[time].over)
            dying = next((x for x in given if x in buffers.homes and ends[x] == time), None)
            buffers.housed[time] = step.outputs
            for value in step.outputs:
                if dying:
                    home = buffers.homes[dying]
                    released_after[time].remove(home)
                else:
                    home = _take(free, sizes, size_of(value))
                buffers.homes[value] = home
                released_after.setdefault(ends.get(value, time), []).append(home)
        for home in released_after.pop(time, ()):
            insort(free, (sizes[home], -time, home))
    buffers.tenants = [[] for _ in sizes]
    for value, home in buffers.homes.items():
        buffers.tenants[home].append(value)
    return buffers


def _overwritable(step: Step, position: int, owners: Mapping[Value | None, Value]) -> Value | None:
    """The owner of an input's memory, unless another input may lie in that too."""
    owner = owners.get(step.inputs[position])
    for at, other in enumerate(step.inputs):
        if at != position and other and owner in map(owners.get, _viewed(other, owners)):
            return None
    return owner


def _viewed(value: Value, owners: Mapping[Value | None, Value]) -> Iterator[Value]:
    """The filled outputs that `value` may be a view or a slice of."""
    pending, seen = [value], {value}
    while pending:
        value = pending.pop()
        if value in owners:
            yield value
        elif value.source:
            sources = {x for x in value.source.inputs if x} - seen
            pending += sources
            seen |= sources


def _take(free: list[tuple[int, int, int]], sizes: list[int], size: int) -> int:
    """The smallest free buffer that is large enough; of equals, the one most likely in cache."""
    position = bisect_left(free, (size,))
    if position < len(free):
        return free.pop(position)[2]
    if free and 2 * free[-1][0] >= size:
        home = free.pop()[2]
        sizes[home] = size
        return home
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


def _ends_of_life(
    steps: Sequence[Step], writes: Sequence[Writes], results: Sequence[Value]
) -> dict[Value, int]:
    """When the memory of each value is last read, through the value itself or a view of it."""
    ends = dict.fromkeys(results, len(steps))
    for time, step in reversed(list(enumerate(steps))):
        viewing = () if writes[time].fills else step.outputs
        end = max((ends.get(x, time) for x in viewing), default=time)
        for value in filter(None, step.inputs):
            ends[value] = max(ends.get(value, 0), end)
    return ends


def _plain(value: Value) -> bool:
    return value.spec.known and value.spec.dtype.itemsize > 0
