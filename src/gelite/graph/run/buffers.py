"""Which tensors can share memory, because one is dead before the other is written."""

from bisect import bisect_left, insort
from collections.abc import Sequence
from dataclasses import dataclass, field

from gelite.graph.compile.program import Step, Value


@dataclass
class Buffers:
    """The size of each buffer in bytes, and the buffer of each value that has one."""

    sizes: list[int] = field(default_factory=list)
    homes: dict[Value, int] = field(default_factory=dict)


def assign_buffers(
    steps: Sequence[Step], fills: Sequence[bool], results: Sequence[Value]
) -> Buffers:
    """Homes for the outputs of the steps that can write where they are told to (`fills`).

    A step that computes a result gets none, so the caller can keep that array without a copy.
    """
    ends = _ends_of_life(steps, fills, results)
    kept = set(results)
    buffers = Buffers()
    free: list[tuple[int, int, int]] = []  # size, minus the time of release, index
    released_after: dict[int, list[int]] = {}
    for time, step in enumerate(steps):
        if fills[time] and kept.isdisjoint(step.outputs) and all(map(_is_plain, step.outputs)):
            for value in step.outputs:
                size = value.spec.size * value.spec.dtype.itemsize
                home = buffers.homes[value] = _take(free, buffers.sizes, size)
                released_after.setdefault(ends.get(value, time), []).append(home)
        for home in released_after.pop(time, ()):
            insort(free, (buffers.sizes[home], -time, home))
    return buffers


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


def _ends_of_life(
    steps: Sequence[Step], fills: Sequence[bool], results: Sequence[Value]
) -> dict[Value, int]:
    """When the memory of each value is last read, through the value itself or a view of it."""
    ends = dict.fromkeys(results, len(steps))
    for time in reversed(range(len(steps))):
        step = steps[time]
        end = time if fills[time] else max((ends.get(x, time) for x in step.outputs), default=time)
        for value in filter(None, step.inputs):
            ends[value] = max(ends.get(value, 0), end)
    return ends


def _is_plain(value: Value) -> bool:
    return value.spec.known and value.spec.dtype.itemsize > 0
